//! The requests and replies that concern a user's kernel.

use crosskern_check::{CheckError, Description, Sizes, Tuning};
use crosskern_core::Error;
use crosskern_report::Cache;
use serde::{Deserialize, Serialize};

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
    /// As in `Check`.
    #[serde(skip_serializing_if = "Sizes::is_empty")]
    pub free_sizes: Sizes,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub verify_only: bool,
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

/// Plain launches of a kernel, for a sanitizer to watch.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WatchTask {
    pub description: Description,
    pub tuning: Tuning,
    /// Sizes at which the kernel is known or likely to fail.
    pub suspect: Option<Sizes>,
    /// The largest sizes at which it was right, which may be beyond those asked for.
    pub largest: Sizes,
    pub reach: Reach,
}

/// The largest launch that is made.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Reach {
    pub multiplications: f64,
    /// Of all the arrays.
    pub bytes: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Watched {
    Done,
    /// These sizes, the least that span several tiles, are beyond reach.
    TooLarge(Sizes),
}
