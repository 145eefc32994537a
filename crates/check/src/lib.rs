//! A user's own kernel: whether it is right, how fast it is, and why.
//!
//! A [`Description`] says what the kernel computes and how it is launched. A [`Subject`] is that
//! kernel compiled for one device, with its parameters matched to operands and sizes.

mod argument;
mod bare;
mod check;
mod constants;
pub mod cuda;
mod description;
pub mod document;
mod drawn;
mod error;
mod expression;
mod files;
mod findings;
mod geometry;
mod judge;
mod meaning;
pub mod npy;
mod operation;
mod program;
mod progress;
mod recipe;
mod run;
mod sources;
mod speed;
mod steps;
mod subject;
mod text;
mod tune;
mod values;

pub use argument::DataSlot;
pub use description::Description;
pub use drawn::DrawnInputs;
pub use error::{CheckError, Refusal};
pub use findings::Findings;
pub use judge::{Cause, Correctness, Fault, Finding, Right, WrongElement};
pub use operation::Kind;
pub use progress::{Progress, Stage};
pub use run::Check;
pub use speed::{Bottleneck, Diagnosis, Resources, Speed, Timed};
pub use subject::Subject;
pub use text::printable;
pub use tune::{Candidate, Fate, Search};
pub use values::{Sizes, Tuning, Values};

/// The memory that compiling one kernel may take, unless the user allows more.
pub const COMPILER_MEBIBYTES: u64 = 1024;
