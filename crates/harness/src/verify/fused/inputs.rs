//! What the inputs of a formula hold in each pass.

use crosskern_core::Precision;

use crate::rig::{Along, Exponents, Pattern, Scale, precision, random};
use crate::verify::tolerance::TF32_BITS;
use crate::{Formula, Pass, Problem};

/// The arguments of `exp` and of GELU mostly lie within this of 0.
const SPREAD: f64 = 4.0;
/// The terms that are not zero in each sum of the probe, on average.
const PROBE_TERMS: f64 = 4.0;
/// From here on, GELU differs from its argument by less than any type shows.
const STRAIGHT_FROM: f64 = 8.0;
/// Up to this many bits, an integer is still the nearest to what a device makes of its GELU.
const INTEGER_BITS: u32 = 16;
/// Integer factors, and the differences of the biases from their middle, have at most this many.
const SMALL_BITS: u32 = 4;
/// A sum of terms with independent signs passes this many standard deviations less than once in
/// 10^12 times.
const DEVIATIONS: f64 = 7.5;

/// The contents of one operand, before any [`scale`].
pub(super) fn pattern(
    formula: Formula,
    problem: &Problem,
    pass: Pass,
    operand: usize,
    seed: u64,
) -> Pattern {
    let (dtype, terms) = (problem.dtype, problem.terms().max(1.0));
    let (reals, is_timed) = (Pattern::reals(dtype, seed), pass == Pass::Reals);
    let factors = match (pass, problem.precision) {
        (Pass::Probe, Precision::Tf32) => Pattern::fractions(dtype, seed, TF32_BITS),
        _ => reals,
    };
    match (formula, operand) {
        (Formula::Softmax | Formula::Gelu, 0) if is_timed => reals.scaled(SPREAD),
        // Unless its own maximum is taken from it, a row far below 0 underflows as a whole.
        (Formula::Softmax, 0) => reals.shifted(-2.0),
        // So far from 0, the mean of the squares less the square of the mean loses the variance.
        (Formula::LayerNorm, 0) if !is_timed => {
            reals.shifted(f64::from(1 << (precision(dtype) / 2 - 2)))
        }
        (Formula::LinearGelu, _) if pass == Pass::Integers => integers(problem, operand, seed),
        (Formula::LinearGelu, 0) if is_timed => reals.scaled(SPREAD / terms.sqrt()),
        (Formula::LinearGelu, 0) => factors.scaled(2.0).thinned(PROBE_TERMS / terms),
        (Formula::LinearGelu, 1) => factors,
        _ => reals,
    }
}

/// Factors and biases with which `a b + bias` is an exact integer that GELU leaves as it is.
fn integers(problem: &Problem, operand: usize, seed: u64) -> Pattern {
    let dtype = problem.dtype;
    let largest = f64::from(1 << precision(dtype).min(INTEGER_BITS));
    let middle = largest.midpoint(STRAIGHT_FROM);
    if operand > 1 {
        return Pattern::integers(dtype, seed, SMALL_BITS).shifted(middle);
    }
    let room = largest - middle - f64::from(1 << SMALL_BITS);
    let mean_square = (room / DEVIATIONS) / problem.terms().max(1.0).sqrt();
    let bits = (mean_square.sqrt().log2() as u32).min(SMALL_BITS);
    Pattern::integers(dtype, seed, bits).thinned(mean_square)
}

/// The powers of two that multiply the first input, which starts at position `origin`: one for each
/// row, or for each element of a vector. None makes a number of `f16` subnormal or infinite.
pub(super) fn scale(
    formula: Formula,
    shape: &[usize],
    origin: usize,
    pass: Pass,
    seed: u64,
) -> Scale {
    if !matches!(pass, Pass::Large | Pass::LargeAndTiny) {
        return Scale::default();
    }
    let exponents = Exponents {
        seed: random(!seed, 0),
        // The variance of the smallest rows is far below epsilon.
        least: if formula == Formula::LayerNorm {
            -10
        } else {
            0
        },
        most: 10,
        sign: 1,
    };
    let rows = Along {
        exponents,
        origin,
        stride: shape[1..].iter().product(),
        size: shape[0],
    };
    Scale {
        constant: 0,
        axes: vec![rows],
    }
}
