//! The child's side of the [conversation](crate::protocol): all that loads a driver.

mod cap;
mod check;
mod describe;
mod forced;
mod handicap;
mod measure;
mod offline;
mod serve;
mod tune;
mod watch;

pub(crate) use measure::work_of;
pub use serve::{check_variables, serve};
