//! The plain real forms that do the bulk of a complex one.

use std::sync::Arc;

use crosskern_core::DType;
use crosskern_kernels::program::Program;

use crate::form::{
    A, ALPHA, Axis, B, BATCH, BETA, C, Factor, Form, Home, K, M, N, Operand, constant, sorted_for,
};

/// The stage is the job's operand with this number until the real plans are joined, since each of them
/// numbers its own temporaries from 0.
pub(super) const STAGE: usize = usize::MAX;

/// Where the real numbers that stand for one operand lie in the stage.
pub(super) struct Stage {
    /// Each axis of that operand: its size, its stride in the operand's own real numbers, and its stride
    /// in the stage.
    pub axes: Vec<(usize, isize, isize)>,
    /// The strides in the stage along the two further axes of size 2.
    pub pitches: [usize; 2],
}

/// `work` with the same axes and factors, in `dtype`.
fn retyped(work: &Form, dtype: DType) -> Form {
    let mut form = work.clone();
    form.set_types([dtype; 3]);
    form.set_conjugated([false; 3]);
    form.program = Arc::new(Program::product(dtype, work.inputs));
    form.scalars = [ALPHA, BETA].map(|it| work.scalar(it)).into();
    form.accumulates = false;
    form
}

/// `work` on the real parts of its operands.
pub(super) fn on_real_parts(work: &Form) -> Form {
    let mut form = retyped(work, work.dtype.real());
    for operand in [A, B, C] {
        let parts = work.operands[operand].dtype.parts();
        form.operands[operand].offset *= parts;
        for axis in form.groups_mut().into_iter().flatten() {
            axis.strides[operand] *= parts as isize;
        }
    }
    form
}

/// The copy `work` of `c32` elements, as one of `f64`.
pub(super) fn bits(work: &Form) -> Form {
    retyped(work, DType::F64).bare_product(1)
}

/// `work`, which treats both parts alike, with a kept axis along them.
pub(super) fn alike(work: &Form) -> Form {
    let mut form = on_real_parts(work);
    let has_parts = |input: usize| input < work.inputs && work.operands[input].dtype.is_complex();
    let strides = [has_parts(A), has_parts(B), true].map(isize::from);
    form.insert(Axis::new(2, strides), false);
    form.tidy();
    form
}

/// Moves `operand` of `form` to the stage, where it is dense along `groups` in turn. In the groups
/// `with_parts`, the first axis is one along parts.
fn stage(
    form: &mut Form,
    operand: usize,
    groups: [usize; 3],
    with_parts: [Option<usize>; 2],
) -> Stage {
    let (mut axes, mut pitches, mut dense) = (Vec::new(), [0; 2], 1);
    for group in groups {
        let all = form
            .groups_mut()
            .into_iter()
            .nth(group)
            .into_iter()
            .flatten();
        for (position, axis) in all.enumerate().filter(|it| it.1.strides[operand] != 0) {
            let own = std::mem::replace(&mut axis.strides[operand], dense as isize);
            match with_parts
                .iter()
                .position(|&it| it == Some(group) && position == 0)
            {
                Some(nth) => pitches[nth] = dense,
                None => axes.push((axis.size, own, dense as isize)),
            }
            dense *= axis.size;
        }
    }
    form.operands[operand] = Operand::new(operand, Home::Operand(STAGE), form.dtype, 0);
    form.tidy();
    Stage { axes, pitches }
}

/// The product that sums over the parts of `a`, and reads `b` from the stage: for each element a row for
/// each part of `a`, with a column for each part of `c`. A complex `alpha` must be in those blocks.
pub(super) fn with_blocks(work: &Form) -> (Form, Stage) {
    let mut form = on_real_parts(work);
    if work.factors[ALPHA] == Factor::Complex {
        form.scalars = [constant(form.dtype, 1), work.scalar(BETA)].into();
    }
    // Each new axis merges with the one along which its operand is contiguous.
    form.k.insert(0, Axis::new(2, [1, 1, 0]));
    form.n.insert(0, Axis::new(2, [0, 1, 1]));
    let groups = match work.k.iter().any(|axis| axis.strides[B] == 1) {
        true => [K, N, BATCH],
        false => [N, K, BATCH],
    };
    let stage = stage(&mut form, B, groups, [Some(K), Some(N)]);
    (form, stage)
}

/// The bare product that keeps the parts of `a` and of `b`, and writes to the stage.
pub(super) fn by_parts(work: &Form) -> (Form, Stage) {
    let mut form = on_real_parts(work).bare_product(work.inputs);
    form.shares_buffer = false;
    let with_parts = [(A, M), (B, N)].map(|(input, group)| {
        let has_parts = input < work.inputs && work.operands[input].dtype.is_complex();
        let axes = if group == M { &mut form.m } else { &mut form.n };
        *axes = sorted_for(std::mem::take(axes), input);
        let strides = [input == A, input == B, true].map(isize::from);
        axes.insert_many(0, has_parts.then(|| Axis::new(2, strides)));
        has_parts.then_some(group)
    });
    let stage = stage(&mut form, C, [N, M, BATCH], with_parts);
    (form, stage)
}
