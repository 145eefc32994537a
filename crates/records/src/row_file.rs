//! The file in which a user's program hands over one row.

use std::fmt;

use crosskern_core::{Clock, DeviceInfo};
use serde::{Deserialize, Serialize};

use crate::{Cache, Conditions};

/// The variable that names the folder for a program's results.
pub const RESULTS: &str = "CROSSKERN_RESULTS";

/// One row of one process. Without samples, it describes criterion's benchmark of that name.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RowFile {
    /// The row's name.
    pub name: String,
    /// Equal in the rows of one process, which are one round.
    pub process: String,
    /// Where it ran, unless on the host's processor.
    pub device: Option<RowDevice>,
    /// The time of one run in each sample.
    pub samples_s: Vec<f64>,
    /// The clock of the samples.
    pub clock: Clock,
    /// The state of the caches before a sample, if the program says.
    pub cache: Option<Cache>,
    /// What the card's sensors read.
    pub conditions: Option<Conditions>,
    /// The floating-point operations of one run.
    pub flops: f64,
    /// The bytes that it moves.
    pub bytes: f64,
    /// The things of any other kind that it handles.
    pub items: f64,
    /// What the program found of its result.
    pub verdict: Verdict,
}

impl RowFile {
    /// How the name of such a file ends.
    pub const ENDING: &str = ".row.json";
}

/// A device as a program names it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RowDevice {
    /// A selector such as `cuda:0`, or any other name.
    pub id: String,
    /// What matches it across runs.
    pub identity: String,
    /// Its model.
    pub name: String,
    /// As in a run file, or nothing.
    pub kind: String,
}

impl From<&DeviceInfo> for RowDevice {
    fn from(info: &DeviceInfo) -> Self {
        Self {
            id: info.id(),
            identity: info.identity.clone(),
            name: info.name.clone(),
            kind: fmt::from_fn(|out| info.kind.serialize(out)).to_string(),
        }
    }
}

/// What a program's own check found.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// It has made none.
    #[default]
    Unverified,
    /// The result is right.
    Right {
        /// Its relative error, if the check measures one.
        rel_error: Option<f64>,
    },
    /// The result is wrong.
    Wrong {
        /// In what way.
        reason: String,
    },
}
