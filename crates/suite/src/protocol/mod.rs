//! The conversation between a command and its child processes.
//!
//! The parent writes one [`Request`] as a line of JSON to the child's standard input. The child
//! answers on its standard output with any number of progress lines and one reply. Drivers print
//! there too, so the child's own lines carry a marker. Between requests the child is idle, and during
//! one the parent is, so neither disturbs a measurement.
//!
//! `bench --against` holds this conversation with any build since the first release. So no name in it
//! changes, a new field has a default, unknown fields and messages are passed over, and another build
//! is sent no new request that it must understand. `tests/cli/against.rs` of the command line pins it.
//!
//! `peers/einsum_peer` answers [`Request::LoadPeer`] and [`Request::Measure`] in the same way.

mod check;
mod devices;
mod tune;

use std::time::Duration;

use crosskern_report::{Cache, Ceilings, Row, Topic};
use serde::{Deserialize, Serialize};

pub(crate) use check::{CheckTask, Reach, Setback, WatchTask, Watched};
pub use devices::Listed;
pub(crate) use devices::{Discovered, Matches, Program};
pub use tune::Tuned;
pub(crate) use tune::{Halt, Standing, TuneTask};

pub(crate) const MARKER: &str = "@crosskern ";

/// What a child is asked to do. All but the first four need an open device.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Request {
    /// The reply is [`Discovered`].
    Discover {
        backend: String,
        selectors: Vec<String>,
    },
    /// The reply is `Result<Vec<Compilation>, Setback>`.
    Compile {
        description: Box<crosskern_check::Description>,
        architecture: String,
    },
    /// For `check/reference.py`, whose reply is `Result<Vec<PathBuf>, String>`.
    Reference(crate::Question),
    /// The reply is `Result<(), Failure>`.
    Open { device: String },
    /// The reply is [`crosskern_report::Ceilings`].
    Ceilings,
    /// The reply is [`crosskern_report::Peer`].
    LoadPeer { variant: String },
    /// The reply is [`Measured`].
    Measure(Task),
    /// The reply is `Result<Vec<usize>, String>`: the sizes that fit the time, or what failed.
    SizeStudy { topic: Topic, time: Duration },
    /// The reply is [`Measured`].
    Study(StudyTask),
    /// The reply is `()`.
    StartTrace,
    /// The reply is `Result<Vec<Traced>, String>`.
    FinishTrace,
    /// The reply is [`CaseResult`](crate::CaseResult).
    Case { name: String },
    /// The reply is `Result<Findings, Setback>`.
    Check(Box<CheckTask>),
    /// The reply is `Result<Watched, Setback>`.
    Watch(Box<WatchTask>),
    /// The reply is `Result<Tuned, Halt>`.
    Tune(TuneTask),
}

/// One workload in several variants, whose samples alternate.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Task {
    pub workload: String,
    pub variants: Vec<String>,
    pub cache: Cache,
    pub time_cap: Duration,
    pub round: u32,
    pub ceilings: Ceilings,
    /// Whether to sample only briefly.
    pub brief: bool,
}

/// One of the studies that time whole loops, in all its variants.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct StudyTask {
    pub topic: Topic,
    pub sizes: Vec<usize>,
    pub time: Duration,
    pub round: u32,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    Progress(Doing),
    Reply(serde_json::Value),
}

/// What a measurement is about to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Doing {
    /// The step, in words for the user.
    pub stage: String,
    /// The variants that are to blame if the process dies now.
    pub variants: Vec<String>,
    /// The step of a user's kernel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub check: Option<crosskern_check::Progress>,
    /// In tuning, how the candidate in `variants` stands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub standing: Option<Standing>,
}

impl Doing {
    pub fn new(stage: impl ToString, variants: Vec<String>) -> Self {
        Self {
            stage: stage.to_string(),
            variants,
            check: None,
            standing: None,
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Measured {
    /// At least one row. A variant that has none was harmed by another's fault.
    pub rows: Vec<Row>,
    /// The forced kernels among them that cannot compute this workload.
    pub inapplicable: Vec<String>,
    /// Whether the driver failed, so that this process cannot be trusted with more.
    pub poisoned: bool,
}
