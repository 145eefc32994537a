//! Cold and hot samples.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The state of the device's caches when a sample starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cache {
    /// They hold none of the operands.
    #[default]
    Cold,
    /// They hold what the run before left there.
    Hot,
}

impl fmt::Display for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Cold => "cold",
            Self::Hot => "hot",
        })
    }
}
