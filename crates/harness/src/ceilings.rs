//! The most that a device can move and compute.

use crosskern_core::{DType, Result};

/// A device's measured limits. A probe that failed, or gave a wrong result, has its error.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ceilings {
    /// Bytes per second to and from memory: the better of a copy and a read-only sum.
    pub bandwidth: Result<f64>,
    /// Floating-point operations per second, for each type that the device has.
    pub peaks: Vec<(DType, Result<f64>)>,
}
