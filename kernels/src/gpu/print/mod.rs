//! Prints a [`Program`](crate::program::Program) as a kernel of its own, or as the epilogue of a
//! product. One printer serves CUDA C, OpenCL C and WGSL.

pub(super) mod dialect;
mod epilogue;
mod interface;
mod item;
mod kernel;
mod memory;
mod reduction;
mod traversal;
mod values;

pub use epilogue::Epilogue;
pub use interface::{Binding, Interface, Pace, Placement, Value, Word};
pub use kernel::{LOOSE_LANES, Printed, Vectors};
