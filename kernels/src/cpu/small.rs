//! The product of plain matrices that are one task and one block of [`Matmul`], read in place.
//!
//! It calls the same micro-kernel. With cold caches, fetching the general loops takes longer than such a product.

use super::TILE_ROWS;
use super::axes::{A, B, C, blocks};
use super::launch::{Task, Tasks};
use super::matmul::Matmul;
use super::simd::Vector;
use super::tile::{Tile, multiply};

/// `b` and `c` are contiguous along the columns.
pub(super) struct Small {
    /// The rows, the columns and the terms.
    sizes: [usize; 3],
    /// The strides of `a` and `c` along the rows, and those of `a` and `b` along the sum.
    row_strides: [isize; 2],
    steps: [isize; 2],
}

impl Small {
    /// The short path for `product`, if it has one.
    pub fn of(product: &Matmul) -> Option<Self> {
        let Matmul {
            batch,
            rows,
            columns,
            depth,
            chunk,
            blocking,
        } = product;
        let is_even = [rows, columns, depth]
            .iter()
            .all(|axes| [A, B, C].into_iter().all(|it| axes.is_even(it)));
        let is_whole = batch.len() == 1
            && rows.len() <= chunk[1]
            && columns.len() <= chunk[2].min(blocking.columns)
            && depth.len() <= blocking.depth;
        let is_in_place = !blocking.pack_a
            && !blocking.pack_b
            && [B, C].into_iter().all(|it| columns.strides()[it] == 1);
        (is_even && is_whole && is_in_place && rows.len() <= MOST_ROWS).then(|| Self {
            sizes: [rows.len(), columns.len(), depth.len()],
            row_strides: [A, C].map(|it| rows.strides()[it]),
            steps: [A, B].map(|it| depth.strides()[it]),
        })
    }
}

/// Each panel of `b` passes over all of `a`, which must therefore stay in the cache.
const MOST_ROWS: usize = 128;

impl Tasks for Small {
    const NAME: &str = "matmul";

    fn tasks(&self) -> usize {
        1
    }

    fn depth(&self) -> usize {
        self.sizes[2]
    }

    #[inline(always)]
    unsafe fn run<V: Vector>(&self, task: &Task<V::Real>) {
        let ([a_row, c_row], [a_step, b_step], first) =
            (self.row_strides, self.steps, task.depth.start as isize);
        let (a, b) = (
            task.operands.a.wrapping_offset(first * a_step),
            task.operands.b.wrapping_offset(first * b_step),
        );
        for panel in blocks(0..self.sizes[1], V::TILE_VECTORS * V::LANES) {
            for band in blocks(0..self.sizes[0], TILE_ROWS) {
                // The tile's surplus rows repeat its last.
                let row = |nth: usize| (band.start + nth).min(band.end - 1) as isize;
                let tile = Tile {
                    a: std::array::from_fn(|nth| a.wrapping_offset(row(nth) * a_row)),
                    a_step,
                    a_ahead: TILE_ROWS as isize * a_row,
                    b: b.wrapping_add(panel.start),
                    b_step,
                    b_ahead: task.depth.len().div_ceil(2) as isize * b_step,
                    c: std::array::from_fn(|nth| {
                        task.operands
                            .c
                            .wrapping_offset(row(nth) * c_row)
                            .wrapping_add(panel.start)
                    }),
                    rows: band.len(),
                    columns: panel.len(),
                    depth: task.depth.len(),
                    update: task.update,
                };
                // SAFETY: the launch vouches for every position within the sizes, and the tile reaches no other.
                unsafe { multiply::<V>(&tile) };
            }
        }
    }
}
