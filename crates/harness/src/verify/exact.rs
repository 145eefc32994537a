//! The check on small integers, whose sums are exact in any order.
//!
//! Every element of the output is multiplied by an odd random weight for each of its indices, and
//! all are added up modulo 2^64 (Freivalds' method). The same number follows from the inputs
//! without forming their product. One wrong element always changes it, and several cancel only by
//! a chance that is negligible.
//!
//! Scaling by powers of two keeps sums exact, so the same check covers large and tiny numbers.

use std::num::Wrapping;

use rayon::prelude::*;

use super::Pass;
use super::network::{Arithmetic, Values};
use super::range::{self, RESIDUE_BITS, exact_bits};
use super::reference::{Fault, Reference, Region, only, remark_on};
use super::terms::Terms;
use crate::rig::{Elements, Pattern, Scale, encode, precision, random};
use crate::{Operands, Problem};

/// Magnitudes reach at most `2^MOST_BITS`, which every type holds.
const MOST_BITS: u32 = 4;
/// A sum of terms with independent signs passes three quarters of this many standard deviations
/// less than once in 10^12 times.
const DEVIATIONS: f64 = 10.0;
/// The terms that are not zero in a sum of the sparse pass, on average. Half of the sums have none.
const SPARSE_TERMS: f64 = 0.7;
/// Elements per parallel task.
const BLOCK: usize = 1 << 12;

type Residue = Wrapping<i64>;

impl Arithmetic for Residue {
    const ZERO: Self = Wrapping(0);

    fn ones(count: usize) -> Self {
        Wrapping(count as i64)
    }

    /// What is no exact integer becomes an arbitrary residue, and so a mismatch.
    #[inline(always)]
    fn of(value: f64) -> Self {
        /// Added to a number below 2^51, this rounds it to an integer and puts that in the low bits.
        const OFFSET: f64 = (3_u64 << 51) as f64;
        let (moved, bits) = (value + OFFSET, value.to_bits());
        let is_exact = (moved - OFFSET == value) & (value.abs() < OFFSET / 3.0);
        let integer = moved.to_bits().wrapping_sub(OFFSET.to_bits());
        let arbitrary = (bits ^ (bits >> 31) ^ (bits >> 52)) | 1 << 62;
        Wrapping(if is_exact { integer } else { arbitrary } as i64)
    }

    #[inline]
    fn plus(self, other: Self) -> Self {
        self + other
    }

    #[inline]
    fn times(self, other: Self) -> Self {
        self * other
    }

    fn scale(terms: &mut [Self], values: &[f64]) {
        scale(terms, values);
    }

    fn dot(a: &[f64], b: &[f64]) -> Self {
        let pairs = a.iter().zip(b);
        pairs.map(|(&a, &b)| Self::of(a) * Self::of(b)).sum()
    }
}

vectorised! {
    fn scale(terms: &mut [Residue], values: &[f64]) {
        for (term, &value) in terms.iter_mut().zip(values) {
            *term *= Residue::of(value);
        }
    }
}

vectorised! {
    /// Multiplies `terms` by the odd weights of `seed`, from the one for index `first` on.
    fn weigh(seed: u64, first: usize, terms: &mut [Residue]) {
        for (step, term) in terms.iter_mut().enumerate() {
            *term *= Wrapping((random(seed, first.wrapping_add(step) as u64) | 1) as i64);
        }
    }
}

/// The bits of the inputs' magnitudes, and the share of them that is not zero, with which the
/// result and every intermediate are exact.
fn magnitudes(problem: &Problem) -> (u32, f64) {
    let bits = exact_bits(problem);
    let (range, is_narrow) = (f64::from(bits).exp2(), bits < f32::MANTISSA_DIGITS);
    let per_input = |room: f64, scale: f64| {
        let per_term = room / (problem.real_terms() * scale).max(1.0);
        per_term.powf(1.0 / problem.inputs().len().max(1) as f64)
    };
    // The magnitudes of a sum's terms add up to half of the exact range at most. The other half is
    // for the old output, and for chance in the number of zeros. Chance counts for more where few
    // terms are left and they share factors.
    let share = if is_narrow && !problem.is_one_step() {
        0.125
    } else {
        0.5
    };
    let magnitude = per_input(share * range, problem.alpha_size());
    let mut density = magnitude;
    if is_narrow && problem.is_one_step() && problem.has_distinct_terms() {
        // Partial sums are in `f32`, so only the whole must fit, and most of its terms cancel.
        density = density.max(per_input(
            (range / DEVIATIONS).powi(2),
            problem.alpha.powi(2),
        ));
    }
    ((magnitude.log2() as u32).min(MOST_BITS), density)
}

/// Integer contents for a problem, and the projection of its right output.
pub(super) struct Exact {
    /// It knows the integers, and not their scales.
    pub reference: Reference,
    /// Those of the inputs, then that of the output.
    pub scales: Vec<Scale>,
    seed: u64,
    whole: Vec<std::ops::Range<usize>>,
    projection: Residue,
}

impl Exact {
    /// Whether the factors of `problem` keep results exact.
    pub fn applies(problem: &Problem) -> bool {
        let is_whole = |part: f64| part.fract() == 0.0;
        (problem.factors().iter())
            .all(|it| is_whole(it.re) && is_whole(it.im) && it.l1_norm() <= 16.0)
    }

    pub fn new(problem: &Problem, operands: &Operands, seed: u64, pass: Pass) -> Self {
        let ((bits, mut density), inputs) = (magnitudes(problem), problem.inputs().len());
        // The old output takes a quarter of the exact range at most.
        let quarter = f64::from(precision(problem.result_type).min(RESIDUE_BITS) - 2).exp2();
        let old_bits = bits.min((quarter / problem.beta_size().max(1.0)).log2() as u32);
        if pass == Pass::Sparse {
            let terms = problem.real_terms().max(1.0);
            density = density.min((SPARSE_TERMS / terms).powf(1.0 / inputs.max(1) as f64));
        }
        let mut reference = Reference::new(problem, operands, |index, dtype| {
            let bits = if index < inputs { bits } else { old_bits };
            Pattern::integers(dtype, random(seed, index as u64), bits).thinned(density)
        });
        let sizes = reference.sizes();
        for input in (0..inputs).filter(|_| pass == Pass::Changed && !sizes.contains(&0)) {
            let seed = random(!seed, input as u64);
            let along = |(axis, size): (u64, &usize)| random(seed, axis) as usize % size;
            let position = reference.position(input, &Vec::from_iter((0..).zip(&sizes).map(along)));
            reference.patterns[input] = reference.patterns[input].changed_at(position);
        }
        let mut exact = Self {
            whole: reference.shape().iter().map(|&size| 0..size).collect(),
            scales: range::scales(&reference, pass, seed),
            reference,
            seed: !seed,
            projection: Residue::ZERO,
        };
        exact.projection = exact.project(None, &exact.whole);
        exact
    }

    /// The projection of a region of `result`, or else of the right output.
    fn project(&self, result: Option<Elements<'_>>, region: &Region) -> Residue {
        let weights = |axis| Some(Values::Seeded(random(self.seed, axis as u64), weigh));
        match result {
            Some(result) => self.reference.found(result, region, &weights),
            None => self.reference.expected(region, &weights),
        }
    }

    fn output_scale(&self) -> &Scale {
        &self.scales[self.scales.len() - 1]
    }

    /// Turns a right output, whose lowest element is at position `lowest`, into the integers that
    /// [`judge`](Self::judge) expects. A wrong element stays wrong.
    pub fn normalise(&self, lowest: usize, output: &mut [u8]) {
        let (problem, scale) = (&self.reference.problem, self.output_scale());
        let (dtype, is_rough) = (problem.result_type, problem.leeway.tolerance.is_some());
        if scale.is_one() && !is_rough {
            return;
        }
        let blocks = output.par_chunks_mut(BLOCK * dtype.size()).enumerate();
        blocks.for_each(|(at, bytes)| {
            let mut values = Elements::new(dtype, bytes).to_vec();
            let mut unscaled = values.clone();
            scale.apply(-1, lowest + at * BLOCK, &mut unscaled);
            for (value, unscaled) in values.iter_mut().zip(unscaled) {
                *value = match is_rough {
                    true => unscaled.round(),
                    // It could underflow, and pass for a zero.
                    false if (*value != 0.0) & (unscaled.abs() < 1.0) => 0.5,
                    false => unscaled,
                };
            }
            encode(dtype, &values, bytes);
        });
    }

    /// Passes a [normalised](Self::normalise) `result`, or gives the index of a wrong element.
    pub fn judge(&self, result: Elements<'_>) -> Result<(), Vec<usize>> {
        if self.project(Some(result), &self.whole) == self.projection {
            return Ok(());
        }
        // Projections add up, so if the lower half of a wrong region is right, the upper is wrong.
        let mut region = self.whole.clone();
        while let Some(axis) = (0..region.len()).max_by_key(|&axis| region[axis].len())
            && region[axis].len() > 1
        {
            let end = region[axis].end;
            region[axis].end = region[axis].start.midpoint(end);
            if self.project(Some(result), &region) == self.project(None, &region) {
                region[axis] = region[axis].end..end;
            }
        }
        Err(region.iter().map(|range| range.start).collect())
    }

    /// What is wrong with the element at `index`, which the run left as `found`; or its integer, if it
    /// is within a user's tolerance after all.
    pub fn confirm(&self, index: &[usize], found: f64) -> Result<f64, Fault> {
        let reference = &self.reference;
        let right: Terms = reference.expected(&only(index), &|_| None);
        let integer = right.sum.high;
        let mut scaled = [integer, right.squares.sqrt()];
        for value in scaled.chunks_mut(1) {
            (self.output_scale()).apply(1, reference.output_position(index), value);
        }
        let [right, terms] = scaled;
        let is_tolerated = |share: f64| (found - right).abs() <= share * (right.abs() + terms);
        match reference.problem.leeway.tolerance.is_some_and(is_tolerated) {
            true => Ok(integer),
            false => Err((reference.mismatch(index, found, right), remark_on(found))),
        }
    }
}
