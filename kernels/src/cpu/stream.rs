//! `c = alpha * a * b + beta * c` element by element: fill, copy, saxpy and products with no sum.
//!
//! A task takes consecutive outputs, and vectors run along the innermost axis.

use crosskern_core::{Grid, Source};

use super::axes::{A, Axes, B, C, Offsets, advanced, part};
use super::launch::{Frame, Task, Tasks, launch};
use super::operands::{Operands, Update};
use super::simd::{LINE_BYTES, Vector};

/// The hardware does not prefetch runs this short, so the kernel does, some runs ahead.
const SHORT_RUN: usize = 256;
const RUNS_AHEAD: usize = 8;

/// The element-wise kernel.
#[derive(Clone, Debug)]
pub struct Stream {
    /// The output's axes.
    pub outputs: Axes,
    /// The outputs of one task.
    pub chunk: usize,
    /// Whether results that replace the output go around the caches, which spares reading its lines.
    pub uncached: bool,
}

impl Stream {
    /// The kernel and its grid.
    pub fn launch(self, frame: Frame) -> (Source, Grid) {
        launch(self, frame)
    }
}

impl Tasks for Stream {
    const NAME: &str = "stream";

    fn tasks(&self) -> usize {
        self.outputs.len().div_ceil(self.chunk)
    }

    unsafe fn run<V: Vector>(&self, task: &Task<V::Real>) {
        let range = part(self.outputs.len(), self.chunk, task.index);
        let (strides, update) = (self.outputs.strides(), task.update);
        let uncached = self.uncached && !update.reads_output();
        let product = task.inputs == 2;
        let ahead = advanced([0; 3], self.outputs.second_strides(), RUNS_AHEAD);
        // SAFETY: the caller's; each run lies within the axes, and the fence follows the stores.
        unsafe {
            V::enter(
                #[inline(always)]
                || {
                    for run in self.outputs.runs(range) {
                        let (at, len) = (task.operands.at(run.offsets), run.len);
                        if self.uncached && strides[A] == 1 && len <= SHORT_RUN {
                            for along in (0..len).step_by(LINE_BYTES / size_of::<V::Real>()) {
                                V::prefetch_far(at.at(ahead).a.wrapping_add(along));
                            }
                        }
                        // Constant strides give the most common loops no branch but their own.
                        match (strides, product) {
                            ([1, 0, 1], false) => {
                                vectors::<V>(at, [1, 0, 1], false, len, update, uncached);
                            }
                            ([0 | 1, 0 | 1, 1], _) => {
                                vectors::<V>(at, strides, product, len, update, uncached);
                            }
                            _ => {
                                for index in 0..len {
                                    let at = at.at(advanced([0; 3], strides, index));
                                    let value = if product { *at.a * *at.b } else { *at.a };
                                    update.apply_one(value, at.c);
                                }
                            }
                        }
                    }
                    if uncached {
                        V::fence();
                    }
                },
            );
        }
    }
}

/// One run that is contiguous in the output.
#[inline(always)]
unsafe fn vectors<V: Vector>(
    mut at: Operands<V::Real>,
    strides: Offsets,
    product: bool,
    mut len: usize,
    update: Update<V::Real>,
    uncached: bool,
) {
    assert_eq!(strides[C], 1);
    // SAFETY: the caller's; `len` counts the elements that are left, and whole vectors are stored
    // uncached only after the head has aligned the output.
    unsafe {
        // In a long run, a short head keeps every later store within one cache line.
        let head = at.c.addr().wrapping_neg() % size_of::<V>() / size_of::<V::Real>();
        let whole_lines = (at.c.addr() | (len * size_of::<V::Real>())).is_multiple_of(LINE_BYTES);
        let long = len >= 8 * V::LANES || whole_lines;
        if long && head > 0 {
            update.apply(value::<V>(at, strides, product, head), at.c, 1, head);
            (at, len) = (at.at(advanced([0; 3], strides, head)), len - head);
        }
        while len >= V::LANES {
            let value = value::<V>(at, strides, product, V::LANES);
            let result = update.result(value, at.c, 1, V::LANES);
            match uncached && long {
                true => result.store_uncached(at.c),
                false => result.store(at.c),
            }
            (at, len) = (at.at(advanced([0; 3], strides, V::LANES)), len - V::LANES);
        }
        if len > 0 {
            update.apply(value::<V>(at, strides, product, len), at.c, 1, len);
        }
    }
}

#[inline(always)]
unsafe fn value<V: Vector>(
    at: Operands<V::Real>,
    strides: Offsets,
    product: bool,
    count: usize,
) -> V {
    // SAFETY: the caller's.
    unsafe {
        let a = V::read(at.a, strides[A], count);
        match product {
            true => a.mul(V::read(at.b, strides[B], count)),
            false => a,
        }
    }
}
