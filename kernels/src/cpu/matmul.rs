//! The cache-blocked product, `c[batch, rows, columns] += a[batch, rows, depth] * b[batch, depth,
//! columns]`, with vectors along the columns.
//!
//! A task owns a rectangle of the output and works through it in blocks. A block of `b` stays in the
//! core's second-level cache while the rows of `a` stream past it, a register tile's worth at a
//! time. Either operand is packed into scratch memory, straight from its strides, or read in place.
//! Results go from the registers to their final places.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

use crosskern_core::{Grid, Source};

use super::TILE_ROWS;
use super::axes::{A, Axes, B, C, blocks, part};
use super::launch::{Frame, Task, Tasks, launch};
use super::operands::{Operands, Update};
use super::outlet::Outlet;
use super::pack::{Block, Panels, pack};
use super::simd::{LINE_BYTES, MAX_LANES, Vector};
use super::small::Small;
use super::tile::{Tile, multiply};

/// The rows in a block of `a`: a multiple of the tile's rows and of every vector's lanes.
const BLOCK_ROWS: usize = 48;
/// The columns of the widest register tile.
const MAX_COLUMNS: usize = 4 * MAX_LANES;
/// How many rows ahead `b` is prefetched: enough to cover the latency of the second-level cache when
/// it is packed, and that of memory in place.
const PACKED_ROWS_AHEAD: usize = 8;
const ROWS_AHEAD: usize = 32;
/// How far ahead a tile prefetches along its own rows of `a`.
const A_AHEAD_BYTES: usize = 2 * LINE_BYTES;
/// Rows in place that are longer than this many panels are prefetched along their length instead.
const LONG_ROW_PANELS: usize = 4;
/// Up to this depth, a panel and a block of `a` fit in the nearest cache together.
const SHALLOW: usize = 96;

/// The sizes of the blocks, and which of them are packed.
#[derive(Clone, Copy, Debug)]
pub struct Blocking {
    /// The summed indices in a block.
    pub depth: usize,
    /// The columns in a block of `b`: a multiple of the register tile's.
    pub columns: usize,
    /// Whether blocks of `a` are copied to contiguous rows.
    pub pack_a: bool,
    /// Whether blocks of `b` are copied to panels. In place, columns that are not contiguous are
    /// taken one at a time.
    pub pack_b: bool,
}

impl Blocking {
    /// The elements of scratch memory that each thread needs.
    pub fn scratch(&self) -> usize {
        self.b_scratch() + usize::from(self.pack_a) * BLOCK_ROWS * self.a_pitch()
    }

    fn b_scratch(&self) -> usize {
        usize::from(self.pack_b) * (self.depth * self.columns).next_multiple_of(MAX_LANES)
    }

    /// An odd number of the widest vectors, so that rows fall into different cache sets.
    fn a_pitch(&self) -> usize {
        (self.depth.div_ceil(MAX_LANES) | 1) * MAX_LANES
    }
}

/// The matrix product's kernel.
#[derive(Clone, Debug)]
pub struct Matmul {
    /// Axes along which all operands move.
    pub batch: Axes,
    /// Axes along which `b` stands still.
    pub rows: Axes,
    /// Axes along which `a` stands still.
    pub columns: Axes,
    /// The summed axes.
    pub depth: Axes,
    /// The batch indices, rows and columns of one task.
    pub chunk: [usize; 3],
    /// The blocks within a task.
    pub blocking: Blocking,
}

/// A block of `b`, and all that the rows which meet it have in common.
struct Pass<T> {
    /// The operands at the batch index.
    at: Operands<T>,
    depth: Range<usize>,
    columns: Range<usize>,
    update: Update<T>,
    scratch: *mut T,
}

/// Room for a tile whose columns are not contiguous in the output.
#[repr(align(64))]
struct Spill<T>([MaybeUninit<T>; TILE_ROWS * MAX_COLUMNS]);

impl Matmul {
    /// The kernel and its grid.
    pub fn launch(self, frame: Frame) -> (Source, Grid) {
        match Small::of(&self) {
            Some(small) => launch(small, frame),
            None => launch(self, frame),
        }
    }

    /// The number of tasks along the batch, the rows and the columns.
    #[inline]
    fn cuts(&self) -> [usize; 3] {
        let [batch, rows, columns] = self.chunk;
        [
            self.batch.len().div_ceil(batch),
            self.rows.len().div_ceil(rows),
            self.columns.len().div_ceil(columns),
        ]
    }

    /// The block of summed indices from `start`. An operand in place needs one stride through it.
    fn depth_block(&self, start: usize, end: usize) -> Range<usize> {
        let mut len = self.blocking.depth.min(end - start);
        let free = |packed: bool, operand: usize| packed || self.depth.is_even(operand);
        if !(free(self.blocking.pack_a, A) && free(self.blocking.pack_b, B)) {
            len = len.min(self.depth.run_at(start).len);
        }
        start..start + len
    }

    /// What all tiles of a pass share, where a panel has `width` columns.
    #[inline(always)]
    fn blank_tile<T: Copy>(&self, pass: &Pass<T>, width: usize) -> Tile<T> {
        let (depth, steps) = (pass.depth.len(), self.depth.strides());
        let (a_step, a_ahead) = match self.blocking.pack_a {
            true => (1, 0),
            false => (steps[A], TILE_ROWS as isize * self.rows.strides()[A]),
        };
        let long_rows = pass.columns.len() > LONG_ROW_PANELS * width;
        let (b_step, b_ahead) = match (self.blocking.pack_b, long_rows) {
            (true, _) => (width as isize, (PACKED_ROWS_AHEAD * width) as isize),
            (false, true) => (steps[B], width as isize),
            (false, false) => (steps[B], depth.min(ROWS_AHEAD) as isize * steps[B]),
        };
        Tile {
            a: [ptr::null(); TILE_ROWS],
            a_step,
            a_ahead,
            b: ptr::null(),
            b_step,
            b_ahead,
            c: [ptr::null_mut(); TILE_ROWS],
            rows: 0,
            columns: 0,
            depth,
            update: pass.update,
        }
    }

    /// Multiplies `rows` of `a` by the pass's block of `b`.
    unsafe fn pass<V: Vector>(&self, pass: &Pass<V::Real>, rows: Range<usize>) {
        let width = V::TILE_VECTORS * V::LANES;
        let in_place = pass.at.at(self.depth.run_at(pass.depth.start).offsets);
        let a_rows = Panels::single(
            pass.scratch.wrapping_add(self.blocking.b_scratch()),
            self.blocking.a_pitch(),
        );
        let b_panels = Panels {
            start: pass.scratch,
            pitch: width,
            width,
            stride: pass.depth.len() * width,
        };
        let mut tile = self.blank_tile(pass, width);
        // Rows that lie a multiple of 4 KiB apart share sets of the nearest cache, where the next
        // rows can evict the present ones. Narrow tiles, which come back to their rows most often,
        // therefore prefetch along them until the last panel.
        let next_rows = tile.a_ahead;
        let before_last = match V::TILE_VECTORS {
            ..=2 => (A_AHEAD_BYTES / size_of::<V::Real>()) as isize * tile.a_step,
            _ => next_rows,
        };
        let mut outlet = Outlet::new();
        // Where the output's rows are closer than its runs of columns, it is written down the rows.
        let down_first = pass.depth.len() <= SHALLOW && !self.columns.is_even(C);
        if self.blocking.pack_b {
            let block = Block {
                origin: pass.at.b,
                operand: B,
                rows: (&self.depth, pass.depth.clone()),
                columns: (&self.columns, pass.columns.clone()),
            };
            // SAFETY: the caller's; the scratch memory starts with room for the panels.
            unsafe { pack::<V>(&block, b_panels) };
        }

        for rows in blocks(rows, BLOCK_ROWS) {
            let mut a = [[ptr::null(); TILE_ROWS]; BLOCK_ROWS / TILE_ROWS];
            let mut c = [[ptr::null_mut(); TILE_ROWS]; BLOCK_ROWS / TILE_ROWS];
            let (all_a, all_c) = (a.as_flattened_mut(), c.as_flattened_mut());
            for (row, offsets) in self.rows.offsets(rows.clone()).enumerate() {
                all_c[row] = pass.at.c.wrapping_offset(offsets[C]);
                all_a[row] = match self.blocking.pack_a {
                    true => a_rows.at(row, 0).cast_const(),
                    false => in_place.a.wrapping_offset(offsets[A]),
                };
            }
            // Tiles have an even number of rows, and the result of a surplus one is dropped.
            if rows.len() % 2 == 1 {
                (all_a[rows.len()], all_c[rows.len()]) = (all_a[0], all_c[0]);
            }
            if self.blocking.pack_a {
                let block = Block {
                    origin: pass.at.a,
                    operand: A,
                    rows: (&self.rows, rows.clone()),
                    columns: (&self.depth, pass.depth.clone()),
                };
                // SAFETY: the caller's; the scratch memory ends with room for the rows.
                unsafe { pack::<V>(&block, a_rows) };
            }

            let bands = || blocks(0..rows.len(), TILE_ROWS).zip(a.iter().zip(&c));
            if self.blocking.pack_b && !down_first {
                for (band, (a, c)) in bands() {
                    (tile.a, tile.rows) = (*a, band.len());
                    for panel in blocks(pass.columns.clone(), width) {
                        tile.b = b_panels.at(0, panel.start - pass.columns.start);
                        tile.a_ahead = match panel.end == pass.columns.end {
                            true => next_rows,
                            false => before_last,
                        };
                        outlet.aim(&self.columns, panel);
                        // SAFETY: the caller's; the panel has been packed.
                        unsafe { update_tile::<V>(&mut tile, c, &outlet) };
                    }
                }
                continue;
            }
            // All rows use a panel while its lines are still in the cache.
            let mut first = pass.columns.start;
            while first < pass.columns.end {
                let mut len = width.min(pass.columns.end - first);
                if self.blocking.pack_b {
                    tile.b = b_panels.at(0, first - pass.columns.start);
                } else {
                    let run = self.columns.run_at(first);
                    tile.b = in_place.b.wrapping_offset(run.offsets[B]);
                    let contiguous = self.columns.strides()[B] == 1;
                    len = if contiguous { len.min(run.len) } else { 1 };
                }
                outlet.aim(&self.columns, first..first + len);
                for (band, (a, c)) in bands() {
                    (tile.a, tile.rows) = (*a, band.len());
                    // SAFETY: the caller's; the panel's columns are contiguous.
                    unsafe { update_tile::<V>(&mut tile, c, &outlet) };
                }
                first += len;
            }
        }
    }
}

/// Computes the outlet's columns of the output rows that start at `rows`.
#[inline(always)]
unsafe fn update_tile<V: Vector>(
    tile: &mut Tile<V::Real>,
    rows: &[*mut V::Real; TILE_ROWS],
    outlet: &Outlet<MAX_COLUMNS>,
) {
    tile.columns = outlet.columns();
    if let Some(offset) = outlet.contiguous() {
        tile.c = rows.map(|row| row.wrapping_offset(offset));
        // SAFETY: the caller's; the columns are contiguous.
        return unsafe { multiply::<V>(tile) };
    }
    let mut spill = Spill::<V::Real>([MaybeUninit::uninit(); TILE_ROWS * MAX_COLUMNS]);
    let spill = spill.0.as_mut_ptr().cast::<V::Real>();
    let spilling = Tile {
        c: std::array::from_fn(|row| spill.wrapping_add(row * MAX_COLUMNS)),
        update: Update::COPY,
        ..*tile
    };
    let (rows, update) = (&rows[..tile.rows], tile.update);
    // SAFETY: the caller's; the tile fits in the spill, and is written before it is read.
    unsafe {
        outlet.prefetch::<V>(rows, false);
        multiply::<V>(&spilling);
        V::enter(
            #[inline(always)]
            || outlet.write::<V>((spill, MAX_COLUMNS), rows, update, false),
        );
    }
}

impl Tasks for Matmul {
    const NAME: &str = "matmul";

    fn tasks(&self) -> usize {
        self.cuts().iter().product()
    }

    fn depth(&self) -> usize {
        self.depth.len()
    }

    fn scratch(&self) -> usize {
        self.blocking.scratch()
    }

    unsafe fn run<V: Vector>(&self, task: &Task<V::Real>) {
        // Neighbouring tasks, which run at the same time, read the same rows of `a`.
        let [_, down, across] = self.cuts();
        let columns = part(self.columns.len(), self.chunk[2], task.index % across);
        let rows = part(self.rows.len(), self.chunk[1], task.index / across % down);
        let batch = part(self.batch.len(), self.chunk[0], task.index / across / down);
        for offsets in self.batch.offsets(batch) {
            for columns in blocks(columns.clone(), self.blocking.columns) {
                let mut pass = Pass {
                    at: task.operands.at(offsets),
                    depth: task.depth.start..task.depth.start,
                    columns,
                    update: task.update,
                    scratch: task.scratch,
                };
                while pass.depth.end < task.depth.end {
                    pass.depth = self.depth_block(pass.depth.end, task.depth.end);
                    // SAFETY: the caller's; the blocks lie within the axes.
                    unsafe { self.pass::<V>(&pass, rows.clone()) };
                    pass.update = pass.update.continued();
                }
            }
        }
    }
}
