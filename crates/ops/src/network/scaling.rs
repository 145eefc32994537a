//! Keeps the results of a network's steps near 1, and tells when that may have cost the result its digits.
//!
//! A tensor has one scale, so its elements far below the largest underflow. That does no harm unless later steps
//! shrink the large elements until the lost ones would count. Each step therefore also finds its least element,
//! from which the host bounds the lost amount up to the result. That bound grows with every long sum, so a second run
//! with [lifted](super::lift) elements can show that the loss is less.

use crosskern_core::{Executor, Job, Result};
use crosskern_kernels::program::Function;

use super::lift::{lifted, with};
use super::limits::{FloatLimits, lowest_term, may_flush};
use super::residence::slice_type;
use super::{OPERATION, Schedule};
use crate::{Array, Expression, Planner, Reduction};

/// A result is divided by no more than this, and no less than its inverse. A GPU's division fails further out.
const MOST_SCALE: f64 = (1_u128 << 100) as f64;

/// The magnitudes of a tensor's finite parts, as powers of two.
#[derive(Clone, Copy, Debug)]
pub struct Octaves {
    /// That of the least part but 0; infinite if there is none.
    pub least: f64,
    /// That of the largest part.
    pub most: f64,
}

/// What is found when each step's result is scaled.
pub struct Scaling {
    /// The value that each segment makes.
    results: Vec<usize>,
    /// For each segment what its result has been divided by, and then for each its least magnitude before that.
    pub found: Array,
    /// The power of two that an element or a term can lose to underflow.
    loss: f64,
    /// That of the least term which loses nothing.
    lowest: f64,
}

impl Scaling {
    pub(super) fn new(
        (device, planner): (&dyn Executor, &Planner),
        schedule: &Schedule,
        results: Vec<usize>,
    ) -> Result<Self> {
        let real = slice_type(schedule.dtype).real();
        // SAFETY: the first slice runs every segment, which writes its two numbers before they are read.
        let found = unsafe { Array::uninit(device, real, &[2 * results.len()]) }?;
        let FloatLimits { normal, digits, .. } = FloatLimits::of(real);
        let loss = normal - digits * f64::from(!may_flush(planner, schedule.dtype));
        Ok(Self {
            results,
            found,
            loss,
            lowest: lowest_term(planner, schedule.dtype),
        })
    }

    /// The jobs that follow segment `at`, whose result has the real parts `result`. With a `floor`, they lift those too.
    pub(super) fn jobs(
        &self,
        planner: &Planner,
        at: usize,
        result: &Array,
        floor: Option<f64>,
    ) -> Result<Vec<Job>> {
        let (found, real, count) = (&self.found, self.found.dtype(), self.results.len());
        let number = |value: f64| Expression::scalar(real, value.into());
        let place = |at| found.view(found.layout().slice(0, at..=at, 1)?);
        let (scale, end) = (place(at)?, FloatLimits::of(real).largest);
        let parts = Expression::input(result.clone()).cast(real)?;
        let magnitude = Expression::apply(Function::Abs, [parts.clone()])?;
        // NaN and infinities stay where they are.
        let is_finite = with(Function::LessOrEqual, &magnitude, end)?;
        let finite = Expression::select(is_finite, magnitude, number(0.0)?)?;
        let is_zero = with(Function::LessOrEqual, &finite, 0.0)?;
        let least = Expression::select(is_zero, number(end)?, finite.clone())?;
        let largest = finite.reduce(Reduction::Max, [0])?;
        let largest = with(Function::Minimum, &largest, MOST_SCALE)?;
        // A power of two divides without rounding, so terms that cancel still do. `pow` is not exact on every device.
        let mut power = number(1.0 / MOST_SCALE)?;
        for octaves in [64, 64, 32, 32, 16, 8, 4, 2, 1] {
            let next = with(Function::Mul, &power, 2_f64.powi(octaves))?;
            let fits = Expression::apply(Function::LessOrEqual, [next.clone(), largest.clone()])?;
            power = Expression::select(fits, next, power)?;
        }
        let mut divided = Expression::apply(
            Function::Div,
            [parts.clone(), Expression::input(scale.clone())],
        )?;
        if let Some(floor) = floor {
            divided = lifted(&parts, divided, floor)?;
        }
        Ok(vec![
            planner.evaluate(
                OPERATION,
                &least.reduce(Reduction::Min, [0])?,
                &place(count + at)?,
            )?,
            planner.evaluate(OPERATION, &power, &scale)?,
            planner.evaluate(OPERATION, &divided.cast(result.dtype())?, result)?,
        ])
    }

    /// From the elements of [`found`](Self::found): the numbers by which a slice's result is to be multiplied, and
    /// the power of two by which underflow may have changed it before that.
    pub fn read<'f>(
        &self,
        schedule: &Schedule,
        operands: &[Octaves],
        found: &'f [f64],
    ) -> (&'f [f64], f64) {
        let (scales, leasts) = found.split_at(self.results.len());
        let FloatLimits {
            largest, normal, ..
        } = FloatLimits::of(schedule.dtype);
        let lost_below = |least: f64, limit: f64| match least < limit {
            true => self.loss,
            false => f64::NEG_INFINITY,
        };
        let lost_at = |least| lost_below(least, normal);
        let mut values = Vec::from_iter(operands.iter().map(|&it| (it, lost_at(it.least))));
        let one = (
            Octaves {
                least: 0.0,
                most: 0.0,
            },
            f64::NEG_INFINITY,
        );
        values.resize(schedule.values.len(), one);
        for ((&result, scale), &least) in self.results.iter().zip(scales).zip(leasts) {
            let input = |nth| {
                schedule.values[result]
                    .inputs
                    .get(nth)
                    .map_or(one, |&it| values[it])
            };
            let ((a, lost_a), (b, lost_b), scale) = (input(0), input(1), scale.log2());
            let of_term = [
                lost_a + sum_of_powers([b.most, lost_b]),
                lost_b + a.most,
                lost_below(a.least + b.least, self.lowest),
            ];
            // Each part of a complex product is a sum of two real ones.
            let terms = schedule.terms(result) * schedule.dtype.parts() as f64;
            let lost = sum_of_powers(of_term) + terms.log2();
            let own = match least < largest {
                true => Octaves {
                    least: least.log2() - scale,
                    most: 1.0,
                },
                false => Octaves {
                    least: f64::INFINITY,
                    most: f64::NEG_INFINITY,
                },
            };
            values[result] = (own, sum_of_powers([lost - scale, lost_at(own.least)]));
        }
        (scales, values[values.len() - 1].1)
    }
}

/// The exponent of the sum of the powers of two with these `exponents`.
pub fn sum_of_powers<const N: usize>(exponents: [f64; N]) -> f64 {
    match exponents.into_iter().fold(f64::NEG_INFINITY, f64::max) {
        most if most.is_infinite() => most,
        most => {
            let shares = exponents.iter().map(|it| (it - most).exp2());
            most + shares.sum::<f64>().log2()
        }
    }
}
