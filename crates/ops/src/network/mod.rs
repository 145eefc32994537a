//! Plans a product of any number of labelled operands as one job.
//!
//! [`schedule`] orders the steps and gives each intermediate a home. That needs
//! only shapes. For given strides, [`arrange`] then lays the intermediates out, and [`join`] plans each
//! step as a contraction and joins the launches.

mod arrange;
mod join;
mod schedule;

pub(crate) use join::{Circumstances, step_settings};
pub use join::{NetworkPlan, Stage};
pub use schedule::{Notation, Schedule, intermediate_type};

pub(crate) const OPERATION: &str = "einsum";
