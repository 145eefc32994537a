//! One suite of named cases that every device must pass.
#![allow(unused)]

use crosskern_core::{DeviceInfo, Executor, Result};

/// Opens a device, perhaps with lowered limits.
pub type Opener = dyn Fn(DeviceInfo) -> Result<Box<dyn Executor>> + Send + Sync;

/// How a case ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The device did all that was asked.
    Passed,
    /// What went wrong, and where.
    Failed(String),
    /// Why the case does not apply to the device.
    Skipped(String),
}

/// A device under test. It is opened once, at the first case, so that cases share compiled kernels.
pub struct Subject {
    info: DeviceInfo,
}

impl Subject {
    /// The device of `info`, which `open` opens.
    pub fn new(
        info: DeviceInfo,
        open: impl Fn(DeviceInfo) -> Result<Box<dyn Executor>> + Send + Sync + 'static,
    ) -> Self {
        Self { info }
    }
}

/// One named check.
pub struct Case {
    name: String,
}

impl Case {
    /// The name, such as `matmul::primes::f32`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Runs the case. An error or a panic is a failure.
    pub fn run(&self, subject: &Subject) -> Verdict {
        todo!()
    }
}

/// All cases, in the order in which to run them.
pub fn cases() -> Vec<Case> {
    todo!()
}
