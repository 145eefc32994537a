//! Einstein summation.

mod explain;
mod plan;
mod subscripts;

use std::sync::Arc;

use crosskern_core::{Error, Precision, Result, Storable};
use crosskern_ops::{Array, Schedule};
use smallvec::SmallVec;

use crate::options::planner_in;
use crate::{Device, Options, Tensor};
pub use explain::EinsumStep;
pub use plan::{EinsumPlan, PlanOptions};
pub use subscripts::Subscripts;

/// Multiplies `operands` and sums over the labels that the output lacks, by NumPy's rules.
///
/// `subscripts` is a string such as `"ik,kj->ij"`, or [integer labels](Subscripts::labels). The
/// operands, 1 to 64 of them, are on one device and may be any views. The result is a new contiguous
/// tensor, also where NumPy returns a view. Results between steps are stored in the operands' type,
/// except that those of `f16` are in `f32`, which keeps them from overflowing.
///
/// The order of the steps and their kernels are chosen at the first call with these subscripts and
/// layouts, and remembered. An [`EinsumPlan`] shows them, and can cap the memory between steps.
///
/// ```
/// # use crosskern::{Device, einsum};
/// # let dev = Device::best()?;
/// let a = dev.upload(&[1.0_f32, 2.0, 3.0, 4.0], [2, 2])?;
/// assert_eq!(einsum("ik,kj->ij", &[&a, &a])?.to_vec()?, [7.0, 10.0, 15.0, 22.0]);
/// assert_eq!(einsum("ii", &[&a])?.to_vec()?, [5.0]);
/// assert_eq!(einsum("ij,jk,ki", &[&a, &a, &a.t()])?.to_vec()?, [160.0]);
/// # Ok::<(), crosskern::Error>(())
/// ```
///
/// # Errors
///
/// [`Error::Invalid`] for bad subscripts, with a mark under the fault, or for a wrong number of
/// operands. [`Error::Shape`] if the shapes do not fit the labels.
pub fn einsum<'s, T: Storable>(
    subscripts: impl Into<Subscripts<'s>>,
    operands: &[&Tensor<T>],
) -> Result<Tensor<T>> {
    let call = Call::on_first_device(operands)?;
    call.produce(&*call.schedule::<T>(&subscripts.into())?)
}

/// `output = alpha * einsum(subscripts, operands) + beta * output`.
///
/// `output` has the shape of [`einsum`]'s result. It may be any view that shares no element with an
/// operand or with itself.
///
/// ```
/// # use crosskern::{Device, Options, einsum_into};
/// # let dev = Device::best()?;
/// let x = dev.upload(&[1.0_f32, 2.0], [2])?;
/// let mut sum = dev.full(10.0, [2, 2])?;
/// einsum_into("i,j->ij", &[&x, &x], &mut sum, Options::new().alpha(-1.0).beta(1.0))?;
/// assert_eq!(sum.to_vec()?, [9.0, 8.0, 8.0, 6.0]);
/// # Ok::<(), crosskern::Error>(())
/// ```
///
/// # Errors
///
/// As for [`einsum`] and [`Options::precision`]. [`Error::Shape`] if `output` has another
/// shape, and [`Error::Overlap`] if it shares an element.
pub fn einsum_into<'s, T: Storable>(
    subscripts: impl Into<Subscripts<'s>>,
    operands: &[&Tensor<T>],
    output: &mut Tensor<T>,
    options: Options,
) -> Result<()> {
    let call = Call::on_first_device(operands)?;
    call.update(&*call.schedule::<T>(&subscripts.into())?, output, options)
}

/// The operands of one call, and the device that runs it. The device refuses those of another.
struct Call<'a> {
    device: &'a Device,
    arrays: SmallVec<[&'a Array; 8]>,
    /// The precision, unless the call's options name one.
    precision: Precision,
}

impl<'a> Call<'a> {
    fn new<T: Storable>(
        device: &'a Device,
        operands: &[&'a Tensor<T>],
        precision: Precision,
    ) -> Self {
        let arrays = operands.iter().map(|tensor| tensor.array()).collect();
        Self {
            device,
            arrays,
            precision,
        }
    }

    fn on_first_device<T: Storable>(operands: &[&'a Tensor<T>]) -> Result<Self> {
        let first = operands.first().ok_or_else(|| Error::Invalid {
            operation: "einsum",
            problem: "there is no operand; pass at least one tensor".into(),
        })?;
        Ok(Self::new(first.device(), operands, Precision::Full))
    }

    fn schedule<T: Storable>(&self, subscripts: &Subscripts<'_>) -> Result<Arc<Schedule>> {
        let shapes: SmallVec<[_; 8]> = self.arrays.iter().map(|array| array.shape()).collect();
        (self.device.planner()).schedule(&subscripts.0, T::STORED_AS, &shapes, None)
    }

    fn produce<T: Storable>(&self, schedule: &Schedule) -> Result<Tensor<T>> {
        // SAFETY: with `beta == 0`, the job writes every element and reads none.
        unsafe {
            (self.device).produce(schedule.output_shape(), |planner, output| {
                let planner = planner_in(planner, "einsum", T::STORED_AS, self.precision)?;
                planner.network(schedule, 1.0.into(), &self.arrays, 0.0.into(), output)
            })
        }
    }

    fn update<T: Storable>(
        &self,
        schedule: &Schedule,
        output: &Tensor<T>,
        options: Options,
    ) -> Result<()> {
        let Options { alpha, beta, .. } = options;
        let precision = options.precision.unwrap_or(self.precision);
        self.device.run(|planner| {
            let planner = planner_in(planner, "einsum", T::STORED_AS, precision)?;
            planner.network(schedule, alpha, &self.arrays, beta, output.array())
        })
    }
}
