//! Compiles a user's kernels for an architecture that need not be present.

use std::fmt;

use crosskern_check::printable;
use serde::{Deserialize, Serialize};

use super::{KernelCheck, TIMEOUT};
use crate::event::Observer;
use crate::process::Heard;
use crate::protocol::{Request, Setback};
use crate::{Event, Failure, Launcher};

/// One kernel with one choice of its tuning parameters.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Compilation {
    /// Its function.
    pub kernel: String,
    /// The parameters' values, as in `TILE=16,WPT=2`.
    pub tuning: String,
    /// The architecture, as the compiler names it.
    pub target: String,
    /// What it takes, unless it does not compile.
    pub usage: Option<Usage>,
    /// The compiler's errors and warnings.
    pub messages: String,
}

/// What a kernel takes of a compute unit.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Usage {
    /// Registers of a thread; on AMD's GPUs, vector registers.
    pub registers: u64,
    /// Bytes of a thread for registers that were spilled.
    pub spill_bytes: u64,
    /// Those, and the arrays of a thread that are not in registers.
    pub stack_bytes: u64,
    /// Local (shared) memory that a workgroup declares.
    pub local_bytes: u64,
}

impl fmt::Display for Compilation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = if self.usage.is_some() {
            "COMPILES"
        } else {
            "FAILS"
        };
        let with = if self.tuning.is_empty() { "" } else { " with " };
        let mut text = format!(
            "{word:11}{}{with}{} for {}",
            self.kernel, self.tuning, self.target
        );
        if let Some(Usage {
            registers,
            spill_bytes,
            stack_bytes,
            local_bytes,
        }) = self.usage
        {
            text += &format!(
                ": {registers} registers, {spill_bytes} B spilled, {stack_bytes} B of stack, {local_bytes} B of local memory"
            );
        }
        text.extend(self.messages.lines().map(|line| format!("\n  {line}")));
        f.write_str(&printable(&text))
    }
}

impl KernelCheck {
    /// Compiles the kernel that is named, or else each one, with every tuning candidate. Nothing runs.
    pub fn compile_only(
        &self,
        launcher: &Launcher,
        architecture: &str,
        observer: &mut Observer<'_>,
    ) -> Result<Vec<Compilation>, Failure> {
        let mut launcher = launcher.grouped();
        // NVRTC tells a kernel's registers only when the driver's cache misses.
        launcher.variables.push(("CUDA_CACHE_DISABLE", "1".into()));
        let request = Request::Compile {
            description: self.kernel.description.clone().into(),
            architecture: architecture.trim().to_lowercase(),
        };
        let mut listener = |heard: Heard<'_>| match heard {
            Heard::Progress(doing) => observer(Event::Activity(&doing.stage)),
            Heard::Chatter(line) => observer(Event::Notice(line)),
        };
        let reply = launcher
            .start()
            .and_then(|mut it| it.ask(&request, self.timeout.unwrap_or(TIMEOUT), &mut listener));
        match reply
            .map_err(|death| Failure::Failed(format!("the compiler gave no result: {death}")))?
        {
            Ok(all) => Ok(all),
            Err(Setback::Driver(reason)) => Err(Failure::Unavailable(reason)),
            Err(other) => Err(Failure::Usage(other.into_reason())),
        }
    }
}
