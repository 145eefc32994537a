//! Joins a tile's terms to the partial results of its rows.

use std::hint::black_box;
use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::memory::Region;
use crate::program::Reducer;

/// The independent partial results along a row.
const LANES: usize = 32;

/// A compute type.
pub(super) trait Value: Copy + PartialOrd {
    /// The type of a row's partial result. That of `f32` is wider, since a row may have any number of
    /// tiles.
    type Total: Value;
    const ZERO: Self;
    const LOWEST: Self;
    const HIGHEST: Self;

    fn plus(self, other: Self) -> Self;
    fn widened(self) -> Self::Total;
    fn narrowed(total: Self::Total) -> Self;

    #[inline(always)]
    #[allow(clippy::eq_op, reason = "only NaN differs from itself")]
    fn is_nan(self) -> bool {
        self != self
    }

    fn identity(reducer: Reducer) -> Self {
        match reducer {
            Reducer::Sum => Self::ZERO,
            Reducer::Max => Self::LOWEST,
            Reducer::Min => Self::HIGHEST,
        }
    }

    #[inline(always)]
    fn joined(self, reducer: Reducer, other: Self) -> Self {
        match reducer {
            Reducer::Sum => self.plus(other),
            Reducer::Max => {
                if (self > other) | self.is_nan() {
                    self
                } else {
                    other
                }
            }
            Reducer::Min => {
                if (self < other) | self.is_nan() {
                    self
                } else {
                    other
                }
            }
        }
    }

    #[inline(always)]
    fn outranks(self, other: Self) -> bool {
        (self > other) | (self.is_nan() & !other.is_nan())
    }
}

macro_rules! values {
    ($($type:ident in $total:ty: $lowest:ident, $highest:ident, $plus:path;)*) => {$(
        impl Value for $type {
            type Total = $total;
            const ZERO: Self = 0 as Self;
            const LOWEST: Self = Self::$lowest;
            const HIGHEST: Self = Self::$highest;

            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn widened(self) -> $total {
                self.into()
            }

            #[inline(always)]
            fn narrowed(total: $total) -> Self {
                total as Self
            }
        }
    )*};
}

values! {
    f32 in f64: NEG_INFINITY, INFINITY, std::ops::Add::add;
    f64 in f64: NEG_INFINITY, INFINITY, std::ops::Add::add;
    i32 in i32: MIN, MAX, i32::wrapping_add;
    i64 in i64: MIN, MAX, i64::wrapping_add;
}

/// Joins the upper `HALF` of the first `2 * HALF` lanes to the lower.
#[inline(always)]
fn halve<T: Value, const HALF: usize>(reducer: Reducer, lanes: &mut [T; LANES]) {
    for lane in 0..HALF {
        lanes[lane] = lanes[lane].joined(reducer, lanes[lane + HALF]);
    }
}

#[inline(always)]
fn folded<T: Value>(reducer: Reducer, terms: &[T]) -> T {
    let (chunks, rest) = terms.as_chunks::<LANES>();
    let mut total = T::identity(reducer);
    if !chunks.is_empty() {
        let mut lanes = [total; LANES];
        for chunk in chunks {
            for (lane, &term) in lanes.iter_mut().zip(chunk) {
                *lane = lane.joined(reducer, term);
            }
        }
        halve::<T, 16>(reducer, &mut lanes);
        halve::<T, 8>(reducer, &mut lanes);
        // Otherwise the compiler takes the loop's vectors to be as narrow as those of the last steps.
        let last: [T; 8] = black_box(std::array::from_fn(|lane| lanes[lane]));
        lanes[..8].copy_from_slice(&last);
        halve::<T, 4>(reducer, &mut lanes);
        halve::<T, 2>(reducer, &mut lanes);
        total = lanes[0].joined(reducer, lanes[1]);
    }
    for &term in rest {
        total = total.joined(reducer, term);
    }
    total
}

/// Joins the `terms` of `region` to the `totals` of its rows.
///
/// # Safety
///
/// Both must hold that many values of their types, apart from each other.
#[inline(always)]
pub(super) unsafe fn accumulate<T: Value>(
    reducer: Reducer,
    region: &Region,
    terms: *const u8,
    totals: *mut u8,
) {
    let rows = region.rows.len();
    // SAFETY: the inputs have a value for each term and the state one for each row, all apart.
    let (terms, totals) = unsafe {
        (
            from_raw_parts(terms.cast::<T>(), region.len()),
            from_raw_parts_mut(totals.cast::<T::Total>(), rows),
        )
    };
    // With the reducer as a constant, the loops become vector code.
    macro_rules! with {
        ($reducer:expr) => {
            if region.along_terms {
                for (total, row) in totals
                    .iter_mut()
                    .zip(terms.chunks_exact(terms.len() / rows))
                {
                    *total = total.joined($reducer, folded($reducer, row).widened());
                }
            } else {
                for layer in terms.chunks_exact(rows) {
                    for (total, term) in totals.iter_mut().zip(layer) {
                        *total = total.joined($reducer, term.widened());
                    }
                }
            }
        };
    }
    match reducer {
        Reducer::Sum => with!(Reducer::Sum),
        Reducer::Max => with!(Reducer::Max),
        Reducer::Min => with!(Reducer::Min),
    }
}

/// Keeps for each row of `region` the largest of `terms` in `best`, and the least of its `indices` in `at`.
///
/// # Safety
///
/// As for [`accumulate`].
#[inline(always)]
pub(super) unsafe fn rank<T: Value>(
    region: &Region,
    [terms, indices]: [*const u8; 2],
    [best, at]: [*mut u8; 2],
) {
    let (rows, len) = (region.rows.len(), region.len());
    // SAFETY: the inputs have a value for each term and the state one for each row, all apart.
    let (terms, indices, best, at) = unsafe {
        (
            from_raw_parts(terms.cast::<T>(), len),
            from_raw_parts(indices.cast::<i32>(), len),
            from_raw_parts_mut(best.cast::<T>(), rows),
            from_raw_parts_mut(at.cast::<i32>(), rows),
        )
    };
    let mut offer = |row: usize, nth: usize| {
        let (term, index) = (terms[nth], indices[nth]);
        if !best[row].outranks(term) && (term.outranks(best[row]) || index < at[row]) {
            (best[row], at[row]) = (term, index);
        }
    };
    if !region.along_terms {
        return (0..len).for_each(|nth| offer(nth % rows, nth));
    }
    for (row, line) in terms.chunks_exact(len / rows).enumerate() {
        let (most, first) = (folded(Reducer::Max, line), row * line.len());
        let largest = (0..line.len()).filter(|&nth| !most.outranks(line[nth]));
        largest.for_each(|nth| offer(row, first + nth));
    }
}
