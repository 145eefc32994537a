//! Turns a kernel into a closure over workgroups.

use std::ops::Range;
use std::ptr;

use crosskern_core::{Grid, Source, Workgroup};

use super::axes::{A, B, C, part};
use super::operands::{Operands, Update};
use super::simd::{Real, Target, Vector, WithVector};

/// The positions of the arguments after `a`, `b` and `c`.
const ALPHA: usize = 3;
const BETA: usize = 4;
const SCRATCH: usize = 5;

/// What every contraction kernel needs to know beyond its own loops.
///
/// A kernel's arguments are `a`, `b`, `c`, `alpha`, `beta` and, if it needs any, the scratch memory
/// of all threads. The buffer in the place of a missing input is not touched, and that input's strides
/// must be 0.
#[derive(Clone, Copy, Debug)]
pub struct Frame {
    /// The instruction set and element type.
    pub target: Target,
    /// How many of `a` and `b` exist.
    pub inputs: usize,
    /// Each operand's position at index zero, in elements.
    pub offsets: [usize; 3],
    /// The number of summed indices in one part of the sum. Each part has its own tasks.
    pub part_len: usize,
    /// The distance in `c` from one part's results to the next one's.
    pub part_stride: usize,
    /// The most workgroups that a launch may have.
    pub max_groups: u32,
    /// The elements from one thread's scratch memory to the next one's, in whole cache lines.
    pub scratch_stride: usize,
}

/// One task's view of its launch.
pub(super) struct Task<T> {
    /// The task's number within its part of the sum.
    pub index: usize,
    /// The summed indices of that part.
    pub depth: Range<usize>,
    pub inputs: usize,
    pub operands: Operands<T>,
    pub update: Update<T>,
    pub scratch: *mut T,
}

/// Loops that are cut into tasks which write disjoint elements.
pub(super) trait Tasks: Send + Sync + 'static {
    const NAME: &str;

    /// The number of tasks for one part of the sum.
    fn tasks(&self) -> usize;

    /// The number of summed indices.
    fn depth(&self) -> usize {
        1
    }

    /// The elements of scratch memory that a task needs.
    fn scratch(&self) -> usize {
        0
    }

    /// # Safety
    ///
    /// The processor must have `V`'s instructions, every position that the kernel's axes reach must
    /// be valid, and nothing else may touch the task's part of the output or its scratch memory.
    unsafe fn run<V: Vector>(&self, task: &Task<V::Real>);
}

pub(super) fn launch(kernel: impl Tasks, frame: Frame) -> (Source, Grid) {
    frame.target.select(Bind { kernel, frame })
}

struct Bind<K> {
    kernel: K,
    frame: Frame,
}

impl<K: Tasks> WithVector for Bind<K> {
    type Output = (Source, Grid);

    fn with<V: Vector>(self) -> Self::Output {
        let Self { kernel, frame } = self;
        let (per_part, depth) = (kernel.tasks(), kernel.depth());
        let tasks = per_part * depth.div_ceil(frame.part_len);
        let grid = Grid::linear(tasks.min(frame.max_groups as usize) as u32, 1);
        assert!(
            kernel.scratch() <= frame.scratch_stride,
            "the planner reserves scratch memory"
        );
        let function = move |group: &Workgroup<'_>| {
            let one = V::Real::ONE;
            let start = |operand: usize| {
                let buffer = group.buffer::<V::Real>(operand).cast::<V::Real>();
                buffer.wrapping_add(frame.offsets[operand])
            };
            let input = |operand: usize| match operand < frame.inputs {
                true => start(operand).cast_const(),
                false => &raw const one,
            };
            let scratch = match kernel.scratch() {
                0 => ptr::dangling_mut(),
                _ => {
                    let all = group.buffer::<V::Real>(SCRATCH);
                    let first = group.worker() * frame.scratch_stride;
                    assert!(
                        first + frame.scratch_stride <= all.len(),
                        "the launch has more threads than its plan"
                    );
                    all.cast::<V::Real>().wrapping_add(first)
                }
            };
            for number in (group.id()[0] as usize..tasks).step_by(group.count()[0] as usize) {
                let which = number / per_part;
                let task = Task {
                    index: number % per_part,
                    depth: part(depth, frame.part_len, which),
                    inputs: frame.inputs,
                    operands: Operands {
                        a: input(A),
                        b: input(B),
                        c: start(C).wrapping_add(which * frame.part_stride),
                    },
                    update: Update::new(group.value(ALPHA), group.value(BETA)),
                    scratch,
                };
                // SAFETY: the target vouches for the instructions, whoever launches the kernel for
                // the operands, and each task belongs to one workgroup.
                unsafe { kernel.run::<V>(&task) };
            }
        };
        (Source::rust(K::NAME, function), grid)
    }
}
