//! An einsum that is planned once and run many times.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use crosskern_core::{Precision, Result, Storable};
use crosskern_ops::Schedule;

use super::explain::Explanation;
use super::{Call, EinsumStep, Subscripts};
use crate::options::planner_in;
use crate::{Device, Options, Tensor};

/// What an [`EinsumPlan`] must keep to.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PlanOptions {
    memory_limit: Option<u64>,
    precision: Precision,
}

impl PlanOptions {
    /// No cap: the plan takes the order with the fewest operations that it finds.
    pub fn new() -> Self {
        Self::default()
    }

    /// Caps the [memory for results between steps](EinsumPlan::intermediate_bytes), at the price of
    /// more operations. If no order is found that fits, planning is an error.
    ///
    /// The scratch memory within a step has its own cap, [`Device::set_workspace_limit`].
    #[must_use]
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.memory_limit = Some(bytes);
        self
    }

    /// Sets how the plan multiplies `f32` tensors, as [`Options::precision`] does for one call.
    #[must_use]
    pub fn precision(mut self, precision: Precision) -> Self {
        self.precision = precision;
        self
    }
}

/// An einsum for operands of fixed shapes on one device, with the order of its steps chosen.
///
/// Printing it shows the steps, their kernels, the operations and the peak memory. Kernels and
/// workspace are given for contiguous operands, under the device's settings when the plan was made.
/// Other strides or settings may get other kernels, in the same order and with the same memory
/// between steps. Clones share the plan, and it holds no device memory between runs.
///
/// ```
/// # use crosskern::{Device, EinsumPlan, PlanOptions};
/// # let dev = Device::best()?;
/// let shapes = [[100, 2], [2, 100], [100, 3]];
/// let options = PlanOptions::new().memory_limit(1 << 20);
/// let plan = EinsumPlan::<f32>::new(&dev, "ij,jk,kl->il", &shapes, options)?;
/// println!("{plan}");
/// assert_eq!((plan.cost(), plan.intermediate_bytes()), (1200, 24));
///
/// let (a, c) = (dev.full(1.0, [100, 2])?, dev.full(1.0, [100, 3])?);
/// assert_eq!(plan.run(&[&a, &a.t(), &c])?.to_vec()?, [200.0; 300]);
/// # Ok::<(), crosskern::Error>(())
/// ```
#[derive(Clone)]
pub struct EinsumPlan<T: Storable> {
    device: Device,
    schedule: Arc<Schedule>,
    explanation: Arc<Explanation>,
    precision: Precision,
    element: PhantomData<T>,
}

impl<T: Storable> EinsumPlan<T> {
    /// Plans [`einsum`](crate::einsum()) for operands of `shapes`. It takes no device memory and
    /// compiles nothing; the first run compiles the kernels.
    ///
    /// # Errors
    ///
    /// As for [`einsum`](crate::einsum()) and [`Options::precision`].
    /// [`Error::Invalid`](crate::Error::Invalid) if no order fits the memory limit.
    pub fn new<'s>(
        device: &Device,
        subscripts: impl Into<Subscripts<'s>>,
        shapes: &[impl AsRef<[usize]>],
        options: PlanOptions,
    ) -> Result<Self> {
        let shapes: Vec<_> = shapes.iter().map(AsRef::as_ref).collect();
        let (planner, notation) = (device.planner(), subscripts.into().0);
        let precision = options.precision;
        let planner = planner_in(&planner, "einsum", T::STORED_AS, precision)?;
        let schedule = planner.schedule(&notation, T::STORED_AS, &shapes, options.memory_limit)?;
        let arithmetic = match precision {
            Precision::Full => T::STORED_AS.name(),
            other => other.name(),
        };
        let title = format!("einsum {schedule} in {arithmetic} on {device}");
        let explanation = Explanation::new(title, &shapes, planner.dense_plan(&schedule)?);
        Ok(Self {
            device: device.clone(),
            schedule,
            explanation: Arc::new(explanation),
            precision,
            element: PhantomData,
        })
    }

    /// Computes a new contiguous tensor. The operands have the plan's shapes and any strides.
    ///
    /// # Errors
    ///
    /// [`Error::Shape`](crate::Error::Shape) for other shapes, or another number of operands.
    pub fn run(&self, operands: &[&Tensor<T>]) -> Result<Tensor<T>> {
        Call::new(&self.device, operands, self.precision).produce(&self.schedule)
    }

    /// `output = alpha * self.run(operands) + beta * output`, as [`einsum_into`](crate::einsum_into).
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run) and for the output of [`einsum_into`](crate::einsum_into).
    pub fn run_into(
        &self,
        operands: &[&Tensor<T>],
        output: &mut Tensor<T>,
        options: Options,
    ) -> Result<()> {
        Call::new(&self.device, operands, self.precision).update(&self.schedule, output, options)
    }

    /// The shape of the result.
    pub fn output_shape(&self) -> &[usize] {
        self.schedule.output_shape()
    }

    /// The steps, in the order in which they run.
    pub fn steps(&self) -> &[EinsumStep] {
        &self.explanation.steps
    }

    /// The sum of the steps' [costs](EinsumStep::cost), which is what the order minimises.
    pub fn cost(&self) -> u128 {
        self.explanation.total(|step| step.cost)
    }

    /// The sum of the steps' [floating-point operations](EinsumStep::flops).
    pub fn flops(&self) -> u128 {
        self.explanation.total(|step| step.flops)
    }

    /// The bytes of the buffers that hold results between steps.
    pub fn intermediate_bytes(&self) -> u64 {
        self.explanation.network.intermediate_bytes
    }

    /// The bytes of scratch memory, which the steps use in turn.
    pub fn workspace_bytes(&self) -> u64 {
        self.peak_bytes() - self.intermediate_bytes()
    }

    /// The bytes that a run takes from the pool beyond its operands and its output: intermediates and
    /// workspace together.
    pub fn peak_bytes(&self) -> u64 {
        self.explanation.network.plan.workspace_bytes()
    }

    /// The text of each distinct kernel, with its compile-time parameters. The CPU's kernels are part
    /// of the program, so for them this gives the name and the file.
    pub fn kernel_source(&self) -> String {
        self.explanation.kernel_source()
    }
}

impl<T: Storable> fmt::Display for EinsumPlan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.explanation.fmt(f)
    }
}

impl<T: Storable> fmt::Debug for EinsumPlan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "EinsumPlan({})", self.explanation.title)
    }
}
