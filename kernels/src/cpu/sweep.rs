//! Sums with vectors across the outputs: column sums, a vector times a matrix whose rows are
//! contiguous, and many short sums side by side.
//!
//! A task takes consecutive outputs, a strip at a time. It reads a few rows of the strip's width at
//! once, so each is a stream that the hardware prefetches, and adds them to running sums in the
//! nearest cache. Those move to a second level now and then, which keeps long sums accurate.

use std::mem::MaybeUninit;
use std::ops::Range;

use crosskern_core::{Grid, Source};

use super::axes::{A, Axes, B, C, Offsets, advanced, blocks, part};
use super::launch::{Frame, Task, Tasks, launch};
use super::operands::{Operands, Update};
use super::simd::Vector;

/// The outputs in a strip.
const STRIP: usize = 2048;
/// The rows that are read at once.
const ROWS: usize = 8;
/// The rows that the first level adds up.
const BLOCK: usize = 256 * ROWS;

/// Sums for a strip, in whole vectors.
#[repr(align(64))]
struct Sums<T>([MaybeUninit<T>; STRIP]);

/// The kernel that sums across vectors.
#[derive(Clone, Debug)]
pub struct Sweep {
    /// The output's axes; vectors run along the first.
    pub outputs: Axes,
    /// The summed axes.
    pub depth: Axes,
    /// The outputs of one task.
    pub chunk: usize,
}

impl Sweep {
    /// The kernel and its grid.
    pub fn launch(self, frame: Frame) -> (Source, Grid) {
        launch(self, frame)
    }

    /// The task, with `strides` as a constant where the caller has one.
    #[inline(always)]
    unsafe fn strips<V: Vector>(&self, task: &Task<V::Real>, strides: Offsets) {
        let range = part(self.outputs.len(), self.chunk, task.index);
        let mut levels = [const { Sums([MaybeUninit::<V::Real>::uninit(); STRIP]) }; 2];
        let [recent, total] = levels.each_mut().map(|sums| sums.0.as_mut_ptr().cast());
        for strip in self.outputs.pieces(range, STRIP) {
            let at = task.operands.at(strip.offsets);
            // SAFETY: the caller's; the first block writes all sums that are read afterwards.
            unsafe {
                for (number, block) in blocks(task.depth.clone(), BLOCK).enumerate() {
                    let sums = if number == 0 { total } else { recent };
                    self.block::<V>(at, strides, strip.len, block, sums);
                    if number > 0 {
                        Update::COPY
                            .continued()
                            .apply_run::<V>(recent, total, 1, strip.len);
                    }
                }
                let stride = self.outputs.strides()[C];
                task.update.apply_run::<V>(total, at.c, stride, strip.len);
            }
        }
    }

    /// Writes to `sums` the sums over `block` of `width` outputs.
    #[inline(always)]
    unsafe fn block<V: Vector>(
        &self,
        at: Operands<V::Real>,
        strides: Offsets,
        width: usize,
        block: Range<usize>,
        sums: *mut V::Real,
    ) {
        let (first, down) = (block.start, self.depth.strides());
        for rows in self.depth.pieces(block, ROWS) {
            for columns in blocks(0..width, V::LANES) {
                let mut at = at.at(advanced(rows.offsets, strides, columns.start));
                let count = columns.len();
                // SAFETY: the caller's; the sums have room for whole vectors.
                unsafe {
                    let mut sum = V::zero();
                    for _ in 0..rows.len {
                        let a = V::read(at.a, strides[A], count);
                        sum = a.mul_add(V::read(at.b, strides[B], count), sum);
                        at = at.at(down);
                    }
                    let sums = sums.add(columns.start);
                    if rows.index != first {
                        sum = sum.add(V::load(sums));
                    }
                    sum.store(sums);
                }
            }
        }
    }
}

impl Tasks for Sweep {
    const NAME: &str = "sweep";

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
                || match self.outputs.strides() {
                    [1, 0, _] => self.strips::<V>(task, [1, 0, 0]),
                    [0, 1, _] => self.strips::<V>(task, [0, 1, 0]),
                    strides => self.strips::<V>(task, strides),
                },
            );
        }
    }
}
