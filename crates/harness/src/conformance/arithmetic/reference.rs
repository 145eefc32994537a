//! The right value of each function, and how far a device may be from it.
//!
//! The CPU's kernels call the platform's `exp`, `ln` and `tanh`, so these do not: they sum series in
//! about 100 bits. The basic operations are the processor's, which IEEE 754 defines.

use std::f64::consts::{LN_2, SQRT_2};

use crosskern_core::{DType, DeviceInfo, Language};
use crosskern_ops::Function;

use crate::wide::{Wide, power_of_two};

/// Enough for 2^-70 in either series.
const TERMS: u32 = 16;
const WIDE_LN_2: Wide = Wide {
    high: LN_2,
    low: 2.319_046_813_846_299_6e-17,
};

/// `value * 2^exponent`, for any exponent that leaves it finite.
pub(super) fn scaled(value: f64, exponent: i32) -> f64 {
    value * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2)
}

/// The exponent of the highest bit of a finite number other than 0.
fn exponent_of(value: f64) -> i32 {
    match value.is_subnormal() {
        true => exponent_of(scaled(value, 64)) - 64,
        false => (value.abs().to_bits() >> 52) as i32 - 1023,
    }
}

/// `k` and `rest` of `e^x = 2^k * (1 + rest)`.
fn power_of_e(x: f64) -> (i32, Wide) {
    let k = (x / LN_2).round();
    let reduced = Wide::of(x) + WIDE_LN_2 * Wide::of(-k);
    let inner = |rest: Wide, n: u32| reduced / Wide::of(n) * (Wide::of(1) + rest);
    (k as i32, (1..=TERMS).rev().fold(Wide::of(0), inner))
}

fn exp(x: f64) -> f64 {
    let (k, rest) = power_of_e(x.clamp(-800.0, 800.0));
    scaled((Wide::of(1) + rest).high, k)
}

fn tanh(x: f64) -> f64 {
    let (k, rest) = power_of_e(2.0 * x.abs().min(30.0));
    let scale = Wide::of(scaled(1.0, k));
    let less_one = scale * rest + (scale + Wide::of(-1));
    match x.abs() < 1e-20 {
        true => x,
        false => (less_one / (less_one + Wide::of(2))).high.copysign(x),
    }
}

fn ln(x: f64) -> f64 {
    match x {
        0.0 => return f64::NEG_INFINITY,
        ..0.0 => return f64::NAN,
        f64::INFINITY => return x,
        _ => {}
    }
    let exponent = exponent_of(x) + i32::from(scaled(x, -exponent_of(x)) > SQRT_2);
    let fraction = scaled(x, -exponent);
    let s = Wide::sum(fraction, -1.0) / Wide::sum(fraction, 1.0);
    let inner = |rest: Wide, n: u32| Wide::of(2) / Wide::of(2 * n + 1) + s * s * rest;
    (WIDE_LN_2 * Wide::of(exponent) + s * (0..TERMS).rev().fold(Wide::of(0), inner)).high
}

pub(super) const FUNCTIONS: [Function; 10] = {
    use Function::*;
    [Add, Sub, Div, Maximum, Minimum, Exp, Ln, Sqrt, Tanh, Abs]
};

/// An element-wise operation.
#[derive(Clone, Copy)]
pub(super) enum Operation {
    Mul,
    Map(Function),
}

impl Operation {
    pub fn all() -> impl Iterator<Item = Self> {
        FUNCTIONS.into_iter().map(Self::Map).chain([Self::Mul])
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Mul => "mul",
            Self::Map(function) => function.name(),
        }
    }

    pub fn inputs(self) -> usize {
        match self {
            Self::Mul => 2,
            Self::Map(function) => function.inputs(),
        }
    }

    /// The `f64` nearest to the result. A function of one input ignores `y`.
    pub fn right(self, x: f64, y: f64) -> f64 {
        let Self::Map(function) = self else {
            return x * y;
        };
        match function {
            _ if x.is_nan() || (function.inputs() == 2 && y.is_nan()) => f64::NAN,
            Function::Add => x + y,
            Function::Sub => x - y,
            Function::Div => x / y,
            Function::Maximum => x.max(y),
            Function::Minimum => x.min(y),
            Function::Exp => exp(x),
            Function::Ln => ln(x),
            Function::Sqrt => x.sqrt(),
            Function::Tanh => tanh(x),
            Function::Abs => x.abs(),
            other => unreachable!("{other:?} is none of the `FUNCTIONS`"),
        }
    }

    /// The error that is allowed, in units in the last place of the type that computes.
    fn units(self, language: Language, real: DType) -> f64 {
        let rounds_quotients = matches!(
            (language, real),
            (Language::Rust | Language::CudaC, _) | (Language::OpenClC, DType::F64)
        );
        match self {
            Self::Map(Function::Exp | Function::Ln | Function::Tanh) => 8.0,
            Self::Map(Function::Div | Function::Sqrt) if !rounds_quotients => 5.0,
            _ => 0.0,
        }
    }

    /// Whether a device may give `found` for the inputs `x` and `y`.
    pub fn allows(self, info: &DeviceInfo, dtype: DType, [x, y]: [f64; 2], found: f64) -> bool {
        let (real, right) = (dtype.accumulator(), self.right(x, y));
        let round = |value| dtype.round(real.round(value));
        let (digits, lowest) = match real {
            DType::F64 => (f64::MANTISSA_DIGITS, f64::MIN_EXP - 1),
            _ => (f32::MANTISSA_DIGITS, f32::MIN_EXP - 1),
        };
        let is_subnormal = |value: f64| value != 0.0 && value.abs() < scaled(1.0, lowest);
        let may_flush = matches!(
            (info.language, real),
            (Language::Wgsl, _) | (Language::OpenClC, DType::F32)
        );
        if may_flush && (is_subnormal(x) || is_subnormal(y)) {
            return true;
        }
        if may_flush && is_subnormal(right) {
            return found.abs() <= scaled(1.0, lowest);
        }
        if !info.has_non_finite && ![x, y, round(right)].iter().all(|it| it.is_finite()) {
            return true;
        }
        if !right.is_finite() || right == 0.0 {
            return found == right || (found.is_nan() && right.is_nan());
        }
        let unit = scaled(1.0, exponent_of(right).max(lowest) + 1 - digits as i32);
        let slack = self.units(info.language, real) * unit;
        (round(right - slack)..=round(right + slack)).contains(&found)
    }
}

#[cfg(test)]
mod tests {
    use std::f64::consts::{E, LN_10};

    use super::*;

    /// The long literals are from Python's `decimal`, at 60 digits.
    #[test]
    fn the_series_give_the_nearest_numbers() {
        assert_eq!(
            [exp(1.0), ln(10.0), ln(0.5), ln(1.0)],
            [E, LN_10, -LN_2, 0.0]
        );
        assert_eq!(
            [exp(700.0), exp(-3.25)],
            [1.0142320547350045e304, 0.03877420783172201]
        );
        assert_eq!(
            [ln(5e-324), ln(1.000_000_1)],
            [-744.4400719213812, 9.999999505838704e-8]
        );
        assert_eq!(
            [tanh(-1.0), tanh(1e-5)],
            [-0.7615941559557649, 9.999999999666668e-6]
        );
        assert_eq!([exp(-1e9), exp(1e9), tanh(1e9)], [0.0, f64::INFINITY, 1.0]);
    }

    #[test]
    fn a_result_of_lower_precision_is_refused() {
        let info = DeviceInfo::new("test", 0, "any", Language::Wgsl);
        for function in [
            Function::Div,
            Function::Exp,
            Function::Ln,
            Function::Sqrt,
            Function::Tanh,
        ] {
            let (operation, inputs) = (Operation::Map(function), [0.875, 3.0]);
            let right = operation.right(inputs[0], inputs[1]);
            let allows = |dtype, found| operation.allows(&info, dtype, inputs, found);
            for (dtype, lower) in [
                (DType::F64, DType::F32),
                (DType::F32, DType::F16),
                (DType::F16, DType::BF16),
            ] {
                assert!(allows(dtype, dtype.round(right)), "{function:?} {dtype}");
                assert!(!allows(dtype, lower.round(right)), "{function:?} {dtype}");
                assert!(!allows(dtype, f64::NAN), "{function:?} {dtype}");
            }
        }
    }
}
