//! The untyped layer under [`Tensor`](crate::Tensor), for the Python package. It is no part of the stable interface.

use std::sync::Arc;

use crosskern_core::{Executor, Result};
use crosskern_ops::{Array, Expression, Planner};

pub use crate::einsum::raw::{einsum, schedule};
pub use crate::recording::OpenRecording;
use crate::{AnyTensor, Device};

/// The safe layer over its backend.
pub fn executor(device: &Device) -> &dyn Executor {
    device.executor()
}

/// Its planner, with the present settings.
pub fn planner(device: &Device) -> Arc<Planner> {
    device.planner()
}

/// `array`, which is of `device`, as a tensor.
pub fn tensor(device: &Device, array: Array) -> AnyTensor {
    AnyTensor::new(device, array)
}

/// The reverse.
pub fn array(tensor: impl Into<AnyTensor>) -> Array {
    tensor.into().array
}

/// Computes a new contiguous array.
#[inline]
pub fn evaluate(device: &Device, expression: &Expression) -> Result<Array> {
    let write = |out: &Array| device.run(|planner| planner.evaluate("eval", expression, out));
    // SAFETY: an evaluation writes every element, and a new array is none of its inputs.
    device.with_checked_indices(expression, || unsafe {
        device.produce_array(expression.dtype(), expression.shape(), write)
    })
}

/// Overwrites `target`, to whose shape `expression` broadcasts.
#[inline]
pub fn assign(device: &Device, expression: &Expression, target: &Array) -> Result<()> {
    device.with_checked_indices(expression, || {
        device.run(|planner| planner.evaluate("assign", expression, target))
    })
}
