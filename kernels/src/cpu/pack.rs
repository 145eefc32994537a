//! Copies a strided block into rows that are contiguous.

use std::ops::Range;

use super::axes::{Axes, blocks};
use super::simd::{MAX_LANES, Vector};

/// Fewer neighbours in memory than this are moved faster one by one than as a vector.
const SHORTEST_VECTOR: usize = 3;
/// The rows whose offsets are tabulated at once.
const TABLE_ROWS: usize = 64;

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

    /// The columns from `column` to the end of its panel.
    #[inline(always)]
    fn left(&self, column: usize) -> usize {
        self.width - (column & (self.width - 1))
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
    let [along_columns, across_columns] = block.columns.0.contiguous(block.operand);
    let [along_rows, across_rows] = block.rows.0.contiguous(block.operand);
    let worthwhile = |neighbours: usize| neighbours >= SHORTEST_VECTOR;
    // A square costs the same however few of its lanes are used.
    let fills = |neighbours: usize| worthwhile(neighbours) && neighbours >= V::LANES / 4;
    let run = block.columns.0.run_at(0).len;
    // SAFETY: the caller's.
    unsafe {
        V::enter(
            #[inline(always)]
            || {
                if worthwhile(along_columns) {
                    copy::<V>(block, panels);
                } else if fills(along_rows) {
                    transpose::<V, false>(block, panels);
                } else if fills(across_rows) {
                    transpose::<V, true>(block, panels);
                } else if fills(across_columns) && fills(run) {
                    weave::<V>(block, panels);
                } else {
                    gather::<V>(block, panels);
                }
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
        let next = starts_after(block, &block.rows, &band);
        for run in column_axes.runs(columns.clone()) {
            let mut done = 0;
            while done < run.len {
                let column = run.index - columns.start + done;
                let count = V::LANES.min(run.len - done).min(panels.left(column));
                let to = panels.at(band.start - rows.start, column);
                let offset = run.offsets[block.operand] + done as isize;
                for (row, (start, next)) in starts[..band.len()].iter().zip(&next).enumerate() {
                    let from = start.wrapping_offset(offset);
                    // SAFETY: the caller's; the elements lie in one run and one panel.
                    unsafe {
                        V::prefetch_far(next.wrapping_offset(offset));
                        V::read(from, 1, count).write(to.add(row * panels.pitch), 1, count);
                    }
                }
                done += count;
            }
        }
    }
}

/// As [`starts`], for the band that follows `band`, to prefetch it. It may lie beyond the block.
#[inline(always)]
fn starts_after<T>(
    block: &Block<'_, T>,
    (axes, _): &Side<'_>,
    band: &Range<usize>,
) -> [*const T; MAX_LANES] {
    starts(block, axes, band.end..axes.len().min(band.end + band.len()))
}

/// Loads `count` elements at `offset` from each of `starts`, and transposes them in registers.
#[inline(always)]
unsafe fn square<V: Vector>(
    starts: &[*const V::Real; MAX_LANES],
    offset: isize,
    count: usize,
) -> [V; MAX_LANES] {
    // SAFETY: the caller's.
    unsafe {
        let mut square = [V::zero(); MAX_LANES];
        for (vector, start) in square[..V::LANES].iter_mut().zip(starts) {
            *vector = V::load_first(start.wrapping_offset(offset), count);
        }
        V::transpose(&mut square);
        square
    }
}

#[inline(always)]
unsafe fn prefetch<V: Vector>(starts: &[*const V::Real; MAX_LANES], offset: isize) {
    for start in &starts[..V::LANES] {
        // SAFETY: the caller's; any address will do.
        unsafe { V::prefetch_far(start.wrapping_offset(offset)) };
    }
}

/// For a block that is contiguous along the first axis of its rows or, with `ACROSS`, the second.
#[inline(always)]
unsafe fn transpose<V: Vector, const ACROSS: bool>(
    block: &Block<'_, V::Real>,
    panels: Panels<V::Real>,
) {
    let ((row_axes, rows), (column_axes, columns)) = (&block.rows, &block.columns);
    let stride = row_axes.strides()[block.operand];
    for band in blocks(columns.clone(), V::LANES) {
        let starts = starts(block, column_axes, band.clone());
        let next = starts_after(block, &block.columns, &band);
        for (run, runs) in row_axes.sheets(rows.clone(), if ACROSS { V::LANES } else { 1 }) {
            for along in blocks(0..run.len, if ACROSS { 1 } else { V::LANES }) {
                let (count, step) = if ACROSS {
                    (runs, run.len)
                } else {
                    (along.len(), 1)
                };
                let offset = run.offsets[block.operand] + along.start as isize * stride;
                let row = run.index + along.start - rows.start;
                let to = panels.at(row, band.start - columns.start);
                // SAFETY: the caller's; `count` elements are neighbours, and the band lies in one
                // panel.
                unsafe {
                    prefetch::<V>(&next, offset + count as isize - 1);
                    let square = square::<V>(&starts, offset, count);
                    for (lane, vector) in square[..V::LANES].iter().enumerate() {
                        if lane < count {
                            vector.store_first(to.add(lane * step * panels.pitch), band.len());
                        }
                    }
                }
            }
        }
    }
}

/// For a block that is contiguous along the second axis of its columns: each row's sheets are
/// transposed.
#[inline(always)]
unsafe fn weave<V: Vector>(block: &Block<'_, V::Real>, panels: Panels<V::Real>) {
    const ROWS_AHEAD: isize = 3;
    let ((row_axes, rows), (column_axes, columns)) = (&block.rows, &block.columns);
    let ahead = ROWS_AHEAD * row_axes.strides()[block.operand];
    for (run, count) in column_axes.sheets(columns.clone(), V::LANES) {
        for band in blocks(run.index..run.index + run.len, V::LANES) {
            let starts = starts(block, column_axes, band.clone());
            // Where each vector goes, and how many of its lanes fit before the panel ends.
            let mut targets = [(panels.start, 0); MAX_LANES];
            for (lane, target) in targets[..count].iter_mut().enumerate() {
                let column = band.start - columns.start + lane * run.len;
                *target = (panels.at(0, column), band.len().min(panels.left(column)));
            }
            for (row, offsets) in row_axes.offsets(rows.clone()).enumerate() {
                let offset = offsets[block.operand];
                // SAFETY: the caller's; the sheet lies in the block, and a band in two panels at
                // most.
                unsafe {
                    prefetch::<V>(&starts, offset + ahead + count as isize - 1);
                    let square = square::<V>(&starts, offset, count);
                    for (vector, &(to, fit)) in square[..count].iter().zip(&targets) {
                        let to = to.add(row * panels.pitch);
                        vector.store_first(to, fit);
                        if fit < band.len() {
                            let rest = std::ptr::from_ref(vector).cast::<V::Real>().add(fit);
                            let to = to.add(fit + panels.stride - panels.width);
                            V::load_first(rest, band.len() - fit).store_first(to, band.len() - fit);
                        }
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
    for some in blocks(rows.clone(), TABLE_ROWS) {
        let mut table = [0; TABLE_ROWS];
        for (entry, offsets) in table.iter_mut().zip(row_axes.offsets(some.clone())) {
            *entry = offsets[block.operand];
        }
        for band in blocks(columns.clone(), V::LANES) {
            let starts = starts(block, column_axes, band.clone());
            let mut to = panels.at(some.start - rows.start, band.start - columns.start);
            for &offset in &table[..some.len()] {
                for (column, start) in starts[..band.len()].iter().enumerate() {
                    // SAFETY: the caller's; the band lies in one panel.
                    unsafe { *to.add(column) = *start.wrapping_offset(offset) };
                }
                to = to.wrapping_add(panels.pitch);
            }
        }
    }
}
