//! Collects the rows of a study that times whole loops. Only a verified variant keeps its times.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use crosskern_core::{Error, Result};
use crosskern_report::{Cache, Measurement, Outcome, Row, SkipCause, Tags, Work};

use crate::protocol::{Doing, Measured, StudyTask};

/// Why a variant has no time.
#[derive(Debug)]
pub enum Stop {
    Wrong(String),
    Skipped(&'static str),
    Error(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

/// Compares every bit of `found` with the host's result.
pub fn verify(found: &[f32], expected: impl Fn(usize) -> f32) -> Result<(), Stop> {
    let differs = |&at: &usize| found[at].to_bits() != expected(at).to_bits();
    let mut wrong = (0..found.len()).filter(differs);
    let Some(first) = wrong.next() else {
        return Ok(());
    };
    Err(Stop::Wrong(format!(
        "{} of {} elements differ from the host's; element {first} is {} and should be {}",
        wrong.count() + 1,
        found.len(),
        found[first],
        expected(first)
    )))
}

pub struct Sheet<'a> {
    task: &'a StudyTask,
    device: String,
    report: &'a mut dyn FnMut(Doing),
    measured: Measured,
}

impl<'a> Sheet<'a> {
    pub fn new(task: &'a StudyTask, device: String, report: &'a mut dyn FnMut(Doing)) -> Self {
        let measured = Measured {
            rows: Vec::new(),
            inapplicable: Vec::new(),
            poisoned: false,
        };
        Self {
            task,
            device,
            report,
            measured,
        }
    }

    /// Tells the parent which variant is to blame if the process dies now.
    pub fn announce(&mut self, variant: &str) {
        (self.report)(Doing::new("running", vec![variant.into()]));
    }

    /// Calls `turn` a number of times in `counts`: as often as fits one part in `share` of the time.
    pub fn repeat<E>(
        &self,
        counts: RangeInclusive<usize>,
        share: u32,
        mut turn: impl FnMut() -> Result<(), E>,
    ) -> Result<(), E> {
        let began = Instant::now();
        let is_due =
            |done: &usize| done < counts.start() || began.elapsed() < self.task.time / share;
        (0..*counts.end())
            .take_while(is_due)
            .try_for_each(|_| turn())
    }

    /// Samples on the host's clock. Loops run back to back, so their caches are hot.
    pub fn measurement(&self, samples: impl IntoIterator<Item = Duration>) -> Measurement {
        let samples = samples.into_iter().map(|sample| sample.as_secs_f64());
        Measurement {
            // Their results must be right to the bit.
            rel_error: Some(0.0),
            cache: Cache::Hot,
            ..Measurement::from_samples(samples.collect(), self.task.round)
        }
    }

    /// Adds the row of one variant of the workload that `case` names within the study.
    pub fn add(
        &mut self,
        case: &str,
        variant: &str,
        work: Work,
        result: Result<Measurement, Stop>,
    ) {
        let outcome = match result {
            Ok(measurement) => Outcome::Ok(measurement),
            Err(Stop::Wrong(reason)) => Outcome::Wrong { reason },
            Err(Stop::Skipped(reason)) => Outcome::skipped(SkipCause::Unsupported, reason),
            Err(Stop::Error(error)) => {
                self.measured.poisoned |= matches!(error, Error::Driver { .. });
                Outcome::from(&error)
            }
        };
        self.measured.rows.push(Row {
            workload: format!("{}/f32/{case}", self.task.topic.name()),
            device: self.device.clone(),
            variant: variant.into(),
            tags: Tags::default(),
            outcome,
            work,
        });
    }

    /// The rows, with one more for an error in a step that all variants share.
    pub fn finish(mut self, ended: Result<()>) -> Measured {
        if let Err(error) = ended {
            self.add("set-up", "all", Work::default(), Err(error.into()));
        }
        self.measured
    }
}

#[cfg(test)]
mod tests {
    use crosskern_report::Topic;

    use super::*;

    #[test]
    fn one_wrong_bit_costs_a_variant_its_times() {
        let task = StudyTask {
            topic: Topic::LaunchLoop,
            sizes: Vec::new(),
            time: Duration::ZERO,
            round: 0,
        };
        let mut report = drop;
        let mut sheet = Sheet::new(&task, "cpu:0".into(), &mut report);
        for last in [2.0, 2.0_f32.next_up(), f32::NAN] {
            let verified = verify(&[0.0, 1.0, last], |at| at as f32);
            let result = verified.map(|()| sheet.measurement([Duration::from_secs(1)]));
            sheet.add("3", "variant", Work::default(), result);
        }
        let rows = sheet.finish(Ok(())).rows;
        let statuses: Vec<_> = rows.iter().map(|row| row.outcome.status()).collect();
        assert_eq!(statuses, ["ok", "wrong", "wrong"]);
        assert!(rows[1].outcome.reason().unwrap().contains("element 2"));
    }
}
