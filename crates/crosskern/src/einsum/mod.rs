//! Einstein summation.

mod blocks;
mod call;
mod combine;
mod copies;
mod explain;
mod host;
mod network;
mod options;
mod plan;
mod progress;
pub(crate) mod raw;
mod share;
mod share_file;
mod spread;
mod subscripts;
mod summed;
mod whole;

use crosskern_core::{Error, Result, Storable};

use crate::{Options, Tensor};
use call::Call;
pub use combine::ShareSum;
pub use explain::EinsumStep;
pub use network::{EinsumOrder, Network};
pub use options::PlanOptions;
pub use plan::EinsumPlan;
pub use progress::EinsumProgress;
pub use share::Share;
pub use subscripts::Subscripts;

const OPERATION: &str = "einsum";

fn invalid(problem: impl Into<String>) -> Error {
    Error::Invalid {
        operation: OPERATION,
        problem: problem.into(),
    }
}

/// Multiplies `operands` and sums over the labels that the output lacks, by NumPy's rules.
///
/// `subscripts` is a string such as `"ik,kj->ij"`, [integer labels](Subscripts::labels) or a [`Network`]. The
/// operands, 1 to 10,000 of them, are on one device and may be any views. The result is a new contiguous
/// tensor, also where NumPy returns a view. Results between steps are stored in the operands' type,
/// except that those of `f16` are in `f32`, which keeps them from overflowing. With over 32 operands the call waits for the
/// device, and runs again [with scaling](EinsumPlan::run_scaled) if the steps have drifted out of the type's range.
///
/// The order of the steps and their kernels are chosen at the first call with these subscripts and
/// layouts, and remembered. A network that does not fit the device's memory runs in slices. An [`EinsumPlan`] shows
/// the steps and their predicted time, and can cap their memory.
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
/// operands, or for work of over a year. [`Error::Shape`] if the shapes do not fit the labels.
pub fn einsum<'s, T: Storable>(
    subscripts: impl Into<Subscripts<'s>>,
    operands: &[&Tensor<T>],
) -> Result<Tensor<T>> {
    let call = Call::on_first_device(operands)?;
    call.produce(&*call.schedule(&subscripts.into(), T::STORED_AS)?)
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
    call.update(
        &*call.schedule(&subscripts.into(), T::STORED_AS)?,
        output.array(),
        &options,
    )
}
