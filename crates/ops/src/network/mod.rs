//! Plans a product of any number of labelled operands.
//!
//! [`demands`] finds an order that fits its [`allowance`], [`residence`] gives each intermediate a home, and [`schedule`] holds both. That
//! needs only shapes. For given strides, [`arrange`] then lays the intermediates out, and [`join`] plans each step as a
//! contraction and joins the launches into one job. Where labels are sliced, [`segments`] joins them into several, which
//! [`sliced`] runs again and again, for the [`sums`] of each of the output's [`tiles`], perhaps with a [`scaling`]. A [`guard`] tells when a
//! long network needs that, from its [`bounds`], its [`probe`]s and a run with a [`lift`].

mod allowance;
mod arrange;
mod bits;
mod bounds;
mod demands;
mod guard;
mod join;
mod lift;
mod limits;
mod probe;
mod rates;
mod residence;
mod scaling;
mod schedule;
mod segments;
mod sliced;
mod sums;
mod tables;
mod tiles;
mod track;

pub use bits::exact_copy;
pub use demands::{Demands, Room, magnitude};
pub use guard::{Findings, MOST_UNGUARDED_OPERANDS};
pub(crate) use join::{Circumstances, step_settings};
pub use join::{NetworkPlan, Stage};
pub use lift::{Lift, lifted_copy, lifted_part, operand_lifts};
pub use limits::{FloatLimits, safe_magnitude};
pub use rates::{LONGEST_RUN, rough_time};
pub use residence::intermediate_type;
pub use scaling::{Octaves, Scaling, sum_of_powers};
pub use schedule::{Notation, Schedule, refusal};
pub(crate) use segments::Segments;
pub use sliced::{GoOn, Ranging, Slicer, Terms};
pub use sums::addition;
pub use tiles::Tiling;

pub(crate) const OPERATION: &str = "einsum";
