//! Runs a kernel on inputs that are a little off, and sees how each element of its output responds.
//!
//! An element moves by the nudge times the size of its own terms, however much of them cancels, and
//! whatever else the array holds. Rounding leaves errors in proportion to that.
//!
//! Whole numbers are left as they are, since they may be masks, labels, indices or counts.

use std::sync::Arc;

use crosskern_core::host_buffer;
use crosskern_harness::random;
use crosskern_harness::rig::Contents;

use super::expected::Expected;
use super::{Data, Setting, Slot};
use crate::CheckError;
use crate::judge::number::Number;

/// Inputs shrink by up to this many times the tolerance. They never grow, so none overflows.
const NUDGE: f64 = 16.0;
const LARGEST_NUDGE: f64 = 0.25;
/// The share of its response that an element's error may be. An element that falls on the wrong side
/// of a threshold is therefore not excused by its jump.
const SHARE: f64 = 0.125;
/// Runs come in pairs with opposite nudges. One pair can leave an element unmoved by chance.
const RUNS: u64 = 8;

/// Whether a nudge changes `value`.
pub(super) fn is_nudged(value: Number) -> bool {
    value.real().fract().abs() > 0.0
}

impl Slot {
    /// The input in nudged run number `run`, with each element up to `most` of itself nearer to zero.
    pub fn nudged(&self, input: &[u8], run: u64, most: f64) -> Result<Contents, CheckError> {
        let nudge = |(index, value): (u64, Number)| {
            let fraction = (random(run / 2, index) >> 11) as f64 / (1_u64 << 53) as f64;
            let fraction = if run % 2 == 1 {
                1.0 - fraction
            } else {
                fraction
            };
            Number::Real(value.real() * (1.0 - most * fraction * f64::from(is_nudged(value))))
        };
        let values = (0..).zip(Number::all(self.number, input)).map(nudge);
        let bytes = Number::collect(self.number, self.len, values)?;
        Ok(Contents::bytes(Arc::new(bytes)))
    }
}

impl Data<'_> {
    /// The share by which inputs are nudged, if any has a fraction.
    pub(super) fn nudge(&self) -> Option<f64> {
        let is_nudged = |slot: &Slot| slot.has_fractions;
        let tolerances = self.outputs().map(|it| it.1.allowance.tolerance);
        // Less would be lost in the rounding of a 16-bit input.
        let is_narrow = (self.slots.iter()).any(|it| is_nudged(it) && it.number.size() == 2);
        let least = if is_narrow {
            1.0 / 64.0
        } else {
            1.0 / 65_536.0
        };
        let most = (NUDGE * tolerances.fold(0.0, f64::max)).clamp(least, LARGEST_NUDGE);
        self.slots.iter().any(is_nudged).then_some(most)
    }

    /// Whether there are responses to measure, and they have not been.
    pub(super) fn can_measure_responses(&self) -> bool {
        let is_open = |(place, expected): (usize, &Expected)| {
            self.slots[place].number.is_float() && expected.allowance.responses.is_none()
        };
        self.nudge().is_some() && self.outputs().any(is_open)
    }

    /// Widens each element's allowance by its response. It needs the results of a plain run.
    pub(super) fn measure_responses(&mut self) -> Result<(), CheckError> {
        let is_float = |&place: &usize| self.slots[place].number.is_float();
        let floats = Vec::from_iter(self.output_places().filter(is_float));
        let nudge = self.nudge().unwrap_or(LARGEST_NUDGE);
        let responses = floats
            .iter()
            .map(|&place| host_buffer::<f64>(self.slots[place].len));
        let mut responses = responses.collect::<Result<Vec<_>, _>>()?;
        for run in 0..RUNS {
            self.run(Setting::Nudged(run))?;
            for (&place, responses) in floats.iter().zip(&mut responses) {
                let slot = &self.slots[place];
                let [plain, moved] = [&slot.plain[..], self.rig.result(place)];
                let pairs = Number::all(slot.number, plain).zip(Number::all(slot.number, moved));
                for (response, (plain, moved)) in responses.iter_mut().zip(pairs) {
                    let distance = (moved.real() - plain.real()).abs();
                    if distance.is_finite() {
                        *response = response.max(distance);
                    }
                }
            }
        }
        for (place, mut responses) in floats.into_iter().zip(responses) {
            if let Some(expected) = &mut self.slots[place].expected {
                let share = SHARE * (NUDGE * expected.allowance.tolerance / nudge).min(1.0);
                responses.iter_mut().for_each(|response| *response *= share);
                expected.allowance.responses = Some(responses);
            }
        }
        Ok(())
    }
}
