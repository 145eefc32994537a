//! Caps the memory that compiling a user's kernel takes.
//!
//! A limit on address space would not do, since GPU drivers reserve terabytes of it. So while a
//! compiler runs, a thread reads how much the resident memory of this process and of its descendants
//! has grown. Between compilations there is no such thread, so no timing is disturbed.

mod device;

use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

use crosskern_check::COMPILER_MEBIBYTES;
use sysinfo::{Pid, Process, ProcessRefreshKind, ProcessesToUpdate, System};

use crate::Failure;
pub use device::Capped;

const VARIABLE: &str = "CROSSKERN_COMPILER_MEMORY";
const TICK: Duration = Duration::from_millis(20);
/// New descendants are looked for once in this many ticks, since that reads every process.
const TICKS_PER_SEARCH: u32 = 10;
/// The time for a compilation to fail in good order, once its processes have been killed.
const GRACE: Duration = Duration::from_millis(500);

/// The most that a compilation may take.
#[derive(Clone, Copy)]
pub struct Cap {
    mebibytes: u64,
    /// Tells the parent why, and ends this process. A compiler inside it cannot be stopped otherwise.
    give_up: fn(String) -> !,
}

/// The cap in MiB, which the user may set.
pub fn mebibytes() -> Result<u64, Failure> {
    let Some(text) = env::var_os(VARIABLE).filter(|it| !it.is_empty()) else {
        return Ok(COMPILER_MEBIBYTES);
    };
    let text = text.to_string_lossy();
    let number = text.trim().parse().ok().filter(|&it| it > 0);
    number.ok_or_else(|| {
        Failure::Usage(format!(
            "{VARIABLE} takes a number of MiB, such as 4096, not `{text}`"
        ))
    })
}

impl Cap {
    pub fn new(give_up: fn(String) -> !) -> Self {
        // The parent has refused a bad value.
        let mebibytes = mebibytes().unwrap_or(COMPILER_MEBIBYTES);
        Self { mebibytes, give_up }
    }

    /// The result of `compile`, or why it was stopped.
    pub fn around<T>(self, compile: impl FnOnce() -> T) -> Result<T, String> {
        let Some(mut gauge) = Gauge::new() else {
            return Ok(compile());
        };
        let most = gauge
            .bytes()
            .saturating_add(self.mebibytes.saturating_mul(1 << 20));
        let (running, ended) = mpsc::channel();
        thread::scope(|scope| {
            let watcher = scope.spawn(move || self.watch(gauge, most, &ended));
            let result = compile();
            drop(running);
            match watcher.join() {
                Ok(true) => Err(self.refusal()),
                _ => Ok(result),
            }
        })
    }

    /// Whether the cap was passed before the sender of `ended` was dropped.
    fn watch(self, mut gauge: Gauge, most: u64, ended: &Receiver<()>) -> bool {
        let goes_on = |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
        for tick in (1_u32..).take_while(|_| goes_on(TICK)) {
            if tick.is_multiple_of(TICKS_PER_SEARCH) {
                gauge.search();
            }
            if gauge.bytes() > most {
                // nvcc runs as processes of its own. Without them, its temporary files are removed.
                if !gauge.kill_descendants() || goes_on(GRACE) {
                    (self.give_up)(self.refusal());
                }
                return true;
            }
        }
        false
    }

    fn refusal(self) -> String {
        format!(
            "compiling the kernel passed the cap of {} MiB on a compiler's memory; look for macros, \
             templates or inlined calls that multiply, or set {VARIABLE} to more MiB",
            self.mebibytes
        )
    }
}

/// Reads the resident memory of this process and its descendants.
struct Gauge {
    system: System,
    /// This process, then the others.
    family: Vec<Pid>,
}

impl Gauge {
    /// There is none on a system that does not tell of its processes.
    fn new() -> Option<Self> {
        Some(Self {
            system: System::new().ok()?,
            family: vec![Pid::from_u32(std::process::id())],
        })
    }

    fn search(&mut self) {
        let kind = ProcessRefreshKind::nothing().without_tasks();
        (self.system).refresh_processes_specifics(ProcessesToUpdate::All, true, kind);
        self.family.truncate(1);
        let mut next = 0;
        while let Some(&parent) = self.family.get(next) {
            let is_new =
                |it: &&Process| it.parent() == Some(parent) && !self.family.contains(&it.pid());
            let children = self.system.processes().values().filter(is_new);
            self.family
                .extend(Vec::from_iter(children.map(Process::pid)));
            next += 1;
        }
    }

    fn bytes(&mut self) -> u64 {
        let kind = ProcessRefreshKind::nothing().without_tasks().with_memory();
        let family = ProcessesToUpdate::Some(&self.family);
        self.system.refresh_processes_specifics(family, true, kind);
        let family = self.family.iter().filter_map(|&it| self.system.process(it));
        family.map(Process::memory).sum()
    }

    /// Whether there were any.
    fn kill_descendants(&mut self) -> bool {
        self.search();
        let descendants = self.family[1..]
            .iter()
            .filter_map(|&it| self.system.process(it));
        descendants.filter(|it| it.kill()).count() > 0
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    /// nvcc's compilers are its children, and so our grandchildren.
    #[test]
    fn the_memory_of_a_grandchild_counts() {
        let mut shell = Command::new("sh");
        // `tail` holds the line until the input closes.
        shell.args(["-c", "(head -c 60000000 /dev/zero; cat) | tail -n 1"]);
        let mut shell = shell
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .spawn()
            .unwrap();
        let mut gauge = Gauge::new().unwrap();
        let is_seen = (0..3000).any(|_| {
            thread::sleep(TICK);
            gauge.search();
            gauge.family.remove(0);
            let bytes = gauge.bytes();
            gauge.family.insert(0, Pid::from_u32(std::process::id()));
            bytes > 50_000_000
        });
        drop(shell.stdin.take());
        shell.wait().unwrap();
        assert!(is_seen);
    }
}
