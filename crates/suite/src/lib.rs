//! The benchmark suites, their peers, and the child processes that run them.
//!
//! The calling process never loads a driver or a vendor library. It starts copies of its own
//! program, which call [`serve`], and asks them for one step at a time: list a backend's devices,
//! measure a workload, run a conformance case. A crash, a hang or a poisoned context therefore costs
//! that step, and a fresh child takes the next.

mod bench;
mod child;
mod event;
mod failure;
mod list;
mod peers;
mod selftest;
mod suites;
mod survey;

pub use bench::{Bench, Finished};
pub use child::{Launcher, serve};
pub use crosskern_harness::conformance::Verdict;
pub use event::Event;
pub use failure::Failure;
pub use selftest::{Selftest, Tally};
pub use suites::Work;
pub use survey::{Found, Listed, Survey};
