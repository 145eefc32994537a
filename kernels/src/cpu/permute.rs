//! `c = alpha * a + beta * c` where `a` and `c` are contiguous along different axes.
//!
//! A task takes consecutive patches of rows and columns. Each passes through a small buffer, so that
//! whole lines are read down the rows of `a` and written along the columns of `c`.

use std::mem::MaybeUninit;
use std::ptr;

use crosskern_core::{Grid, Source};

use super::axes::{A, Axes, C, blocks, part};
use super::launch::{Frame, Task, Tasks, launch};
use super::outlet::Outlet;
use super::pack::{Block, Panels, pack};
use super::simd::{MAX_LANES, Vector};

const ROWS: usize = Permute::ROWS;
const COLUMNS: usize = Permute::COLUMNS;
/// Rows fall into different cache sets.
const PITCH: usize = COLUMNS + MAX_LANES;
/// The rows that are written while the next ones' lines are on their way.
const BAND: usize = 4;

#[repr(align(64))]
struct Patch<T>([MaybeUninit<T>; ROWS * PITCH]);

/// The transposing kernel.
#[derive(Clone, Debug)]
pub struct Permute {
    /// Axes of the output, of which the first is the input's innermost.
    pub rows: Axes,
    /// The other axes, of which the first is the output's innermost.
    pub columns: Axes,
    /// The patches of one task.
    pub chunk: usize,
    /// Whether results that replace the output go around the caches, which spares reading its lines.
    pub uncached: bool,
}

impl Permute {
    /// The rows of a patch.
    pub const ROWS: usize = 64;
    /// The columns of a patch.
    pub const COLUMNS: usize = 256;

    /// The kernel and its grid.
    pub fn launch(self, frame: Frame) -> (Source, Grid) {
        launch(self, frame)
    }

    /// The number of patches.
    pub fn patches(&self) -> usize {
        self.rows.len().div_ceil(ROWS) * self.columns.len().div_ceil(COLUMNS)
    }
}

impl Tasks for Permute {
    const NAME: &str = "permute";

    fn tasks(&self) -> usize {
        self.patches().div_ceil(self.chunk)
    }

    unsafe fn run<V: Vector>(&self, task: &Task<V::Real>) {
        let mut patch = MaybeUninit::<Patch<V::Real>>::uninit();
        let patch = patch.as_mut_ptr().cast::<V::Real>();
        let mut outlet = Outlet::<COLUMNS>::new();
        let uncached = self.uncached && !task.update.reads_output();
        let down = self.rows.len().div_ceil(ROWS);
        for number in part(self.patches(), self.chunk, task.index) {
            let rows = part(self.rows.len(), ROWS, number % down);
            let columns = part(self.columns.len(), COLUMNS, number / down);
            let mut outputs = [ptr::null_mut(); ROWS];
            for (output, offsets) in outputs.iter_mut().zip(self.rows.offsets(rows.clone())) {
                *output = task.operands.c.wrapping_offset(offsets[C]);
            }
            let outputs = &outputs[..rows.len()];
            outlet.aim(&self.columns, columns.clone());
            let block = Block {
                origin: task.operands.a,
                operand: A,
                rows: (&self.rows, rows),
                columns: (&self.columns, columns),
            };
            // SAFETY: the caller's; the block fits in the patch, and is written before it is read.
            unsafe {
                pack::<V>(&block, Panels::single(patch, PITCH));
                V::enter(
                    #[inline(always)]
                    || {
                        for band in blocks(0..outputs.len(), BAND) {
                            let next = band.end..outputs.len().min(band.end + BAND);
                            if self.uncached {
                                outlet.prefetch::<V>(&outputs[next], uncached);
                            }
                            let values = (patch.add(band.start * PITCH).cast_const(), PITCH);
                            outlet.write::<V>(values, &outputs[band], task.update, uncached);
                        }
                    },
                );
            }
        }
        if uncached {
            // SAFETY: the caller's.
            unsafe { V::fence() };
        }
    }
}
