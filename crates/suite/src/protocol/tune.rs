//! The request and the replies of tuning.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// How a candidate stands.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Standing {
    Running,
    Faster,
    Slower,
    /// It is wrong or did not run, for this reason.
    Rejected(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TuneTask {
    pub workload: String,
    pub budget: Duration,
    pub skip: Vec<String>,
}

/// Why a search did not end.
#[derive(Debug, Serialize, Deserialize)]
pub struct Halt {
    pub reason: String,
    /// Whether the device lacks the workload's type or mode.
    pub is_unsupported: bool,
}

/// What one search found.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tuned {
    /// The configuration that ships, and its time.
    pub default: (String, Duration),
    /// The one that beat it, and its time.
    pub winner: Option<(String, Duration)>,
    /// How many candidates ran.
    pub tried: usize,
    /// Whether the budget sufficed for all.
    pub is_complete: bool,
    /// Why the cache could not be written, if so.
    pub cache_error: Option<String>,
}
