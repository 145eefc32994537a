//! An einsum of arrays with no static type.

use std::sync::Arc;

use crosskern_core::{DType, Precision, Result};
use crosskern_ops::{Array, Demands, Schedule};

use super::Subscripts;
use super::call::{Call, room};
use crate::{Device, Options};

/// The order and the slices that [`einsum`](crate::einsum()) takes for these shapes.
pub fn schedule(
    device: &Device,
    subscripts: &Subscripts<'_>,
    dtype: DType,
    shapes: &[&[usize]],
) -> Result<Arc<Schedule>> {
    let demands = Demands {
        room: room(device),
        path: subscripts.path,
        ..Demands::default()
    };
    device
        .planner()
        .schedule(&subscripts.notation, dtype, shapes, &demands)
}

/// Runs `schedule` into `output`, or into a new array, and gives that.
pub fn einsum(
    device: &Device,
    schedule: &Schedule,
    operands: &[&Array],
    output: Option<&Array>,
    precision: Precision,
) -> Result<Array> {
    let call = Call {
        device,
        arrays: operands.into(),
        precision,
        watcher: None,
        memory_limit: None,
    };
    let write = |output: &Array| call.update(schedule, output, &Options::new());
    match output {
        Some(output) => write(output).map(|()| output.clone()),
        // SAFETY: with `beta == 0`, the run writes every element and reads none.
        None => unsafe { device.produce_array(schedule.dtype(), schedule.output_shape(), write) },
    }
}
