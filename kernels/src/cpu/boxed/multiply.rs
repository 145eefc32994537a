//! Multiplies the matrices of a box, whose rows of `a` and columns of `b` both run along the sum.

use super::shape::Sides;
use super::tiling::Role;
use super::traffic::Traffic;
use crate::cpu::axes::{A, B, C};
use crate::cpu::simd::{Real, Vector};

/// The register tile. With 16 registers, it leaves room for its factors even if all are vectors.
pub(super) const ROWS: usize = 6;
pub(super) const COLUMNS: usize = 2;
/// The terms of tiles between two ticks.
pub(super) const STEPS: usize = 48;
/// The most terms of one tile, whose rows then stay in the nearest cache.
const DEEPEST: usize = 80;

/// Some rows of `a` and `c`, and some of the terms.
struct Band<T> {
    a: *const T,
    b: *const T,
    c: *mut T,
    /// From one row of `a` to the next, from one column of `b`, and from one row of `c`.
    pitches: [usize; 3],
    columns: usize,
    depth: usize,
    accumulates: bool,
}

/// Sets the matrices of `c` to the products of those of `a` and `b`, or adds those if it `accumulates`.
///
/// # Safety
///
/// The processor must have `V`'s instructions, and all three must be valid for `sides`.
pub(super) unsafe fn all<V: Vector>(
    sides: &Sides,
    matrices: [*mut V::Real; 3],
    accumulates: bool,
    traffic: &mut Traffic<'_, V::Real>,
) {
    let ([batch, rows, columns, depth], mut due) = (sides.counts, 0);
    let (of_a, of_b, of_c) = (sides.pitches(A), sides.pitches(B), sides.pitches(C));
    let (bands, part) = (rows.div_ceil(ROWS), depth.div_ceil(depth.div_ceil(DEEPEST)));
    // Bands are equally tall, since one of few rows waits for its own sums.
    let (height, taller) = (rows / bands, rows % bands);
    for (index, step) in
        (0..batch).flat_map(|it| (0..depth).step_by(part).map(move |step| (it, step)))
    {
        let mut band = Band {
            a: matrices[A].wrapping_add(index * of_a[2] + step * of_a[0]),
            b: matrices[B].wrapping_add(index * of_b[2] + step * of_b[0]),
            c: matrices[C].wrapping_add(index * of_c[2]),
            pitches: [of_a[1], of_b[1], of_c[1]],
            columns,
            depth: part.min(depth - step),
            accumulates: accumulates || step > 0,
        };
        for count in (0..bands).map(|nth| height + usize::from(nth < taller)) {
            macro_rules! with_rows {
                ($($rows:literal)*) => {
                    match (count, sides.lane_role == Role::Column) {
                        $(($rows, true) => band.compute::<V, $rows, true>(&mut due, traffic),
                          ($rows, false) => band.compute::<V, $rows, false>(&mut due, traffic),)*
                        _ => unreachable!("a band has 1 to {ROWS} rows"),
                    }
                };
            }
            // SAFETY: so many rows are left of the matrices, and the elements of `a` are numbers just where
            // the columns have the lanes.
            unsafe { with_rows!(1 2 3 4 5 6) };
            band.a = band.a.wrapping_add(count * of_a[1]);
            band.c = band.c.wrapping_add(count * of_c[1]);
        }
    }
}

impl<T: Real> Band<T> {
    /// All tiles of `COUNT` rows. `due` counts the terms since the last tick.
    unsafe fn compute<V: Vector<Real = T>, const COUNT: usize, const SPLATS: bool>(
        &self,
        due: &mut usize,
        traffic: &mut Traffic<'_, T>,
    ) {
        // SAFETY: the caller vouches for the rows, and each tile lies within the columns.
        unsafe {
            V::enter(
                #[inline(always)]
                || {
                    for first in (0..self.columns).step_by(COLUMNS) {
                        match self.columns - first {
                            1 => self.tile::<V, COUNT, 1, SPLATS>(first),
                            _ => self.tile::<V, COUNT, COLUMNS, SPLATS>(first),
                        }
                        *due += self.depth;
                        while *due >= STEPS {
                            *due -= STEPS;
                            traffic.tick::<V>();
                        }
                    }
                },
            );
        }
    }

    #[inline(always)]
    unsafe fn tile<
        V: Vector<Real = T>,
        const COUNT: usize,
        const WIDTH: usize,
        const SPLATS: bool,
    >(
        &self,
        first: usize,
    ) {
        let [in_a, in_b, in_c] = self.pitches;
        // SAFETY: the caller vouches for `COUNT` rows and `WIDTH` columns, each of `depth` elements.
        unsafe {
            let (b, c) = (self.b.add(first * in_b), self.c.add(first * V::LANES));
            let mut sums = [[V::zero(); WIDTH]; COUNT];
            for step in 0..self.depth {
                let mut factors = [V::zero(); WIDTH];
                for (column, factor) in factors.iter_mut().enumerate() {
                    *factor = V::load(b.add(column * in_b + step * V::LANES));
                }
                for (row, sums) in sums.iter_mut().enumerate() {
                    let a = match SPLATS {
                        true => V::splat(*self.a.add(row * in_a + step)),
                        false => V::load(self.a.add(row * in_a + step * V::LANES)),
                    };
                    for (sum, factor) in sums.iter_mut().zip(factors) {
                        *sum = a.mul_add(factor, *sum);
                    }
                }
            }
            for (row, sums) in sums.iter().enumerate() {
                for (column, &sum) in sums.iter().enumerate() {
                    let to = c.add(row * in_c + column * V::LANES);
                    let total = if self.accumulates {
                        sum.add(V::load(to))
                    } else {
                        sum
                    };
                    total.store(to);
                }
            }
        }
    }
}
