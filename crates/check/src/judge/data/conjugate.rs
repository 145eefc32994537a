//! Finds an input whose conjugate makes a wrong kernel right.

use std::sync::Arc;

use crosskern_harness::rig::Contents;

use super::{Data, Setting, Slot};
use crate::CheckError;
use crate::judge::number::Number;
use crate::judge::verdict::{Cause, Finding};

/// The number at `index` among the parts of a complex array, in the conjugate of that array.
pub(super) fn conjugate(index: usize, number: Number) -> Number {
    match number {
        Number::Real(value) if index % 2 == 1 => Number::Real(-value),
        Number::Integer(value) if index % 2 == 1 => Number::Integer(-value),
        _ => number,
    }
}

impl Slot {
    /// The conjugate of its complex `input`.
    pub fn conjugated(&self, input: &[u8]) -> Result<Contents, CheckError> {
        let values = Number::all(self.number, input).enumerate();
        let values = values.map(|(index, it)| conjugate(index, it));
        let bytes = Number::collect(self.number, self.len, values)?;
        Ok(Contents::bytes(Arc::new(bytes)))
    }
}

impl Data<'_> {
    /// The first input with whose conjugate all outputs are right, as a cause.
    pub(super) fn find_conjugate(&mut self) -> Result<Option<Finding>, CheckError> {
        for (place, slot) in self.subject.slots().into_iter().enumerate() {
            let Some(input) = slot.input.filter(|_| self.slots[place].is_input_complex) else {
                continue;
            };
            self.run(Setting::Conjugated(place))?;
            if self
                .output_places()
                .all(|it| self.first_wrong(it).is_none())
            {
                let evidence =
                    format!("it gives the expected result on the conjugate of in{input}");
                return Ok(Some(Cause::Conjugate.shown_by(evidence)));
            }
        }
        Ok(None)
    }
}
