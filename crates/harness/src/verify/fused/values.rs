//! The right values of the formulas, each with the error that rounding explains in it.
//!
//! The bounds follow the roundings through a formula, to first order. They grant a device what the
//! library promises of its functions, and any order of a sum.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};
use std::ops::{Add, Div, Mul};

use crate::wide::Wide;

/// The error of `exp`, `tanh` and `rsqrt`, in unit roundoffs: 8 units in the last place.
const FUNCTION: f64 = 16.0;
/// That of a quotient: 5 units in the last place.
const QUOTIENT: f64 = 10.0;
/// The steepest slope of GELU.
const STEEPEST: f64 = 1.13;
/// The exponential of a number below this is less than 10^-260, and counts as 0.
const VANISHING: f64 = -600.0;
/// What that loses at most.
const VANISHED: f64 = 1e-260;

/// A type with more bits than the one whose results are judged.
pub(super) trait Real:
    Copy + Add<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    fn of(value: f64) -> Self;
    fn wide(self) -> Wide;
    fn exp(self) -> Self;
    fn sqrt(self) -> Self;

    #[inline(always)]
    fn rough(self) -> f64 {
        self.wide().high
    }
}

macro_rules! real {
    ($type:ty, $of:expr, $wide:expr) => {
        impl Real for $type {
            #[inline(always)]
            fn of(value: f64) -> Self {
                $of(value)
            }

            #[inline(always)]
            fn wide(self) -> Wide {
                $wide(self)
            }

            #[inline(always)]
            fn exp(self) -> Self {
                match self.rough() < VANISHING {
                    true => Real::of(0.0),
                    false => <$type>::exp(self),
                }
            }

            fn sqrt(self) -> Self {
                <$type>::sqrt(self)
            }
        }
    };
}

real!(f64, f64::from, Wide::of);
real!(Wide, Wide::of, Wide::from);

/// A right value, and how far from it a device may be before it rounds to a 16-bit type.
#[derive(Clone, Copy)]
pub(super) struct Bounded<R> {
    pub value: R,
    pub error: f64,
}

/// A sum, with what its error needs.
#[derive(Clone, Copy)]
pub(super) struct Sum<R> {
    pub total: R,
    pub magnitudes: f64,
    pub squares: f64,
}

impl<R: Real> Sum<R> {
    pub fn zero() -> Self {
        Self {
            total: R::of(0.0),
            magnitudes: 0.0,
            squares: 0.0,
        }
    }

    #[inline(always)]
    pub fn plus(self, term: R) -> Self {
        Self {
            total: self.total + term,
            magnitudes: self.magnitudes + term.rough().abs(),
            squares: self.squares + term.rough() * term.rough(),
        }
    }

    /// The error of adding its `count` terms, in unit roundoffs: the worst case, or else eight
    /// standard deviations of the worst order. There the partial sums grow evenly towards the total,
    /// and wander by about the norm of the terms.
    fn error(&self, count: f64) -> f64 {
        let likely = count.sqrt() * (3.0 * self.total.rough().abs() + 8.0 * self.squares.sqrt());
        likely.min((count - 1.0) * self.magnitudes)
    }
}

/// The softmax of the row `x`, for a device whose unit roundoff is `u`.
pub(super) fn softmax<R: Real>(x: &[f64], u: f64) -> Vec<Bounded<R>> {
    let largest = x.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let (mut sum, mut error_of_terms) = (Sum::zero(), 0.0);
    let mut row = Vec::from_iter(x.iter().map(|&x| {
        let value = (R::of(x) + R::of(-largest)).exp();
        // `exp` turns the rounding of its argument into a share of its result.
        let error = (largest - x + FUNCTION) * value.rough();
        (sum, error_of_terms) = (sum.plus(value), error_of_terms + error);
        Bounded { value, error }
    }));
    let inverse = R::of(1.0) / sum.total;
    let shared = (error_of_terms + sum.error(x.len() as f64)) * inverse.rough() + QUOTIENT;
    for it in &mut row {
        it.value = it.value * inverse;
        it.error = u * (it.error * inverse.rough() + shared * it.value.rough()) + VANISHED;
    }
    row
}

/// The layer norm of the row `x`.
pub(super) fn layer_norm<R: Real>(
    x: &[f64],
    gain: &[f64],
    bias: &[f64],
    u: f64,
) -> Vec<Bounded<R>> {
    let count = x.len() as f64;
    let mean = |terms: &mut dyn Iterator<Item = R>| {
        let sum = terms.fold(Sum::zero(), Sum::plus);
        let value = sum.total / R::of(count);
        let error = u * (sum.error(count) / count + QUOTIENT * value.rough().abs());
        Bounded { value, error }
    };
    let centre = mean(&mut x.iter().map(|&x| R::of(x)));
    let deviation = |x: f64| R::of(x) + centre.value * R::of(-1.0);
    let variance = mean(&mut x.iter().map(|&x| deviation(x) * deviation(x)));
    let radicand = variance.value + R::of(1e-5);
    // The deviations add up to 0, so an error in the mean adds only its square to the variance. Each
    // square is rounded three times, and epsilon and the sum with it once.
    let relative = (variance.error + centre.error.powi(2)) / radicand.rough() + 5.0 * u;
    let (factor, relative) = (R::of(1.0) / radicand.sqrt(), relative / 2.0 + FUNCTION * u);
    let element = |((&x, &gain), &bias): ((&f64, &f64), &f64)| {
        let scaled = deviation(x) * factor * R::of(gain);
        let value = scaled + R::of(bias);
        let error = centre.error * factor.rough() * gain.abs() * (1.0 + relative)
            + scaled.rough().abs() * (relative + 3.0 * u)
            + value.rough().abs() * u;
        Bounded { value, error }
    };
    x.iter().zip(gain).zip(bias).map(element).collect()
}

/// The GELU of `x`, as `x / (1 + exp(-2 w))` in place of `x (1 + tanh(w)) / 2`.
#[inline(always)]
pub(super) fn gelu<R: Real>(x: Bounded<R>, u: f64) -> Bounded<R> {
    let Bounded { value: x, error } = x;
    let w =
        R::of(FRAC_2_SQRT_PI) * R::of(FRAC_1_SQRT_2) * x * (R::of(1.0) + R::of(0.044715) * x * x);
    let is_negative = x.rough() < 0.0;
    let small = (w * R::of(if is_negative { 2.0 } else { -2.0 })).exp();
    let share = (if is_negative { small } else { R::of(1.0) }) / (R::of(1.0) + small);
    let (value, tanh) = (x * share, 2.0 * share.rough() - 1.0);
    // `w` has seven roundings, with those of its constants, and the constants here have three.
    let of_tanh = FUNCTION * tanh.abs() + 10.0 * w.rough().abs() * (1.0 - tanh * tanh);
    let own = x.rough().abs() / 2.0 * of_tanh + 2.0 * value.rough().abs();
    let error = u * own + STEEPEST * error;
    Bounded { value, error }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The literals are from Python's `decimal`, at 60 digits.
    #[test]
    fn the_values_are_those_of_the_definitions() {
        fn holds<R: Real>(tolerance: f64) {
            let (x, gain, bias) = ([-1.5, 0.25, 2.0], [2.0, -1.0, 0.5], [0.125, 1.0, -3.0]);
            let exact = |x: f64| Bounded {
                value: R::of(x),
                error: 0.0,
            };
            let mut found = softmax::<R>(&x, 0.0);
            found.extend(layer_norm::<R>(&x, &gain, &bias, 0.0));
            found.extend(x.map(|x| gelu(exact(x), 0.0)));
            let right: [f64; 9] = [
                0.02508148055382201,
                0.14433395511320982,
                0.8305845643329681,
                -2.324483744054824,
                1.0,
                -2.387629063986294,
                -0.10042842301976708,
                0.149675350701685,
                1.954597694087775,
            ];
            for (found, right) in found.iter().zip(right) {
                let distance = found.value.wide().distance(right);
                assert!(distance <= tolerance * right.abs(), "{right}: {distance}");
            }
        }
        holds::<f64>(2e-15);
        holds::<Wide>(6e-16);
    }
}
