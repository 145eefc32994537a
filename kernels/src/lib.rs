//! The kernels of crosskern: CUDA C, OpenCL C and WGSL text, and the CPU's SIMD kernels.

pub mod cpu;
pub mod gpu;
pub mod program;
pub mod studies;

/// A hash of the sources of all built-in kernels.
pub const SOURCE_HASH: &str = env!("SOURCE_HASH");
