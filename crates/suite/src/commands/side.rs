//! One of the two commands, and the rows that its rounds have given.

use std::collections::{BTreeSet, HashSet};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use crosskern_report::{Cache, Clock, Device, Measurement, OWN, Outcome, Row, Run, Tags, Work};

use super::inbox::Inbox;
use super::shell::{Ended, Shell};
use crate::Failure;

/// The name of the row that stands for the whole process.
const WHOLE: &str = "command";
/// More samples of one row in one round add nothing to a verdict.
const MOST_SAMPLES: usize = 200;
/// A round that times the process runs it for this long, and a short one at least three times.
const ROUND: Duration = Duration::from_millis(250);
const SHORT: Duration = Duration::from_secs(1);

pub struct Side<'a> {
    /// `old` or `new`.
    pub name: &'static str,
    pub shell: Shell,
    pub run: Run,
    pub results: Option<&'a Path>,
    pub timeout: Duration,
    /// Whether it gives no results, so that its process is timed.
    pub is_timed_whole: bool,
}

/// The rows that were attempted.
fn keys(run: &Run) -> BTreeSet<[String; 3]> {
    let attempted = run
        .results
        .iter()
        .filter(|it| !matches!(it.outcome, Outcome::Skipped(_)));
    attempted
        .map(|it| [&it.workload, &it.device, &it.variant].map(String::clone))
        .collect()
}

/// Keeps samples at even steps through the round.
fn thin(times: &mut Measurement) {
    let all = times.samples_s.len();
    if all > MOST_SAMPLES {
        times.samples_s = (0..MOST_SAMPLES)
            .map(|nth| times.samples_s[nth * all / MOST_SAMPLES])
            .collect();
    }
}

impl Side<'_> {
    /// Adds a round. After an error the rows show what has failed.
    pub fn measure(&mut self, round: u32) -> Result<(), Failure> {
        self.run.method.rounds = round + 1;
        if !self.is_timed_whole {
            self.is_timed_whole = !self.gather(round)?;
        }
        // The run that has shown this has warmed the command up, and may have built it.
        match self.is_timed_whole {
            true => self.time_whole(round),
            false => Ok(()),
        }
    }

    fn start(&self, is_read: bool) -> Result<(Ended, Inbox), Failure> {
        let start = || {
            let inbox = Inbox::new(self.results.map(|it| self.shell.folder.join(it)))?;
            io::Result::Ok((
                self.shell.run(&inbox.variables(), is_read, self.timeout)?,
                inbox,
            ))
        };
        start().map_err(|error| {
            Failure::Failed(format!("cannot run the {} command: {error}", self.name))
        })
    }

    /// Runs the command for its results, and says whether it is one that gives any.
    fn gather(&mut self, round: u32) -> Result<bool, Failure> {
        let (ended, inbox) = self.start(true)?;
        let found = ended
            .printed()
            .map_err(|it| it.to_string())
            .and_then(|it| inbox.collect(&it));
        let (mut latest, mut failure) = (Run::default(), ended.failure.clone());
        let (runs, unreadable) = match found {
            Ok(runs) => (runs, None),
            Err(reason) => (Vec::new(), Some(reason)),
        };
        let has_results = !runs.is_empty();
        let mut seen = HashSet::new();
        for mut run in runs {
            // Two programs of one command may use the same name for different work.
            for row in run.results.iter_mut() {
                let name = row.workload.clone();
                for nth in 2.. {
                    if seen.insert([&row.workload, &row.device, &row.variant].map(String::clone)) {
                        break;
                    }
                    row.workload = format!("{name} ({nth})");
                }
                if let Outcome::Ok(times) = &mut row.outcome {
                    thin(times);
                }
            }
            latest.absorb(run, round);
        }
        let (before, now) = (keys(&self.run), keys(&latest));
        let is_idle = has_results && now.is_empty();
        let reason = unreadable.or(is_idle.then(|| "its results have no row that ran".into()));
        failure = failure.or(reason.map(|reason| Outcome::Error { reason }));
        self.run.absorb(latest, round);
        if let Some(failure) = failure {
            return Err(self.fail(failure, round, &ended));
        }
        let unsteady = Vec::from_iter(before.symmetric_difference(&now).filter(|_| round > 0));
        for key @ [workload, device, variant] in &unsteady {
            let absent_in = if now.contains(*key) { round } else { round + 1 };
            let outcome = Outcome::Error {
                reason: format!("the command did not give it in round {absent_in}"),
            };
            self.run.record(Row {
                device: device.clone(),
                variant: variant.clone(),
                ..row(workload, outcome)
            });
        }
        match unsteady.first() {
            Some([workload, ..]) => Err(Failure::Failed(format!(
                "the {} command gave other rows in round {} than before, such as `{workload}`",
                self.name,
                round + 1
            ))),
            None => Ok(has_results),
        }
    }

    fn time_whole(&mut self, round: u32) -> Result<(), Failure> {
        let (began, mut samples) = (Instant::now(), Vec::new());
        while samples.len() < MOST_SAMPLES
            && (began.elapsed() < ROUND || (samples.len() < 3 && began.elapsed() < SHORT))
        {
            let (ended, _inbox) = self.start(false)?;
            if let Some(failure) = ended.failure.clone() {
                return Err(self.fail(failure, round, &ended));
            }
            samples.push(ended.elapsed.as_secs_f64());
        }
        let times = Measurement {
            clock: Clock::Host,
            cache: Cache::Hot,
            ..Measurement::from_samples(samples, round)
        };
        self.record_whole(Outcome::Ok(times));
        Ok(())
    }

    fn record_whole(&mut self, outcome: Outcome) {
        if self.run.device(&Device::host().id).is_none() {
            self.run.devices.push(Device::host());
        }
        self.run.record(row(WHOLE, outcome));
    }

    fn fail(&mut self, outcome: Outcome, round: u32, ended: &Ended) -> Failure {
        let (side, reason) = (self.name, outcome.reason().unwrap_or_default());
        let message = format!(
            "the {side} command failed in round {}: {reason}{}",
            round + 1,
            ended.last_words()
        );
        self.record_whole(outcome);
        Failure::Failed(message)
    }
}

fn row(name: &str, outcome: Outcome) -> Row {
    Row {
        workload: name.into(),
        device: Device::host().id,
        variant: OWN.into(),
        tags: Tags::default(),
        outcome,
        work: Work::default(),
    }
}
