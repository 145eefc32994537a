//! The kernels that measure a device's peak arithmetic rates.

use std::sync::Arc;

use crosskern_core::{DType, Executor, Job, Language, Plan, Result};
use crosskern_kernels::gpu::MatrixPeak;

use crate::{Array, Planner, check_dtype, cpu, gpu};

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

impl Planner {
    /// A probe of the peak arithmetic rate, whose time grows with `iterations` up to a cap.
    pub fn peak_probe(
        &self,
        device: &dyn Executor,
        dtype: DType,
        iterations: u32,
    ) -> Result<PeakProbe> {
        check_dtype(&self.info, dtype)?;
        let peak = match self.info.language {
            Language::Rust => cpu::peak(&self.info, self.settings(), dtype, iterations)?,
            _ => gpu::peak(&self.info, dtype, iterations)?,
        };
        self.bind_probe(device, dtype, peak)
    }

    /// The same for the matrix instructions that products of `dtype` use, if any do. `f32` stands for TF32.
    pub fn matrix_probe(
        &self,
        device: &dyn Executor,
        dtype: DType,
        iterations: u32,
    ) -> Result<Option<PeakProbe>> {
        let peak = match self.info.language {
            Language::Rust if dtype == DType::I8 => None,
            Language::Rust => cpu::matrix_peak(&self.info, self.settings(), dtype, iterations),
            _ => gpu::matrix_peak(&self.info, self.settings(), dtype, iterations),
        };
        let bind = |peak| self.bind_probe(device, MatrixPeak::output(dtype), peak);
        peak.map(bind).transpose()
    }

    /// The type of the parts that `f32-split` multiplies at best, three times for each term.
    pub fn split_parts(&self) -> DType {
        gpu::split_parts(&self.info, self.settings())
    }

    fn bind_probe(&self, device: &dyn Executor, dtype: DType, peak: PeakPlan) -> Result<PeakProbe> {
        // SAFETY: the fill writes all of it.
        let output = unsafe { Array::uninit(device, dtype, &[peak.outputs]) }?;
        device.run(&self.fill(f64::NAN, &output)?)?;
        Ok(PeakProbe {
            // SAFETY: the plan only writes its operand, which has the size that it asked for.
            job: unsafe { Job::new(Arc::new(peak.plan), [output.buffer().clone()], []) },
            flops: peak.flops,
            output,
            expected: peak.expected,
        })
    }
}
