//! A sum of terms, together with what its error bounds need.

use super::network::Arithmetic;
use crate::wide::Wide;

#[derive(Clone, Copy, Debug)]
pub(super) struct Terms {
    pub sum: Wide,
    /// The sum of the terms' magnitudes.
    pub magnitudes: f64,
    /// The sum of their squares.
    pub squares: f64,
    /// The number of terms that are not zero.
    pub count: f64,
}

impl Arithmetic for Terms {
    const ZERO: Self = Self {
        sum: Wide {
            high: 0.0,
            low: 0.0,
        },
        magnitudes: 0.0,
        squares: 0.0,
        count: 0.0,
    };

    /// Equal terms do not cancel, so they count with the square of their sum.
    fn ones(count: usize) -> Self {
        Self {
            count: count as f64,
            ..Self::of(count as f64)
        }
    }

    #[inline]
    fn of(value: f64) -> Self {
        Self {
            sum: Wide::of(value),
            magnitudes: value.abs(),
            squares: value * value,
            count: f64::from(value != 0.0),
        }
    }

    #[inline]
    fn plus(self, other: Self) -> Self {
        Self {
            sum: self.sum + other.sum,
            magnitudes: self.magnitudes + other.magnitudes,
            squares: self.squares + other.squares,
            count: self.count + other.count,
        }
    }

    #[inline]
    fn times(self, other: Self) -> Self {
        Self {
            sum: self.sum * other.sum,
            magnitudes: self.magnitudes * other.magnitudes,
            squares: self.squares * other.squares,
            count: self.count * other.count,
        }
    }
}
