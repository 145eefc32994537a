//! Tunes each workload on each device, in child processes.

use std::path::PathBuf;
use std::slice;
use std::time::Duration;

use crosskern_disk::{DiskCache, VARIABLE};
use crosskern_harness::tune::DEFAULT;

use crate::event::Observer;
use crate::interrupt::Hold;
use crate::process::Heard;
use crate::protocol::{Halt, Request, Standing, TuneTask};
use crate::{Event, Failure, Launcher, Survey, TuneRow, Tuned, Work};

/// A candidate that takes this much longer than the whole budget has hung.
const PATIENCE: Duration = Duration::from_secs(120);

/// The cache that winners go to.
#[derive(Clone, Debug)]
pub struct Tuner {
    /// Its folder.
    pub root: PathBuf,
}

impl Tuner {
    /// An error if there is no cache, where winners would be lost with the process.
    pub fn new() -> Result<Self, Failure> {
        let root = crosskern_disk::root().ok_or_else(|| {
            Failure::Usage(format!(
                "the disk cache is off, so no winner could be kept; set {VARIABLE} to a folder"
            ))
        })?;
        Ok(Self { root })
    }

    /// Refuses a cache that takes no winner, before any time goes into a search.
    pub fn check(&self) -> Result<(), Failure> {
        const KEY: &str = "a trial of the folder";
        let (cache, _hold) = (DiskCache::winners(&self.root), Hold::new());
        let tried = cache.write(KEY, &[]).and_then(|()| cache.remove(KEY));
        tried.map_err(|error| self.unwritable(&error.to_string()))
    }

    /// The failure of a command whose winners were lost to `error`.
    pub fn unwritable(&self, error: &str) -> Failure {
        Failure::Usage(format!(
            "cannot write to {}: {error}; set {VARIABLE} to a writable folder with room",
            self.root.display()
        ))
    }

    /// Removes the winners and the compiled kernels of all devices, and counts each. Their measured
    /// speeds go too.
    pub fn clear(&self) -> Result<[usize; 2], Failure> {
        let name = self.root.display();
        let failed = |error| Failure::Usage(format!("cannot clear {name}: {error}"));
        let clear = |cache: DiskCache| cache.clear().map_err(failed);
        let root = &self.root;
        clear(DiskCache::speeds(root))?;
        Ok([
            clear(DiskCache::winners(root))?,
            clear(DiskCache::kernels(root))?,
        ])
    }

    /// Searches for `budget` on each workload of `work` and each selected device.
    pub fn run(
        &self,
        launcher: &Launcher,
        survey: &Survey,
        work: &Work,
        budget: Duration,
        observer: &mut Observer<'_>,
    ) -> Vec<TuneRow> {
        let mut pairs = Vec::new();
        for device in &survey.selected {
            let workloads = work.on(slice::from_ref(device)).into_iter();
            pairs.extend(workloads.map(|it| (device.record.id.clone(), it.to_string())));
        }
        observer(Event::Planned(pairs.len()));
        let row = |(device, workload): (String, String)| {
            let outcome = search(launcher, &device, &workload, budget, observer);
            let row = TuneRow {
                device,
                workload,
                outcome: outcome.map_err(|failure| survey.blame(failure)),
            };
            observer(Event::Tuned(&row));
            observer(Event::Step);
            row
        };
        pairs.into_iter().map(row).collect()
    }
}

/// After a candidate has cost a process, a fresh one searches without it and those that lost.
fn search(
    launcher: &Launcher,
    device: &str,
    workload: &str,
    budget: Duration,
    observer: &mut Observer<'_>,
) -> Result<Option<Tuned>, Failure> {
    let mut skip = Vec::new();
    loop {
        let mut child = launcher.open(device, observer)?;
        let request = Request::Tune(TuneTask {
            workload: workload.into(),
            budget,
            skip: skip.clone(),
        });
        let rejection = |name: &str, why: &str| {
            let why = why.lines().next().unwrap_or_default();
            format!("{device} {workload}: skipped {name}: {why}")
        };
        let mut running = None;
        let mut listener = |heard: Heard<'_>| {
            let Heard::Progress(doing) = heard else {
                return Heard::relay(device, observer)(heard);
            };
            let name = doing.variants.concat();
            let is_running = doing.standing == Some(Standing::Running);
            running = (is_running && name != DEFAULT).then(|| name.clone());
            match &doing.standing {
                Some(Standing::Running) => {
                    observer(Event::Activity(&format!("{device} {workload} {name}")))
                }
                Some(Standing::Faster) | None => {}
                Some(Standing::Slower) => skip.push(name),
                Some(Standing::Rejected(why)) => {
                    observer(Event::Notice(&rejection(&name, why)));
                    skip.push(name);
                }
            }
        };
        let reply = child.ask::<Result<Tuned, Halt>>(&request, budget + PATIENCE, &mut listener);
        let why = match reply {
            Ok(Ok(tuned)) => return Ok(Some(tuned)),
            Ok(Err(halt)) if halt.is_unsupported && running.is_none() => return Ok(None),
            Ok(Err(halt)) => halt.reason,
            Err(death) => death.to_string(),
        };
        let Some(name) = running else {
            return Err(Failure::Failed(why));
        };
        observer(Event::Notice(&rejection(&name, &why)));
        skip.push(name);
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    /// A child in which `a` loses and `b` is fatal, and which ends its search once both are skipped.
    const CHILD: &str = r#"
        say() { echo "@crosskern $1"; }
        at() { say '{"Progress":{"stage":"tuning","standing":"'$1'","variants":["'$2'"]}}'; }
        read -r open; say '{"Reply":{"Ok":null}}'; read -r task
        case "$task" in
        *'["a","b"]'*)
            say '{"Reply":{"Ok":{"default":["d",{"secs":1,"nanos":0}],"tried":2,"is_complete":true}}}';;
        *) at Running a; at Slower a; at Running b; exit 9;;
        esac
    "#;

    #[test]
    fn a_candidate_that_ends_its_process_costs_only_itself() {
        let script = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&script, CHILD).unwrap();
        let launcher = Launcher::new("sh".into(), script.path());
        let mut notices = Vec::new();
        let tuned = search(&launcher, "cpu:0", "w", Duration::ZERO, &mut |event| {
            if let Event::Notice(notice) = event {
                notices.push(notice.to_owned());
            }
        });
        assert!(tuned.unwrap().unwrap().is_complete);
        assert_eq!(notices.len(), 1);
        assert!(notices[0].contains("skipped b: the child process"));
    }
}
