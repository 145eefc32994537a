//! The verifier and the sampler, on kernels and clocks with planted faults.

mod measure;
mod planted;
mod planted_complex;
mod planted_fused;
mod planted_narrow;
mod planted_networks;
