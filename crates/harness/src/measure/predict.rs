//! Predicts a variant's time from smaller instances, before anything long is launched.

use std::time::{Duration, Instant};

use crosskern_core::Executor;
use crosskern_ops::{Schedule, rough_time};
use crosskern_records::SkipCause;

use super::Method;
use super::outcome::Dropout;
use crate::verify::NetworkVerifier;
use crate::{Failure, Pass, Rigor, Variant, Verifier, Workload};

/// A workload of this much work is brief on any device.
const BRIEF_WORK: f64 = (1 << 26) as f64;
/// Moving a byte counts as this many operations.
const WORK_PER_BYTE: f64 = 8.0;
/// From one instance to the next, the largest size doubles this many times.
const DOUBLINGS: usize = 3;
/// A run of this length is past the fixed costs, so larger ones take time in proportion. Waking a
/// library's threads alone can take 10 ms in a virtual machine.
const STEADY: Duration = Duration::from_millis(60);
/// A prediction below one part in this many of the cap is safe even if caches flattered it.
const SAFE_SHARE: f64 = 4.0;
/// No instance is tried that would take more than one part in this many of the cap.
const TRIAL_SHARE: f64 = 10.0;
/// Even a poor kernel takes no more than this many times the roofline's time.
const WORST_SLOWDOWN: f64 = 100.0;
/// Even a slow host fills, moves and compares this many bytes of operands in a second.
const SLOWEST_CHECK: f64 = 100e6;

/// What one smaller instance took.
pub(super) struct Trial {
    workload: Workload,
    run: Duration,
    /// The host's part of one pass of verification.
    check: Duration,
    is_cut: bool,
    pub configuration: String,
    pub compile: Duration,
}

impl Trial {
    fn take(
        device: &dyn Executor,
        variant: &dyn Variant,
        workload: &Workload,
        seed: u64,
    ) -> Result<Self, Failure> {
        let mut verifier = Verifier::new(device, &workload.problem()?, seed)?;
        let began = Instant::now();
        let mut call = variant.bind(device, workload, verifier.operands())?;
        // Some drivers compile at the first launch.
        let first = device.timed(false, &mut call.enqueue)?;
        let setup = began.elapsed();
        let second = device.timed(false, &mut call.enqueue)?;
        let (began, mut third) = (Instant::now(), second);
        verifier.check(verifier.passes()[0], &mut || {
            device.timed(false, &mut call.enqueue).map(|it| third = it)
        })?;
        Ok(Self {
            workload: workload.clone(),
            run: first.elapsed.min(second.elapsed).min(third.elapsed),
            check: began.elapsed().saturating_sub(third.wall),
            is_cut: call.is_cut,
            configuration: call.configuration,
            compile: setup.saturating_sub(second.wall),
        })
    }

    /// The seconds that `runs` runs of `workload` would take, `checks` of them verified.
    fn scaled_to(&self, workload: &Workload, runs: usize, checks: usize) -> f64 {
        let small = &self.workload;
        let bytes = workload.bytes() as f64 / small.bytes().max(1) as f64;
        let flops = workload.flops() / small.flops().max(1.0);
        runs as f64 * self.run.as_secs_f64() * flops.max(bytes)
            + checks as f64 * self.check.as_secs_f64() * bytes
    }
}

/// The seconds of one run of `workload`, if that is more than the device's watchdog allows.
fn over_watchdog(trial: &Trial, workload: &Workload, watchdog: f64) -> Option<f64> {
    Some(trial.scaled_to(workload, 1, 0)).filter(|&run| !trial.is_cut && run > watchdog)
}

/// Smaller instances of `workload`, the smallest last. There is none if it is brief itself.
fn ladder(workload: &Workload) -> Vec<Workload> {
    let is_long = |it: &Workload| it.flops() + WORK_PER_BYTE * it.bytes() as f64 > BRIEF_WORK;
    let halve = |it: &Workload| is_long(it).then(|| it.halved());
    let smaller: Vec<_> = std::iter::successors(halve(workload), halve).collect();
    smaller.into_iter().rev().step_by(DOUBLINGS).rev().collect()
}

/// Lets a variant go ahead, with its last trial if it needed one, or says what became of it.
pub(super) fn admit(
    device: &dyn Executor,
    variant: &dyn Variant,
    workload: &Workload,
    method: &Method,
) -> Result<Option<Trial>, Dropout> {
    let passes = Pass::list(&workload.problem()?, device.info(), Rigor::Standard).len();
    let runs = passes + 1 + method.min_samples.max(1);
    let cap = method.time_cap.as_secs_f64();
    let bytes = workload.bytes() as f64;
    let watchdog = device.info().limits.watchdog;
    let watchdog = watchdog.map_or(f64::INFINITY, |it| it.as_secs_f64());
    let is_safe = method.roofline.is_some_and(|roofline| {
        let least = bytes / roofline.bytes_per_s + workload.flops() / roofline.flops_per_s;
        runs as f64 * WORST_SLOWDOWN * least + passes as f64 * bytes / SLOWEST_CHECK < cap
            && WORST_SLOWDOWN * least < watchdog
    });
    if is_safe {
        return Ok(None);
    }
    let mut ladder = ladder(workload);
    while let Some(small) = ladder.pop() {
        let trial = Trial::take(device, variant, &small, method.seed).map_err(|it| match it {
            Failure::Wrong(what) => Failure::Wrong(format!("already as {small}, {what}")),
            error => error,
        })?;
        let predicted = trial.scaled_to(workload, runs, passes);
        let affordable = |next: &Workload| {
            trial.scaled_to(next, 3, 2) < cap / TRIAL_SHARE
                && over_watchdog(&trial, next, watchdog).is_none()
        };
        let is_near = predicted > cap / SAFE_SHARE
            || over_watchdog(&trial, workload, watchdog / SAFE_SHARE).is_some();
        if is_near && trial.run < STEADY && ladder.last().is_some_and(affordable) {
            continue;
        }
        if let Some(run) = over_watchdog(&trial, workload, watchdog).filter(|_| predicted <= cap) {
            return Err(Dropout::Skipped(
                SkipCause::Watchdog,
                format!(
                    "one run is predicted to take {run:.2} s, and the system may end a launch after \
                 {watchdog} s ({small} ran in {:.1?})",
                    trial.run
                ),
            ));
        }
        if predicted <= cap {
            return Ok(Some(trial));
        }
        return Err(Dropout::Skipped(
            SkipCause::TimeCap,
            format!(
                "predicted to take {predicted:.1} s, over the time cap of {cap} s ({small} ran in \
             {:.1?})",
                trial.run
            ),
        ));
    }
    Ok(None)
}

/// The same for a network, which has no smaller instances. Its plan predicts its time.
pub(super) fn admit_network(
    device: &dyn Executor,
    schedule: &Schedule,
    method: &Method,
) -> Result<Option<Trial>, Dropout> {
    let runs = NetworkVerifier::PASSES.len() + 2 + method.min_samples.max(1);
    let (run, cap) = (
        schedule.seconds(device.info()),
        method.time_cap.as_secs_f64(),
    );
    match runs as f64 * run <= cap {
        true => Ok(None),
        false => Err(Dropout::Skipped(
            SkipCause::TimeCap,
            format!(
                "{runs} runs are predicted to take {} each, over the time cap of {cap} s",
                rough_time(run)
            ),
        )),
    }
}
