//! The results that the harness makes, child processes send and run files hold.
//!
//! These types are part of the run file's format and of the conversation with other builds. A field
//! is never renamed, removed or given another meaning, and a new one is optional.

mod cache;
mod ceilings;
mod conditions;
mod measurement;
mod origin;
mod outcome;
mod row_file;

pub use cache::Cache;
pub use ceilings::Ceilings;
pub use conditions::Conditions;
pub use crosskern_core::Clock;
pub use measurement::{Measurement, Phases};
pub use origin::{OWN, Origin, TUNED};
pub use outcome::{Outcome, Skip, SkipCause};
pub use row_file::{RESULTS, RowDevice, RowFile, Verdict};
