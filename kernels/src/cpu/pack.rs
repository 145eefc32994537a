//! Copies a strided block into rows that are contiguous, and back.

use std::ops::Range;

use super::axes::{Axes, C, blocks};
use super::operands::Update;
use super::simd::{MAX_LANES, Vector};

/// A range of indices along some axes.
pub(super) type Side<'a> = (&'a Axes, Range<usize>);

/// A two-dimensional block of one operand.
pub(super) struct Block<'a, T> {
    /// The operand at index zero of both sides.
    pub origin: *const T,
    pub operand: usize,
    pub rows: Side<'a>,
    pub columns: Side<'a>,
}

/// Memory for a block, as panels of columns, each of which is stored row by row.
#[derive(Clone, Copy)]
pub(super) struct Panels<T> {
    pub start: *mut T,
    /// The distance between the rows of a panel.
    pub pitch: usize,
    /// The columns in a panel: a power of two, and at least a vector.
    pub width: usize,
    /// The distance between panels.
    pub stride: usize,
}

impl<T> Panels<T> {
    /// One panel of any width.
    pub fn single(start: *mut T, pitch: usize) -> Self {
        Self {
            start,
            pitch,
            width: 1 << (usize::BITS - 1),
            stride: 0,
        }
    }

    #[inline(always)]
    pub fn at(&self, row: usize, column: usize) -> *mut T {
        let (panel, within) = (column >> self.width.ilog2(), column & (self.width - 1));
        self.start
            .wrapping_add(panel * self.stride + row * self.pitch + within)
    }
}

/// Copies `block` to `panels`, bit for bit.
///
/// # Safety
///
/// The processor must have `V`'s instructions, and both must be valid for the block's size.
pub(super) unsafe fn pack<V: Vector>(block: &Block<'_, V::Real>, panels: Panels<V::Real>) {
    let contiguous = |(axes, _): &Side<'_>| axes.strides()[block.operand] == 1;
    // SAFETY: the caller's.
    unsafe {
        V::enter(
            #[inline(always)]
            || match (contiguous(&block.columns), contiguous(&block.rows)) {
                (true, _) => copy::<V>(block, panels),
                (false, true) => transpose::<V>(block, panels),
                (false, false) => gather::<V>(block, panels),
            },
        );
    }
}

/// The addresses of up to `MAX_LANES` rows or columns; the rest repeat the first.
#[inline(always)]
fn starts<T>(block: &Block<'_, T>, axes: &Axes, range: Range<usize>) -> [*const T; MAX_LANES] {
    let mut offsets = axes.offsets(range).map(|offsets| offsets[block.operand]);
    let first = block.origin.wrapping_offset(offsets.next().unwrap_or(0));
    let mut starts = [first; MAX_LANES];
    for (start, offset) in starts[1..].iter_mut().zip(offsets) {
        *start = block.origin.wrapping_offset(offset);
    }
    starts
}

/// For a block whose rows are contiguous: several at once, so that their cache misses overlap.
#[inline(always)]
unsafe fn copy<V: Vector>(block: &Block<'_, V::Real>, panels: Panels<V::Real>) {
    const ROWS: usize = 8;
    let ((row_axes, rows), (column_axes, columns)) = (&block.rows, &block.columns);
    for band in blocks(rows.clone(), ROWS) {
        let starts = starts(block, row_axes, band.clone());
        let ahead = ROWS as isize * row_axes.strides()[block.operand];
        for run in column_axes.runs(columns.clone()) {
            let mut done = 0;
            while done < run.len {
                let column = run.index - columns.start + done;
                let left_in_panel = panels.width - (column & (panels.width - 1));
                let count = V::LANES.min(run.len - done).min(left_in_panel);
                let to = panels.at(band.start - rows.start, column);
                let offset = run.offsets[block.operand] + done as isize;
                for (row, start) in starts[..band.len()].iter().enumerate() {
                    let from = start.wrapping_offset(offset);
                    // SAFETY: the caller's; the elements lie in one run and one panel.
                    unsafe {
                        V::prefetch_far(from.wrapping_offset(ahead));
                        V::read(from, 1, count).write(to.add(row * panels.pitch), 1, count);
                    }
                }
                done += count;
            }
        }
    }
}

/// For a block whose columns are contiguous: squares of vectors, transposed in registers.
#[inline(always)]
unsafe fn transpose<V: Vector>(block: &Block<'_, V::Real>, panels: Panels<V::Real>) {
    let ((row_axes, rows), (column_axes, columns)) = (&block.rows, &block.columns);
    let ahead = V::LANES as isize * column_axes.strides()[block.operand];
    for band in blocks(columns.clone(), V::LANES) {
        let starts = starts(block, column_axes, band.clone());
        for piece in row_axes.pieces(rows.clone(), V::LANES) {
            let to = panels.at(piece.index - rows.start, band.start - columns.start);
            // SAFETY: the caller's; the piece lies in one run, and the band in one panel.
            unsafe {
                let mut square = [V::zero(); MAX_LANES];
                for (vector, start) in square[..V::LANES].iter_mut().zip(&starts) {
                    let from = start.wrapping_offset(piece.offsets[block.operand]);
                    V::prefetch_far(from.wrapping_offset(ahead));
                    *vector = V::load_first(from, piece.len);
                }
                // Each perfect shuffle rotates the bits of an element's position by one.
                for _ in 0..V::LANES.ilog2() {
                    let before = square;
                    for pair in 0..V::LANES / 2 {
                        [square[2 * pair], square[2 * pair + 1]] =
                            before[pair].zip(before[pair + V::LANES / 2]);
                    }
                }
                for (row, vector) in square[..V::LANES].iter().enumerate() {
                    if row < piece.len {
                        vector.write(to.add(row * panels.pitch), 1, band.len());
                    }
                }
            }
        }
    }
}

/// For any block: element by element.
#[inline(always)]
unsafe fn gather<V: Vector>(block: &Block<'_, V::Real>, panels: Panels<V::Real>) {
    let ((row_axes, rows), (column_axes, columns)) = (&block.rows, &block.columns);
    for band in blocks(columns.clone(), V::LANES) {
        let starts = starts(block, column_axes, band.clone());
        let mut to = panels.at(0, band.start - columns.start);
        for offsets in row_axes.offsets(rows.clone()) {
            for (column, start) in starts[..band.len()].iter().enumerate() {
                // SAFETY: the caller's; the band lies in one panel.
                unsafe { *to.add(column) = *start.wrapping_offset(offsets[block.operand]) };
            }
            to = to.wrapping_add(panels.pitch);
        }
    }
}

/// Updates the given columns of some rows of the output from values that lie `pitch` apart by row.
///
/// # Safety
///
/// The processor must have `V`'s instructions, and both must be valid for the block's size.
pub(super) unsafe fn unpack<V: Vector>(
    values: *const V::Real,
    pitch: usize,
    rows: &[*mut V::Real],
    (axes, columns): Side<'_>,
    update: Update<V::Real>,
) {
    let stride = axes.strides()[C];
    // SAFETY: the caller's.
    unsafe {
        V::enter(
            #[inline(always)]
            || {
                for run in axes.runs(columns.clone()) {
                    for (index, row) in rows.iter().enumerate() {
                        let from = values.add(index * pitch + run.index - columns.start);
                        let to = row.wrapping_offset(run.offsets[C]);
                        update.apply_run::<V>(from, to, stride, run.len);
                    }
                }
            },
        );
    }
}
