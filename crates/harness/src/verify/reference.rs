//! A problem with its contents, as factors that the host can sum.

use std::fmt;
use std::ops::Range;

use crosskern_core::{DType, c64};
use crosskern_ops::Array;

use super::network::{Arithmetic, Factor, Values, total};
use super::parts::multiplied;
use crate::rig::{Elements, Pattern, readable};
use crate::{Operands, Problem, Reading};

/// A range of indices along each axis of the output.
pub(super) type Region = [Range<usize>];

/// Makes the weights of a sum over output elements: one factor's values for each axis, or none.
pub(super) type Weights<'w, T> = &'w dyn Fn(usize) -> Option<Values<'static, T>>;

/// What the output of a problem should be when its operands hold these patterns.
pub(super) struct Reference {
    pub problem: Problem,
    /// The contents of the inputs, then those that `beta` multiplies.
    pub patterns: Vec<Pattern>,
    /// The origin and the strides of each operand in its buffer.
    pub places: Vec<(isize, Vec<isize>)>,
}

impl Reference {
    /// Gives each input, and then the old output, the pattern `contents(index, its type)`.
    pub fn new(
        problem: &Problem,
        operands: &Operands,
        contents: impl Fn(usize, DType) -> Pattern,
    ) -> Self {
        let arrays = || operands.inputs.iter().chain([&operands.output]);
        let origins = arrays().map(|array: &Array| array.layout().offset() as isize);
        let strides = problem.operands.iter().map(|each| problem.strides(each));
        let patterns = arrays()
            .enumerate()
            .map(|(index, it)| contents(index, it.dtype()));
        Self {
            problem: problem.clone(),
            patterns: patterns.collect(),
            places: origins.zip(strides).collect(),
        }
    }

    pub fn shape(&self) -> &[usize] {
        self.problem.output().layout.shape()
    }

    /// The size of each axis of the output, then of each summed axis.
    pub fn sizes(&self) -> Vec<usize> {
        let kept = self.shape().iter().copied();
        kept.chain(self.problem.summed_sizes()).collect()
    }

    /// Where in its buffer `operand` has the element for these indices along the first axes.
    pub fn position(&self, operand: usize, index: &[usize]) -> usize {
        let (origin, strides) = &self.places[operand];
        let steps = index.iter().zip(strides).map(|(&i, by)| i as isize * by);
        (origin + steps.sum::<isize>()) as usize
    }

    /// Where the output has the element at `index`.
    pub fn output_position(&self, index: &[usize]) -> usize {
        self.position(self.places.len() - 1, index)
    }

    /// What `beta` multiplies at a position of the output.
    pub fn old(&self, position: usize) -> f64 {
        self.patterns[self.patterns.len() - 1].at(position)
    }

    /// The same, or if `turned` that part of `i` times the complex number that it is part of.
    pub fn old_part(&self, position: usize, turned: bool) -> f64 {
        match (turned, position % 2) {
            (false, _) => self.old(position),
            (true, 0) => -self.old(position + 1),
            (true, _) => self.old(position - 1),
        }
    }

    /// The weighted sum over `region` of the product of the inputs, without `alpha`, times `i` if `turned`.
    pub fn product<T: Arithmetic>(
        &self,
        region: &Region,
        weights: Weights<'_, T>,
        turned: bool,
    ) -> T {
        let inputs = self.patterns[..self.patterns.len() - 1].iter();
        let inputs = inputs.map(|&pattern| Values::Pattern(pattern)).enumerate();
        let summed = self.problem.summed_sizes().map(|size| 0..size);
        self.sum(inputs, (region, summed), weights, Some(turned))
    }

    /// `alpha * product + beta * old`, where a factor of 0 leaves its part uncomputed. Each of the two is
    /// asked for `i` times itself where its factor has an imaginary part.
    pub fn combined<T: Arithmetic>(
        &self,
        product: impl Fn(bool) -> T,
        old: impl Fn(bool) -> T,
    ) -> T {
        let [alpha, beta] = self.problem.factors();
        let scaled = |factor: c64, value: &dyn Fn(bool) -> T| {
            let parts = [(factor.re, false), (factor.im, true)].into_iter();
            let parts = parts.filter(|part| part.0 != 0.0);
            parts.fold(T::ZERO, |sum, (part, turned)| {
                sum.plus(value(turned).times(T::of(part)))
            })
        };
        scaled(alpha, &product).plus(scaled(beta, &old))
    }

    /// The weighted sum over `region` of the right output.
    pub fn expected<T: Arithmetic>(&self, region: &Region, weights: Weights<'_, T>) -> T {
        let old = || Values::Pattern(self.patterns[self.patterns.len() - 1]);
        self.combined(
            |turned| self.product(region, weights, turned),
            |turned| self.sum_output(old(), region, weights, turned),
        )
    }

    /// The weighted sum over `region` of the output in `result`, which is all of its buffer.
    pub fn found<T: Arithmetic>(
        &self,
        result: Elements<'_>,
        region: &Region,
        weights: Weights<'_, T>,
    ) -> T {
        self.sum_output(Values::Fetched(result), region, weights, false)
    }

    /// The element at `index`, which is `found` and should be `right`.
    pub fn mismatch(&self, index: &[usize], found: f64, right: f64) -> Mismatch {
        let dtype = self.problem.result_type;
        self.misfit(index, found, readable(dtype, dtype.round(right)))
    }

    /// The same with what is `right` in words.
    pub fn misfit(&self, index: &[usize], found: f64, right: String) -> Mismatch {
        let (index, part) = index.split_at(self.problem.part_axis().unwrap_or(index.len()));
        Mismatch {
            index: index.to_vec(),
            part: part.first().copied(),
            found: readable(self.problem.result_type, found),
            right,
        }
    }

    fn sum_output<T: Arithmetic>(
        &self,
        values: Values<'_, T>,
        region: &Region,
        weights: Weights<'_, T>,
        turned: bool,
    ) -> T {
        let once = self.problem.summed_sizes().map(|_| 0..1);
        self.sum(
            [(self.places.len() - 1, values)],
            (region, once),
            weights,
            turned.then_some(true),
        )
    }

    /// With `turned`, the operands of a problem in parts are multiplied as complex numbers.
    fn sum<'a, T: Arithmetic>(
        &self,
        operands: impl IntoIterator<Item = (usize, Values<'a, T>)>,
        (region, summed): (&Region, impl Iterator<Item = Range<usize>>),
        weights: Weights<'_, T>,
        turned: Option<bool>,
    ) -> T {
        let mut ranges: Vec<_> = region.iter().cloned().chain(summed).collect();
        if ranges.iter().any(Range::is_empty) {
            return T::ZERO;
        }
        let operands = operands.into_iter().map(|(index, values)| {
            let (origin, strides) = self.places[index].clone();
            let is_conjugated = self.problem.readings[index] == Reading::Conjugated;
            (
                Factor {
                    values,
                    origin,
                    strides,
                },
                is_conjugated,
            )
        });
        let operands = match self.problem.part_axis().zip(turned) {
            Some((parts, turned)) => {
                let (added, all) = multiplied(operands.collect(), (parts, ranges.len()), turned);
                ranges.extend(std::iter::repeat_n(0..2, added));
                all
            }
            None => operands.map(|it| it.0).collect(),
        };
        let weights = (0..region.len()).filter_map(|axis| {
            Some(Factor {
                values: weights(axis)?,
                origin: 0,
                strides: (0..ranges.len()).map(|of| (of == axis).into()).collect(),
            })
        });
        total(operands.into_iter().chain(weights).collect(), &ranges)
    }
}

/// The region of the one element at `index`.
pub(super) fn only(index: &[usize]) -> Vec<Range<usize>> {
    index.iter().map(|&at| at..at + 1).collect()
}

/// An element of the output that is not what it should be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    /// Its index along each axis.
    pub index: Vec<usize>,
    /// In a complex element, 0 for the real part and 1 for the imaginary one.
    pub part: Option<usize>,
    /// What a run left there.
    pub found: String,
    /// What belongs there.
    pub right: String,
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (index, found, right) = (&self.index, &self.found, &self.right);
        let part = self
            .part
            .map_or("", |it| ["the real part of ", "the imaginary part of "][it]);
        write!(f, "{part}element {index:?} is {found}, not {right}")
    }
}

/// A wrong element, and the words that follow it in a message.
pub(super) type Fault = (Mismatch, String);

/// What `found` in an element means, if that is NaN.
pub(super) fn remark_on(found: f64) -> String {
    let hint = " (it was not written, or it depends on memory that must not be read)";
    String::from(if found.is_nan() { hint } else { "" })
}
