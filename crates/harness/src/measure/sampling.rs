//! Warms calls up, and alternates their samples under one method.

use std::cell::{Cell, RefCell};
use std::time::{Duration, Instant};

use crosskern_core::{Clock, DeviceKind, Executor, Job, Result, Timing};
use crosskern_records::Conditions;

use super::clocks::Raised;
use super::{Method, Witness, statistics, threads};
use crate::{Call, Failure};

/// Above this time, submission is too small a part to need a gate.
const LONGEST_GATED: Duration = Duration::from_millis(20);
/// Above this time, what the caches hold at the start of a run is too small a part to matter.
const LONGEST_DISTURBED: Duration = Duration::from_millis(100);
/// A run that takes this long to enqueue has waited for the gate, or comes close to its time-out.
const LONGEST_HELD: Duration = Duration::from_millis(10);
/// Enough runs for a gate that adapts its time-out to reach the longest, with two to spare.
const GATE_TRIALS: usize = 6;
/// More than a driver needs to submit work and to notice its end.
const LATENCY: Duration = Duration::from_millis(3);
/// Fewer samples than this say too little about their own spread.
const FEWEST_STABLE: usize = 12;
/// Warming up takes one part in this many of the sampling time, and at least one run.
const WARM_UP_SHARE: u32 = 16;
/// Calls with threads of their own take about this many turns, of several samples each.
const TURNS: u32 = 4;
/// The least time between two readings of a card's sensors for one call.
const SENSING: Duration = Duration::from_millis(20);
/// The rest that a throttled card gets before it is sampled again.
const COOLING: Duration = Duration::from_millis(200);

/// The samples of one call.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Series {
    /// The time of one run in each sample, in the order taken.
    pub samples: Vec<Duration>,
    /// The median of the host's times to enqueue a run.
    pub enqueue: Duration,
    /// The clock of all samples.
    pub clock: Clock,
    /// Whether runs were queued behind a gate, where the device has one.
    pub gated: bool,
    /// What the card's sensors read after the samples.
    pub conditions: Option<Conditions>,
}

impl Series {
    /// The median sample.
    pub fn median(&self) -> Duration {
        statistics::median(self.samples.iter().copied())
    }

    /// The spread relative to the median: the median absolute deviation, scaled to estimate a
    /// standard deviation.
    pub fn noise(&self) -> f64 {
        statistics::noise(&self.samples)
    }
}

/// Whether the time is the device's, and accounts for the host's wait. With `gated`, the device may
/// have stood still while the work was enqueued.
pub fn clocks_agree(timing: &Timing, gated: bool) -> bool {
    let held = timing.enqueue * u32::from(gated);
    timing.clock == Clock::Device
        && timing.wall <= timing.elapsed + timing.elapsed / 4 + held + LATENCY
}

/// Whether the device's clock gave nearly all samples, and accounts for the host's wait.
fn device_clock_holds(timings: &[Timing], gated: bool) -> bool {
    let on_device = || (timings.iter()).filter(|timing| timing.clock == Clock::Device);
    let usual = statistics::median(on_device().map(|timing| timing.elapsed));
    // Other work on the host can lengthen any one wait, so a single sample that agrees will do.
    // One in which the device stalled says nothing, since the stall lengthens both of its times.
    let agrees = |timing: &Timing| timing.elapsed <= 2 * usual && clocks_agree(timing, gated);
    10 * on_device().count() >= 9 * timings.len() && on_device().any(agrees)
}

/// A call while it is sampled.
pub(crate) struct Runner<'r, 'a> {
    call: &'r mut Call<'a>,
    witness: Option<&'r RefCell<dyn Witness + 'r>>,
    timings: Result<Vec<Timing>, Failure>,
    /// The time that its samples have taken, with the flushes and without the witness.
    spent: Duration,
    /// The readings, and the time of the last.
    sensed: Option<(Conditions, Instant)>,
}

impl<'r, 'a> Runner<'r, 'a> {
    pub fn new(call: &'r mut Call<'a>, witness: Option<&'r RefCell<dyn Witness + 'r>>) -> Self {
        Self {
            call,
            witness,
            timings: Ok(Vec::new()),
            spent: Duration::ZERO,
            sensed: None,
        }
    }

    fn sense(&mut self, read: &dyn Fn() -> Option<Conditions>) {
        let is_due = self
            .sensed
            .as_ref()
            .is_none_or(|it| it.1.elapsed() >= SENSING);
        if let Some(mut reading) = is_due.then(read).flatten() {
            self.sensed
                .take()
                .into_iter()
                .for_each(|it| reading.merge(it.0));
            self.sensed = Some((reading, Instant::now()));
        }
    }

    fn timings(&self) -> &[Timing] {
        self.timings.as_deref().unwrap_or_default()
    }

    fn wants_more(&self, method: &Method) -> bool {
        let count = self.timings().len();
        let has_room = count < method.max_samples && self.spent < method.sampling_time;
        self.timings.is_ok() && (count < method.min_samples.max(1) || has_room)
    }

    fn is_stable(&self, method: &Method) -> bool {
        let samples: Vec<_> = self.timings().iter().map(|timing| timing.elapsed).collect();
        samples.len() >= method.min_samples.max(FEWEST_STABLE)
            && statistics::uncertainty(&samples) < method.stability
    }

    fn trusts_device(&self, gated: bool) -> bool {
        self.timings.is_err() || device_clock_holds(self.timings(), gated)
    }
}

/// How samples are taken on one device.
pub(crate) struct Sampler<'s> {
    pub device: &'s dyn Executor,
    pub method: &'s Method,
    pub sensors: Option<&'s (dyn Fn() -> Option<Conditions> + 's)>,
    /// What runs before each sample, to make it cold.
    pub flush: Option<&'s Job>,
    /// What keeps the device busy, if its clock depends on that.
    pub load: Option<&'s Job>,
    /// The time of a batch of the load at the working clock, once that is known.
    pub pace: &'s Cell<Option<Duration>>,
}

impl Sampler<'_> {
    /// Samples all calls in turns, with one clock and with or without a gate for all.
    pub fn sample(&self, mut runners: Vec<Runner<'_, '_>>) -> Result<Vec<Result<Series, Failure>>> {
        let raised = self
            .load
            .map(|load| Raised::new(self.device, load, self.pace));
        let mut raised = raised.transpose()?;
        for runner in &mut runners {
            raised.as_mut().map(Raised::hold).transpose()?;
            let timing = self.warm_up(runner.call).map_err(Failure::from);
            runner.timings = timing.map(|timing| vec![timing]);
        }
        let warm = || runners.iter().flat_map(Runner::timings);
        let mut gated = runners.iter().all(|runner| runner.call.can_gate)
            && warm().any(|timing| timing.clock == Clock::Device && timing.elapsed < LONGEST_GATED);
        for runner in runners.iter_mut().filter(|it| it.call.may_wait) {
            if gated && runner.timings.is_ok() {
                match self.passes_gate(runner.call) {
                    Ok(passes) => gated = passes,
                    Err(error) => runner.timings = Err(error.into()),
                }
            }
        }
        let clock = loop {
            self.alternate(&mut runners, gated, &mut raised)?;
            if runners.iter().all(|runner| runner.trusts_device(gated)) {
                break Clock::Device;
            }
            // On the host's clock a gate would be part of the time.
            if !std::mem::take(&mut gated) {
                break Clock::Host;
            }
        };

        self.repeat_if_throttled(&mut runners, gated, &mut raised)?;

        let series = |timings: Vec<Timing>, conditions| Series {
            conditions,
            enqueue: statistics::median(timings.iter().map(|timing| timing.enqueue)),
            samples: (timings.iter())
                .filter_map(|timing| match (clock, timing.clock) {
                    (Clock::Host, Clock::Device) => Some(timing.wall),
                    _ => (clock == timing.clock).then_some(timing.elapsed),
                })
                .collect(),
            clock,
            gated,
        };
        let all = runners
            .into_iter()
            .map(|runner| Ok(series(runner.timings?, runner.sensed.map(|it| it.0))));
        Ok(all.collect())
    }

    /// Samples all calls once more if the card was throttled for any, and keeps the set in which it was so less often.
    /// Work that reaches the power cap by itself is throttled in both.
    fn repeat_if_throttled(
        &self,
        runners: &mut [Runner<'_, '_>],
        gated: bool,
        raised: &mut Option<Raised<'_>>,
    ) -> Result<()> {
        let throttling = |runners: &[Runner<'_, '_>]| -> f64 {
            let sensed = runners.iter().filter_map(|it| it.sensed.as_ref());
            sensed.map(|it| it.0.throttled_share()).sum()
        };
        let at_first = throttling(runners);
        if at_first == 0.0 {
            return Ok(());
        }
        let first = Vec::from_iter(
            runners
                .iter()
                .map(|it| (it.timings().to_vec(), it.sensed.clone())),
        );
        let trusted = |runners: &[Runner<'_, '_>]| runners.iter().all(|it| it.trusts_device(gated));
        let was_trusted = trusted(runners);
        std::thread::sleep(COOLING);
        self.alternate(runners, gated, raised)?;
        let keeps_first = throttling(runners) > at_first || trusted(runners) != was_trusted;
        for (runner, (timings, sensed)) in runners.iter_mut().zip(first) {
            // A result that went wrong the second time stays wrong.
            if keeps_first && runner.timings.is_ok() {
                (runner.timings, runner.sensed) = (Ok(timings), sensed);
            }
            runner
                .sensed
                .iter_mut()
                .for_each(|it| it.0.resampled = true);
        }
        Ok(())
    }

    /// Runs `call` once, outside any sample.
    fn run(&self, call: &mut Call<'_>, gated: bool) -> Result<Timing> {
        call.rewind()?;
        self.device.timed(gated, &mut call.enqueue)
    }

    /// Whether a run is enqueued well before a gate times out. One that waits for the device, or
    /// fills the driver's queue, is not, and the gate would hide part of its time.
    fn passes_gate(&self, call: &mut Call<'_>) -> Result<bool> {
        let trials = (0..GATE_TRIALS).map(|_| self.run(call, true));
        let trials = trials.collect::<Result<Vec<_>>>()?;
        let mut latest = trials.iter().rev().take(2);
        Ok(latest.any(|timing| timing.enqueue < LONGEST_HELD))
    }

    /// Returns the times of the last run.
    fn warm_up(&self, call: &mut Call<'_>) -> Result<Timing> {
        let began = Instant::now();
        loop {
            let timing = self.run(call, false)?;
            if began.elapsed() >= self.method.sampling_time / WARM_UP_SHARE {
                return Ok(timing);
            }
        }
    }

    /// Replaces the runners' timings by new ones, until every median is stable or out of time.
    fn alternate(
        &self,
        runners: &mut [Runner<'_, '_>],
        gated: bool,
        raised: &mut Option<Raised<'_>>,
    ) -> Result<()> {
        for runner in runners.iter_mut() {
            runner.timings.iter_mut().for_each(Vec::clear);
            (runner.spent, runner.sensed) = (Duration::ZERO, None);
        }
        let method = self.method;
        let rivals = runners.len() > 1 && runners.iter().any(|it| self.has_threads(it.call));
        let unsettled = |it: &Runner<'_, '_>| it.wants_more(method) && !it.is_stable(method);
        while runners.iter().any(unsettled) {
            for runner in runners.iter_mut().filter(|it| it.wants_more(method)) {
                let was_loaded = raised.as_mut().map_or(Ok(false), Raised::hold)?;
                let turn = match rivals {
                    true => self.long_turn(runner, gated),
                    false => self.take_one(runner, gated, was_loaded),
                };
                if let Err(error) = turn {
                    runner.timings = Err(error);
                }
            }
        }
        Ok(())
    }

    fn has_threads(&self, call: &Call<'_>) -> bool {
        call.own_threads && self.device.info().kind == DeviceKind::Cpu
    }

    /// Waits for the other calls' threads to sleep, wakes this one's, and takes several samples.
    fn long_turn(&self, runner: &mut Runner<'_, '_>, gated: bool) -> Result<(), Failure> {
        let method = self.method;
        let (time, count) = (
            method.sampling_time / TURNS,
            method.max_samples / TURNS as usize,
        );
        threads::wait_until_alone();
        // Waking threads is no measurable part of a run that fills a turn.
        if runner.timings().last().is_none_or(|last| last.wall < time) {
            self.run(runner.call, false)?;
        }
        let end = runner.spent + time;
        for _ in 0..count.max(1) {
            self.take_one(runner, gated, false)?;
            if runner.spent >= end || !runner.wants_more(method) {
                break;
            }
        }
        Ok(())
    }

    /// With `was_loaded`, the load has just gone through the caches.
    fn take_one(
        &self,
        runner: &mut Runner<'_, '_>,
        gated: bool,
        was_loaded: bool,
    ) -> Result<(), Failure> {
        let began = Instant::now();
        // The witness goes through the caches too, and meanwhile the CPU's workers fall asleep.
        let is_brief = (runner.timings().last()).is_some_and(|last| last.wall < LONGEST_DISTURBED);
        if self.flush.is_none() && (was_loaded || (runner.witness.is_some() && is_brief)) {
            runner.call.rewind()?;
            (runner.call.enqueue)()?;
        }
        runner.call.rewind()?;
        let mut spent = began.elapsed();
        if let Some(witness) = runner.witness {
            witness.borrow_mut().before_run(self.method.cache)?;
        }
        let began = Instant::now();
        if let Some(flush) = self.flush {
            self.device.run(flush)?;
            // The flush has woken our workers. They would crowd a peer's, or give ours a head start.
            if self.device.info().kind == DeviceKind::Cpu {
                threads::outlast_own_workers();
            }
        }
        let timing = self.device.timed(gated, &mut runner.call.enqueue)?;
        spent += began.elapsed();
        self.sensors.into_iter().for_each(|it| runner.sense(it));
        if let Some(witness) = runner.witness {
            witness.borrow_mut().after_run()?;
        }
        runner.timings.iter_mut().for_each(|all| all.push(timing));
        runner.spent += spent;
        Ok(())
    }
}
