//! The one form that all work is planned from.

mod axis;
mod labelled;
mod rewrite;

use std::ops::Range;
use std::sync::Arc;

use crosskern_core::{DType, Slot};
pub(crate) use crosskern_kernels::program::{A, ALPHA, B, BETA, C};
use crosskern_kernels::program::{Op, Program};
use smallvec::SmallVec;

pub(crate) use axis::{Axis, Group, WALKS, extent, led_by, merge, sorted_for};
pub(crate) use labelled::Analysis;
pub use labelled::Label;
pub(crate) use rewrite::{Partials, constant};

use crate::layout::span;

/// The positions of a form's groups.
pub(crate) const BATCH: usize = 0;
pub(crate) const M: usize = 1;
pub(crate) const N: usize = 2;
pub(crate) const K: usize = 3;

/// The buffer in which an operand lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Home {
    /// The job's with this index.
    Operand(usize),
    /// The plan's temporary with this index.
    Temporary(usize),
    /// None: the operand is missing, or is only a position.
    Nowhere,
}

impl Home {
    /// The argument for `window` of it.
    pub fn slot(self, window: crosskern_core::Window) -> Slot {
        match self {
            Self::Operand(index) => Slot::Operand(index, window),
            Self::Temporary(index) => Slot::Temporary(index, window),
            Self::Nowhere => unreachable!("only operands with memory are bound"),
        }
    }
}

/// An array that a form reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Operand {
    pub home: Home,
    pub dtype: DType,
    /// Which of an axis's strides is its own. That of `a`, `b` and `c` is their position, and further
    /// operands may share one.
    pub walk: usize,
    /// Its position at index zero, in elements from the start of its buffer.
    pub offset: usize,
    /// The farthest from its element that a gather reads.
    pub reach: isize,
    /// Whether it stands for the conjugates of the complex numbers in its memory.
    pub is_conjugated: bool,
}

impl Operand {
    /// `a`, `b` or `c`, as `walk` says.
    pub fn new(walk: usize, home: Home, dtype: DType, offset: usize) -> Self {
        Self {
            home,
            dtype,
            walk,
            offset,
            reach: 0,
            is_conjugated: false,
        }
    }
}

/// What the plan of a complex form knows of `alpha` or `beta`. A real form's serves any value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Factor {
    Zero,
    One,
    Real,
    Complex,
}

/// Why a form has no plan.
#[derive(Debug)]
pub(crate) enum Obstacle {
    Error(crosskern_core::Error),
    /// Its terms would have to be split or cut, which only a form with one reduction can be.
    Fusion,
    /// It has more operands or scalars than one kernel takes.
    Size,
}

impl Obstacle {
    /// The error for the caller, where no simpler form is left to try.
    pub fn into_error(self, info: &crosskern_core::DeviceInfo) -> crosskern_core::Error {
        let what = match self {
            Self::Error(error) => return error,
            Self::Fusion | Self::Size => {
                "an operation that needs more operands than one kernel takes"
            }
        };
        crosskern_core::Error::Unsupported {
            device: info.to_string(),
            what: what.into(),
        }
    }
}

impl From<crosskern_core::Error> for Obstacle {
    fn from(error: crosskern_core::Error) -> Self {
        Self::Error(error)
    }
}

/// A program over strided axes, each of which is kept or reduced.
///
/// A product is the case whose program starts with the sum over `k` of `a[batch, m, k] * b[batch, k, n]`.
/// It is plain if all that follows is `c = alpha * sum + beta * c`. There a missing input counts as 1,
/// so fill, copy, saxpy and sums are plain too. Any other program reads only further operands, and so
/// does a product's epilogue. Only a plain form can have complex operands, and it becomes real forms
/// before any kernel is chosen.
///
/// Every axis has at least two elements, axes that can merge have merged, and `c` has positive strides
/// that ascend within each group. A product's `k` is ordered by its strides in `a`.
#[derive(Clone, Debug)]
pub(crate) struct Form {
    pub program: Arc<Program>,
    /// Where each of the program's scalars comes from.
    pub scalars: Arc<[Slot]>,
    /// The kinds of `alpha` and `beta`, if it is complex.
    pub factors: [Factor; 2],
    /// The name of its kernels in traces. Those of a plain form have their own.
    pub label: Option<Arc<str>>,
    pub is_plain: bool,
    /// Whether an earlier piece has reduced other terms into the same outputs, which this one joins.
    pub accumulates: bool,
    /// The type in which `a` and `b` are multiplied: theirs, or if they differ `f32` or the complex one.
    /// Without them, the output's.
    pub dtype: DType,
    /// How many of `a` and `b` are factors. With fewer than two, `batch` and `n` are empty.
    pub inputs: usize,
    /// `a`, `b`, `c`, and the further ones.
    pub operands: SmallVec<[Operand; 3]>,
    /// Kept axes along which both inputs move.
    pub batch: Group,
    /// Kept axes along which `b` stands still.
    pub m: Group,
    /// Kept axes along which `b` moves and `a` stands still.
    pub n: Group,
    /// The reduced axes. The output moves along them too if it is computed from a row's reductions.
    pub k: Group,
    /// Whether an input may lie in the output's buffer although their homes differ.
    pub shares_buffer: bool,
}

impl Form {
    /// Gives `a`, `b` and `c` types of their own. A missing input has the other's.
    pub fn set_types(&mut self, types: [DType; 3]) {
        (self.operands.iter_mut().zip(types)).for_each(|(operand, dtype)| operand.dtype = dtype);
        self.dtype = match types[A] == types[B] {
            true => types[A],
            false if types[B].is_complex() => types[B],
            false => types[A].accumulator(),
        };
    }

    /// Says which of `a`, `b` and `c` are conjugated.
    pub fn set_conjugated(&mut self, all: [bool; 3]) {
        (self.operands.iter_mut().zip(all)).for_each(|(operand, it)| operand.is_conjugated = it);
    }

    /// The types of `a`, `b` and `c`.
    pub fn types(&self) -> [DType; 3] {
        [A, B, C].map(|operand| self.operands[operand].dtype)
    }

    /// Their positions at index zero.
    pub fn offsets(&self) -> [usize; 3] {
        [A, B, C].map(|operand| self.operands[operand].offset)
    }

    /// Whether the hand-written kernels for products can compute it.
    pub fn is_float_product(&self) -> bool {
        self.inputs == 2 && self.dtype.is_float()
    }

    /// Puts `axis` into its group, reversed if that makes its leading stride positive.
    pub fn insert(&mut self, mut axis: Axis, is_reduced: bool) {
        let strides = axis.strides;
        if [strides[C]]
            .iter()
            .chain(&strides)
            .find(|&&stride| stride != 0)
            < Some(&0)
        {
            self.advance(&axis, axis.size - 1);
            axis.strides = strides.map(|stride| -stride);
        }
        let group = match (strides[A], strides[B]) {
            _ if is_reduced => &mut self.k,
            (_, 0) => &mut self.m,
            (0, _) => &mut self.n,
            _ => &mut self.batch,
        };
        group.push(axis);
    }

    /// Moves the origin `steps` along `axis`.
    pub fn advance(&mut self, axis: &Axis, steps: usize) {
        for Operand { offset, walk, .. } in &mut self.operands {
            *offset = offset.wrapping_add_signed(axis.strides[*walk] * steps as isize);
        }
    }

    /// Drops, merges and sorts axes until the type's promises hold.
    pub fn tidy(&mut self) {
        for group in self.groups_mut() {
            group.retain(|axis| axis.size > 1);
            merge(group);
            group.sort_by_key(|axis| {
                // An axis along which an operand stands still is not its innermost.
                let distances = axis
                    .strides
                    .map(|stride| stride.unsigned_abs().wrapping_sub(1));
                (distances[C], distances)
            });
        }
    }

    /// The same work with the inputs, and so `m` and `n`, exchanged. Both inputs must exist.
    pub fn swapped(&self) -> Self {
        let mut swapped = self.clone();
        std::mem::swap(&mut swapped.m, &mut swapped.n);
        swapped.operands.swap(A, B);
        (swapped.operands[A].walk, swapped.operands[B].walk) = (A, B);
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

    /// The kept axes together, innermost in the output first.
    pub fn output_axes(&self) -> Group {
        let mut axes: Group = self.groups()[..K]
            .iter()
            .copied()
            .flatten()
            .copied()
            .collect();
        axes.sort_by_key(|axis| axis.strides[C]);
        axes
    }

    /// The same work with all kept axes in `m`, for kernels that treat them alike.
    pub fn with_outputs_in_m(&self) -> Self {
        Self {
            m: self.output_axes(),
            batch: Group::new(),
            n: Group::new(),
            ..self.clone()
        }
    }

    /// The number of indices of the kept axes.
    pub fn outputs(&self) -> usize {
        extent(&self.batch) * extent(&self.m) * extent(&self.n)
    }

    /// The number of indices of all axes.
    pub fn terms(&self) -> usize {
        self.outputs().saturating_mul(extent(&self.k))
    }

    /// The stride of `operand` along `axis`.
    pub fn stride(&self, axis: &Axis, operand: usize) -> isize {
        axis.strides[self.operands[operand].walk]
    }

    /// Whether `operand` moves along `group`.
    pub fn moves(&self, group: &[Axis], operand: usize) -> bool {
        group.iter().any(|axis| self.stride(axis, operand) != 0)
    }

    /// The operands whose elements the program loads in any case.
    pub fn loaded(&self) -> impl Iterator<Item = usize> + '_ {
        self.program.nodes.iter().filter_map(|node| match node.op {
            Op::Load(operand) => Some(operand),
            _ => None,
        })
    }

    /// The operands that the program reads or writes.
    pub fn in_memory(&self) -> impl Iterator<Item = usize> + '_ {
        let all = self.program.operands().into_iter();
        all.filter(|&operand| self.operands[operand].home != Home::Nowhere)
    }

    /// Whether the launch writes the buffer of `operand`.
    pub fn is_in_written_buffer(&self, operand: usize) -> bool {
        let is_shared = |&(written, _): &(usize, usize)| match [operand, written]
            .map(|it| self.operands[it].home)
        {
            [Home::Operand(_), Home::Operand(_)] if self.shares_buffer => true,
            [own, written] => own == written,
        };
        self.program.stores.iter().any(is_shared)
    }

    /// The elements of an operand, with those that a broadcast repeats counted once.
    pub fn elements_of(&self, operand: usize) -> usize {
        let moving = self.axes().filter(|axis| self.stride(axis, operand) != 0);
        moving.map(|axis| axis.size).product()
    }

    /// The elements of `a`, `b` and `c` together.
    pub fn elements(&self) -> usize {
        let each = [A, B, C].map(|operand| self.elements_of(operand));
        each.into_iter().fold(0, usize::saturating_add)
    }

    /// The positions from an operand's lowest element to just past its highest.
    pub fn span(&self, operand: usize) -> Range<usize> {
        let Operand { offset, reach, .. } = self.operands[operand];
        let axes = self
            .axes()
            .map(|axis| (axis.size, self.stride(axis, operand)));
        span(offset, axes.chain([(2, reach)]))
    }
}
