//! The elementary functions on the CPU.
//!
//! In `f32`, the common ones are arithmetic with no call or branch, so that loops over them become
//! vector code.

use std::f32::consts::{LN_2, LOG2_E};

/// An instruction set.
pub(crate) trait Processor {
    /// Whether it has a fused multiply-add, which is otherwise a slow call.
    const FUSES: bool;
    /// The size of its vectors.
    const VECTOR_BYTES: usize;
}

#[inline(always)]
fn mul_add<P: Processor>(x: f32, factor: f32, addend: f32) -> f32 {
    if P::FUSES {
        x.mul_add(factor, addend)
    } else {
        x * factor + addend
    }
}

/// Functions that the standard library lacks, or has only one number at a time.
pub(super) trait Elementary: Copy + PartialOrd {
    fn exponential<P: Processor>(self) -> Self;
    fn logarithm<P: Processor>(self) -> Self;
    fn hyperbolic_tangent<P: Processor>(self) -> Self;
    fn sigmoid<P: Processor>(self) -> Self;
    fn error_function<P: Processor>(self) -> Self;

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
    fn exponential<P: Processor>(self) -> Self {
        self.exp()
    }

    fn logarithm<P: Processor>(self) -> Self {
        self.ln()
    }

    fn hyperbolic_tangent<P: Processor>(self) -> Self {
        self.tanh()
    }

    fn sigmoid<P: Processor>(self) -> Self {
        let e = (-self.abs()).exp();
        (if self < 0.0 { e } else { 1.0 }) / (1.0 + e)
    }

    fn error_function<P: Processor>(self) -> Self {
        libm::erf(self)
    }
}

/// The polynomial with these coefficients, the highest first.
#[inline(always)]
fn polynomial<P: Processor>(x: f32, coefficients: &[f32]) -> f32 {
    let mut value = coefficients[0];
    for coefficient in &coefficients[1..] {
        value = mul_add::<P>(value, x, *coefficient);
    }
    value
}

/// `x` up to `most`. It keeps a NaN, in one instruction.
#[inline(always)]
fn at_most(x: f32, most: f32) -> f32 {
    if most < x { most } else { x }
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

/// `e` to the power of `x` as `2^exponent * (1 + rest)`, where the rest is small.
#[inline(always)]
fn power_of_e<P: Processor>(x: f32) -> (i32, f32) {
    let rounded = mul_add::<P>(x, LOG2_E, ROUNDER);
    let whole = rounded - ROUNDER;
    let reduced = mul_add::<P>(whole, -LN_2_LOW, mul_add::<P>(whole, -LN_2_HIGH, x));
    let taylor = [5040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0].map(|it: f32| 1.0 / it);
    let exponent = rounded.to_bits().wrapping_sub(ROUNDER.to_bits());
    (exponent as i32, reduced * polynomial::<P>(reduced, &taylor))
}

/// The same as one number, where that is normal.
#[inline(always)]
fn moderate_exponential<P: Processor>(x: f32) -> f32 {
    let (exponent, rest) = power_of_e::<P>(x);
    mul_add::<P>(rest, power_of_two(exponent), power_of_two(exponent))
}

// The coefficients that are no series are least-squares fits at Chebyshev's nodes, to 5e-9.
impl Elementary for f32 {
    #[inline(always)]
    fn exponential<P: Processor>(self) -> Self {
        // Arithmetic that underflows takes Intel's processors a hundred cycles, and masks are common.
        let is_zero = self < -104.0;
        let (exponent, rest) = power_of_e::<P>(if is_zero { 0.0 } else { at_most(self, 89.0) });
        let half = exponent >> 1;
        let value = mul_add::<P>(rest, power_of_two(half), power_of_two(half))
            * power_of_two(exponent.wrapping_sub(half));
        if is_zero { 0.0 } else { value }
    }

    #[inline(always)]
    fn logarithm<P: Processor>(self) -> Self {
        let (x, shift) = match self < Self::MIN_POSITIVE {
            true => (self * power_of_two(64), -64),
            false => (self, 0),
        };
        // The fraction lies between the square roots of 1/2 and of 2.
        let least = std::f32::consts::FRAC_1_SQRT_2.to_bits();
        let exponent = x.to_bits().wrapping_sub(least) as i32 >> 23;
        let fraction = Self::from_bits(x.to_bits().wrapping_sub((exponent << 23) as u32));
        let s = (fraction - 1.0) / (fraction + 1.0);
        let twice_atanh =
            s * polynomial::<P>(s * s, &[9.0, 7.0, 5.0, 3.0, 1.0].map(|it: f32| 2.0 / it));
        match self {
            0.0 => Self::NEG_INFINITY,
            Self::INFINITY => self,
            0.0.. => (exponent + shift) as f32 * LN_2 + twice_atanh,
            _ => Self::NAN,
        }
    }

    #[inline(always)]
    fn hyperbolic_tangent<P: Processor>(self) -> Self {
        let (exponent, rest) = power_of_e::<P>(2.0 * at_most(self.abs(), 10.0));
        let less_one = mul_add::<P>(rest, power_of_two(exponent), power_of_two(exponent) - 1.0);
        (less_one / (less_one + 2.0)).copysign(self)
    }

    #[inline(always)]
    fn sigmoid<P: Processor>(self) -> Self {
        let e = (-self.abs()).exponential::<P>();
        (if self < 0.0 { e } else { 1.0 }) / (1.0 + e)
    }

    #[inline(always)]
    fn error_function<P: Processor>(self) -> Self {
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
        let small = size * polynomial::<P>(size * size, &over_x);
        let large = 1.0
            - moderate_exponential::<P>(polynomial::<P>(
                at_most(size, 4.0) - 1.0,
                &ln_of_complement,
            ));
        (if size < 1.0 { small } else { large }).copysign(self)
    }
}
