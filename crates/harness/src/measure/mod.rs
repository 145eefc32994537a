//! Verifies variants of a workload, and times those that are right.

mod clocks;
mod examiner;
mod flush;
mod method;
mod outcome;
mod predict;
mod progress;
mod sampling;
mod sensors;
mod statistics;
mod threads;

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use crosskern_core::{DeviceKind, Error, Executor, Job, Result};
use crosskern_ops::Planner;
use crosskern_records::{Measurement, Phases};

pub(crate) use flush::beyond_cache;
pub use method::{Method, Roofline};
pub use outcome::VariantResult;
pub use progress::{Progress, Stage};
pub(crate) use sampling::Sampler;
pub use sampling::{Series, clocks_agree};
pub use sensors::Sensors;

use crate::verify::NetworkVerifier;
use crate::{Cache, Call, Failure, Pass, Rigor, Variant, Verifier, Watched, Witness, Workload};
use examiner::Examiner;
use outcome::Dropout;
use predict::Trial;
use sampling::Runner;

/// Measures on one open device. It keeps the buffer that flushes the cache between measurements.
pub struct Bench<'d> {
    pub(crate) device: &'d dyn Executor,
    pub(crate) planner: &'d Planner,
    flush: Option<Job>,
    pace: Cell<Option<Duration>>,
    /// The card's own, if it has any.
    pub sensors: Option<Sensors<'d>>,
}

/// A variant that has not failed so far.
struct Contender<'a> {
    /// Its position among the variants.
    index: usize,
    call: Call<'a>,
    /// Planning and compiling.
    setup: Duration,
    first_enqueue: Option<Duration>,
    rel_error: f64,
}

/// What has become of each variant.
struct Field<'p> {
    names: Vec<String>,
    configurations: Vec<Option<String>>,
    endings: Vec<Option<Result<Measurement, Dropout>>>,
    progress: &'p mut dyn FnMut(Progress<'_>),
}

impl Field<'_> {
    /// Takes a variant through one stage. If it drops out there, the reason is kept.
    fn stage<T, E: Into<Dropout>>(
        &mut self,
        stage: Stage,
        index: usize,
        step: impl FnOnce() -> Result<T, E>,
    ) -> Option<T> {
        let variant = &self.names[index];
        (self.progress)(Progress { stage, variant });
        let out = |why: E| self.endings[index] = Some(Err(why.into()));
        step().map_err(out).ok()
    }
}

impl<'d> Bench<'d> {
    /// A bench whose flushes and ceilings `planner` plans.
    pub fn new(device: &'d dyn Executor, planner: &'d Planner) -> Self {
        Self {
            device,
            planner,
            flush: None,
            pace: Cell::new(None),
            sensors: sensors::of(device.info()),
        }
    }

    /// Verifies each variant and alternates the samples of the right ones. The results are in the
    /// order of `variants`.
    pub fn measure(
        &mut self,
        workload: &Workload,
        variants: &[&dyn Variant],
        method: &Method,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Vec<VariantResult> {
        let mut field = Field {
            names: variants.iter().map(|variant| variant.name()).collect(),
            configurations: vec![None; variants.len()],
            endings: variants.iter().map(|_| None).collect(),
            progress,
        };
        if let Err(error) = self.compete(workload, variants, method, &mut field) {
            for ending in &mut field.endings {
                ending.get_or_insert_with(|| Err(error.clone().into()));
            }
        }
        let rows = field.names.into_iter().zip(field.configurations);
        let result = |((variant, configuration), ending): (_, Option<_>)| {
            let ending = ending.expect("every variant drops out or is sampled");
            VariantResult::new(variant, configuration, ending)
        };
        rows.zip(field.endings).map(result).collect()
    }

    /// Warms `call` up and samples it. Nothing is verified.
    pub fn sample(&mut self, call: &mut Call<'_>, method: &Method) -> Result<Series> {
        let runners = vec![Runner::new(call, None)];
        let series = self.sampler(method)?.sample(runners)?.remove(0);
        series.map_err(|failure| match failure {
            Failure::Error(error) => error,
            Failure::Wrong(_) => unreachable!("only a witness finds a result wrong"),
        })
    }

    /// Warms verified calls up and alternates their samples, each of which its witness reads.
    pub fn sample_watched(
        &mut self,
        calls: &mut [Watched<'_, '_>],
        method: &Method,
    ) -> Result<Vec<Result<Series, Failure>>> {
        let mut all = match self.sample_together(calls, method) {
            Ok(all) => return Ok(all),
            Err(Failure::Error(error)) => return Err(error),
            Err(wrong) if calls.len() == 1 => return Ok(vec![Err(wrong)]),
            Err(_) => Vec::new(),
        };
        // One of them has spoilt what they share, and only runs of each alone can tell which.
        for call in calls.chunks_mut(1) {
            all.extend(self.sample_watched(call, method)?);
        }
        Ok(all)
    }

    fn sample_together(
        &mut self,
        calls: &mut [Watched<'_, '_>],
        method: &Method,
    ) -> Result<Vec<Result<Series, Failure>>, Failure> {
        let mut witnesses = Vec::<&RefCell<dyn Witness>>::new();
        for Watched { call, witness } in calls.iter_mut() {
            if !witnesses.iter().any(|&it| std::ptr::addr_eq(it, *witness)) {
                witness.borrow_mut().begin(call)?;
                witnesses.push(*witness);
            }
        }
        let runners = (calls.iter_mut()).map(|it| Runner::new(it.call, Some(it.witness)));
        let all = self.sampler(method)?.sample(runners.collect())?;
        let ended = witnesses.iter().try_for_each(|it| it.borrow_mut().end());
        match all[..] {
            // What went wrong in a run says more than what it left.
            [Err(_)] => Ok(all),
            _ => ended.map(|()| all),
        }
    }

    /// Gives every variant its outcome, or fails in a step that all of them share.
    fn compete(
        &mut self,
        workload: &Workload,
        variants: &[&dyn Variant],
        method: &Method,
        field: &mut Field<'_>,
    ) -> Result<()> {
        let (device, problem) = (self.device, workload.problem()?);
        self.check_room(workload, problem.output().layout.len())?;
        let schedule = workload.schedule(
            device,
            self.planner.with_precision(workload.mode().precision())?,
        )?;
        let mut admitted = Vec::new();
        for (index, &variant) in variants.iter().enumerate() {
            let admit = || match &schedule {
                Some(schedule) => predict::admit_network(device, schedule, method),
                None => predict::admit(device, variant, workload, method),
            };
            let trial = field.stage(Stage::Predicting, index, admit);
            admitted.extend(trial.map(|trial| (index, variant, trial)));
        }
        match schedule {
            _ if admitted.is_empty() => Ok(()),
            Some(schedule) => {
                let verifier = NetworkVerifier::new(
                    device,
                    schedule,
                    workload.mode().precision(),
                    method.seed,
                )?;
                self.examine(verifier, workload, admitted, method, field)
            }
            None => {
                let verifier =
                    Verifier::with(device, &problem, method.seed, Rigor::BeforeTiming, 0)?;
                self.examine(verifier, workload, admitted, method, field)
            }
        }
    }

    /// Verifies and samples the variants that were admitted, each with its index and its trial.
    fn examine(
        &mut self,
        mut verifier: impl Examiner,
        workload: &Workload,
        admitted: Vec<(usize, &dyn Variant, Option<Trial>)>,
        method: &Method,
        field: &mut Field<'_>,
    ) -> Result<()> {
        let device = self.device;
        let mut contenders = Vec::new();
        for (index, variant, trial) in admitted {
            let began = Instant::now();
            let bind = || variant.bind(device, workload, verifier.operands());
            if let Some(call) = field.stage(Stage::Compiling, index, bind) {
                field.configurations[index] = Some(call.configuration.clone());
                contenders.push(Contender::new(index, call, began.elapsed(), trial));
            }
        }
        for pass in verifier.passes() {
            contenders.retain_mut(|contender| {
                let index = contender.index;
                let check = || verifier.check(pass, &mut || contender.enqueue());
                let error = field.stage(Stage::Verifying, index, check);
                if let (Some(error), Pass::Reals) = (error, pass) {
                    contender.rel_error = error;
                }
                error.is_some()
            });
        }
        let Some(first) = contenders.first() else {
            return Ok(());
        };

        let (stage, variant) = (Stage::Sampling, &field.names[first.index]);
        (field.progress)(Progress { stage, variant });
        let transfers = verifier.transfers();
        let witness = RefCell::new(verifier);
        let mut calls = Vec::from_iter(contenders.iter_mut().map(|contender| Watched {
            call: &mut contender.call,
            witness: &witness,
        }));
        let all_series = self.sample_watched(&mut calls, method)?;
        let mut verifier = witness.into_inner();
        for (contender, series) in contenders.iter_mut().zip(all_series) {
            let index = contender.index;
            let recheck = || {
                let series = series?;
                let checked = verifier.recheck(&mut || contender.enqueue());
                checked.map(|()| series)
            };
            if let Some(series) = field.stage(Stage::Verifying, index, recheck) {
                let measurement = contender.measurement(&series, method, transfers);
                field.endings[index] = Some(Ok(measurement));
            }
        }
        Ok(())
    }

    /// Refuses a workload that cannot fit, before any time goes into it.
    fn check_room(&self, workload: &Workload, output_len: usize) -> Result<()> {
        let (info, memory) = (self.device.info(), self.device.memory());
        // The verifier's copy of the output takes from the same memory as the CPU's operands.
        let copy = output_len * workload.dtype().size() * usize::from(info.kind == DeviceKind::Cpu);
        let requested = workload.memory_bytes() + copy as u64;
        let available = memory.budget.saturating_sub(memory.in_use);
        let device = info.to_string();
        if !workload.mode().is_on(info) {
            let what = workload.mode().to_string();
            return Err(Error::Unsupported { device, what });
        }
        if requested <= available {
            return Ok(());
        }
        Err(Error::OutOfMemory {
            device,
            requested,
            available,
        })
    }

    pub(crate) fn sampler<'s>(&'s mut self, method: &'s Method) -> Result<Sampler<'s>> {
        let (cold, is_gpu) = (
            method.cache == Cache::Cold,
            self.device.info().kind.is_gpu(),
        );
        if (cold || is_gpu) && self.flush.is_none() {
            self.flush = Some(flush::job(self.device, self.planner)?);
        }
        Ok(Sampler {
            device: self.device,
            method,
            sensors: self.sensors.as_deref(),
            flush: self.flush.as_ref().filter(|_| cold),
            load: self.flush.as_ref().filter(|_| is_gpu),
            pace: &self.pace,
        })
    }
}

impl<'a> Contender<'a> {
    fn new(index: usize, call: Call<'a>, binding: Duration, trial: Option<Trial>) -> Self {
        // A trial with the same kernels has paid for their compilation.
        let trial = trial.filter(|trial| trial.configuration == call.configuration);
        Self {
            index,
            call,
            setup: binding + trial.map_or(Duration::ZERO, |trial| trial.compile),
            first_enqueue: None,
            rel_error: 0.0,
        }
    }

    fn enqueue(&mut self) -> Result<()> {
        let began = Instant::now();
        (self.call.enqueue)()?;
        self.first_enqueue.get_or_insert(began.elapsed());
        Ok(())
    }

    fn measurement(
        &self,
        series: &Series,
        method: &Method,
        (upload, download): (Duration, Duration),
    ) -> Measurement {
        let first_enqueue = self.first_enqueue.unwrap_or_default();
        // Kernels that the device already has cost nothing. Some drivers compile at the first launch.
        let compile = self.setup + first_enqueue.saturating_sub(series.enqueue);
        let seconds = |time: Duration| Some(time.as_secs_f64());
        let samples = series.samples.iter().map(Duration::as_secs_f64);
        Measurement {
            rel_error: Some(self.rel_error),
            conditions: series.conditions.clone(),
            clock: series.clock,
            cache: method.cache,
            configuration: self.call.configuration.clone(),
            gated: series.gated,
            workspace_bytes: self.call.workspace_bytes,
            phases: Phases {
                compile_s: seconds(compile),
                allocation_s: None,
                upload_s: seconds(upload),
                enqueue_s: seconds(series.enqueue),
                kernel_s: seconds(series.median()),
                download_s: seconds(download),
            },
            ..Measurement::from_samples(samples.collect(), 0)
        }
    }
}
