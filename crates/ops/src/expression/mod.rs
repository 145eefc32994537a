//! Expressions of arrays and numbers, whose types and shapes are known at run time.
//!
//! An [`Expression`] is checked as it is built. To evaluate one, [`graph`] lists its distinct nodes,
//! [`division`] shares them out among forms that [`lower`] makes, and [`plan`] binds the launches.

mod build;
mod conversion;
mod display;
mod division;
mod graph;
mod indices;
mod lower;
mod node;
mod plan;
mod product;
mod random;
mod samples;

pub use indices::IndexCheck;
pub use node::{Distribution, Expression, MAX_NODES, Reduction, Side};
pub use samples::sample_plans;
