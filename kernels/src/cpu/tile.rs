//! The micro-kernel: a tile of up to `TILE_ROWS` rows by a few vectors, summed in registers.
//!
//! Each step loads one row of `b` as vectors and broadcasts one element from each row of `a`. Both
//! are reached through pointers and steps, so the same code reads packed panels and operands in
//! place. Smaller tiles have their own copies of the loop, and a masked last vector.

use super::TILE_ROWS;
use super::operands::Update;
use super::simd::{LINE_BYTES, Vector};

/// One call of the micro-kernel.
#[derive(Clone, Copy)]
pub(super) struct Tile<T> {
    /// The start of each row. Those past `rows` must be readable too.
    pub a: [*const T; TILE_ROWS],
    pub a_step: isize,
    /// The distance from an element of `a` to one that a later tile needs.
    pub a_ahead: isize,
    /// The first row, whose columns are contiguous.
    pub b: *const T,
    pub b_step: isize,
    /// The distance from an element of `b` to one that is needed soon.
    pub b_ahead: isize,
    /// The start of each row, whose columns are contiguous.
    pub c: [*mut T; TILE_ROWS],
    pub rows: usize,
    pub columns: usize,
    pub depth: usize,
    pub update: Update<T>,
}

/// Updates the tile's part of `c`.
///
/// # Safety
///
/// The processor must have `V`'s instructions, and the pointers must be valid for the tile's sizes,
/// which are not zero and fit in the register tile.
#[inline(always)]
pub(super) unsafe fn multiply<V: Vector>(tile: &Tile<V::Real>) {
    // SAFETY: the caller's.
    unsafe {
        match tile.rows {
            ..=2 => with_rows::<V, 2>(tile),
            3..=4 => with_rows::<V, 4>(tile),
            _ => with_rows::<V, TILE_ROWS>(tile),
        }
    }
}

#[inline(always)]
unsafe fn with_rows<V: Vector, const ROWS: usize>(tile: &Tile<V::Real>) {
    // SAFETY: the caller's.
    unsafe {
        match tile.columns.div_ceil(V::LANES) {
            1 => with_vectors::<V, ROWS, 1>(tile),
            3 if const { V::TILE_VECTORS >= 3 } => with_vectors::<V, ROWS, 3>(tile),
            4 if const { V::TILE_VECTORS >= 4 } => with_vectors::<V, ROWS, 4>(tile),
            _ => with_vectors::<V, ROWS, 2>(tile),
        }
    }
}

#[inline(always)]
unsafe fn with_vectors<V: Vector, const ROWS: usize, const VECTORS: usize>(tile: &Tile<V::Real>) {
    // SAFETY: the caller's.
    unsafe {
        match tile.columns % V::LANES {
            0 => V::enter(
                #[inline(always)]
                || compute::<V, ROWS, VECTORS>(tile, V::LANES),
            ),
            _ => V::enter(
                #[inline(always)]
                || compute::<V, ROWS, VECTORS>(tile, tile.columns % V::LANES),
            ),
        }
    }
}

/// The tile, whose last vector has `last` lanes.
#[inline(always)]
unsafe fn compute<V: Vector, const ROWS: usize, const VECTORS: usize>(
    tile: &Tile<V::Real>,
    last: usize,
) {
    let line = LINE_BYTES / size_of::<V::Real>();
    let lines = (VECTORS * V::LANES).div_ceil(line);
    let lanes = |vector: usize| {
        if vector + 1 == VECTORS {
            last
        } else {
            V::LANES
        }
    };
    // SAFETY: the caller's; prefetches may go anywhere.
    unsafe {
        for row in &tile.c[..ROWS] {
            for index in 0..lines {
                V::prefetch_far(row.wrapping_add(index * line));
            }
        }
        let mut sums = [[V::zero(); VECTORS]; ROWS];
        let (mut along_a, mut b) = (0, tile.b);
        let mut left = tile.depth;
        while left > 0 {
            for row in &tile.a[..ROWS] {
                V::prefetch_far(row.wrapping_offset(along_a + tile.a_ahead));
            }
            let steps = left.min(line);
            for _ in 0..steps {
                for index in 0..lines {
                    V::prefetch(b.wrapping_offset(tile.b_ahead).wrapping_add(index * line));
                }
                let mut factors = [V::zero(); VECTORS];
                for (vector, factor) in factors.iter_mut().enumerate() {
                    *factor = V::read(b.add(vector * V::LANES), 1, lanes(vector));
                }
                for (row, sums) in tile.a.iter().zip(&mut sums) {
                    let a = V::splat(*row.offset(along_a));
                    for (sum, factor) in sums.iter_mut().zip(&factors) {
                        *sum = a.mul_add(*factor, *sum);
                    }
                }
                along_a += tile.a_step;
                b = b.wrapping_offset(tile.b_step);
            }
            left -= steps;
        }
        let (update, rows, c) = (tile.update, tile.rows, tile.c);
        update.apply_tile(&sums, rows, &c, last);
    }
}
