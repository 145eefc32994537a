//! The benchmark suites, their peers, and the child processes that run them.
//!
//! To measure or test, the calling process loads no driver or vendor library. It starts copies of
//! its own program, which call [`serve`], and asks them for one step at a time: list a backend's devices,
//! measure a workload, run a conformance case. A crash, a hang or a poisoned context therefore costs
//! that step, and a fresh child takes the next. Only an [`Einsum`] on the user's files runs in the
//! calling process.

mod bench;
mod check;
mod child;
mod commands;
mod destination;
mod einsum;
mod event;
mod failure;
mod interrupt;
mod machine;
mod peers;
mod process;
mod protocol;
mod selftest;
mod studies;
mod suites;
mod survey;
mod trace;
mod tune;

pub use bench::{Baseline, Bench, Finished, OldTree, Purpose, Session};
pub use check::{
    Checked, Compilation, Judged, KernelCheck, Question, REFERENCE_SCRIPT, Reference, Sanitize,
    Script, Usage, UserKernel,
};
pub use child::{check_variables, serve};
pub use commands::{Commands, Old, Paired};
pub use crosskern::{DType, EinsumProgress, Precision};
pub use crosskern_check::Description;
pub use crosskern_harness::Mode;
pub use crosskern_harness::conformance::CaseResult;
pub use destination::Destination;
pub use einsum::{Einsum, Explanation, Labels, Slices, combine};
pub use event::{Event, TuneRow};
pub use failure::Failure;
pub use interrupt::interruptible;
pub use process::Launcher;
pub use protocol::{Listed, Tuned};
pub use selftest::{Selftest, SelftestReport, Tally};
pub use suites::{Work, built_in_workloads};
pub use survey::{Found, Survey};
pub use tune::Tuner;
