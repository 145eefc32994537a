//! The results that the harness makes, child processes send and run files hold.
//!
//! These types are part of the run file's format and of the conversation with other builds. A field
//! is never renamed, removed or given another meaning, and a new one is optional.

mod cache;
mod ceilings;
mod measurement;
mod origin;
mod outcome;

pub use cache::Cache;
pub use ceilings::Ceilings;
pub use crosskern_core::Clock;
pub use measurement::{Measurement, Phases};
pub use origin::{Origin, TUNED};
pub use outcome::{Outcome, Skip, SkipCause};
