//! The one form that every operation is planned from.

use std::ops::Range;

use crosskern_core::{DType, Result};
use crosskern_kernels::Formula;
use smallvec::SmallVec;

use crate::Layout;
use crate::layout::{shape_error, span};

/// Names an axis. Axes with one label run together, within an operand and across operands.
pub type Label = u32;

/// The positions of the operands in strides and offsets.
pub(crate) const A: usize = 0;
pub(crate) const B: usize = 1;
pub(crate) const C: usize = 2;

/// The positions of the scalars in a job.
pub(crate) const ALPHA: usize = 0;
pub(crate) const BETA: usize = 1;

/// One loop of a contraction, with its stride in `a`, `b` and `c`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    pub size: usize,
    pub strides: [isize; 3],
}

/// Axes that act as one, innermost first. No axis means a size of 1.
pub(crate) type Group = SmallVec<[Axis; 2]>;

/// The number of index values in a group.
pub(crate) fn extent(group: &[Axis]) -> usize {
    group.iter().map(|axis| axis.size).product()
}

/// `group` with the axis at `position` innermost.
pub(crate) fn led_by(mut group: Group, position: usize) -> Group {
    if position > 0 {
        group[..=position].rotate_right(1);
    }
    group
}

/// `group` in the order of `operand`'s memory.
pub(crate) fn sorted_for(mut group: Group, operand: usize) -> Group {
    group.sort_by_key(|axis| axis.strides[operand].unsigned_abs().wrapping_sub(1));
    group
}

/// `c[batch, m, n] = alpha * sum over k of (a[batch, m, k] * b[batch, k, n]) + beta * c[batch, m, n]`
///
/// A missing input counts as 1, so fill, copy, saxpy and sums are contractions too. With `beta == 0`
/// the output is not read. Every axis has at least two elements, axes that can merge have merged,
/// and `c` has positive strides that ascend within each group. `k` is ordered by its strides in `a`.
#[derive(Clone, Debug)]
pub(crate) struct Contraction {
    /// The sum of products above, or what is computed over the same axes in its place.
    pub formula: Formula,
    /// The type in which the inputs are multiplied: theirs, or `f32` if they differ.
    pub dtype: DType,
    /// The type of each operand of the job, by its slot. All have the same accumulator.
    pub operand_types: [DType; 3],
    /// How many of `a` and `b` exist. With fewer than two, `batch` and `n` are empty.
    pub inputs: usize,
    /// Axes along which both inputs and the output move.
    pub batch: Group,
    /// Axes of the output along which `b` stands still.
    pub m: Group,
    /// Axes of the output along which `b` moves and `a` stands still.
    pub n: Group,
    /// The summed axes. With no input there is none.
    pub k: Group,
    /// Each operand's position at index zero, in elements from the start of its buffer.
    pub offsets: [usize; 3],
    /// The index of each operand in the job.
    pub slots: [usize; 3],
    /// Whether the output lies in the same buffer as an input, though it shares no element with it.
    pub shares_buffer: bool,
}

/// What labelled operands amount to.
pub(crate) enum Analysis {
    /// The output has no element.
    EmptyOutput,
    /// A summed axis has no element, so every sum is zero.
    EmptySum,
    /// Real work.
    Work(Box<Contraction>),
}

impl Contraction {
    /// Brings labelled operands into this form. Size 1 broadcasts in the inputs.
    pub fn analyse(
        operation: &'static str,
        dtype: DType,
        inputs: &[(&Layout, &[Label])],
        output: (&Layout, &[Label]),
    ) -> Result<Analysis> {
        let axes = labelled_axes(operation, inputs, output)?;
        if output.0.is_empty() {
            return Ok(Analysis::EmptyOutput);
        }
        if axes.iter().any(|(_, axis)| axis.size == 0) {
            return Ok(Analysis::EmptySum);
        }
        let mut sizes = axes.iter().map(|(_, axis)| axis.size);
        if sizes.try_fold(1_usize, usize::checked_mul).is_none() {
            let problem = "the number of terms overflows".into();
            return Err(shape_error(operation, problem));
        }

        let offset = |index: usize| inputs.get(index).map_or(0, |(layout, _)| layout.offset());
        let mut contraction = Self {
            formula: Formula::SumOfProducts,
            dtype,
            operand_types: [dtype; 3],
            inputs: inputs.len(),
            batch: Group::new(),
            m: Group::new(),
            n: Group::new(),
            k: Group::new(),
            offsets: [offset(A), offset(B), output.0.offset()],
            slots: [A, B, C],
            shares_buffer: false,
        };
        for (_, axis) in axes.into_iter().filter(|(_, axis)| axis.size > 1) {
            contraction.insert(axis);
        }
        contraction.tidy();
        Ok(Analysis::Work(Box::new(contraction)))
    }

    /// Gives `a`, `b` and `c` types of their own. A missing input has the other's.
    pub fn set_types(&mut self, types: [DType; 3]) {
        self.operand_types = types;
        self.dtype = match types[A] == types[B] {
            true => types[A],
            false => types[A].accumulator(),
        };
    }

    /// Whether the job's operands all have the type `dtype`.
    pub fn is_all_in(&self, dtype: DType) -> bool {
        self.operand_types == [dtype; 3]
    }

    /// Puts `axis` into its group, reversed if that makes its leading stride positive.
    fn insert(&mut self, mut axis: Axis) {
        let [a, b, c] = axis.strides;
        if [c, a, b].into_iter().find(|&stride| stride != 0) < Some(0) {
            self.advance(&axis, axis.size - 1);
            axis.strides = axis.strides.map(|stride| -stride);
        }
        let group = match (a, b, c) {
            (_, _, 0) => &mut self.k,
            (_, 0, _) => &mut self.m,
            (0, _, _) => &mut self.n,
            _ => &mut self.batch,
        };
        group.push(axis);
    }

    /// Moves the origin `steps` along `axis`.
    pub fn advance(&mut self, axis: &Axis, steps: usize) {
        for (offset, stride) in self.offsets.iter_mut().zip(axis.strides) {
            *offset = offset.wrapping_add_signed(stride * steps as isize);
        }
    }

    /// Drops, merges and sorts axes until the type's promises hold.
    pub fn tidy(&mut self) {
        for group in self.groups_mut() {
            group.retain(|axis| axis.size > 1);
            merge(group);
            group.sort_by_key(|axis| {
                // An axis along which an operand stands still is not its innermost.
                let distance =
                    |operand: usize| axis.strides[operand].unsigned_abs().wrapping_sub(1);
                (distance(C), distance(A), distance(B))
            });
        }
    }

    /// The offset and the slot of `operand`.
    pub fn place(&self, operand: usize) -> (usize, usize) {
        (self.offsets[operand], self.slots[operand])
    }

    /// The sum over `k` of one input of this type, from the first [`place`](Self::place) to the second.
    pub fn unary(&self, m: Group, k: Group, places: [(usize, usize); 2]) -> Self {
        let [(from, source), (to, target)] = places;
        let mut work = Self {
            inputs: 1,
            batch: Group::new(),
            m,
            n: Group::new(),
            k,
            offsets: [from, 0, to],
            slots: [source, source, target],
            ..*self
        };
        work.tidy();
        work
    }

    /// The same work with the inputs, and so `m` and `n`, exchanged. Both inputs must exist.
    pub fn swapped(&self) -> Self {
        let mut swapped = self.clone();
        std::mem::swap(&mut swapped.m, &mut swapped.n);
        swapped.offsets.swap(A, B);
        swapped.slots.swap(A, B);
        for axis in swapped.groups_mut().into_iter().flatten() {
            axis.strides.swap(A, B);
        }
        swapped.tidy();
        swapped
    }

    pub fn groups(&self) -> [&Group; 4] {
        [&self.batch, &self.m, &self.n, &self.k]
    }

    pub fn groups_mut(&mut self) -> [&mut Group; 4] {
        [&mut self.batch, &mut self.m, &mut self.n, &mut self.k]
    }

    pub fn axes(&self) -> impl Iterator<Item = &Axis> {
        self.groups().into_iter().flatten()
    }

    /// The axes of `batch`, `m` and `n` together, innermost in the output first.
    pub fn output_axes(&self) -> Group {
        let mut axes: Group = self
            .axes()
            .filter(|axis| axis.strides[C] != 0)
            .copied()
            .collect();
        axes.sort_by_key(|axis| axis.strides[C]);
        axes
    }

    /// The same work with all output axes in `m`, for kernels that treat them alike.
    pub fn with_outputs_in_m(&self) -> Self {
        Self {
            m: self.output_axes(),
            batch: Group::new(),
            n: Group::new(),
            ..self.clone()
        }
    }

    /// The number of elements of the output.
    pub fn outputs(&self) -> usize {
        extent(&self.batch) * extent(&self.m) * extent(&self.n)
    }

    /// The elements of an operand, with those that a broadcast repeats counted once.
    pub fn elements_of(&self, operand: usize) -> usize {
        let moving = self.axes().filter(|axis| axis.strides[operand] != 0);
        moving.map(|axis| axis.size).product()
    }

    /// The elements of all operands together.
    pub fn elements(&self) -> usize {
        let each = [A, B, C].map(|operand| self.elements_of(operand));
        each.into_iter().fold(0, usize::saturating_add)
    }

    /// The positions from an operand's lowest element to just past its highest.
    pub fn span(&self, operand: usize) -> Range<usize> {
        let axes = self.axes().map(|axis| (axis.size, axis.strides[operand]));
        span(self.offsets[operand], axes)
    }
}

/// Joins the axes of `group` that can act as one.
pub(crate) fn merge(group: &mut Group) {
    while let Some((inner, outer)) = mergeable(group) {
        group[inner].size *= group[outer].size;
        group.remove(outer);
    }
}

/// Two axes of which the outer continues where the inner ends, in every operand.
fn mergeable(group: &[Axis]) -> Option<(usize, usize)> {
    let indices = 0..group.len();
    let mut pairs = indices
        .clone()
        .flat_map(|i| indices.clone().map(move |o| (i, o)));
    pairs.find(|&(inner, outer)| {
        let Axis { size, strides } = group[inner];
        inner != outer && group[outer].strides == strides.map(|stride| stride * size as isize)
    })
}

/// One axis per label, with the strides of an operand's repeated labels added up.
fn labelled_axes(
    operation: &'static str,
    inputs: &[(&Layout, &[Label])],
    output: (&Layout, &[Label]),
) -> Result<Vec<(Label, Axis)>> {
    let mut axes: Vec<(Label, Axis)> = Vec::new();
    for (operand, &(layout, labels)) in [(C, &output)].into_iter().chain(inputs.iter().enumerate())
    {
        let shape = layout.shape();
        if labels.len() != shape.len() {
            let problem = format!("{} labels do not fit shape {shape:?}", labels.len());
            return Err(shape_error(operation, problem));
        }
        for ((&label, &size), &stride) in labels.iter().zip(shape).zip(layout.strides()) {
            let index = axes.iter().position(|(known, _)| *known == label);
            let index = index.unwrap_or_else(|| {
                let strides = [0; 3];
                axes.push((label, Axis { size, strides }));
                axes.len() - 1
            });
            let axis = &mut axes[index].1;
            if axis.size == 1 && !output.1.contains(&label) {
                axis.size = size;
            }
            if size != axis.size && (size != 1 || operand == C) {
                let known = axis.size;
                let problem = format!("label {label} has size {known}, but {size} in {shape:?}");
                return Err(shape_error(operation, problem));
            }
            if size > 1 {
                axis.strides[operand] += stride;
            }
        }
    }
    Ok(axes)
}
