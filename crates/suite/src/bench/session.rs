//! A run from its first round to its files and its comparison.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crosskern_report::{Clock, CompareOptions, Comparison, Row, Run};

use super::baseline::step_of;
use super::host::Reserved;
use super::plan::Rounds;
use super::side::{Pace, Side};
use super::state::State;
use crate::event::Observer;
use crate::interrupt::{self, Hold};
use crate::trace::{self, Traced};
use crate::{Event, Failure, Survey};

/// The time that one workload on one device may take in the rounds that settle verdicts.
const SETTLING_TIME: Duration = Duration::from_secs(90);

/// A run that is ready to start or to go on.
pub struct Session {
    pub(super) state: State,
    pub(super) survey: Survey,
    pub(super) new: Side,
    /// The program that takes turns with this one.
    pub(super) old: Option<Side>,
    /// The baseline as it was before the run.
    pub(super) saved: Option<Run>,
    pub(super) trace: Option<PathBuf>,
    pub(super) traces: Vec<Traced>,
    pub(super) failures: Vec<Failure>,
    /// What the rounds beyond the least have taken, by the device's place and the step.
    pub(super) settling: HashMap<(usize, String), Duration>,
    /// The files that the run is made from.
    pub(super) inputs: Vec<PathBuf>,
    /// What to tell the user before the first round.
    pub(super) notices: Vec<String>,
    pub(super) reserved: Option<Reserved>,
    pub(super) pace: Pace,
    /// Whether the user knows that the run file is behind.
    pub(super) has_warned: bool,
    /// Up to when the time spent is counted in the state.
    counted: Instant,
}

/// A run that has ended.
#[derive(Debug)]
pub struct Finished {
    /// The results.
    pub run: Run,
    /// The run file.
    pub path: PathBuf,
    /// Whether the run files hold all results. If not, one of the `failures` says why.
    pub is_written: bool,
    /// What to compare them with: the other program's, or those of the baseline that were asked for.
    pub old: Option<Run>,
    /// The other program's run file.
    pub old_path: Option<PathBuf>,
    /// The baseline that was saved.
    pub saved_path: Option<PathBuf>,
    /// The summaries of the trace, if one was written.
    pub trace_summary: Option<String>,
    /// Why a device did not open, or why a file is not up to date.
    pub failures: Vec<Failure>,
}

impl Session {
    pub(super) fn new(
        state: State,
        survey: Survey,
        new: Side,
        old: Option<Side>,
        saved: Option<Run>,
    ) -> Self {
        let programs = old.iter().chain([&new]).map(|it| it.launcher.program());
        Self {
            inputs: programs.map(PathBuf::from).collect(),
            notices: Vec::new(),
            reserved: None,
            has_warned: false,
            state,
            survey,
            new,
            old,
            saved,
            trace: None,
            traces: Vec::new(),
            failures: Vec::new(),
            settling: HashMap::new(),
            pace: Pace::new(),
            counted: Instant::now(),
        }
    }

    /// The [`command`](crate::Bench::command) that the run began with.
    pub fn command(&self) -> &[String] {
        &self.state.command
    }

    /// Measures. `options` say which verdicts are open, and so need more rounds. An error means
    /// that nothing was measured, or that the run was interrupted.
    pub fn run(
        mut self,
        options: &CompareOptions,
        observer: &mut Observer<'_>,
    ) -> Result<Finished, Failure> {
        let _hold = Hold::new();
        self.begin_files()?;
        self.notices
            .iter()
            .for_each(|it| observer(Event::Notice(it)));
        if interrupt::catch(|| self.measure(options, observer)).is_some() {
            return Ok(self.finish(observer));
        }
        observer(Event::Notice(&self.keep_finished_rows()));
        Err(Failure::Failed("the run was interrupted".into()))
    }

    fn measure(&mut self, options: &CompareOptions, observer: &mut Observer<'_>) {
        let plan = self.state.plan.clone();
        let mut done = 0;
        loop {
            let steps = self.steps(&plan);
            let count: usize = steps.iter().map(|it| it.count()).sum();
            let certain = plan.rounds.least.saturating_sub(self.state.round).max(1);
            observer(Event::Planned(done + count * certain as usize));
            done += count;
            for (place, steps) in steps.iter().enumerate() {
                self.take_turn(&plan, place, steps, observer);
            }
            if !self.advance(options) {
                return;
            }
        }
    }

    /// Goes on to the next round, if there is to be one.
    fn advance(&mut self, options: &CompareOptions) -> bool {
        self.count_time();
        let (rounds, next) = (self.state.plan.rounds, self.state.round + 1);
        if next == rounds.least {
            self.state.spent_on_least = self.state.spent;
        }
        let has_samples = (self.new.run.results.iter()).any(|row| row.measurement().is_some());
        if !has_samples || !rounds.allow(next, self.state.spent, self.state.spent_on_least) {
            return false;
        }
        let only = match &self.old {
            _ if next < rounds.least => None,
            Some(old) => Some(self.unsettled(&old.run, options)),
            None => (next >= Rounds::STEADY).then(|| self.noisy()),
        };
        if only.as_ref().is_some_and(HashSet::is_empty) {
            return false;
        }
        self.state.only = only;
        self.state.round = next;
        for side in self.old.iter_mut().chain([&mut self.new]) {
            side.run.method.rounds = rounds.least.max(next + 1);
        }
        true
    }

    /// The steps with a row that the host's processor runs or times.
    fn noisy(&self) -> HashSet<(usize, String)> {
        let noisy = |row: &Row| {
            let devices = &self.survey.selected;
            let place = devices.iter().position(|it| it.record.id == row.device)?;
            let on_host = row.measurement()?.clock == Clock::Host || devices[place].is_cpu();
            (on_host && !row.is_peer()).then(|| (place, step_of(row)))
        };
        self.new.run.results.iter().filter_map(noisy).collect()
    }

    /// The steps with an inconclusive row that have time left.
    fn unsettled(&self, old: &Run, options: &CompareOptions) -> HashSet<(usize, String)> {
        let new = &self.new.run;
        let Ok(comparison) = Comparison::new(old, new, options) else {
            return HashSet::new();
        };
        let changes = comparison.changes.iter();
        let (rounds, done) = (self.state.plan.rounds, self.state.round + 1);
        let open = changes.filter(|change| {
            let could_settle = |interval| rounds.could_settle(done, interval, change.threshold);
            change.is_open() && change.interval.is_some_and(could_settle)
        });
        let steps = open.filter_map(|change| {
            let id = change.new_device.as_deref()?;
            let row = new.row(&change.workload, id, &change.variant)?;
            let place = new.devices.iter().position(|it| it.id == id)?;
            row.measurement().map(|_| (place, step_of(row)))
        });
        let has_time = |step: &_| self.settling.get(step).is_none_or(|&it| it < SETTLING_TIME);
        steps.filter(has_time).collect()
    }

    pub(super) fn count_time(&mut self) {
        self.state.spent += mem::replace(&mut self.counted, Instant::now()).elapsed();
    }

    fn finish(mut self, observer: &mut Observer<'_>) -> Finished {
        for side in self.old.iter_mut().chain([&mut self.new]) {
            side.run.complete = true;
        }
        let unwritten = self.write().err();
        let is_written = unwritten.is_none();
        self.failures.extend(unwritten);
        let saved_path = self.save_baseline(observer);
        let traced = (self.trace.as_deref()).map(|path| trace::write(path, &self.traces));
        let trace_summary = traced.and_then(|it| it.map_err(|e| self.failures.push(e)).ok());
        let asked = self.asked_of_baseline();
        if self.saved.is_some() && asked.is_none() {
            observer(Event::Notice(
                "nothing is compared, as the baseline had none of these workloads on these devices",
            ));
        }
        let (old, old_path) = self.old.map(|side| (side.run, side.path)).unzip();
        Finished {
            run: self.new.run,
            path: self.new.path,
            is_written,
            old: old.or(asked),
            old_path,
            saved_path,
            trace_summary,
            failures: self.failures,
        }
    }

    /// The baseline's rows that this run measures again, if there are any.
    fn asked_of_baseline(&self) -> Option<Run> {
        let (baseline, saved) = self.state.baseline.as_ref().zip(self.saved.as_ref())?;
        let asked = baseline.asked(saved, &self.state.plan, &self.new.run.devices);
        (!asked.results.is_empty()).then_some(asked)
    }

    fn save_baseline(&mut self, observer: &mut Observer<'_>) -> Option<PathBuf> {
        let baseline = self.state.baseline.as_mut().filter(|it| it.is_saved())?;
        if !self.failures.is_empty() {
            observer(Event::Notice(
                "the baseline is not saved, as the run failed",
            ));
            return None;
        }
        let saved = baseline.save(&self.new.run, &self.survey);
        let kept = saved.map_err(|failure| self.failures.push(failure)).ok()?;
        if kept > 0 {
            observer(Event::Notice(&format!(
                "the baseline keeps the rows that this run did not measure ({kept}); --replace-all drops them"
            )));
        }
        Some(baseline.path.clone())
    }
}
