//! The kernels of crosskern: CUDA C, OpenCL C and WGSL text, and the CPU's SIMD kernels.

pub mod cpu;
pub mod gpu;
pub mod studies;
