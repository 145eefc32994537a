//! Runs one check in a child, and in another for each tuning candidate that kills one.

use std::fmt;
use std::time::Duration;

use crosskern_check::{Findings, Progress, Stage};

use crate::event::Observer;
use crate::process::{Death, Heard};
use crate::protocol::{CheckTask, Request, Setback};
use crate::{Event, Failure, Launcher, Listed};

/// How many of the lines that a kernel or its driver prints are passed on.
const MOST_LINES: usize = 10;

/// What Rust, LLVM, C++ and the drivers say when the host has no more memory for them.
const OUT_OF_MEMORY: [&str; 5] = [
    "memory allocation of ",
    "LLVM ERROR: out of memory",
    "std::bad_alloc",
    "CL_OUT_OF_HOST_MEMORY",
    "Cannot allocate memory",
];

/// The place and the patience for a check.
pub(crate) struct Trial<'a> {
    pub launcher: &'a Launcher,
    pub device: &'a Listed,
    pub timeout: Duration,
}

/// How a check ended.
#[derive(Debug)]
pub(crate) enum Ending {
    Judged(Box<Findings>),
    Died(Casualty),
    /// The kernel was not at fault, or never ran.
    Refused(Failure),
}

/// A crash or a hang.
#[derive(Debug)]
pub(crate) struct Casualty {
    pub has_hung: bool,
    how: String,
    pub during: Option<Progress>,
}

impl Trial<'_> {
    pub fn run(&self, mut task: CheckTask, observer: &mut Observer<'_>) -> Ending {
        loop {
            let casualty = match self.attempt(&task, observer) {
                Ending::Died(casualty) => casualty,
                other => return other,
            };
            let during = casualty.during.as_ref();
            if during.is_some_and(|it| it.stage == Stage::Reference) {
                let reason = format!("crosskern's own kernels failed, not yours: {casualty}");
                return Ending::Refused(Failure::Failed(reason));
            }
            let is_new = |candidate: &_| task.left_out.iter().all(|it| it.0 != *candidate);
            let candidate = during.and_then(|it| it.candidate.clone()).filter(is_new);
            let Some(candidate) = candidate else {
                return Ending::Died(casualty);
            };
            observer(Event::Notice(&format!(
                "{candidate} is left out: {casualty}"
            )));
            task.left_out.push((candidate, casualty.how));
        }
    }

    fn attempt(&self, task: &CheckTask, observer: &mut Observer<'_>) -> Ending {
        let id = &self.device.record.id;
        let mut launcher = self.launcher.grouped();
        if self.device.record.backend == "opencl" && !task.for_suite {
            // NVIDIA's compiler tells a kernel's registers only when its cache misses.
            launcher.variables.push(("CUDA_CACHE_DISABLE", "1".into()));
        }
        let mut child = match launcher.open(id, observer) {
            Ok(child) => child,
            Err(failure) => return Ending::Refused(failure),
        };
        let (mut during, mut lines, mut complaint) = (None, 0, None);
        let mut listener = |heard: Heard<'_>| match heard {
            Heard::Chatter(line) if tells_of_no_memory(line) => complaint = Some(line.to_owned()),
            Heard::Progress(doing) => {
                observer(Event::Activity(&format!("{id} {}", doing.stage)));
                during.clone_from(&doing.check);
            }
            chatter if lines < MOST_LINES => {
                lines += 1;
                Heard::relay(id, observer)(chatter);
            }
            Heard::Chatter(_) if lines == MOST_LINES => {
                lines += 1;
                observer(Event::Notice(&format!(
                    "{id} printed more, which is not shown"
                )));
            }
            Heard::Chatter(_) => {}
        };
        let request = Request::Check(Box::new(task.clone()));
        let reply = child.ask(&request, self.timeout, &mut listener);
        if matches!(reply, Err(Death::Ended(_))) && child.was_killed() {
            complaint =
                Some("the system killed its process, as it does when memory runs out".into());
        }
        let is_tuning = during.as_ref().is_some_and(|it| it.candidate.is_some());
        let starved = |why: String| {
            Ending::Refused(Failure::Usage(format!(
                "crosskern ran out of memory, which is no fault of the kernel: {why}; use a smaller \
                 --size or smaller arrays, or free some memory"
            )))
        };
        let (has_hung, how) = match reply {
            Ok(Err(Setback::Memory(reason))) => return starved(reason),
            Ok(Err(Setback::Driver(reason))) if tells_of_no_memory(&reason) => {
                return starved(reason);
            }
            Err(Death::Ended(_)) if let Some(complaint) = complaint => return starved(complaint),
            // It costs only that candidate.
            Ok(Err(Setback::OverCap(reason))) if is_tuning => (false, reason),
            Ok(Ok(findings)) => return Ending::Judged(findings),
            Ok(Err(Setback::Input(reason) | Setback::OverCap(reason))) => {
                return Ending::Refused(Failure::Usage(reason));
            }
            Ok(Err(Setback::Other(reason))) => return Ending::Refused(Failure::Failed(reason)),
            Ok(Err(Setback::Driver(reason))) => (false, format!("it crashed: {reason}")),
            Err(death @ Death::Ended(_)) => (false, format!("it crashed: {death}")),
            Err(Death::Hung(time)) => (
                true,
                format!("it did not end within {} s", time.as_secs_f64()),
            ),
        };
        Ending::Died(Casualty {
            has_hung,
            how,
            during,
        })
    }
}

fn tells_of_no_memory(text: &str) -> bool {
    OUT_OF_MEMORY.iter().any(|sign| text.contains(sign))
}

impl Casualty {
    pub fn headline(&self) -> &'static str {
        if self.has_hung {
            "TIMED OUT"
        } else {
            "CRASHED"
        }
    }
}

impl fmt::Display for Casualty {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(progress) = &self.during {
            write!(f, "while {progress}, ")?;
        }
        f.write_str(&self.how)?;
        match self.has_hung {
            true => f.write_str(
                "; look for an endless loop or a barrier that not all reach, or raise --timeout",
            ),
            false => Ok(()),
        }
    }
}
