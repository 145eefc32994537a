//! Plans a product of any number of labelled operands.
//!
//! [`demands`] finds an order that fits, [`residence`] gives each intermediate a home, and [`schedule`] holds both. That
//! needs only shapes. For given strides, [`arrange`] then lays the intermediates out, and [`join`] plans each step as a
//! contraction and joins the launches into one job. Where labels are sliced, [`segments`] joins them into several, which
//! [`sliced`] runs again and again, for each of the output's [`tiles`], perhaps with a [`scaling`]. A [`guard`] tells when a
//! long network needs that, from what its [`probe`]s find.

mod arrange;
mod demands;
mod guard;
mod join;
mod probe;
mod rates;
mod residence;
mod scaling;
mod schedule;
mod segments;
mod sliced;
mod tables;
mod tiles;
mod track;

pub use demands::{Demands, Room, magnitude};
pub use guard::{Findings, MOST_UNGUARDED_OPERANDS, lifted_copy};
pub(crate) use join::{Circumstances, step_settings};
pub use join::{NetworkPlan, Stage};
pub use rates::{LONGEST_RUN, rough_time};
pub use residence::intermediate_type;
pub use scaling::{Octaves, Scaling};
pub use schedule::{Notation, Schedule, refusal};
pub(crate) use segments::Segments;
pub use sliced::{GoOn, Ranging, Slicer};
pub use tiles::Tiling;

pub(crate) const OPERATION: &str = "einsum";
