//! The elementary functions in about 100 bits, each rounded to the nearest `f64`. No argument is NaN.
//!
//! The CPU's kernels call the platform's functions, so these do not: they sum series.

use std::f64::consts::{FRAC_2_SQRT_PI, FRAC_PI_2, LN_2, SQRT_2};
use std::sync::LazyLock;

use crate::wide::{Wide, power_of_two};

/// Enough for 2^-70 in each series of fixed length.
const TERMS: u32 = 16;
/// Below this size, a function with the slope 1 at 0 rounds to its argument.
const TINY: f64 = 1e-20;
const WIDE_LN_2: Wide = Wide {
    high: LN_2,
    low: 2.319_046_813_846_299_6e-17,
};
const WIDE_FRAC_PI_2: Wide = Wide {
    high: FRAC_PI_2,
    low: 6.123_233_995_736_766e-17,
};
const WIDE_FRAC_2_SQRT_PI: Wide = Wide {
    high: FRAC_2_SQRT_PI,
    low: 1.533_545_961_316_588e-17,
};

/// `value * 2^exponent`, for any exponent that leaves it finite.
pub(super) fn scaled(value: f64, exponent: i32) -> f64 {
    value * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2)
}

/// The exponent of the highest bit of a finite number other than 0.
pub(super) fn exponent_of(value: f64) -> i32 {
    match value.is_subnormal() {
        true => exponent_of(scaled(value, 64)) - 64,
        false => (value.abs().to_bits() >> 52) as i32 - 1023,
    }
}

/// `k` and `rest` of `e^x = 2^k * (1 + rest)`.
fn power_of_e(x: Wide) -> (i32, Wide) {
    let k = (x.high / LN_2).round();
    let reduced = x + WIDE_LN_2 * Wide::of(-k);
    let inner = |rest: Wide, n: u32| reduced / Wide::of(n) * (Wide::of(1) + rest);
    (k as i32, (1..=TERMS).rev().fold(Wide::of(0), inner))
}

fn exp_of_wide(x: Wide) -> f64 {
    let (k, rest) = power_of_e(x);
    scaled((Wide::of(1) + rest).high, k)
}

/// `e^x + addend`, for `x` of a size up to 100.
fn exp_plus(x: Wide, addend: i32) -> Wide {
    let (k, rest) = power_of_e(x);
    let scale = Wide::of(scaled(1.0, k));
    scale * rest + (scale + Wide::of(addend))
}

pub(super) fn exp(x: f64) -> f64 {
    exp_of_wide(Wide::of(x.clamp(-800.0, 800.0)))
}

pub(super) fn exp_m1(x: f64) -> f64 {
    match x {
        _ if x.abs() < TINY => x,
        100.0.. => exp(x),
        _ => exp_plus(Wide::of(x.max(-100.0)), -1).high,
    }
}

pub(super) fn tanh(x: f64) -> f64 {
    let less_one = exp_plus(Wide::of(2.0 * x.abs().min(30.0)), -1);
    match x.abs() < TINY {
        true => x,
        false => (less_one / (less_one + Wide::of(2))).high.copysign(x),
    }
}

pub(super) fn sigmoid(x: f64) -> f64 {
    match x {
        ..-100.0 => exp(x),
        _ => (Wide::of(1) / exp_plus(Wide::of(-x.min(100.0)), 1)).high,
    }
}

/// By the series of `erf(x) * e^(x^2)`, whose terms are all positive.
pub(super) fn erf(x: f64) -> f64 {
    if x.abs() > 6.0 {
        return x.signum();
    }
    let square = Wide::product(x, x);
    let (mut term, mut sum, mut odd) = (Wide::of(1), Wide::of(1), 1);
    while term.high > TINY * sum.high {
        odd += 2;
        term = term * (square + square) / Wide::of(odd);
        sum = sum + term;
    }
    (WIDE_FRAC_2_SQRT_PI * sum / exp_plus(square, 0) * Wide::of(x)).high
}

/// For a finite `x` above 0.
fn wide_ln(x: f64) -> Wide {
    let exponent = exponent_of(x) + i32::from(scaled(x, -exponent_of(x)) > SQRT_2);
    let fraction = scaled(x, -exponent);
    let s = Wide::sum(fraction, -1.0) / Wide::sum(fraction, 1.0);
    let inner = |rest: Wide, n: u32| Wide::of(2) / Wide::of(2 * n + 1) + s * s * rest;
    WIDE_LN_2 * Wide::of(exponent) + s * (0..TERMS).rev().fold(Wide::of(0), inner)
}

/// The logarithm to `base`, or else the natural one.
pub(super) fn log(x: f64, base: Option<f64>) -> f64 {
    match x {
        0.0 => f64::NEG_INFINITY,
        ..0.0 => f64::NAN,
        f64::INFINITY => x,
        _ => (wide_ln(x) / base.map_or(Wide::of(1), wide_ln)).high,
    }
}

pub(super) fn ln_1p(x: f64) -> f64 {
    let Wide { high, low } = Wide::sum(1.0, x);
    match x {
        _ if x.abs() < TINY => x,
        ..=-1.0 | f64::INFINITY => log(high, None),
        _ => (wide_ln(high) + Wide::sum(low / high, -0.5 * (low / high).powi(2))).high,
    }
}

/// With the special cases of IEEE 754, those of NaN too.
pub(super) fn pow(x: f64, y: f64) -> f64 {
    if y == 0.0 || x == 1.0 {
        return 1.0;
    }
    if x.is_nan() || y.is_nan() || (x < 0.0 && x.is_finite() && y != y.trunc()) {
        return f64::NAN;
    }
    let size = match y * log(x.abs(), None) {
        _ if x == -1.0 => 1.0,
        far if far.abs() > 800.0 => exp(far),
        _ => exp_of_wide(wide_ln(x.abs()) * Wide::of(y)),
    };
    let is_odd = (y % 2.0).abs() == 1.0;
    if is_odd { size.copysign(x) } else { size }
}

pub(super) fn rsqrt(x: f64) -> f64 {
    if x <= 0.0 || x == f64::INFINITY {
        return 1.0 / x.sqrt();
    }
    let half = exponent_of(x) / 2;
    let fraction = scaled(x, -2 * half);
    // One of Newton's steps doubles the digits of the processor's root.
    let root = Wide::of(fraction.sqrt());
    scaled(
        (Wide::of(2) / (root + Wide::of(fraction) / root)).high,
        -half,
    )
}

/// 16 / pi in base 2^32, from its whole part on, by Ramanujan's sum of `(42n + 5) C(2n, n)^3 / 4096^n`.
static SIXTEEN_OVER_PI: LazyLock<[u128; 42]> = LazyLock::new(|| {
    let mut digits = [0; 42];
    for n in (0..230_u128).rev() {
        let (above, below, mut rest) = ((2 * n + 1).pow(3), 512 * (n + 1).pow(3), 0);
        for digit in &mut digits {
            let whole = (rest << 32) + *digit * above;
            (*digit, rest) = (whole / below, whole % below);
        }
        for at in (1..digits.len()).rev() {
            digits[at - 1] += digits[at] >> 32;
            digits[at] &= u128::from(u32::MAX);
        }
        digits[0] += 42 * n + 5;
    }
    digits
});

/// A finite `x` from 0 on as a number of quarter turns, modulo 4, and a rest of at most half of one.
fn quarter_turns(x: f64) -> (u32, Wide) {
    if x < 0.75 {
        return (0, Wide::of(x));
    }
    let exponent = exponent_of(x) - 52;
    let whole = scaled(x, -exponent) as u128;
    // The bits of `2^exponent * 2 / pi`, counted from the one that is worth 2.
    let bit = |nth: i32| match usize::try_from(nth + exponent + 27) {
        Ok(at) => SIXTEEN_OVER_PI[at / 32] >> (31 - at % 32) & 1,
        Err(_) => 0,
    };
    let [high, low] = [0..128, 128..192].map(|bits| bits.fold(0, |all, nth| all << 1 | bit(nth)));
    let turns = whole.wrapping_mul(high).wrapping_add((whole * low) >> 64);
    let rest = (turns << 2).cast_signed();
    let leading = rest as f64;
    let rest = Wide::sum(leading, (rest - leading as i128) as f64) * Wide::of(scaled(1.0, -128));
    let nearest = (turns.wrapping_add(1 << 125) >> 126) as u32;
    (nearest, rest * WIDE_FRAC_PI_2)
}

/// The sine, the cosine and the tangent.
pub(super) fn circular(x: f64) -> [f64; 3] {
    if x.is_infinite() {
        return [f64::NAN; 3];
    }
    if x.abs() < TINY {
        return [x, 1.0, x];
    }
    let (quarters, rest) = quarter_turns(x.abs());
    let minus = |value: Wide| value * Wide::of(-1);
    let series = |odd: u32| {
        let step = |n: u32| minus(rest * rest) / Wide::of((2 * n + odd) * (2 * n + odd - 1));
        (1..TERMS)
            .rev()
            .fold(Wide::of(1), |sum, n| Wide::of(1) + step(n) * sum)
    };
    let turned = |(sine, cosine), _| (cosine, minus(sine));
    let (sine, cosine) = (0..quarters).fold((rest * series(1), series(0)), turned);
    let sine = sine * Wide::of(x.signum());
    [sine.high, cosine.high, (sine / cosine).high]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The right values are from mpmath, at 400 digits.
    #[test]
    fn the_series_give_the_nearest_numbers() {
        let pairs = [
            (exp(700.0), 1.0142320547350045e304),
            (exp(-3.25), 0.03877420783172201),
            (exp_m1(1e-5), 1.0000050000166668e-05),
            (log(5e-324, None), -744.4400719213812),
            (log(1.000_000_1, None), 9.999999505838704e-08),
            (log(7.0, Some(10.0)), 0.8450980400142568),
            (ln_1p(3e-16), 2.9999999999999994e-16),
            (ln_1p(-0.3), -0.35667494393873234),
            (tanh(-1.0), -0.7615941559557649),
            (tanh(1e-5), 9.999999999666668e-06),
            (sigmoid(-30.0), 9.357622968839299e-14),
            (erf(-0.3), -0.3286267594591274),
            (erf(4.5), 0.9999999998033839),
            (pow(-1.7, 901.0), -4.310008849009687e207),
            (rsqrt(3e-200), 5.773502691896257e99),
            (circular(-2.0)[0], -0.9092974268256817),
            (circular(1e22)[0], -0.8522008497671888),
            (circular(f64::MAX)[1], -0.9999876894265599),
            (circular(FRAC_PI_2)[2], 1.633123935319537e16),
        ];
        for (nth, (found, right)) in pairs.into_iter().enumerate() {
            assert_eq!(found, right, "pair {nth}");
        }
        assert_eq!([exp(-1e9), exp(1e9), tanh(1e9)], [0.0, f64::INFINITY, 1.0]);
    }
}
