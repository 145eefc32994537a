//! Turns the description of a tensor map into the driver's form.

use std::ffi::c_void;

use crosskern_core::{Arg, Launch, TensorMap};

use crate::buffer::Buffer;
use crate::driver::{self, EncodedMap, Status, code, output, tensor};

/// The map that `bytes`, a [`TensorMap`] among the arguments of `launch`, describes.
pub(crate) fn encode<K>(launch: &Launch<'_, K, Buffer>, bytes: &[u8]) -> Status<EncodedMap> {
    let map: TensorMap = bytemuck::try_pod_read_unaligned(bytes).or(Err(code::INVALID_VALUE))?;
    let Some(Arg::Buffer(buffer, window)) = launch.args().get(map.argument as usize) else {
        return Err(code::INVALID_VALUE);
    };
    let element = match (map.element_bytes, map.rounds) {
        (2, 0) => tensor::UINT16,
        (4, 0) => tensor::UINT32,
        (4, 1) => tensor::TFLOAT32,
        _ => return Err(code::INVALID_VALUE),
    };
    let (tile, steps) = ([map.tile[0], map.tile[1], 1], [1; 3]);
    // SAFETY: the arrays are as long as a rank of 3 needs, and no device memory is touched.
    unsafe {
        output(|to| {
            driver::cuTensorMapEncodeTiled(
                to,
                element,
                3,
                (buffer.address + window.offset + map.offset) as *mut c_void,
                map.sizes.as_ptr(),
                map.strides.as_ptr(),
                tile.as_ptr(),
                steps.as_ptr(),
                tensor::INTERLEAVE_NONE,
                tensor::SWIZZLE_128B,
                tensor::L2_PROMOTION_128B,
                tensor::OOB_FILL_NONE,
            )
        })
    }
}
