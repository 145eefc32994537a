//! Samples a user's kernel, in turns with ours, and reads what each timed run leaves.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use crosskern_core::{Error, Executor};
use crosskern_harness::{Call, Failure, Method, Pass, Problem, Rigor, Series, Verifier, Watched};
use crosskern_records::{Cache, Clock, Conditions, Measurement, Phases};
use serde::{Deserialize, Serialize};

use crate::judge::{Data, guard_of};
use crate::run::{Checked, Run};
use crate::{CheckError, Correctness, Stage, Subject};

/// A slow kernel takes only as many of the method's fewest samples as fit in this many times the
/// sampling time.
const PATIENCE: u32 = 4;

/// The samples and phases of a verified kernel, in seconds.
///
/// Other builds read and write these fields under `bench --against`, so their names stay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Timed {
    /// The kernel's configuration, in a few words.
    pub configuration: String,
    /// The time of one run in each sample.
    pub samples_s: Vec<f64>,
    /// Their median.
    pub median_s: f64,
    /// Their spread over the median.
    pub noise: f64,
    /// The norm of the error over the norm of the right values.
    pub rel_error: f64,
    /// The clock of all samples.
    pub clock: Clock,
    /// The state of the caches before a sample.
    pub cache: Cache,
    /// Whether runs were queued behind a gate.
    pub gated: bool,
    /// Compiling.
    pub compile_s: f64,
    /// Copying what a run reads to the device.
    pub upload_s: f64,
    /// The host's time to enqueue a run.
    pub enqueue_s: f64,
    /// Copying the output to the host.
    pub download_s: f64,
    /// The card's clocks and throttling, where it tells them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conditions: Option<Conditions>,
}

impl Timed {
    /// Its samples as those of one round of a row.
    pub fn measurement(&self, round: u32) -> Measurement {
        Measurement {
            rel_error: Some(self.rel_error),
            conditions: self.conditions.clone(),
            clock: self.clock,
            cache: self.cache,
            configuration: self.configuration.clone(),
            gated: self.gated,
            phases: Phases {
                compile_s: Some(self.compile_s),
                allocation_s: None,
                upload_s: Some(self.upload_s),
                enqueue_s: Some(self.enqueue_s),
                kernel_s: Some(self.median_s),
                download_s: Some(self.download_s),
            },
            ..Measurement::from_samples(self.samples_s.clone(), round)
        }
    }
}

/// A call that has been verified.
struct Entrant<'a> {
    call: Call<'a>,
    compile: Duration,
    rel_error: f64,
}

impl Entrant<'_> {
    fn timed(&self, series: &Series, method: &Method, copies: (Duration, Duration)) -> Timed {
        Timed {
            configuration: self.call.configuration.clone(),
            samples_s: series.samples.iter().map(Duration::as_secs_f64).collect(),
            median_s: series.median().as_secs_f64(),
            noise: series.noise(),
            rel_error: self.rel_error,
            clock: series.clock,
            cache: method.cache,
            gated: series.gated,
            conditions: series.conditions.clone(),
            compile_s: self.compile.as_secs_f64(),
            upload_s: copies.0.as_secs_f64(),
            enqueue_s: series.enqueue.as_secs_f64(),
            download_s: copies.1.as_secs_f64(),
        }
    }
}

impl<'r> Run<'r> {
    /// The times of the kernel and, if `beside_ours`, of ours. With `--repeat`, those of its replay take the place of ours.
    pub fn time(
        &mut self,
        subject: &Subject,
        method: &Method,
        beside_ours: bool,
    ) -> Checked<(Timed, Option<Timed>)> {
        if self.description.is_data() {
            return self.time_data(subject, method, beside_ours);
        }
        let (device, problem) = (self.device, subject.timed_problem(&self.sizes)?);
        let verifier = |problem: &Problem, guard| {
            Verifier::with(device, problem, method.seed, Rigor::BeforeTiming, guard)
                .map(RefCell::new)
        };
        let witness = &verifier(&problem, guard_of(&problem))?;
        let (mut ours, mut apart) = (None, None);
        if beside_ours {
            self.tell(Stage::Reference, subject.tuning());
            // Ours has no third array and no output of another type, and is held to no user's leeway.
            let own = subject.nearest_of_ours(&self.sizes)?;
            let entered = verifier(&own, 0)
                .map_err(Failure::from)
                .and_then(|it| self.ours(&mut apart.insert(it).borrow_mut()));
            match entered {
                Ok(entrant) => ours = Some(entrant),
                Err(why) => (self.warnings).push(format!("our kernel was left out: {why}")),
            }
        }

        self.tell(Stage::Timing, subject.tuning());
        let mut theirs = Entrant {
            call: subject.bind(device, &self.sizes, witness.borrow().operands())?,
            compile: subject.compile_time(),
            rel_error: 0.0,
        };
        let mut race = || {
            let mut run_time = Duration::ZERO;
            let mut first = || once(device, &mut theirs.call).map(|time| run_time = time);
            theirs.rel_error = witness.borrow_mut().check(Pass::Reals, &mut first)?;
            let (copies, method) = (witness.borrow().transfers(), paced(method, run_time));
            let call = &mut theirs.call;
            let mut calls = vec![Watched { call, witness }];
            if let Some((Entrant { call, .. }, witness)) = ours.as_mut().zip(apart.as_ref()) {
                calls.push(Watched { call, witness });
            }
            let mut series = self.bench.sample_watched(&mut calls, &method)?;
            let timed = theirs.timed(&series.remove(0)?, &method, copies);
            witness.borrow_mut().recheck(&mut theirs.call.enqueue)?;
            let beside = ours.as_mut().zip(apart.as_ref()).zip(series.pop());
            let beside = beside.map(|((ours, witness), series)| {
                let series = series?;
                witness.borrow_mut().recheck(&mut ours.call.enqueue)?;
                Ok::<_, Failure>(ours.timed(&series, &method, copies))
            });
            let left_out = |why| (self.warnings).push(format!("our kernel was left out: {why}"));
            Ok((timed, beside.transpose().map_err(left_out).ok().flatten()))
        };
        checked(race())
    }

    fn ours(&self, verifier: &mut Verifier<'_>) -> Result<Entrant<'r>, Failure> {
        let began = Instant::now();
        let mut call = Call::of_job(self.device, verifier.operands().job(self.planner)?)?;
        Ok(Entrant {
            compile: began.elapsed(),
            rel_error: verifier.verify(&mut call.enqueue)?,
            call,
        })
    }

    /// Times a kernel on the contents of its `.npy` files, and judges it again afterwards.
    fn time_data(
        &mut self,
        subject: &Subject,
        method: &Method,
        beside_replay: bool,
    ) -> Checked<(Timed, Option<Timed>)> {
        self.tell(Stage::Timing, subject.tuning());
        let data = RefCell::new(Data::load(self.device, subject)?);
        let mut calls = vec![data.borrow().call()?];
        let method = paced(method, once(self.device, &mut calls[0])?);
        match beside_replay.then(|| data.borrow().replayed()) {
            Some(Ok(replayed)) => calls.extend(replayed),
            Some(Err(why)) => self
                .warnings
                .push(format!("the replay was left out: {why}")),
            None => {}
        }
        let mut watched = Vec::from_iter(calls.iter_mut().map(|call| Watched {
            call,
            witness: &data,
        }));
        let all = self.bench.sample_watched(&mut watched, &method)?;
        let all: Vec<_> = match checked(all.into_iter().collect())? {
            Ok(all) => all,
            Err(what) => return Ok(Err(what)),
        };
        let mut data = data.into_inner();
        let rel_error = match data.judge()? {
            Correctness::Right(right) => right.rel_error,
            Correctness::Wrong(fault) => {
                return Ok(Err(format!("after sampling, {}", fault.evidence)));
            }
        };
        let compile = subject.compile_time();
        let timed = |(call, series)| {
            Entrant {
                call,
                compile,
                rel_error,
            }
            .timed(&series, &method, data.transfers())
        };
        let mut all = Vec::from_iter(calls.into_iter().zip(all).map(timed));
        Ok(Ok((all.remove(0), all.pop())))
    }
}

fn checked<T>(result: Result<T, Failure>) -> Checked<T> {
    match result {
        Ok(value) => Ok(Ok(value)),
        Err(Failure::Wrong(what)) => Ok(Err(what)),
        Err(Failure::Error(error)) => Err(CheckError::from(error)),
    }
}

/// Runs `call` to its end, and gives the time that this took.
fn once(device: &dyn Executor, call: &mut Call<'_>) -> Result<Duration, Error> {
    call.reset.as_mut().map_or(Ok(()), |reset| reset())?;
    let began = Instant::now();
    (call.enqueue)()?;
    device.sync().map(|()| began.elapsed())
}

/// `method` with fewer samples, if one run takes long.
fn paced(method: &Method, run_time: Duration) -> Method {
    let affordable = (method.sampling_time * PATIENCE).div_duration_f64(run_time);
    let mut method = method.clone();
    method.min_samples = method.min_samples.min(affordable as usize).max(1);
    method
}
