//! The GPU kernels as sources for a device's compiler.
//!
//! Products are hand-written: once for CUDA C and OpenCL C, behind a prelude, and once in WGSL. This
//! module joins those files, sets their parameters, and gives the layout of their arguments. All other
//! work, and the products' epilogues, it prints from a [`Program`](crate::program::Program). One product,
//! [`Boxed`], is printed for its sizes.

mod arguments;
mod assemble;
mod boxed;
mod cooperative;
mod expand;
mod gate;
mod halve;
mod hopper;
mod kernel;
mod matrix_peak;
mod mma;
mod print;
mod residues;
mod tile;

pub use arguments::{AxisEntry, Problem, Ranks, TiledSchedule};
pub(crate) use assemble::Assembly;
pub use boxed::{BoxAxis, Boxed, BoxedArguments, Loading, Staging, Transfer, Wavefronts};
pub use cooperative::{Cooperative, CooperativeSchedule};
pub use gate::gated;
pub use halve::{HalvedStack, Halving, halve};
pub use hopper::{
    Hopper, HopperOperands, HopperSchedule, HopperTile, Planes, SPLIT_THREADS, split_planes,
};
pub use kernel::{Kernel, PEAK_CHAINS, PEAK_STEPS, Variant};
pub use matrix_peak::MatrixPeak;
pub use mma::{Mma, MmaAccess, MmaOperands, MmaSchedule, MmaStores, MmaTile};
pub use print::{
    Binding, Epilogue, Interface, LOOSE_LANES, Pace, Placement, Printed, Value, Vectors, Word,
};
pub use residues::{ResidueKernel, ResiduePanel, moduli_counts};
pub use tile::{Access, Tile};
