//! Numbers of about 100 bits, in which references are computed.

use std::ops::{Add, Div, Mul};

/// A double-double: the unevaluated sum of a number and its rounding error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Wide {
    /// The nearest `f64`.
    pub high: f64,
    pub low: f64,
}

impl Wide {
    #[inline(always)]
    pub fn of(value: impl Into<f64>) -> Self {
        let (high, low) = (value.into(), 0.0);
        Self { high, low }
    }

    /// The exact sum of two numbers.
    #[inline(always)]
    pub fn sum(x: f64, y: f64) -> Self {
        let high = x + y;
        let of_y = high - x;
        let low = (x - (high - of_y)) + (y - of_y);
        Self { high, low }
    }

    /// The exact product of two numbers.
    #[inline(always)]
    pub fn product(x: f64, y: f64) -> Self {
        let (high, (a, b), (c, d)) = (x * y, halves(x), halves(y));
        let low = ((a * c - high) + a * d + b * c) + b * d;
        Self { high, low }
    }

    /// `e` to this power, to about 60 bits, where that is a normal number.
    pub fn exp(self) -> Self {
        const LN_2: Wide = Wide {
            high: std::f64::consts::LN_2,
            low: 2.319_046_813_846_299_6e-17,
        };
        const SQUARINGS: i32 = 5;
        let twos = (self.high / LN_2.high).round();
        let x = (self + LN_2 * Self::of(-twos)) * Self::of(power_of_two(-SQUARINGS));
        // The terms after the linear one are so small that `f64` will do for them.
        let inner = |rest: f64, n: u32| x.high / f64::from(n) * (1.0 + rest);
        let rest = x.high * (2..=8).rev().fold(0.0, inner);
        let root = Self::of(1) + x + Self::of(rest);
        (0..SQUARINGS).fold(root, |it, _| it * it) * Self::of(power_of_two(twos as i32))
    }

    /// The square root of a positive number.
    pub fn sqrt(self) -> Self {
        let root = self.high.sqrt();
        Self::sum(
            root,
            (self + Self::product(root, -root)).high / (2.0 * root),
        )
    }

    /// How far `found` is from this number; infinite if it is NaN.
    pub fn distance(self, found: f64) -> f64 {
        match ((found - self.high) - self.low).abs() {
            distance if distance.is_nan() => f64::INFINITY,
            distance => distance,
        }
    }
}

/// Veltkamp's split into two halves whose products are exact. Without a compile-time promise of
/// fused multiply-add, it is faster than `mul_add`.
#[inline(always)]
fn halves(value: f64) -> (f64, f64) {
    let scaled = value * f64::from((1 << 27) + 1);
    let high = scaled - (scaled - value);
    (high, value - high)
}

impl Add for Wide {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let Self { high, low } = Self::sum(self.high, other.high);
        Self::sum(high, low + (self.low + other.low))
    }
}

impl Mul for Wide {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let Self { high, low } = Self::product(self.high, other.high);
        Self::sum(high, low + (self.high * other.low + self.low * other.high))
    }
}

impl Div for Wide {
    type Output = Self;

    fn div(self, other: Self) -> Self {
        let high = self.high / other.high;
        Self::sum(high, (self + other * Self::of(-high)).high / other.high)
    }
}

/// `2^exponent`, for the exponent of a normal `f64`.
#[inline(always)]
pub(crate) fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits((exponent.wrapping_add(1023) as u64) << 52)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_f64_loses() {
        let near_one = Wide::of(1.0 + f64::EPSILON);
        let rest = near_one * near_one + Wide::of(-1.0 - 2.0 * f64::EPSILON);
        assert_eq!(rest.high, f64::EPSILON * f64::EPSILON);
        assert_eq!((Wide::of(1e30) + Wide::of(3) + Wide::of(-1e30)).high, 3.0);
    }

    /// The literals are from Python's `decimal`, at 60 digits.
    #[test]
    fn functions_have_more_bits_than_f64() {
        for (found, high, low) in [
            (
                Wide::of(-0.34375).exp(),
                0.7091061824373984,
                -1.2868055655346304e-17,
            ),
            (
                Wide::of(-7.25).exp(),
                0.000710174388842549,
                3.546078199295509e-20,
            ),
            (
                Wide::of(-500.0).exp(),
                7.124576406741286e-218,
                1.4960610296160685e-235,
            ),
            (
                Wide::of(3.0).sqrt(),
                1.7320508075688772,
                1.0035084221806903e-16,
            ),
        ] {
            let error = (found + Wide::sum(-high, -low)).high / high;
            assert!(error.abs() < power_of_two(-60), "{high}: {error}");
        }
    }
}
