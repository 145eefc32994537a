//! Decides which rows a round owes, so that compared runs have the same ones.

use crosskern_report::{Device, Outcome, Row, Run};

/// A device's rows in the run that this one is compared with.
#[derive(Clone, Copy)]
pub struct Counterpart<'a> {
    pub run: &'a Run,
    /// The device's id there.
    pub device: &'a str,
    /// Whether what it skipped for its cap is skipped here too, since it cannot catch up.
    pub binds: bool,
}

/// What a round does about one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Duty {
    None,
    /// Measure it unless it is predicted to pass the time cap.
    Capped,
    /// Measure it whatever the prediction.
    Uncapped,
    /// Record it as skipped.
    Skip,
}

impl<'a> Counterpart<'a> {
    pub fn row(&self, workload: &str, variant: &str) -> Option<&'a Row> {
        self.run.row(workload, self.device, variant)
    }
}

/// Whether two runs mean one device, whatever its index was.
pub fn is_same(a: &Device, b: &Device) -> bool {
    a.backend == b.backend && a.identity == b.identity
}

/// Whether `row` lacks samples of `round` and has earlier ones.
pub fn is_behind(row: &Row, round: u32) -> bool {
    let last = row.measurement().and_then(|it| it.sample_rounds.last());
    last.is_some_and(|&last| last < round)
}

/// The duty of `round`, given the row so far and its counterpart.
pub fn duty(own: Option<&Row>, other: Option<&Row>, binds: bool, round: u32) -> Duty {
    let ran = |row: &Row| matches!(row.outcome, Outcome::Ok(_) | Outcome::Wrong { .. });
    match own {
        Some(own) if is_behind(own, round) => Duty::Uncapped,
        // Later rounds add samples, so they leave out the rows that have none.
        _ if round > 0 => Duty::None,
        Some(own) if !own.outcome.is_over_cap() => Duty::None,
        _ if other.is_some_and(ran) => Duty::Uncapped,
        Some(_) => Duty::None,
        None if binds && other.is_some_and(|it| it.outcome.is_over_cap()) => Duty::Skip,
        None => Duty::Capped,
    }
}

#[cfg(test)]
mod tests {
    use crosskern_report::{Measurement, SkipCause};

    use super::*;

    #[test]
    fn a_cap_splits_no_pair_and_no_round_is_repeated() {
        let row = |outcome| Row {
            workload: "w".into(),
            device: "d".into(),
            variant: "v".into(),
            tags: Default::default(),
            outcome,
            work: Default::default(),
        };
        let ok = &row(Outcome::Ok(Measurement::from_samples(vec![1.0], 0)));
        let capped = &row(Outcome::skipped(SkipCause::TimeCap, "too slow"));
        for (own, other, binds, round, expected) in [
            (None, None, true, 0, Duty::Capped),
            (None, Some(ok), true, 0, Duty::Uncapped),
            (None, Some(capped), true, 0, Duty::Skip),
            (None, Some(capped), false, 0, Duty::Capped),
            (Some(capped), Some(ok), false, 0, Duty::Uncapped),
            (Some(capped), Some(capped), false, 0, Duty::None),
            (Some(capped), None, false, 1, Duty::None),
            (Some(ok), Some(ok), false, 0, Duty::None),
            (Some(ok), None, false, 1, Duty::Uncapped),
        ] {
            assert_eq!(
                duty(own, other, binds, round),
                expected,
                "{own:?} {other:?}"
            );
        }
    }
}
