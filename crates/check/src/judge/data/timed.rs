//! Reads what the timed runs of a kernel leave, and compares it with the expected arrays.

use std::ops::Range;

use crosskern_core::{Error, Result};
use crosskern_harness::{Cache, Call, Failure, Stretch, Witness};

use super::{Data, Setting, Slot};
use crate::CheckError;
use crate::judge::number::Number;

fn failure(error: CheckError) -> Failure {
    Failure::Error(match error {
        CheckError::Device(error) => error,
        other => Error::Invalid {
            operation: "check",
            problem: other.to_string(),
        },
    })
}

impl Slot {
    /// The indices of the numbers that make up these elements.
    fn numbers_of(&self, elements: &Range<usize>) -> Range<usize> {
        elements.start * self.parts..elements.end * self.parts
    }
}

impl Witness for Data<'_> {
    fn begin(&mut self, _: &mut Call<'_>) -> Result<(), Failure> {
        let trespasses = self.start().map_err(failure)?;
        self.allow_for_cancelling().map_err(failure)?;
        let wrong = self
            .output_places()
            .find_map(|place| self.first_wrong(place));
        let what = trespasses.first().map(|it| it.evidence.clone());
        match what.or(wrong.map(|element| element.to_string())) {
            Some(what) => Err(Failure::Wrong(format!("in a later run, {what}"))),
            None => self.prepare(Setting::Plain).map_err(failure),
        }
    }

    fn before_run(&mut self, cache: Cache) -> Result<()> {
        self.runs += 1;
        let mut stretches = Vec::new();
        for (place, expected) in self.outputs() {
            let slot = &self.slots[place];
            for stretch in Stretch::choose(slot.len / slot.parts, Stretch::MOST, cache, self.runs) {
                // An output in place has just been given its input again.
                if slot.input.is_none() {
                    let spoilt = slot.numbers_of(&stretch.spoilt);
                    let values = spoilt.clone().map(|at| expected.spoilt(at));
                    let bytes = Number::collect(slot.number, spoilt.len(), values)?;
                    self.rig.write(place, stretch.spoilt.start, &bytes)?;
                }
                stretches.push((place, stretch));
            }
        }
        self.stretches = stretches;
        Ok(())
    }

    fn after_run(&mut self) -> Result<(), Failure> {
        let mut changed = Vec::new();
        for (place, Stretch { read, .. }) in &self.stretches {
            let (slot, size) = (&self.slots[*place], self.slots[*place].number.size());
            let numbers = slot.numbers_of(read);
            let mut found = vec![0; numbers.len() * size];
            self.rig.read(*place, read.start, &mut found)?;
            if found != slot.plain[numbers.start * size..numbers.end * size] {
                changed.push((*place, numbers.start, found));
            }
        }
        let first_wrong = |data: &Self| {
            changed.iter().find_map(|(place, first, found)| {
                let slot = &data.slots[*place];
                (slot.expected.as_ref()?).first_wrong(&slot.name, *first, found)
            })
        };
        if first_wrong(self).is_some() && self.can_measure_responses() {
            self.measure_responses().map_err(failure)?;
            self.prepare(Setting::Plain).map_err(failure)?;
        }
        let wrong = |element| Failure::Wrong(format!("in a timed run, {element}"));
        first_wrong(self).map(wrong).map_or(Ok(()), Err)
    }

    fn end(&mut self) -> Result<(), Failure> {
        let outputs = Vec::from_iter(self.output_places());
        let trespasses = self.rig.observe(&self.written_places(), |_| Ok(()))?;
        if let Some(trespass) = trespasses.first() {
            return Err(Failure::Wrong(format!("in the timed runs, {trespass}")));
        }
        if self.is_as_plain() {
            return Ok(());
        }
        self.allow_for_cancelling().map_err(failure)?;
        let wrong = outputs
            .into_iter()
            .find_map(|place| self.first_wrong(place));
        let wrong = wrong.map(|element| Failure::Wrong(format!("in a timed run, {element}")));
        wrong.map_or(Ok(()), Err)
    }
}
