//! The CPU's kernels, each compiled for every instruction set of the architecture. The
//! [`Interpreter`] computes any program.
//!
//! The others but [`Peak`] and [`Least`] are written over a small vector trait. They compute `c = alpha * sum(a * b) + beta * c` over strided [`Axes`], and
//! differ in which axis their vectors run along. They hold no policy: the planner gives them their
//! loop order and block sizes. The order of every sum follows from those alone, so results repeat bit
//! for bit.

mod axes;
mod boxed;
mod dot;
mod interpreter;
mod launch;
mod least;
mod matmul;
mod operands;
mod outlet;
mod pack;
mod pairs;
mod peak;
mod permute;
mod simd;
mod small;
mod stream;
mod strips;
mod sweep;
mod tile;

pub use axes::Axes;
pub use boxed::{BoxedPermutation, BoxedProduct, Edge, LONG_STRETCH, Role};
pub use dot::Dot;
pub use interpreter::{Interpreter, Strided};
pub use launch::Frame;
pub use least::Least;
pub use matmul::{Blocking, Matmul};
pub use pairs::{PairUnit, Pairs};
pub use peak::Peak;
pub use permute::Permute;
pub use simd::{Simd, Target};
pub use stream::Stream;
pub use strips::Strips;
pub use sweep::Sweep;

/// The rows of the register tile.
pub const TILE_ROWS: usize = 6;
