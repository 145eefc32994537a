//! `c = alpha * a + beta * c` where `a` and `c` are contiguous along different axes.
//!
//! A task takes consecutive squares of rows and columns. Each passes through the nearest cache, so
//! that whole lines are read along the rows of `a` and written along the columns of `c`.

use std::mem::MaybeUninit;
use std::ptr;

use crosskern_core::{Grid, Source};

use super::axes::{A, Axes, C, part};
use super::launch::{Frame, Task, Tasks, launch};
use super::pack::{Block, Panels, pack, unpack};
use super::simd::Vector;

const SIDE: usize = Permute::SIDE;

#[repr(align(64))]
struct Square<T>([MaybeUninit<T>; SIDE * SIDE]);

/// The transposing kernel.
#[derive(Clone, Debug)]
pub struct Permute {
    /// Axes of the output, of which the first is the input's innermost.
    pub rows: Axes,
    /// The other axes, of which the first is the output's innermost.
    pub columns: Axes,
    /// The squares of one task.
    pub chunk: usize,
}

impl Permute {
    /// The rows, and the columns, of a square.
    pub const SIDE: usize = 64;

    /// The kernel and its grid.
    pub fn launch(self, frame: Frame) -> (Source, Grid) {
        launch(self, frame)
    }

    fn squares(&self) -> usize {
        self.rows.len().div_ceil(SIDE) * self.columns.len().div_ceil(SIDE)
    }
}

impl Tasks for Permute {
    const NAME: &str = "permute";

    fn tasks(&self) -> usize {
        self.squares().div_ceil(self.chunk)
    }

    unsafe fn run<V: Vector>(&self, task: &Task<V::Real>) {
        let mut square = Square::<V::Real>([MaybeUninit::uninit(); SIDE * SIDE]);
        let square = square.0.as_mut_ptr().cast();
        let across = self.columns.len().div_ceil(SIDE);
        for number in part(self.squares(), self.chunk, task.index) {
            let rows = part(self.rows.len(), SIDE, number / across);
            let columns = part(self.columns.len(), SIDE, number % across);
            let mut outputs = [ptr::null_mut(); SIDE];
            for (output, offsets) in outputs.iter_mut().zip(self.rows.offsets(rows.clone())) {
                *output = task.operands.c.wrapping_offset(offsets[C]);
            }
            let outputs = &outputs[..rows.len()];
            let block = Block {
                origin: task.operands.a,
                operand: A,
                rows: (&self.rows, rows),
                columns: (&self.columns, columns),
            };
            // SAFETY: the caller's; the block fits in the square, and is written before it is read.
            unsafe {
                pack::<V>(&block, Panels::single(square, SIDE));
                unpack::<V>(square, SIDE, outputs, block.columns, task.update);
            }
        }
    }
}
