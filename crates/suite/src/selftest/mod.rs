//! Runs the conformance cases on each device, in several child processes side by side.

mod report;
mod worker;

use std::collections::VecDeque;
use std::num::NonZero;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use crosskern_harness::conformance::{Demand, cases};
use crosskern_harness::soak;

use crate::event::Observer;
use crate::{CaseResult, Event, Failure, Launcher, Survey, interrupt};
pub use report::SelftestReport;
use worker::{News, Queue, Worker};

/// A child's context, and the operands and the flush of its largest case, fit in this much.
const MEMORY_PER_JOB: u64 = 2 << 30;

/// The conformance cases to run.
#[derive(Clone, Debug)]
pub struct Selftest {
    cases: Vec<(String, Demand)>,
    /// A case that takes longer has hung, and fails.
    pub timeout: Duration,
    /// How many cases run at once. By default there is one for each core, as far as the devices'
    /// memory allows.
    pub jobs: Option<NonZero<usize>>,
}

/// How many cases ended in each way on one device.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// The cases that passed.
    pub passed: usize,
    /// The names of those that failed.
    pub failed: Vec<String>,
    /// Those that do not apply to the device.
    pub skipped: usize,
}

impl Selftest {
    /// The cases with `filter` in their name, or the soak if `filter` is its name. None is an error
    /// that lists the groups of cases.
    pub fn new(filter: &str) -> Result<Self, Failure> {
        let cases = cases();
        let all = cases.iter().map(|case| case.name());
        let wanted = cases.iter().filter(|case| case.name().contains(filter));
        let wanted: Vec<_> = match filter {
            soak::NAME => vec![(filter.into(), Demand::WholeDevice)],
            _ => wanted.map(|it| (it.name().into(), it.demand())).collect(),
        };
        if wanted.is_empty() {
            let mut groups: Vec<_> = all.filter_map(|name| name.split("::").next()).collect();
            groups.sort_unstable();
            groups.dedup();
            return Err(Failure::Usage(format!(
                "no case has `{filter}` in its name; names start with {}, and `{}` runs alone",
                groups.join(", "),
                soak::NAME
            )));
        }
        Ok(Self {
            cases: wanted,
            timeout: Duration::from_secs(300),
            jobs: None,
        })
    }

    /// The names of the cases.
    pub fn names(&self) -> Vec<&str> {
        self.cases.iter().map(|case| case.0.as_str()).collect()
    }

    /// Runs the cases on each selected device. The results are in the devices' order; a device that
    /// does not open has the reason.
    pub fn run(
        &self,
        launcher: &Launcher,
        survey: &Survey,
        observer: &mut Observer<'_>,
    ) -> Vec<Result<Tally, Failure>> {
        let devices = &survey.selected;
        observer(Event::Planned(self.cases.len() * devices.len()));
        // The children share the kernels that they compile, even where the user's cache is off.
        let mut launcher = launcher.clone();
        let cache = crosskern_disk::root().is_none().then(tempfile::tempdir);
        if let Some(Ok(folder)) = &cache {
            let folder = folder.path().display().to_string();
            launcher.variables.push((crosskern_disk::VARIABLE, folder));
        }
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let room = devices
            .iter()
            .map(|it| it.record.memory_bytes / MEMORY_PER_JOB);
        let most = room.fold(cores as u64, u64::min).max(1) as usize;
        let mut cases = Vec::from_iter(&self.cases);
        cases.sort_by_key(|case| case.1);
        let shared = cases.partition_point(|case| case.1 != Demand::WholeDevice);

        let mut tallies = vec![Ok(Tally::default()); devices.len()];
        let jobs = self.jobs.map_or(most, NonZero::get);
        for (cases, jobs) in [(&cases[..shared], jobs), (&cases[shared..], 1)] {
            let names = VecDeque::from_iter(cases.iter().map(|case| case.0.as_str()));
            let of_device =
                |tally: &Result<_, _>| tally.as_ref().map(|_| names.clone()).unwrap_or_default();
            let worker = Worker {
                launcher: &launcher,
                queue: &Queue::new(tallies.iter().map(of_device).collect()),
                timeout: self.timeout,
                devices,
            };
            let (sender, received) = mpsc::channel();
            thread::scope(|scope| {
                for job in 0..jobs.min(cases.len() * devices.len()) {
                    let sender = sender.clone();
                    scope.spawn(move || {
                        interrupt::catch(|| worker.work(job % devices.len(), &sender))
                    });
                }
                drop(sender);
                for (device, news) in received {
                    note(
                        &devices[device].record.id,
                        news,
                        &mut tallies[device],
                        observer,
                    );
                }
            });
            interrupt::check();
        }
        let blamed = |tally: Result<Tally, Failure>| tally.map_err(|failure| survey.blame(failure));
        tallies.into_iter().map(blamed).collect()
    }
}

/// Counts a worker's `news` in the `tally` of its device, and passes it on.
fn note(
    device: &str,
    news: News<'_>,
    tally: &mut Result<Tally, Failure>,
    observer: &mut Observer<'_>,
) {
    match news {
        News::Started(name) => observer(Event::Activity(&format!("{device} {name}"))),
        News::Notice(text) => observer(Event::Notice(&text)),
        News::Unopened(failure) => {
            if let Ok(Tally { failed, .. }) = tally {
                *tally = Err(match failed.last() {
                    Some(case) => Failure::Failed(format!("after {case} failed, {failure}")),
                    None => failure,
                });
            }
        }
        News::Ended(name, verdict, elapsed) => {
            match (tally, &verdict) {
                (Ok(tally), CaseResult::Passed) => tally.passed += 1,
                (Ok(tally), CaseResult::Skipped(_)) => tally.skipped += 1,
                (Ok(tally), CaseResult::Failed(_)) => tally.failed.push(name.into()),
                (Err(_), _) => {}
            }
            observer(Event::Case {
                device,
                name,
                verdict: &verdict,
                elapsed,
            });
            observer(Event::Step);
        }
    }
}
