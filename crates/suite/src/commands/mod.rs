//! Runs two of the user's commands in turns, until their rows can be compared.

mod checkout;
mod descendants;
mod inbox;
mod shell;
mod side;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use crosskern_report::{Cache, ChangeKind, CompareOptions, Comparison, Run};

use crate::bench::old_path;
use crate::event::Observer;
use crate::interrupt::{self, Hold};
use crate::{Destination, Event, Failure, machine};
use checkout::Checkout;
use shell::Shell;
use side::Side;

/// Fewer rounds show too little of their own noise.
const FEWEST_ROUNDS: u32 = 3;
/// An interval that this many rounds leave open lies on the threshold.
const MOST_ROUNDS: u32 = 200;

/// What the old side runs.
#[derive(Clone, Debug)]
pub enum Old {
    /// Another command line.
    Command(String),
    /// The same one, in a checkout of this git revision.
    Revision(String),
}

/// What `crosskern compare --run` is asked for.
#[derive(Clone, Debug)]
pub struct Commands {
    /// The old side.
    pub old: Old,
    /// The command line of the new side.
    pub new: String,
    /// A file that each command writes, relative to where it runs.
    pub results: Option<PathBuf>,
    /// How many rounds there are; by default, as many as the verdicts need.
    pub rounds: Option<u32>,
    /// Without `rounds`, none starts that would end later than this after the first, which may build.
    pub time_cap: Duration,
    /// How long one run of a command may take.
    pub timeout: Duration,
    /// The new side's run file, if the two are wanted.
    pub out: Option<PathBuf>,
}

/// The rounds of two commands.
#[derive(Debug)]
pub struct Paired {
    /// The old command's rows.
    pub old: Run,
    /// The new command's.
    pub new: Run,
    /// Why the rounds ended early, or a file was not written.
    pub failures: Vec<Failure>,
}

impl Commands {
    /// The run files that it writes: the old one and the new.
    pub fn files(&self) -> Vec<PathBuf> {
        self.out
            .iter()
            .flat_map(|it| [old_path(it), it.clone()])
            .collect()
    }

    /// `options` say which verdicts are settled. An error means that nothing ran, or that the rounds were interrupted.
    pub fn run(
        &self,
        options: &CompareOptions,
        observer: &mut Observer<'_>,
    ) -> Result<Paired, Failure> {
        let _hold = Hold::new();
        for file in &self.files() {
            Destination::new(file, "--out").spare("the file of --results", &self.results)?;
            Destination::new(file, "--out").check()?;
        }
        let here = |line: &String| Shell {
            line: line.clone(),
            folder: ".".into(),
            variables: Vec::new(),
            removed: Vec::new(),
        };
        let (old, checkout) = match &self.old {
            Old::Command(line) => (here(line), None),
            Old::Revision(name) => {
                observer(Event::Activity(&format!("checking {name} out")));
                let mut checkout = Checkout::new(name)?;
                let shell = checkout.shell(&self.new)?;
                checkout
                    .notices
                    .iter()
                    .for_each(|it| observer(Event::Notice(it)));
                (shell, Some(checkout))
            }
        };
        let blank = machine::run_of_host();
        let mut sides = [("old", old), ("new", here(&self.new))].map(|(name, shell)| {
            let mut run = blank.clone();
            // Our own build and variables have no part in these times.
            run.method = crosskern_report::Method {
                command: Some(shell.line.clone()),
                cache: Cache::Hot,
                ..Default::default()
            };
            Side {
                name,
                shell,
                run,
                results: self.results.as_deref(),
                timeout: self.timeout,
                is_timed_whole: false,
            }
        });
        let [old, new] = &mut sides;
        old.run.id += "-old";
        new.run.paired_with = Some(old.run.id.clone());
        if let Some(checkout) = &checkout {
            (old.run.revision, new.run.revision) =
                (Some(checkout.commit.clone()), checkout::own_revision());
        }

        let ended = interrupt::catch(|| self.alternate(&mut sides, options, observer));
        let [mut old, mut new] = sides.map(|it| it.run);
        let mut failures = Vec::from_iter(ended.clone().and_then(Result::err));
        if checkout.is_some()
            && old.has_failures()
            && old.method.rounds == 1
            && new.results.is_empty()
        {
            observer(Event::Notice(
                "the old side has only the files that git tracks, so the command must build what it runs",
            ));
        }
        let is_complete = ended.is_some() && failures.is_empty();
        for run in [&mut old, &mut new] {
            run.complete = is_complete;
            run.devices
                .iter_mut()
                .filter(|it| it.backend == "host")
                .for_each(|it| it.name.clone_from(&blank.machine.cpu));
        }
        for (file, run) in self
            .files()
            .iter()
            .zip([&old, &new])
            .filter(|_| !old.results.is_empty())
        {
            failures.extend(Destination::new(file, "--out").write_run(run).err());
        }
        ended
            .map(|_| Paired { old, new, failures })
            .ok_or_else(|| Failure::Failed("the comparison was interrupted".into()))
    }

    fn alternate(
        &self,
        sides: &mut [Side<'_>; 2],
        options: &CompareOptions,
        observer: &mut Observer<'_>,
    ) -> Result<(), Failure> {
        let (mut since, mut look) = (Instant::now(), FEWEST_ROUNDS);
        for round in 0..self.rounds.unwrap_or(MOST_ROUNDS) {
            let (began, done) = (Instant::now(), round + 1);
            observer(Event::Planned(self.rounds.unwrap_or(look) as usize));
            // Whoever goes second finds the machine in another state.
            for turn in [round % 2, 1 - round % 2] {
                let side = &mut sides[turn as usize];
                observer(Event::Activity(&format!(
                    "round {done} of the {} command",
                    side.name
                )));
                side.measure(round)?;
            }
            observer(Event::Step);
            if round == 0 {
                since = Instant::now();
                agree(sides, observer)?;
            }
            // More rounds would not help runs that have no row in common.
            let Ok(comparison) = (round == 0 || done == look)
                .then(|| Comparison::new(&sides[0].run, &sides[1].run, options))
                .transpose()
            else {
                return Ok(());
            };
            if self.rounds.is_some() {
                continue;
            }
            if let Some(Comparison { changes, .. }) = comparison.filter(|_| done == look) {
                let open = changes.iter().filter(|it| {
                    it.is_open()
                        || (it.verdict == ChangeKind::Inconclusive && it.interval.is_some())
                });
                match open.count() {
                    0 => return Ok(()),
                    open => observer(Event::Notice(&format!(
                        "{open} of {} verdicts are open after {done} rounds",
                        changes.len()
                    ))),
                }
                // Each look is a chance of a false alarm, so they grow rarer.
                look += (look / 4).max(1);
            }
            if round > 0 && since.elapsed() + began.elapsed() > self.time_cap {
                observer(Event::Notice(&format!(
                    "the time cap ends the comparison after {done} rounds; --time-cap allows more"
                )));
                break;
            }
        }
        Ok(())
    }
}

/// Refuses sides of which only one gives results, and tells if neither does.
fn agree(sides: &[Side<'_>; 2], observer: &mut Observer<'_>) -> Result<(), Failure> {
    match sides
        .iter()
        .filter(|it| it.is_timed_whole)
        .collect::<Vec<_>>()[..]
    {
        [] => {}
        [silent] => {
            return Err(Failure::Failed(format!(
                "the {} command gave no results, though the other did",
                silent.name
            )));
        }
        _ => observer(Event::Notice(
            "the commands give no results, so their whole processes are timed; --results names a file of JSON that they write",
        )),
    }
    Ok(())
}
