//! The kernel that measures a device's peak arithmetic rate.

use crosskern_core::{Job, Plan};

use crate::Array;

/// Nothing but independent fused multiply-adds, with a result that can be checked.
#[derive(Debug)]
pub struct PeakProbe {
    /// The work.
    pub job: Job,
    /// Floating-point operations in one run.
    pub flops: f64,
    /// Where the job writes.
    pub output: Array,
    /// The exact value of every element of the output after a run.
    pub expected: f64,
}

/// A probe before it has its output: operand 0, of `outputs` elements, which it overwrites.
pub(crate) struct PeakPlan {
    pub plan: Plan,
    pub outputs: usize,
    pub flops: f64,
    pub expected: f64,
}
