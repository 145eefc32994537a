//! Rewrites work so that part of it passes through the plan's temporaries.

use crate::form::{A, Axis, B, C, Form, Group, Home, Operand, Partials, extent};

/// The temporary for copies of inputs and, behind them, for the partial results of a split.
pub(super) const WORKSPACE: Home = Home::Temporary(0);
/// The temporaries of a split's results, and those in which the pieces of a cut reduction are joined.
const PARTIALS: [usize; 2] = [0, 2];
const TOTALS: [usize; 2] = [1, 3];
/// Regions of the workspace start at multiples of this many elements, which aligns them to lines.
const ALIGNMENT: usize = 64;

/// Whether both inputs are stored in the type in which they are multiplied, as tensor cores need.
pub(super) fn has_plain_inputs(work: &Form) -> bool {
    work.types()[..2] == [work.dtype; 2]
}

/// The first element of the workspace that the inputs of `work` leave free.
pub(super) fn first_free(work: &Form) -> usize {
    let packed = [A, B]
        .into_iter()
        .filter(|&input| work.operands[input].home == WORKSPACE);
    let end = packed.map(|input| work.span(input).end).max();
    end.unwrap_or(0).next_multiple_of(ALIGNMENT)
}

/// Makes `work` read `input` from the free part of the workspace, where `stride` gives its strides
/// along the axes of `groups` (positions in [`Form::groups`]), and returns the copying.
pub(super) fn relocate(
    work: &mut Form,
    input: usize,
    groups: [usize; 3],
    mut stride: impl FnMut(usize, &Axis) -> Option<usize>,
) -> Form {
    let before = work.operands[input];
    work.operands[input] = Operand::new(input, WORKSPACE, work.dtype, first_free(work));
    let mut moved = Group::new();
    for (nth, group) in groups.into_iter().enumerate() {
        for axis in work
            .groups_mut()
            .into_iter()
            .nth(group)
            .into_iter()
            .flatten()
        {
            if let Some(new) = stride(nth, axis) {
                let old = std::mem::replace(&mut axis.strides[input], new as isize);
                moved.push(Axis::new(axis.size, [old, 0, new as isize]));
            }
        }
    }
    work.copy(moved, [before, work.operands[input]])
}

/// Makes `work` read `input` from a copy that is contiguous along its rows, and returns the copying.
pub(super) fn pack(work: &mut Form, input: usize) -> Form {
    let mut dense = 1;
    relocate(work, input, [1 + input, 3, 0], |_, axis| {
        let stride = (axis.strides[input] != 0).then_some(dense)?;
        dense *= axis.size;
        Some(stride)
    })
}

/// Two forms that do `work`: one writes `splits` partial results, and one joins them. The partial
/// results are dense in `order`.
pub(super) fn split(work: &Form, splits: usize, order: Order) -> [Form; 2] {
    let order = output_order(work, order);
    let widening = work.dtype.accumulator().size() / work.dtype.size();
    work.separated(&Partials {
        parts: (splits, extent(&order)),
        temporaries: PARTIALS,
        offset: first_free(work) / widening,
        order,
    })
}

/// Two forms that do `work`: one reduces into totals that can accumulate, and one finishes those.
pub(super) fn through_totals(work: &Form) -> [Form; 2] {
    work.separated(&Partials {
        order: output_order(work, Order::AlongN),
        temporaries: TOTALS,
        offset: 0,
        parts: (1, 0),
    })
}

/// How partial results lie: contiguous along a group, or in the order of the output's axes.
#[derive(Clone, Copy)]
pub(super) enum Order {
    AlongM,
    AlongN,
    AsOutput,
}

fn output_order(work: &Form, order: Order) -> Group {
    debug_assert!(!work.moves(&work.k, C));
    let groups = match order {
        Order::AlongM => [&work.m, &work.n, &work.batch],
        Order::AlongN => [&work.n, &work.m, &work.batch],
        Order::AsOutput => return work.output_axes(),
    };
    groups.into_iter().flatten().copied().collect()
}
