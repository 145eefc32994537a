//! The right value of each function of floats, and how far a device may be from it.
//!
//! The basic operations are the processor's, which IEEE 754 defines, and the others are [`series`].

use crosskern_core::{DType, Language};
use crosskern_ops::Function;

use super::series::{self, exponent_of, scaled};

/// The functions that users can apply to elements of `dtype`.
pub(super) fn functions(dtype: DType) -> Vec<Function> {
    use Function::*;
    let is_offered = |&function: &Function| match function {
        Blend | Outranks | ShiftRight | Rotate | ToHalf | ToBrain | ToOdd => false,
        And | Or | Xor | Maximum | Minimum => function.takes(dtype.compute()),
        _ => function.takes(dtype.compute()) && (dtype != DType::Bool || function.is_condition()),
    };
    Function::ALL.iter().copied().filter(is_offered).collect()
}

/// The `f64` nearest to the result, with 0 or 1 for a condition. A function of one input ignores `y`.
pub(super) fn right(function: Function, x: f64, y: f64) -> f64 {
    use Function::*;
    match function {
        Less => (x < y).into(),
        LessOrEqual => (x <= y).into(),
        Greater => (x > y).into(),
        GreaterOrEqual => (x >= y).into(),
        Equal => (x == y).into(),
        NotEqual => (x != y).into(),
        IsNan => x.is_nan().into(),
        Pow => series::pow(x, y),
        _ if x.is_nan() || (function.inputs() == 2 && y.is_nan()) => f64::NAN,
        Add => x + y,
        Sub => x - y,
        Mul => x * y,
        Div => x / y,
        Neg => -x,
        Abs => x.abs(),
        Maximum => x.max(y),
        Minimum => x.min(y),
        Floor => x.floor(),
        Ceil => x.ceil(),
        Round => x.round_ties_even(),
        Trunc => x.trunc(),
        Sqrt => x.sqrt(),
        Rsqrt => series::rsqrt(x),
        Exp => series::exp(x),
        ExpM1 => series::exp_m1(x),
        Ln => series::log(x, None),
        Ln1p => series::ln_1p(x),
        Log2 => series::log(x, Some(2.0)),
        Log10 => series::log(x, Some(10.0)),
        Sin => series::circular(x)[0],
        Cos => series::circular(x)[1],
        Tan => series::circular(x)[2],
        Tanh => series::tanh(x),
        Sigmoid => series::sigmoid(x),
        Erf => series::erf(x),
        Rem | And | Or | Xor | Blend | Outranks | ShiftRight | Rotate | ToHalf | ToBrain
        | ToOdd => {
            unreachable!("users cannot apply {function:?} to floats")
        }
    }
}

/// The error that is allowed, in units in the last place of `real`, the type that computes.
pub(super) fn units(language: Language, real: DType, function: Function, x: f64, y: f64) -> f64 {
    use Function::*;
    let rounds_quotients = matches!(
        (language, real),
        (Language::Rust | Language::CudaC, _) | (Language::OpenClC, DType::F64)
    );
    match function {
        // OpenCL's specification allows these that much.
        Pow | Erf if language == Language::OpenClC => 16.0,
        // It is `exp(y * ln(x))`, which multiplies the error of the logarithm.
        Pow if language == Language::Wgsl && x.is_normal() && y.is_finite() => {
            8.0 * (1.0 + (y * x.abs().ln()).abs())
        }
        Rsqrt | Exp | ExpM1 | Ln | Ln1p | Log2 | Log10 | Pow => 8.0,
        Sin | Cos | Tan | Tanh | Sigmoid | Erf => 8.0,
        Div | Sqrt if !rounds_quotients => 5.0,
        _ => 0.0,
    }
}

/// The digits of `real`, and the exponent of its least normal number.
pub(super) fn format(real: DType) -> (i32, i32) {
    match real {
        DType::F64 => (f64::MANTISSA_DIGITS as i32, f64::MIN_EXP - 1),
        _ => (f32::MANTISSA_DIGITS as i32, f32::MIN_EXP - 1),
    }
}

/// The lowest and the highest result that a device may compute in `real`.
pub(super) fn bounds(
    language: Language,
    real: DType,
    function: Function,
    x: f64,
    y: f64,
) -> [f64; 2] {
    let (right, (digits, lowest)) = (right(function, x, y), format(real));
    if !right.is_finite() || right == 0.0 {
        return [right; 2];
    }
    let unit = scaled(1.0, exponent_of(right).max(lowest) + 1 - digits);
    let slack = units(language, real, function, x, y) * unit;
    [right - slack, right + slack].map(|end| real.round(end))
}
