//! Kernels for operands whose axes lie in any order, which work a box at a time.
//!
//! A box is some indices along each axis, chosen so that it covers long stretches of every operand. It passes
//! through scratch memory, so that operands are read and written in whole lines whatever their layouts.

mod footprint;
mod multiply;
mod permutation;
mod product;
mod shape;
mod tiling;
mod traffic;
mod transfer;

pub use footprint::LONG_STRETCH;
pub use permutation::BoxedPermutation;
pub use product::BoxedProduct;
pub use tiling::{Edge, Role};
