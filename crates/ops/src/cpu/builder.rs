//! Collects the steps of a plan and keeps its memory within the workspace.

use crosskern_core::{Grid, Plan, Slot, Source, Step, Window};
use crosskern_kernels::cpu::Frame;

use super::candidate::Candidate;
use super::machine::{Machine, is_brief};
use crate::form::{A, ALPHA, B, BETA, C, Form, Partials, extent};

/// Scattered small pages collide in the physically indexed cache that a thread's blocks are sized
/// for. Scratch memory of this size therefore gets a whole huge page, where room is plenty.
const CACHE_SIZED: usize = 128 << 10;
const HUGE_PAGE: usize = 2 << 20;

/// How a sum is cut into parts that run side by side.
#[derive(Clone, Copy)]
pub(super) struct Split {
    pub parts: usize,
    /// The summed indices in each part but the last.
    pub len: usize,
    forced: bool,
}

impl Split {
    pub const NONE: Self = Self {
        parts: 1,
        len: usize::MAX,
        forced: false,
    };

    /// A sum of `steps`, which a kernel counts in its own way, in up to so many `parts`.
    pub fn of(steps: usize, parts: usize) -> Self {
        let len = steps.div_ceil(parts);
        Self {
            parts: steps.div_ceil(len),
            len,
            forced: false,
        }
    }
}

/// A kernel, how its sum is cut, and the rest of its configuration in words.
pub(super) type Configuration = (Candidate, Split, String);

pub(super) struct Builder<'a> {
    pub machine: &'a Machine,
    /// The bytes of workspace that are left.
    workspace: u64,
    /// The temporary that the next step has as scratch memory, and each thread's elements in it.
    scratch: Option<(usize, usize)>,
    plan: Plan,
}

impl<'a> Builder<'a> {
    pub fn new(machine: &'a Machine, workspace: u64) -> Self {
        Self {
            machine,
            workspace,
            scratch: None,
            plan: Plan::default(),
        }
    }

    pub fn finish(self, candidate: Candidate, split: Split, details: &str) -> Plan {
        let (kernel, split_k) = (candidate.name(), Candidate::SplitK.name());
        let configuration = match split.parts {
            1 => format!("{kernel}{details}"),
            parts if split.forced => format!("{split_k} {parts} of {kernel}{details}"),
            parts => format!("{kernel}{details} {split_k} {parts}"),
        };
        let candidates = [kernel]
            .into_iter()
            .chain((split.parts > 1).then_some(split_k));
        Plan {
            configuration: format!("{configuration}, {}", self.machine.target.simd().name()),
            candidates: candidates.map(String::from).collect(),
            ..self.plan
        }
    }

    /// The elements that one more temporary can have.
    pub fn room(&self) -> usize {
        self.elements(self.workspace.min(self.machine.max_buffer_bytes))
    }

    fn elements(&self, bytes: u64) -> usize {
        usize::try_from(bytes / self.machine.dtype.size() as u64).unwrap_or(usize::MAX)
    }

    /// The elements of scratch memory that each thread can have.
    pub fn scratch_room(&self) -> usize {
        let share = self.room() / self.machine.threads;
        let share = share.min(self.elements(self.machine.max_scratch_bytes));
        share - share % self.machine.line()
    }

    /// Gives each thread of the next step up to `elements` of scratch memory, and says how many.
    pub fn reserve_scratch(&mut self, elements: usize) -> usize {
        let elements = elements.next_multiple_of(self.machine.line());
        let elements = elements.min(self.scratch_room());
        let [cache_sized, page] = [CACHE_SIZED, HUGE_PAGE].map(|bytes| self.elements(bytes as u64));
        let mut all = elements * self.machine.threads;
        if elements >= cache_sized && self.room() >= 16 * page {
            all = all.max(page);
        }
        if all > 0 {
            self.scratch = Some((self.temporary(all), elements));
        }
        elements
    }

    /// Adds a temporary that there is room for, and returns its index.
    pub fn temporary(&mut self, elements: usize) -> usize {
        let bytes = (elements * self.machine.dtype.size()) as u64;
        self.workspace -= bytes;
        self.plan.temporaries.push(bytes);
        self.plan.temporaries.len() - 1
    }

    /// The most parts that the sum has terms for, and the workspace room.
    pub fn most_parts(&self, work: &Form) -> usize {
        (self.room() / self.part_stride(work)).clamp(1, extent(&work.k))
    }

    /// The sum in about `wanted` parts, or in several if that is `forced`, as far as it can be.
    pub fn split(&self, work: &Form, wanted: usize, forced: Option<Candidate>) -> Split {
        let forced = forced == Some(Candidate::SplitK);
        let (fewest, unit) = if forced {
            (3, 1)
        } else {
            (1, self.machine.line())
        };
        let depth = extent(&work.k);
        let parts = wanted.max(fewest).min(self.most_parts(work));
        let len = depth.div_ceil(parts).next_multiple_of(unit);
        Split {
            parts: depth.div_ceil(len),
            len,
            forced,
        }
    }

    /// Parts share no cache line.
    fn part_stride(&self, work: &Form) -> usize {
        extent(&work.output_axes()).next_multiple_of(self.machine.line())
    }

    /// Adds the steps that carry out `work`, of about `cycles`, with the kernel that `make` returns.
    ///
    /// With several parts, `make` is given the same work with a dense temporary as its output, in
    /// which the axes keep their order. The sum of the parts is returned, for the caller to add next.
    #[must_use]
    pub fn push_parts(
        &mut self,
        work: &Form,
        split: Split,
        cycles: usize,
        make: impl FnOnce(&Form, Frame) -> (Source, Grid),
    ) -> Option<Form> {
        let make = |work: &Form, frame| {
            let (source, grid) = make(work, frame);
            (source.with_brief(is_brief(work, cycles)), grid)
        };
        if split.parts == 1 {
            self.step(work, Split::NONE, 0, make);
            return None;
        }
        let stride = self.part_stride(work);
        let [partial, total] = work.separated(&Partials {
            order: work.output_axes(),
            temporaries: [self.temporary(split.parts * stride); 2],
            offset: 0,
            parts: (split.parts, stride),
        });
        self.step(&partial, split, stride, make);
        // With no room left, this sum is not cut again.
        self.workspace = 0;
        Some(total)
    }

    fn step(
        &mut self,
        work: &Form,
        split: Split,
        part_stride: usize,
        make: impl FnOnce(&Form, Frame) -> (Source, Grid),
    ) {
        let scratch = self.scratch.take();
        let frame = Frame {
            target: self.machine.target,
            inputs: work.inputs,
            offsets: work.offsets(),
            part_len: split.len,
            part_stride,
            max_groups: self.machine.max_groups,
            scratch_stride: scratch.map_or(0, |(_, elements)| elements),
        };
        let temporary = |index| Slot::Temporary(index, Window::first(self.plan.temporaries[index]));
        let buffer = |operand: usize| {
            let operand = if operand < work.inputs { operand } else { C };
            let bytes = work.span(operand).end
                + usize::from(operand == C) * (split.parts - 1) * part_stride;
            work.operands[operand]
                .home
                .slot(Window::first((bytes * work.dtype.size()) as u64))
        };
        let mut args = vec![
            buffer(A),
            buffer(B),
            buffer(C),
            work.scalar(ALPHA),
            work.scalar(BETA),
        ];
        args.extend(scratch.map(|(index, _)| temporary(index)));
        let (source, grid) = make(work, frame);
        let mut step = Step::new(source, grid, args);
        step.workers = scratch.map(|_| self.machine.threads as u32);
        self.plan.steps.push(step);
    }
}
