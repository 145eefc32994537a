//! Verifies variants of a workload, and times those that are right.
#![allow(unused)]

mod method;
mod outcome;

use crosskern_core::{Executor, Result};
use crosskern_ops::Planner;

pub use method::{Cache, Method};
pub use outcome::{Measured, Measurement, Outcome, Phases, Progress, Stage};

use crate::{Ceilings, Variant, Workload};

/// Measures on one open device. It keeps the buffer that flushes the cache between measurements.
pub struct Bench<'d> {
    device: &'d dyn Executor,
    planner: &'d Planner,
}

impl<'d> Bench<'d> {
    /// A bench whose flushes and ceilings `planner` plans.
    pub fn new(device: &'d dyn Executor, planner: &'d Planner) -> Self {
        Self { device, planner }
    }

    /// Verifies each variant and alternates the samples of the right ones. The results are in the
    /// order of `variants`.
    pub fn measure(
        &mut self,
        workload: &Workload,
        variants: &[&dyn Variant],
        method: &Method,
        progress: &mut dyn FnMut(Progress<'_>),
    ) -> Vec<Measurement> {
        todo!()
    }

    /// Measures the device's memory bandwidth and peak rates.
    pub fn ceilings(&mut self) -> Ceilings {
        todo!()
    }
}
