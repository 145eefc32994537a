//! Sums in about 100 bits, together with what their error bounds need.

use super::network::Arithmetic;

/// A sum of terms, as the unevaluated sum of two `f64`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Wide {
    high: f64,
    low: f64,
    /// The sum of the terms' magnitudes.
    pub magnitudes: f64,
    /// The sum of their squares.
    pub squares: f64,
    /// The number of terms that are not zero.
    pub terms: f64,
}

impl Wide {
    pub fn value(&self) -> f64 {
        self.high + self.low
    }

    /// How far `found` is from the sum; infinite if it is NaN.
    pub fn distance(&self, found: f64) -> f64 {
        match ((found - self.high) - self.low).abs() {
            distance if distance.is_nan() => f64::INFINITY,
            distance => distance,
        }
    }
}

/// Veltkamp's split into two halves whose products are exact. Without a compile-time promise of
/// fused multiply-add, it is faster than `mul_add`.
#[inline]
fn halves(value: f64) -> (f64, f64) {
    let scaled = value * f64::from((1 << 27) + 1);
    let high = scaled - (scaled - value);
    (high, value - high)
}

impl Arithmetic for Wide {
    const ZERO: Self = Self {
        high: 0.0,
        low: 0.0,
        magnitudes: 0.0,
        squares: 0.0,
        terms: 0.0,
    };

    /// Equal terms do not cancel, so they count with the square of their sum.
    fn ones(count: usize) -> Self {
        Self {
            terms: count as f64,
            ..Self::of(count as f64)
        }
    }

    #[inline]
    fn of(value: f64) -> Self {
        Self {
            high: value,
            low: 0.0,
            magnitudes: value.abs(),
            squares: value * value,
            terms: f64::from(value != 0.0),
        }
    }

    #[inline]
    fn plus(self, other: Self) -> Self {
        let high = self.high + other.high;
        let of_other = high - self.high;
        let lost = (self.high - (high - of_other)) + (other.high - of_other);
        Self {
            high,
            low: self.low + (other.low + lost),
            magnitudes: self.magnitudes + other.magnitudes,
            squares: self.squares + other.squares,
            terms: self.terms + other.terms,
        }
    }

    #[inline]
    fn times(self, other: Self) -> Self {
        let high = self.high * other.high;
        let ((a, b), (c, d)) = (halves(self.high), halves(other.high));
        let lost = ((a * c - high) + a * d + b * c) + b * d;
        Self {
            high,
            low: lost + (self.high * other.low + self.low * other.high),
            magnitudes: self.magnitudes * other.magnitudes,
            squares: self.squares * other.squares,
            terms: self.terms * other.terms,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_f64_loses() {
        let near_one = Wide::of(1.0 + f64::EPSILON);
        let square = near_one.times(near_one);
        let rest = square.plus(Wide::of(-1.0 - 2.0 * f64::EPSILON));
        assert_eq!(rest.value(), f64::EPSILON * f64::EPSILON);
        let small = Wide::of(1e30).plus(Wide::of(3.0)).plus(Wide::of(-1e30));
        assert_eq!((small.value(), small.terms), (3.0, 3.0));
    }
}
