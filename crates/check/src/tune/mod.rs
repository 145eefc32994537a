//! Searches a kernel's tuning parameters within a time budget.

mod space;

use std::time::{Duration, Instant};

use crosskern_ops::Array;
use serde::{Deserialize, Serialize};

use crate::recipe::Recipe;
use crate::run::Run;
use crate::{Cause, CheckError, Correctness, Subject, Tuning};
use space::{Point, Walk};

const DEFAULT_BUDGET: Duration = Duration::from_secs(30);
/// Enough to rank candidates. The winner is timed again in full.
const SAMPLING_TIME: Duration = Duration::from_millis(100);
/// After the search, the constraints are evaluated on what is left of the space for this long.
const COUNTING_TIME: Duration = Duration::from_secs(5);
/// This many of the fastest get the full judgement, if need be, even when time has run out.
const FEWEST_FINALISTS: usize = 3;

/// What tuning tried.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Search {
    /// The candidates that were tried: the timed ones first, from the fastest.
    pub candidates: Vec<Candidate>,
    /// The number that the constraints rule out.
    pub excluded: usize,
    /// The number that the budget did not reach.
    pub untried: usize,
    /// The time that the search took.
    pub seconds: f64,
}

/// One choice of the tuning parameters, and what came of it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Candidate {
    /// The parameters.
    pub tuning: Tuning,
    /// What came of it.
    pub fate: Fate,
}

/// What came of a candidate. Only a verified one has a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fate {
    /// Right at the size asked for, with this median in seconds.
    Timed(f64),
    /// Right at the size asked for, and given no time.
    Passed,
    /// Its result is wrong in this way.
    Wrong(String),
    /// It does not compile, cannot be launched or crashes, for this reason.
    Failed(String),
}

impl Fate {
    /// What candidates are ranked by: those without a time come last.
    fn rank(&self) -> f64 {
        match self {
            Self::Timed(seconds) => *seconds,
            Self::Passed => f64::MAX,
            Self::Wrong(_) | Self::Failed(_) => f64::INFINITY,
        }
    }
}

impl Search {
    /// Without a right winner, no candidate's time is vouched for.
    pub(crate) fn forget_times(&mut self) {
        let timed = (self.candidates.iter_mut()).filter(|it| matches!(it.fate, Fate::Timed(_)));
        timed.for_each(|candidate| candidate.fate = Fate::Passed);
    }
}

/// A candidate while the search lasts.
struct Trial {
    point: Point,
    candidate: Candidate,
    subject: Result<Subject, CheckError>,
}

impl Run<'_> {
    /// The fastest candidate that passes the full judgement or, failing that, a wrong one.
    pub fn tune(&mut self) -> Result<(Subject, Correctness, Search), CheckError> {
        let (began, description) = (Instant::now(), self.description);
        let budget = description.time_budget()?.unwrap_or(DEFAULT_BUDGET);
        let space = description.space()?;
        let lens = space.iter().map(|(_, values)| values.len()).collect();
        let mut walk = Walk::new(lens);
        let recipe = Recipe::new(description, &Tuning::default())?;
        let sizes = recipe.complete(&self.sizes)?;

        let (mut trials, mut excluded, mut untried) = (Vec::<Trial>::new(), 0, 0);
        let mut ended = None;
        loop {
            let best = trials
                .first()
                .filter(|it| it.candidate.fate.rank().is_finite());
            let Some(point) = walk.next(best.map(|best| &best.point)) else {
                break;
            };
            let is_over = (began.elapsed() >= budget && !trials.is_empty())
                || (self.check.verify_only && best.is_some());
            if is_over && ended.get_or_insert_with(Instant::now).elapsed() > COUNTING_TIME {
                untried = walk.size() - excluded - trials.len();
                break;
            }
            let values = space.iter().zip(&point);
            let tuning = values.map(|((name, all), &at)| (name, all[at])).collect();
            if !recipe.admits(&tuning, &sizes) {
                excluded += 1;
            } else if is_over {
                untried += 1;
            } else {
                let trial = self.try_out(point, tuning)?;
                let rank = trial.candidate.fate.rank();
                let place = trials.partition_point(|it| it.candidate.fate.rank() <= rank);
                trials.insert(place, trial);
            }
        }
        if trials.is_empty() {
            return Err(CheckError::Input(format!(
                "the constraints rule out all {} combinations of --tune",
                walk.size()
            )));
        }

        let chosen = self.choose(&mut trials, budget)?;
        let mut candidates: Vec<_> = trials.iter().map(|it| it.candidate.clone()).collect();
        candidates.sort_by(|a, b| a.fate.rank().total_cmp(&b.fate.rank()));
        let Some((index, verdict)) = chosen else {
            return Err(none_ran(&trials));
        };
        let search = Search {
            candidates,
            excluded,
            untried,
            seconds: began.elapsed().as_secs_f64(),
        };
        Ok((trials.swap_remove(index).subject?, verdict, search))
    }

    /// Fails only if the device is lost, since no later candidate could run.
    fn try_out(&mut self, point: Point, tuning: Tuning) -> Result<Trial, CheckError> {
        let mut left_out = self.check.left_out.iter();
        let tried = match left_out.find(|(known, _)| *known == tuning) {
            Some((_, how)) => Err(CheckError::Input(how.clone())),
            None => (self.compile(&tuning)).and_then(|it| Ok((self.fate(&it)?, it))),
        };
        let (fate, subject) = match tried {
            Ok((fate, subject)) => (fate, Ok(subject)),
            Err(error) if !error.is_input() && !self.is_alive() => return Err(error),
            Err(error) => (Fate::Failed(reason(&error)), Err(error)),
        };
        Ok(Trial {
            point,
            candidate: Candidate { tuning, fate },
            subject,
        })
    }

    fn fate(&mut self, subject: &Subject) -> Result<Fate, CheckError> {
        if let Err(what) = self.quick(subject)? {
            return Ok(Fate::Wrong(what));
        }
        if self.check.verify_only {
            return Ok(Fate::Passed);
        }
        let mut method = self.check.method.clone();
        method.sampling_time = method.sampling_time.min(SAMPLING_TIME);
        let timed = self.time(subject, &method, false)?;
        Ok(timed.map_or_else(Fate::Wrong, |(timed, _)| Fate::Timed(timed.median_s)))
    }

    /// Whether the device still works, which tells a refused launch from a crash.
    fn is_alive(&self) -> bool {
        let array = Array::upload(self.device, &[1.0_f32], &[1]);
        let read = array.and_then(|array| array.to_vec::<f32>(self.device, self.planner));
        read.is_ok() && self.device.sync().is_ok()
    }

    /// Judges the trials in full, from the fastest, until one is right. If none is, the first
    /// wrong one stands for all.
    fn choose(
        &mut self,
        trials: &mut [Trial],
        budget: Duration,
    ) -> Result<Option<(usize, Correctness)>, CheckError> {
        let (began, mut first_wrong) = (Instant::now(), None);
        for (index, trial) in trials.iter_mut().enumerate() {
            let (Ok(subject), fate) = (&trial.subject, &mut trial.candidate.fate) else {
                continue;
            };
            let is_late = index >= FEWEST_FINALISTS && began.elapsed() >= budget;
            if first_wrong.is_some() && (is_late || matches!(fate, Fate::Wrong(_))) {
                break;
            }
            let verdict = match (self.judge(subject)?, &*fate) {
                (Correctness::Right(_), Fate::Wrong(what)) => self.wrong(
                    Cause::Varying,
                    format!("it passed once, and once not: {what}"),
                ),
                (verdict, _) => verdict,
            };
            let Some(fault) = verdict.fault() else {
                return Ok(Some((index, verdict)));
            };
            if fault.right_as_asked || !matches!(fate, Fate::Wrong(_)) {
                *fate = Fate::Wrong(format!("at {}, {}", fault.sizes, fault.cause));
            }
            first_wrong.get_or_insert((index, verdict));
        }
        Ok(first_wrong)
    }
}

/// An error in one line: of a compiler's log, the first that reports an error or else the last,
/// where wgpu puts the innermost cause.
fn reason(error: &CheckError) -> String {
    let text = error.to_string();
    let mut lines = text.lines();
    let first = lines.next().unwrap_or_default();
    match error {
        CheckError::Compile(_) => {
            let last = text.trim_end().lines().last().unwrap_or(first);
            let line = lines.find(|line| line.contains("error")).unwrap_or(last);
            format!("does not compile: {}", line.trim())
        }
        _ => first.into(),
    }
}

/// The first candidate's error in full, which is often that of all.
fn none_ran(trials: &[Trial]) -> CheckError {
    let (count, first) = (trials.len(), &trials[0]);
    let told = |error: &str| {
        let tuning = &first.candidate.tuning;
        format!("none of the {count} candidates that were tried runs; with {tuning}: {error}")
    };
    match &first.subject {
        Err(CheckError::Compile(log)) => CheckError::Compile(told(log)),
        Err(CheckError::Input(problem)) => CheckError::Input(told(problem)),
        Err(error) => error.clone(),
        Ok(_) => CheckError::Input(told("it was not judged")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_cut_to_the_line_that_gives_the_reason() {
        let cut = |log| reason(&CheckError::Compile(format!("mm does not compile:\n{log}")));
        assert_eq!(
            cut("error: mm.cl:2:24: expected ';'\nCL_BUILD_PROGRAM_FAILURE"),
            "does not compile: error: mm.cl:2:24: expected ';'"
        );
        assert_eq!(
            cut("Validation Error\n\nCaused by:\n  Workgroup size is too large\n\n"),
            "does not compile: Workgroup size is too large"
        );
    }
}
