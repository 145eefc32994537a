//! Sums with vectors along the summed axis: dot products, total and row sums, and a matrix times a
//! vector where the rows are contiguous.
//!
//! A task takes consecutive outputs, one at a time. Each block of terms is summed in several
//! vectors, and the blocks are added up in `f64`, so the error does not grow with the length.

use crosskern_core::{Element, Grid, Source};

use super::axes::{A, Axes, B, Offsets, advanced, part};
use super::launch::{Frame, Task, Tasks, launch};
use super::operands::Operands;
use super::simd::{Real, Vector};

/// Independent sums, which hide the latency of an addition.
const CHAINS: usize = 4;
/// The terms that one lane of one chain adds up.
const CHAIN_TERMS: usize = 128;

/// The kernel that sums along vectors.
#[derive(Clone, Debug)]
pub struct Dot {
    /// The output's axes.
    pub outputs: Axes,
    /// The summed axes.
    pub depth: Axes,
    /// The outputs of one task.
    pub chunk: usize,
}

impl Dot {
    /// The kernel and its grid.
    pub fn launch(self, frame: Frame) -> (Source, Grid) {
        launch(self, frame)
    }

    /// The task, with `strides` as a constant where the caller has one.
    #[inline(always)]
    unsafe fn sums<V: Vector>(&self, task: &Task<V::Real>, strides: Offsets) {
        let range = part(self.outputs.len(), self.chunk, task.index);
        let block = CHAINS * CHAIN_TERMS * V::LANES;
        // A short sum in one run would spend most of its time on finding that run.
        let first = self.depth.run_at(task.depth.start);
        let single = task.depth.len() <= first.len.min(block);
        for offsets in self.outputs.offsets(range) {
            let at = task.operands.at(offsets);
            if single {
                // SAFETY: the caller's; the terms lie in one run.
                unsafe {
                    let total = sum::<V>(at.at(first.offsets), strides, task.depth.len());
                    task.update.apply_one(total, at.c);
                }
                continue;
            }
            let mut total = 0.0;
            // SAFETY: the caller's; each piece lies within the axes.
            unsafe {
                for piece in self.depth.pieces(task.depth.clone(), block) {
                    total += sum::<V>(at.at(piece.offsets), strides, piece.len).to_f64();
                }
                task.update.apply_one(V::Real::from_f64(total), at.c);
            }
        }
    }
}

impl Tasks for Dot {
    const NAME: &str = "dot";

    fn tasks(&self) -> usize {
        self.outputs.len().div_ceil(self.chunk)
    }

    fn depth(&self) -> usize {
        self.depth.len()
    }

    unsafe fn run<V: Vector>(&self, task: &Task<V::Real>) {
        // SAFETY: the caller's.
        unsafe {
            V::enter(
                #[inline(always)]
                || match self.depth.strides() {
                    [1, 1, _] => self.sums::<V>(task, [1, 1, 0]),
                    [1, 0, _] => self.sums::<V>(task, [1, 0, 0]),
                    strides => self.sums::<V>(task, strides),
                },
            );
        }
    }
}

/// The sum of `len` products, of which there are at most a block.
#[inline(always)]
unsafe fn sum<V: Vector>(mut at: Operands<V::Real>, strides: Offsets, mut len: usize) -> V::Real {
    // SAFETY: the caller's; `len` counts the terms that are left.
    unsafe {
        let mut total = V::Real::ZERO;
        if len >= V::LANES || strides == [1, 1, 0] {
            let mut chains = [V::zero(); CHAINS];
            while len >= CHAINS * V::LANES {
                for chain in &mut chains {
                    *chain = step(&mut at, strides, V::LANES, *chain);
                }
                len -= CHAINS * V::LANES;
            }
            let mut sum = chains[0].add(chains[1]).add(chains[2].add(chains[3]));
            while len >= V::LANES {
                sum = step(&mut at, strides, V::LANES, sum);
                len -= V::LANES;
            }
            // Beside a zeroed lane, an infinite element that stands still would give a NaN.
            if len > 0 && strides == [1, 1, 0] {
                sum = step(&mut at, strides, len, sum);
                len = 0;
            }
            total = sum.total();
        }
        for _ in 0..len {
            total = total + *at.a * *at.b;
            at = at.at(strides);
        }
        total
    }
}

/// Adds `count` products to `sum` and moves past them.
#[inline(always)]
unsafe fn step<V: Vector>(at: &mut Operands<V::Real>, strides: Offsets, count: usize, sum: V) -> V {
    let here = *at;
    *at = here.at(advanced([0; 3], strides, count));
    // SAFETY: the caller's.
    unsafe { V::read(here.a, strides[A], count).mul_add(V::read(here.b, strides[B], count), sum) }
}
