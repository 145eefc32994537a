//! The child's part in checking a user's kernel.

use crosskern_check::{Check, CheckError, Description, Findings, Progress, Tuning};
use crosskern_core::{Error, Executor};
use crosskern_harness::Cache;
use crosskern_ops::Planner;
use serde::{Deserialize, Serialize};

use super::Doing;

/// A kernel to judge and, if it is right, to time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct CheckTask {
    pub description: Description,
    /// The tuning candidates that killed an earlier child, and how.
    pub left_out: Vec<(Tuning, String)>,
    pub cache: Cache,
    pub round: u32,
    /// Whether only the row is wanted, and not the reasons for its speed.
    pub for_suite: bool,
}

/// Why a kernel has no findings.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Setback {
    Input(String),
    /// The driver failed, which is how a GPU tells of a crash.
    Driver(String),
    /// Compiling passed the cap on memory, and the child has ended.
    OverCap(String),
    /// There is too little memory for the arrays and what judges them.
    Memory(String),
    Other(String),
}

impl Setback {
    pub fn into_reason(self) -> String {
        let (Self::Input(reason)
        | Self::Driver(reason)
        | Self::OverCap(reason)
        | Self::Memory(reason)
        | Self::Other(reason)) = self;
        reason
    }
}

impl From<CheckError> for Setback {
    fn from(error: CheckError) -> Self {
        let reason = error.to_string();
        match error {
            CheckError::Device(Error::Driver { .. }) => Self::Driver(reason),
            CheckError::Device(Error::OutOfMemory { .. }) => Self::Memory(reason),
            _ if error.is_input() => Self::Input(reason),
            _ => Self::Other(reason),
        }
    }
}

pub fn check(
    device: &dyn Executor,
    planner: &Planner,
    task: CheckTask,
    report: &mut dyn FnMut(Doing),
) -> Result<Findings, Setback> {
    let mut check = Check {
        left_out: task.left_out,
        brief: task.for_suite,
        one_size: task.round > 0,
        ..Check::default()
    };
    check.method.seed += u64::from(task.round);
    check.method.cache = task.cache;
    let mut progress = |progress: &Progress| {
        report(Doing {
            check: Some(progress.clone()),
            ..Doing::new(progress, Vec::new())
        });
    };
    // SAFETY: none can be given for a user's kernel. This process exists to take the damage, and
    // its parent expects it to die.
    Ok(unsafe { check.run(device, planner, &task.description, &mut progress) }?)
}
