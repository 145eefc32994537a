//! One program's share of a run: its devices, its rows and their file.

use std::path::{Path, PathBuf};
use std::time::Instant;

use crosskern_report::{Device, Method, Run, counterparts};

use super::row_set::is_same;
use crate::survey::{self, Foreign};
use crate::{Destination, Failure, Launcher, Listed};

/// Up to this many rows, the file is written after every workload.
const FEW_ROWS: usize = 200;
/// Beyond, a write waits for this many times the duration of the one before.
const WORK_PER_WRITE: u32 = 20;

pub struct Side {
    pub launcher: Launcher,
    /// The run's devices as this program lists them, where it has them.
    pub devices: Vec<Option<Listed>>,
    pub run: Run,
    pub path: PathBuf,
}

/// Keeps the writes of a large run to a fixed share of its time.
pub struct Pace(Instant);

impl Side {
    /// The side of another program, which measures what `new` does. It has no path yet.
    pub fn old(launcher: Launcher, new: &Run) -> Result<Self, Failure> {
        let Foreign { found, program } = survey::foreign(&launcher, &new.devices)?;
        let listed = found.iter().flat_map(|it| it.devices.iter().flatten());
        let records: Vec<_> = listed.clone().map(|it| it.record.clone()).collect();
        let twin = |(ours, theirs): (&Device, Option<Device>)| {
            // Rounds form pairs only on one card, so another of its model does not do.
            let id = theirs.filter(|it| is_same(it, ours))?.id;
            listed.clone().find(|it| it.record.id == id).cloned()
        };
        let pairs = new.devices.iter().zip(counterparts(&records, &new.devices));
        let devices: Vec<_> = pairs.map(twin).collect();
        if devices.iter().all(Option::is_none) {
            let ids: Vec<_> = new.devices.iter().map(|it| it.id.as_str()).collect();
            let absences = found.iter().filter_map(|it| it.devices.as_ref().err());
            let absences: String = absences.map(|reason| format!("\n  {reason}")).collect();
            return Err(Failure::Unavailable(format!(
                "{} finds none of {}{absences}",
                launcher.program().display(),
                ids.join(", ")
            )));
        }
        let run = Run {
            id: format!("{}-old", new.id),
            started: new.started.clone(),
            version: program.version,
            revision: program.revision,
            machine: new.machine.clone(),
            drivers: survey::drivers(&found),
            method: Method {
                peers: false,
                traced: false,
                debug_build: program.debug_build,
                environment: program.environment,
                ..new.method.clone()
            },
            devices: devices.iter().flatten().map(|d| d.record.clone()).collect(),
            ..Run::default()
        };
        Ok(Self {
            launcher,
            devices,
            run,
            path: PathBuf::new(),
        })
    }

    pub fn destination(&self) -> Destination<'_> {
        Destination::new(&self.path, "--out")
    }
}

/// `NAME.old.json` for `NAME.json`.
pub fn old_path(new: &Path) -> PathBuf {
    let is_json = |it: &std::ffi::OsStr| it.eq_ignore_ascii_case("json");
    let mut path = match new.extension().is_some_and(is_json) {
        true => new.with_extension("").into_os_string(),
        false => new.into(),
    };
    path.push(".old.json");
    path.into()
}

impl Pace {
    pub fn new() -> Self {
        Self(Instant::now())
    }

    pub fn is_due(&self, run: &Run) -> bool {
        run.results.len() <= FEW_ROWS || Instant::now() >= self.0
    }

    /// Notes that a write which began at `start` has ended.
    pub fn wrote(&mut self, start: Instant) {
        self.0 = Instant::now() + start.elapsed() * WORK_PER_WRITE;
    }
}
