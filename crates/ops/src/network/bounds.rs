//! Bounds from below the magnitudes but 0 in each result of a network.
//!
//! No term of a step is below the product of its inputs' least magnitudes, so the operands give a bound for every result. A sum may
//! cancel down to the last digit of its terms, so it lowers the bound by the type's digits. All numbers here are exponents of two.

use super::Schedule;
use super::limits::{FloatLimits, lowest_term, may_flush, safe_magnitude};
use crate::Planner;

/// What the least magnitudes of a run's operands tell about its steps.
pub(super) struct Bounds<'a> {
    schedule: &'a Schedule,
    operands: Vec<f64>,
    digits: f64,
    lowest: f64,
    /// The least magnitude of which two still have a safe product.
    pub safe: f64,
    may_flush: bool,
}

impl<'a> Bounds<'a> {
    pub fn new(planner: &Planner, schedule: &'a Schedule, leasts: &[f64]) -> Self {
        Self {
            schedule,
            operands: leasts.iter().map(|it| it.log2()).collect(),
            digits: FloatLimits::of(schedule.dtype).digits,
            safe: safe_magnitude(planner, schedule.dtype),
            lowest: lowest_term(planner, schedule.dtype),
            may_flush: may_flush(planner, schedule.dtype),
        }
    }

    /// Whether an input with this bound, beside one with the bound `other`, could spoil its step. One that flushes needs digits to spare in its
    /// inputs too, for the lesser part of a complex element.
    fn is_too_low(&self, own: f64, other: f64) -> bool {
        own + other < self.lowest || (self.may_flush && own < self.lowest)
    }

    /// Follows the bounds through the steps. `raise` gets each input that [is too low](Self::is_too_low), the smaller one first, with the
    /// other input's bound, and may give it a higher one. The answer is whether all steps are safe then.
    fn walk(&self, mut raise: impl FnMut(usize, f64, f64) -> Option<f64>) -> bool {
        let (values, mut bounds, mut is_safe) =
            (&self.schedule.values, self.operands.clone(), true);
        for result in self.schedule.results() {
            let mut inputs = values[result].inputs.clone();
            inputs.sort_by_key(|&it| values[it].elements());
            let terms = |bounds: &[f64]| inputs.iter().map(|&it| bounds[it]).sum::<f64>();
            for &input in &inputs {
                let (own, other) = (bounds[input], terms(&bounds) - bounds[input]);
                if self.is_too_low(own, other) {
                    bounds[input] = raise(input, own, other).unwrap_or(own);
                }
            }
            let terms = terms(&bounds);
            is_safe &= !(inputs.iter()).any(|&it| self.is_too_low(bounds[it], terms - bounds[it]));
            bounds.push(terms - self.digits * f64::from(self.schedule.terms(result) > 1.0));
        }
        is_safe
    }

    /// Which values need a probe to show that they are [`safe`](Self::safe). `None` if no probes could exclude an underflow.
    pub fn probes(&self) -> Option<Vec<bool>> {
        let mut is_probed = vec![false; self.schedule.values.len()];
        let is_safe = self.walk(|value, own, _| {
            is_probed[value] = value >= self.schedule.operands && own < self.safe;
            is_probed[value].then_some(self.safe)
        });
        is_safe.then_some(is_probed)
    }

    /// For each value that could spoil its reader, the least magnitude with which it cannot.
    pub fn floors(&self) -> Vec<Option<f64>> {
        let mut floors = vec![None; self.schedule.values.len()];
        self.walk(|value, own, other| {
            let floor = (self.lowest - other).ceil();
            floors[value] = Some(floor.clamp(self.lowest, self.safe)).filter(|&it| own < it);
            floors[value]
        });
        floors
    }
}
