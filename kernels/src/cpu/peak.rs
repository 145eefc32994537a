//! Nothing but independent multiply-adds, in as many registers as the matmul tile has.
//!
//! Each lane counts its own steps, so the result shows that all of them ran.

use std::hint::black_box;

use crosskern_core::{Element, Source, Workgroup};

use super::TILE_ROWS;
use super::simd::{Real, Target, Vector, WithVector};

/// The probe of the peak arithmetic rate.
///
/// Its one argument is the output, of which each workgroup writes one element for each column of the
/// register tile: `TILE_ROWS` times `steps`, after as many multiply-adds.
#[derive(Clone, Copy, Debug)]
pub struct Peak {
    /// The multiply-adds of each lane.
    pub steps: u32,
}

impl Peak {
    /// The most steps whose total is exact in `f32`.
    pub const MAX_STEPS: u32 = (1 << 24) / (2 * TILE_ROWS as u32);

    /// The kernel.
    pub fn source(self, target: Target) -> Source {
        target.select(self)
    }

    #[inline(always)]
    unsafe fn count<V: Vector>(self, output: *mut V::Real) {
        // SAFETY: the caller vouches for the instructions and for a tile's row of output.
        unsafe {
            let one = V::splat(black_box(V::Real::ONE));
            let mut sums = [[one; 4]; TILE_ROWS];
            // Sums that the compiler knew to be equal would be computed once.
            for row in &mut sums {
                for sum in &mut row[..V::TILE_VECTORS] {
                    *sum = V::splat(black_box(V::Real::from_f64(0.0)));
                }
            }
            for _ in 0..self.steps {
                for row in &mut sums {
                    for sum in &mut row[..V::TILE_VECTORS] {
                        *sum = sum.mul_add(one, one);
                    }
                }
            }
            for column in 0..V::TILE_VECTORS {
                let mut total = V::zero();
                for row in &sums {
                    total = total.add(row[column]);
                }
                total.store(output.add(column * V::LANES));
            }
        }
    }
}

impl WithVector for Peak {
    type Output = Source;

    fn with<V: Vector>(self) -> Source {
        Source::rust("peak", move |group: &Workgroup<'_>| {
            let first = group.id()[0] as usize * V::TILE_VECTORS * V::LANES;
            let output = group.buffer::<V::Real>(0).cast::<V::Real>();
            // SAFETY: the target vouches for the instructions, and whoever launches the kernel for
            // the output, of which each workgroup has its own part.
            unsafe {
                V::enter(
                    #[inline(always)]
                    || self.count::<V>(output.add(first)),
                );
            }
        })
    }
}
