//! The elementary functions on the CPU.
//!
//! In `f32`, the common ones are arithmetic with no call or branch, so that loops over them become
//! vector code. They use no fused multiply-add, and so give the same bits on every processor.

use std::f32::consts::{LN_2, LOG2_E};

/// Functions that the standard library lacks, or has only one number at a time.
pub(super) trait Elementary: Copy + PartialOrd {
    fn exponential(self) -> Self;
    fn logarithm(self) -> Self;
    fn hyperbolic_tangent(self) -> Self;
    fn sigmoid(self) -> Self;
    fn error_function(self) -> Self;

    /// Unlike `max`, this gives NaN if either is NaN.
    #[inline(always)]
    #[allow(clippy::eq_op, reason = "only NaN differs from itself")]
    fn larger(self, other: Self) -> Self {
        if (self > other) | (self != self) {
            self
        } else {
            other
        }
    }

    /// Unlike `min`, this gives NaN if either is NaN.
    #[inline(always)]
    #[allow(clippy::eq_op, reason = "only NaN differs from itself")]
    fn smaller(self, other: Self) -> Self {
        if (self < other) | (self != self) {
            self
        } else {
            other
        }
    }
}

impl Elementary for f64 {
    fn exponential(self) -> Self {
        self.exp()
    }

    fn logarithm(self) -> Self {
        self.ln()
    }

    fn hyperbolic_tangent(self) -> Self {
        self.tanh()
    }

    fn sigmoid(self) -> Self {
        let e = (-self.abs()).exp();
        (if self < 0.0 { e } else { 1.0 }) / (1.0 + e)
    }

    fn error_function(self) -> Self {
        libm::erf(self)
    }
}

/// The polynomial with these coefficients, the highest first.
#[inline(always)]
fn polynomial<const N: usize>(x: f32, coefficients: [f32; N]) -> f32 {
    let mut value = coefficients[0];
    for coefficient in &coefficients[1..] {
        value = value * x + coefficient;
    }
    value
}

/// 2 to the power of `exponent`, which is that of a normal number.
#[inline(always)]
fn power_of_two(exponent: i32) -> f32 {
    f32::from_bits((exponent.wrapping_add(127) as u32) << 23)
}

/// ln 2 in two parts. The first is short enough that its product with any exponent is exact.
const LN_2_HIGH: f32 = 22_712.0 / 32_768.0;
const LN_2_LOW: f32 = 3.194_618_3e-5;
/// A sum with it is rounded to a whole number, which its low bits then hold.
const ROUNDER: f32 = 1.5 * (1 << 23) as f32;

/// `e` to the power of `x` as `2^exponent * fraction`, where the fraction is near 1.
#[inline(always)]
fn power_of_e(x: f32) -> (i32, f32) {
    let rounded = x * LOG2_E + ROUNDER;
    let whole = rounded - ROUNDER;
    let reduced = (x - whole * LN_2_HIGH) - whole * LN_2_LOW;
    let taylor = [5040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0].map(|it: f32| 1.0 / it);
    let exponent = rounded.to_bits().wrapping_sub(ROUNDER.to_bits());
    (exponent as i32, polynomial(reduced, taylor))
}

/// The same as one number, where that is normal.
#[inline(always)]
fn moderate_exponential(x: f32) -> f32 {
    let (exponent, fraction) = power_of_e(x);
    fraction * power_of_two(exponent)
}

// The coefficients that are no series are least-squares fits at Chebyshev's nodes, to 5e-9.
impl Elementary for f32 {
    #[inline(always)]
    fn exponential(self) -> Self {
        // Arithmetic that underflows takes Intel's processors a hundred cycles, and masks are common.
        let is_zero = self < -104.0;
        let (exponent, fraction) = power_of_e(if is_zero { 0.0 } else { self.smaller(89.0) });
        let half = exponent >> 1;
        let value = fraction * power_of_two(half) * power_of_two(exponent.wrapping_sub(half));
        if is_zero { 0.0 } else { value }
    }

    #[inline(always)]
    fn logarithm(self) -> Self {
        let (x, shift) = match self < Self::MIN_POSITIVE {
            true => (self * power_of_two(64), -64),
            false => (self, 0),
        };
        // The fraction lies between the square roots of 1/2 and of 2.
        let least = std::f32::consts::FRAC_1_SQRT_2.to_bits();
        let exponent = x.to_bits().wrapping_sub(least) as i32 >> 23;
        let fraction = Self::from_bits(x.to_bits().wrapping_sub((exponent << 23) as u32));
        let s = (fraction - 1.0) / (fraction + 1.0);
        let twice_atanh = s * polynomial(s * s, [9.0, 7.0, 5.0, 3.0, 1.0].map(|it: f32| 2.0 / it));
        match self {
            0.0 => Self::NEG_INFINITY,
            Self::INFINITY => self,
            0.0.. => (exponent + shift) as f32 * LN_2 + twice_atanh,
            _ => Self::NAN,
        }
    }

    #[inline(always)]
    fn hyperbolic_tangent(self) -> Self {
        let (size, square) = (self.abs(), self * self);
        let fit = [
            -0.005_704_042_5,
            0.020_637_862,
            -0.053_739_157,
            0.133_314_31,
            -0.333_332_8,
        ];
        let small = size + size * (square * polynomial(square, fit));
        let large = 1.0 - 2.0 / (moderate_exponential(2.0 * size.smaller(10.0)) + 1.0);
        (if size < 0.625 { small } else { large }).copysign(self)
    }

    #[inline(always)]
    fn sigmoid(self) -> Self {
        let e = (-self.abs()).exponential();
        (if self < 0.0 { e } else { 1.0 }) / (1.0 + e)
    }

    #[inline(always)]
    fn error_function(self) -> Self {
        let size = self.abs();
        let over_x = [
            7.882_497_4e-5,
            -0.000_801_885_5,
            0.005_189_312,
            -0.026_854_329,
            0.112_835_97,
            -0.376_126_26,
            std::f32::consts::FRAC_2_SQRT_PI,
        ];
        let ln_of_complement = [
            0.000_167_904_42,
            -0.001_765_067_5,
            0.009_816_606,
            -0.041_461_945,
            -0.843_126_8,
            -2.638_966_3,
            -1.849_605_6,
        ];
        let small = size * polynomial(size * size, over_x);
        let large =
            1.0 - moderate_exponential(polynomial(size.smaller(4.0) - 1.0, ln_of_complement));
        (if size < 1.0 { small } else { large }).copysign(self)
    }
}
