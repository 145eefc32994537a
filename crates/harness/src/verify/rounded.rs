//! The checks on random reals, whose results carry rounding errors.

use crosskern_core::{DType, Precision};
use rayon::prelude::*;

use super::exact::Exact;
use super::network::Arithmetic;
use super::reference::{Fault, Reference, only, remark_on};
use super::terms::Terms;
use super::tolerance::{TF32_BITS, Tolerance};
use super::{Pass, Rigor};
use crate::rig::{Elements, Pattern, random};
use crate::{Operands, Problem, Reading};

/// The number of samples, unless the output has fewer elements.
const SAMPLES: std::ops::RangeInclusive<f64> = 16.0..=512.0;
/// A thorough verification takes up to this many.
const THOROUGH_SAMPLES: f64 = 4096.0;
/// Long sums get fewer samples, so that all have about this many terms together.
const TERMS: f64 = (1 << 22) as f64;
/// The terms in each sum of the precision probe that are not zero, on average.
const PROBE_TERMS: f64 = 32.0;
/// The size of an imaginary part in the probe, beside a real one.
const SMALL_PART: f64 = 1.0 / 4096.0;
/// The root of the number of terms up to which sums of reals stay far below the largest `f16`.
const F16_SPREAD: f64 = 1024.0;

/// One element of the output.
struct Sample {
    index: Vec<usize>,
    position: usize,
    product: Terms,
    /// With `alpha` and `beta`.
    right: Terms,
}

/// Real contents for a problem, and the right values of some elements of its output.
pub(super) struct Rounded {
    pub reference: Reference,
    samples: Vec<Sample>,
    short_inputs: bool,
    pub tolerance: Tolerance,
}

impl Rounded {
    /// Whether the rounding of long sums, or of TF32's inputs, could hide a lack of precision, or a
    /// large real part that of an imaginary one.
    pub fn needs_probe(problem: &Problem) -> bool {
        problem.terms() > 2.0 * PROBE_TERMS
            || problem.precision == Precision::Tf32
            || problem.has_parts && problem.inputs().len() > 1
    }

    /// In the probe, most of the first input is zero. Adding zero is exact, so the bounds are those
    /// of a short sum while the kernels are those of the long one. For TF32, the probe's
    /// inputs have just the bits that it must keep. Imaginary parts are small there, which a scheme of
    /// three multiplications gets wrong.
    pub fn new(
        problem: &Problem,
        operands: &Operands,
        seed: u64,
        pass: Pass,
        rigor: Rigor,
    ) -> Self {
        let is_probe = pass == Pass::Probe;
        let short_inputs = is_probe && problem.precision == Precision::Tf32;
        let scale = match problem.range_type() {
            DType::F16 => (F16_SPREAD / problem.terms().sqrt()).min(1.0),
            _ => 1.0,
        };
        let scale = scale.powf(1.0 / problem.inputs().len().max(1) as f64);
        let reference = Reference::new(problem, operands, |index, dtype| {
            let seed = random(seed, index as u64);
            let reals = match short_inputs {
                true => Pattern::fractions(dtype, seed, TF32_BITS),
                false => Pattern::reals(dtype, seed).scaled(scale),
            };
            let is_lopsided =
                is_probe && problem.has_parts && problem.readings[index] != Reading::Real;
            let reals = reals.with_odd_ones_scaled(if is_lopsided { SMALL_PART } else { 1.0 });
            match is_probe && index == 0 {
                true => reals.thinned(PROBE_TERMS / terms_of_first_input(problem)),
                false => reals,
            }
        });
        let (shape, len) = (reference.shape(), problem.output().layout.len());
        let most = match rigor {
            Rigor::Thorough => THOROUGH_SAMPLES,
            _ => *SAMPLES.end(),
        };
        let count = match Exact::applies(problem) {
            true => (TERMS / problem.real_terms()).clamp(*SAMPLES.start(), most) as usize,
            false => len,
        };
        let sample = |number: usize| {
            let index = match count >= len {
                true => nth_index(shape, number),
                false => sampled_index(shape, !seed, number),
            };
            Sample {
                position: reference.output_position(&index),
                product: reference.product(&only(&index), &|_| None, false),
                right: Terms::ZERO,
                index,
            }
        };
        let mut rounded = Self {
            samples: (0..count.min(len)).into_par_iter().map(sample).collect(),
            tolerance: Tolerance::new(problem, short_inputs, 0.0),
            reference,
            short_inputs,
        };
        rounded.follow(problem);
        rounded
    }

    /// Takes the factors of `problem`, which is otherwise the same as before.
    pub fn follow(&mut self, problem: &Problem) {
        self.reference.problem = problem.clone();
        let reference = &self.reference;
        self.samples.par_iter_mut().for_each(|sample| {
            let product = |turned| match turned {
                true => reference.product(&only(&sample.index), &|_| None, true),
                false => sample.product,
            };
            let old = |turned| Terms::of(reference.old_part(sample.position, turned));
            sample.right = reference.combined(product, old);
        });
        let typical = self.mean(|right| right.squares.sqrt());
        self.tolerance = Tolerance::new(problem, self.short_inputs, typical);
    }

    /// The root of the mean square of `value` over the samples.
    pub fn mean(&self, value: impl Fn(&Terms) -> f64) -> f64 {
        let squares = self.samples.iter().map(|it| value(&it.right).powi(2));
        (squares.sum::<f64>() / self.samples.len().max(1) as f64).sqrt()
    }

    /// The norm of the samples' errors over the norm of their right values, or what is wrong. Only
    /// the elements whose index `counts` are looked at.
    pub fn judge(
        &self,
        result: Elements<'_>,
        counts: impl Fn(&[usize]) -> bool,
    ) -> Result<f64, Fault> {
        let (tolerance, bits) = (&self.tolerance, self.tolerance.bits);
        let samples = self.samples.iter().filter(|sample| counts(&sample.index));
        let samples: Vec<_> = samples.map(|it| (result.at(it.position), it)).collect();
        let norm = |square: &dyn Fn(f64, &Terms) -> f64| {
            let squares = samples.iter().map(|(found, it)| square(*found, &it.right));
            squares.sum::<f64>().sqrt()
        };

        let error = norm(&|found, right| tolerance.excess(found, right).powi(2));
        // Three times what is typical, and more where few samples leave room for chance.
        let margin = 1.0 + 4.0 / (samples.len().max(1) as f64).sqrt();
        let allowed = margin * norm(&|_, right| tolerance.typical(right).powi(2));
        let judged = samples.iter().map(|&(found, sample)| {
            let most = tolerance.most(&sample.right).max(f64::MIN_POSITIVE);
            (tolerance.excess(found, &sample.right) / most, found, sample)
        });
        let Some((share, found, worst)) = judged.max_by(|a, b| a.0.total_cmp(&b.0)) else {
            return Ok(0.0);
        };
        let scale = norm(&|_, right| right.sum.high.powi(2)).max(f64::MIN_POSITIVE);
        if error <= allowed && share <= 1.0 {
            return Ok(norm(&|found, right| right.sum.distance(found).powi(2)) / scale);
        }

        let element = (self.reference).mismatch(&worst.index, found, worst.right.sum.high);
        if found.is_nan() {
            return Err((element, remark_on(found)));
        }
        if let Some((share, _)) = tolerance.given {
            return Err((
                element,
                format!(", which is beyond the tolerance of {share:e}"),
            ));
        }
        if error <= allowed || !error.is_finite() {
            return Err((element, ", which no rounding explains".into()));
        }
        let kept = (norm(&|_, right| right.squares) / error).log2();
        let cause = match kept {
            6.0..16.0 => ", as with TF32 or half arithmetic",
            20.0..28.0 if bits > f32::MANTISSA_DIGITS => ", as with f32 arithmetic",
            _ => "",
        };
        if kept < 1.0 {
            return Err((element, ", which no rounding explains".into()));
        }
        let is_narrow = self.reference.problem.result_type.size() < size_of::<f32>();
        let stage = if is_narrow {
            " before the result is rounded"
        } else {
            ""
        };
        let remark = format!(
            "; the relative error is {:.1e} where rounding explains {:.1e}: about {:.0} \
             of {bits} bits are right{stage}{cause}",
            error / scale,
            allowed / scale,
            kept,
        );
        Err((element, remark))
    }
}

/// How many elements of the first input enter each sum.
fn terms_of_first_input(problem: &Problem) -> f64 {
    let strides = problem.strides(&problem.operands[0]);
    let summed = (problem.summed_sizes()).zip(&strides[problem.output().labels.len()..]);
    let moving = summed.filter(|(_, stride)| **stride != 0);
    moving.map(|(size, _)| size as f64).product()
}

/// The index of element `number`, with the first axis running fastest.
fn nth_index(shape: &[usize], mut number: usize) -> Vec<usize> {
    let digit = |&size: &usize| {
        let digit = number % size;
        number /= size;
        digit
    };
    shape.iter().map(digit).collect()
}

/// The first element, the last, and then in turns one on an edge and one anywhere.
fn sampled_index(shape: &[usize], seed: u64, number: usize) -> Vec<usize> {
    let seed = random(seed, number as u64);
    let along = |(axis, &size): (usize, &usize)| {
        let bits = random(seed, axis as u64);
        let on_edge =
            number.is_multiple_of(2) && (bits & 2 == 0 || number / 2 % shape.len() == axis);
        match number {
            0 | 1 => number * (size - 1),
            _ if on_edge => (bits & 1) as usize * (size - 1),
            _ => (bits >> 2) as usize % size,
        }
    };
    shape.iter().enumerate().map(along).collect()
}
