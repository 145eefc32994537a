//! Searches the kernel configurations for the fastest right one on each contraction of a workload.
//!
//! Every trial runs the whole workload with a table of winners of its own, so what is verified and
//! timed is the very plan that the winner gives later. The contractions take their turns, the
//! dearest first: each kernel, then each number of splits of the best one.

pub(crate) mod arena;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use crosskern_core::{Error, Executor, Job, Plan, Result};
use crosskern_ops::{Class, Planner, Settings, TuningPoint, Winners};

use crate::{Call, Failure, Operands, Verifier, Workload};
use arena::Arena;

/// The name under which the default is announced.
pub const DEFAULT: &str = "default";

const SPLITS: [usize; 12] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128];
/// Above this time a poor kernel could take the whole budget in one run, so each is first run on a
/// smaller instance.
const LONG_RUN: Duration = Duration::from_millis(20);
/// That instance has its largest size halved this many times.
const HALVINGS: usize = 6;
/// A kernel that needs more than one part in this many of the full time for it is left out.
const SCREEN_SHARE: u32 = 8;

/// The choice for each class that has one.
type Choices = HashMap<Class, TuningPoint>;

/// How a candidate fared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CandidateResult {
    /// Right, and faster beyond noise than the best so far.
    Faster {
        /// The time of the best so far.
        leader: Duration,
        /// Its own, in the same samples.
        time: Duration,
    },
    /// No faster.
    Slower,
    /// A wrong answer: what is wrong and where.
    Wrong(String),
    /// It did not compile, fit or run, for this reason.
    Failed(String),
}

/// A candidate that is about to run, or has run.
#[derive(Clone, Copy, Debug)]
pub struct Attempt<'a> {
    /// Its name, which is the same in every search of the workload.
    pub candidate: &'a str,
    /// How many have run before it.
    pub tried: usize,
    /// `None` before it runs.
    pub verdict: Option<&'a CandidateResult>,
}

/// What a search found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tuning {
    /// The kernel configuration that ships.
    pub default: String,
    /// Its median time.
    pub default_time: Duration,
    /// The configuration that is used from now on, unless the default stays.
    pub winner: Option<TuneWinner>,
    /// How many candidates ran, apart from the default.
    pub tried: usize,
    /// Each candidate that was wrong or failed.
    pub rejected: Vec<TuneRejection>,
    /// Whether the budget sufficed for all candidates.
    pub is_complete: bool,
    /// Why the cache on disk could not be written, if so.
    pub cache_error: Option<String>,
}

/// The kernel configuration that beat the default.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TuneWinner {
    /// Its name.
    pub configuration: String,
    /// Its median time.
    pub time: Duration,
}

/// A candidate that was wrong or failed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TuneRejection {
    /// Its name.
    pub candidate: String,
    /// What happened.
    pub reason: String,
}

/// The limits of a search.
#[derive(Clone, Copy, Debug)]
pub struct Search<'a> {
    /// No candidate starts after this time.
    pub budget: Duration,
    /// The names of candidates to leave out.
    pub skip: &'a [String],
}

impl Search<'_> {
    /// Tunes `workload`, and sets what wins in the winners of `planner`, which only planners made
    /// afterwards are sure to use. It is an error if the default is wrong or the device is lost.
    pub fn run(
        self,
        device: &dyn Executor,
        planner: &Planner,
        workload: &Workload,
        progress: &mut dyn FnMut(Attempt<'_>),
    ) -> Result<Tuning> {
        if let crate::Operation::Network(_) = workload.operation() {
            let problem = "a network is not tuned as a whole; tune its costliest steps, which `einsum --explain` lists".into();
            return Err(crosskern_core::Error::Invalid {
                operation: "tune",
                problem,
            });
        }
        let began = Instant::now();
        let base = planner.with_precision(workload.mode().precision())?;
        let winners = base.settings().winners.clone().unwrap_or_default();
        let space = Space {
            device,
            settings: base.settings(),
        };
        let mut arena = Arena::new(device, planner, workload.problem()?);
        let announce = |candidate, tried| Attempt {
            candidate,
            tried,
            verdict: None,
        };
        progress(announce(DEFAULT, 0));
        let (shipped, watch) = (Choices::new(), Winners::trial(Choices::new()));
        let (default, mut seen) = {
            let job = space.job(watch.clone(), &arena.operands()?)?;
            let plan = job.plan();
            (plan.configuration.clone(), HashSet::from([identity(plan)]))
        };
        let opened = arena.open(&|operands| space.call(&shipped, operands));
        let mut pace = opened.map_err(|failure| match failure {
            Failure::Error(error) => error,
            Failure::Wrong(what) => Error::Invalid {
                operation: "tuning",
                problem: format!("the default for {workload} is wrong {what}"),
            },
        })?;
        let mut tuning = Tuning {
            default,
            default_time: pace,
            winner: None,
            tried: 0,
            rejected: Vec::new(),
            is_complete: true,
            cache_error: None,
        };

        let (classes, names) = (watch.asked(), base.candidates(workload.dtype()));
        // Only classes whose old winner has had its turn are in here.
        let mut best = Choices::new();
        'search: for (step, class) in classes.iter().enumerate() {
            for turn in 0..=names.len() + SPLITS.len() {
                let choice = match turn.checked_sub(1) {
                    None => winners.get(class),
                    Some(nth) if nth < names.len() => TuningPoint {
                        candidate: Some(names[nth].clone()),
                        splits: None,
                    },
                    Some(nth) => TuningPoint {
                        splits: Some(SPLITS[nth - names.len()]),
                        ..best[class].clone()
                    },
                };
                let name = match classes.len() {
                    1 => choice.to_string(),
                    _ => format!("{choice} on contraction {}", step + 1),
                };
                let mut trial = best.clone();
                trial.insert(class.clone(), choice.clone());
                let job = space.job(Winners::trial(trial.clone()), &arena.operands()?);
                let is_new = job.is_ok_and(|job| seen.insert(identity(job.plan())));
                let runs = is_new && !self.skip.contains(&name);
                if runs && began.elapsed() > self.budget {
                    tuning.is_complete = false;
                    break 'search;
                }
                best.entry(class.clone()).or_default();
                if !runs {
                    continue;
                }
                let mut attempt = Attempt {
                    candidate: &name,
                    ..announce(DEFAULT, tuning.tried)
                };
                progress(attempt);
                let is_screened = classes.len() == 1 && pace > LONG_RUN;
                let small = is_screened.then(|| space.small_time(workload, &choice));
                let verdict = match small {
                    Some(Ok(time)) if time > pace / SCREEN_SHARE => CandidateResult::Slower,
                    _ => space.duel(&mut arena, [&best, &trial], pace, &arena::heat())?,
                };
                attempt.verdict = Some(&verdict);
                progress(attempt);
                tuning.tried += 1;
                match verdict {
                    CandidateResult::Faster { time, .. } => (best, pace) = (trial, time),
                    CandidateResult::Slower => {}
                    CandidateResult::Wrong(reason) | CandidateResult::Failed(reason) => {
                        tuning.rejected.push(TuneRejection {
                            candidate: name,
                            reason,
                        });
                    }
                }
            }
        }

        if best
            .values()
            .any(|choice| *choice != TuningPoint::default())
        {
            let (pace, method) = (tuning.default_time, arena::decider());
            let job = space.job(Winners::trial(best.clone()), &arena.operands()?)?;
            let configuration = job.plan().configuration.clone();
            drop(job);
            match space.duel(&mut arena, [&shipped, &best], pace, &method)? {
                CandidateResult::Faster { leader, time } => {
                    tuning.default_time = leader;
                    tuning.winner = Some(TuneWinner {
                        configuration,
                        time,
                    });
                }
                CandidateResult::Slower => {}
                CandidateResult::Wrong(reason) | CandidateResult::Failed(reason) => {
                    tuning.rejected.push(TuneRejection {
                        candidate: configuration,
                        reason,
                    });
                }
            }
        }
        for (class, choice) in best {
            let choice = tuning.winner.as_ref().map(|_| choice).unwrap_or_default();
            // A step may be too small a part of an einsum for its earlier winner to show.
            if classes.len() > 1 && choice == TuningPoint::default() {
                continue;
            }
            if let Err(error) = winners.set(&class, &choice) {
                tuning.cache_error = Some(error.to_string());
            }
        }
        Ok(tuning)
    }
}

/// Turns choices into calls.
struct Space<'d> {
    device: &'d dyn Executor,
    settings: &'d Settings,
}

impl<'d> Space<'d> {
    fn job(&self, winners: Winners, operands: &Operands) -> Result<Job> {
        let settings = Settings {
            winners: Some(winners),
            ..self.settings.clone()
        };
        operands.job(&Planner::new(self.device.info(), settings)?)
    }

    fn call(&self, choices: &Choices, operands: &Operands) -> Result<Call<'d>> {
        let job = self.job(Winners::trial(choices.clone()), operands)?;
        Call::of_job(self.device, job)
    }

    fn duel(
        &self,
        arena: &mut Arena<'d>,
        [leader, challenger]: [&Choices; 2],
        pace: Duration,
        method: &crate::Method,
    ) -> Result<CandidateResult> {
        let leader = |operands: &Operands| self.call(leader, operands);
        let challenger = |operands: &Operands| self.call(challenger, operands);
        arena.challenge([&leader, &challenger], pace, method)
    }

    /// The time of `choice` on a far smaller instance. It can only rule a candidate out.
    fn small_time(&self, workload: &Workload, choice: &TuningPoint) -> Result<Duration> {
        let small = (0..HALVINGS).fold(workload.clone(), |it, _| it.halved());
        let verifier = Verifier::new(self.device, &small.problem()?, 0)?;
        let planner = Planner::new(self.device.info(), choice.forced_on(self.settings))?;
        let mut call = Call::of_job(self.device, verifier.operands().job(&planner)?)?;
        let mut time = || self.device.timed(false, &mut call.enqueue);
        Ok(time()?.elapsed.min(time()?.elapsed))
    }
}

/// Equal for plans that do the same.
fn identity(plan: &Plan) -> String {
    let steps = plan.steps.iter().map(|step| {
        let source = &step.source;
        (source.label(), source.defines(), step.grid, &step.args)
    });
    let steps: Vec<_> = steps.collect();
    format!("{} {steps:?} {:?}", plan.configuration, plan.temporaries)
}
