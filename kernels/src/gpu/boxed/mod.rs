//! A product kernel that is printed for one problem's sizes and strides.
//!
//! A workgroup takes a box: some indices of every axis, whatever its group. So it can cover long runs of
//! all three operands, and fit odd sizes exactly. Each operand's box passes through local memory. On the
//! side of global memory the threads follow the operand's own order ([`transfer`]), and on the other side
//! the box is a stack of matrices ([`staging`]), which the threads multiply in register tiles ([`shape`]).
//!
//! The last box along an axis is moved back until it ends with the axis, so no address is ever out of
//! bounds. The terms that it repeats are loaded as zeros, and the outputs that it repeats are not stored.

mod banks;
mod print;
mod shape;
mod source;
mod staging;
mod transfer;

pub use shape::{BoxAxis, Boxed, Loading};
pub use source::BoxedArguments;
pub use staging::{Staging, Wavefronts};
pub use transfer::Transfer;

/// The positions of the groups of axes.
const BATCH: usize = 0;
const M: usize = 1;
const N: usize = 2;
const K: usize = 3;
