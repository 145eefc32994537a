//! Where a challenger meets the leader: verified first, then timed in turns with it.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use crosskern_core::{Error, Executor, Result};
use crosskern_ops::Planner;

use super::CandidateResult;
use crate::{Bench, Call, Failure, Method, Operands, Problem, Rigor, Series, Verifier, Watched};

/// A gain below this share of the leader's time does not outlast the process.
const LEAST_GAIN: f64 = 0.02;
/// A gain must pass this many standard errors.
const SIGNIFICANCE: f64 = 3.0;
/// The standard error of a median over that of a mean.
const MEDIAN_ERROR: f64 = 1.25;
/// A run that takes this many of the leader's is no accident.
const HOPELESS: u32 = 4;
/// What a first run may lose to the driver and to page faults.
const FIRST_RUN: Duration = Duration::from_millis(100);

/// Makes a contender's call on the arena's operands.
pub(crate) type Entrant<'e, 'd> = &'e dyn Fn(&Operands) -> Result<Call<'d>>;

/// One problem on buffers that belong to the search alone.
pub(crate) struct Arena<'d> {
    device: &'d dyn Executor,
    bench: Bench<'d>,
    problem: Problem,
    /// Dropped after any failure, which may have left anything in the buffers.
    verifier: Option<Verifier<'d>>,
}

impl<'d> Arena<'d> {
    pub fn new(device: &'d dyn Executor, planner: &'d Planner, problem: Problem) -> Self {
        Self {
            device,
            bench: Bench::new(device, planner),
            problem,
            verifier: None,
        }
    }

    pub fn operands(&mut self) -> Result<Operands> {
        let verifier = self.take_verifier()?;
        Ok(self.verifier.insert(verifier).operands().clone())
    }

    fn take_verifier(&mut self) -> Result<Verifier<'d>> {
        let seed = Method::default().seed;
        let fresh = || Verifier::with(self.device, &self.problem, seed, Rigor::BeforeTiming, 0);
        self.verifier.take().map_or_else(fresh, Ok)
    }

    /// Verifies the first leader, and gives its time.
    pub fn open(&mut self, leader: Entrant<'_, 'd>) -> Result<Duration, Failure> {
        let mut verifier = self.take_verifier()?;
        let call = &mut leader(verifier.operands())?;
        verifier.verify(&mut call.enqueue)?;
        let shared = RefCell::new(verifier);
        let witness = &shared;
        let mut series = (self.bench).sample_watched(&mut [Watched { call, witness }], &heat())?;
        let time = series.remove(0)?.median();
        witness.borrow_mut().recheck(&mut call.enqueue)?;
        self.verifier = Some(shared.into_inner());
        Ok(time)
    }

    /// Judges `challenger` against a verified `leader` that takes about `pace`. It is an error only
    /// if the device is of no more use.
    pub fn challenge(
        &mut self,
        [leader, challenger]: [Entrant<'_, 'd>; 2],
        pace: Duration,
        method: &Method,
    ) -> Result<CandidateResult> {
        let (device, verifier) = (self.device, RefCell::new(self.take_verifier()?));
        let mut is_hopeless = false;
        let mut contest = || -> Result<[Series; 2], Failure> {
            let mut call = challenger(verifier.borrow().operands())?;
            verifier.borrow_mut().verify(&mut || {
                let began = Instant::now();
                (call.enqueue)()?;
                device.sync()?;
                is_hopeless = began.elapsed() > HOPELESS * pace + FIRST_RUN;
                match is_hopeless {
                    true => Err(Error::Invalid {
                        operation: "tuning",
                        problem: "the candidate is too slow".into(),
                    }),
                    false => Ok(()),
                }
            })?;
            let mut leader = leader(verifier.borrow().operands())?;
            let witness = &verifier;
            let mut watched = [&mut leader, &mut call].map(|call| Watched { call, witness });
            let mut both = self.bench.sample_watched(&mut watched, method)?;
            let both = [both.remove(0)?, both.remove(0)?];
            // Nothing is kept or told of a candidate that is no faster.
            if beats(&both) {
                verifier.borrow_mut().recheck(&mut call.enqueue)?;
            }
            Ok(both)
        };
        match contest() {
            Ok(both) => {
                self.verifier = Some(verifier.into_inner());
                let [leader, time] = both.each_ref().map(Series::median);
                Ok(match beats(&both) {
                    true => CandidateResult::Faster { leader, time },
                    false => CandidateResult::Slower,
                })
            }
            Err(_) if is_hopeless => Ok(CandidateResult::Slower),
            Err(Failure::Wrong(what)) => Ok(CandidateResult::Wrong(what)),
            Err(Failure::Error(error)) => match device.sync() {
                Ok(()) => Ok(CandidateResult::Failed(error.to_string())),
                Err(_) => Err(error),
            },
        }
    }
}

/// The sampling of each candidate.
pub(crate) fn heat() -> Method {
    Method {
        sampling_time: Duration::from_millis(60),
        max_samples: 30,
        ..Method::default()
    }
}

/// The sampling of the last leader against the default. The best of many heats may be the luckiest,
/// so it has to win again.
pub(super) fn decider() -> Method {
    Method {
        sampling_time: Duration::from_millis(300),
        min_samples: 9,
        ..Method::default()
    }
}

fn beats([leader, challenger]: &[Series; 2]) -> bool {
    let error = |it: &Series| MEDIAN_ERROR * it.noise() / (it.samples.len() as f64).sqrt();
    let gain = 1.0 - challenger.median().div_duration_f64(leader.median());
    gain > LEAST_GAIN.max(SIGNIFICANCE * error(leader).hypot(error(challenger)))
}
