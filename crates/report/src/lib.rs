//! The run file, and the verdicts and reports made from it. Nothing here touches a device.
//!
//! A [`Run`] is all that one `crosskern bench` found out, and every report is a function of runs
//! alone. Files are read for ever, so within a format a field is never renamed, removed or given
//! another meaning; new fields are optional, and readers ignore those that they do not know. Names
//! carry their unit, which is always an unscaled one: seconds, bytes, operations per second.

mod compare;
mod conclusions;
mod device;
mod export;
mod file;
mod foreign;
mod html;
mod limits;
mod mode;
mod number;
mod replace;
mod report;
mod row;
mod rows;
mod run;
mod spelling;
mod study;
mod table;
mod validity;

pub use compare::{Change, ChangeKind, CompareError, CompareOptions, Comparison, counterparts};
pub use crosskern_records::{
    Cache, Ceilings, Clock, Conditions, Measurement, OWN, Origin, Outcome, Phases, RESULTS,
    RowFile, Skip, SkipCause, TUNED,
};
pub use device::{Device, Peer};
pub use export::Format;
pub use file::FileError;
pub use replace::Replacement;
pub use report::Report;
pub use row::{Bound, Row, Tags, Work};
pub use rows::Rows;
pub use run::{Driver, FORMAT, Machine, Method, Run};
pub use study::{Study, Topic};
pub use table::{speed, table};
