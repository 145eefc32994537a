//! Hands a tensor to another library through DLPack.

use std::ffi::{CStr, c_void};
use std::ptr;

use crosskern::raw;
use crosskern_ops::Array;
use dlpark::DlpackFlags;
use dlpark::ffi::{
    DLDataType, DLDataTypeCode, DLDevice, DLDeviceType, DLManagedTensor, DLManagedTensorVersioned,
    DLPackVersion, DLTensor,
};
use pyo3::ffi;
use pyo3::prelude::*;

use super::import::{READ_ONLY, refusal};
use super::{CPU, CUDA, streams, transfer};
use crate::errors::{OrRaise, value_error};
use crate::opened::Opened;
use crate::operands::Call;
use crate::tensor::Value;

const IS_COPIED: u64 = 2;

/// A managed tensor, followed by all that it points to.
#[repr(C)]
struct Lent<Managed> {
    managed: Managed,
    device: &'static Opened,
    array: Array,
    numbers: Vec<i64>,
}

trait Managed: Sized {
    const NAME: &'static CStr;

    fn new(tensor: DLTensor, flags: u64) -> Self;
}

impl Managed for DLManagedTensor {
    const NAME: &'static CStr = c"dltensor";

    fn new(dl_tensor: DLTensor, _: u64) -> Self {
        Self {
            dl_tensor,
            manager_ctx: ptr::null_mut(),
            deleter: Some(delete),
        }
    }
}

impl Managed for DLManagedTensorVersioned {
    const NAME: &'static CStr = c"dltensor_versioned";

    fn new(dl_tensor: DLTensor, flags: u64) -> Self {
        Self {
            version: DLPackVersion { major: 1, minor: 0 },
            manager_ctx: ptr::null_mut(),
            deleter: Some(delete),
            flags: DlpackFlags::from_bits_retain(flags),
            dl_tensor,
        }
    }
}

/// It needs no GIL, so a consumer may call it on any thread and at any time.
unsafe extern "C" fn delete<M>(managed: *mut M) {
    // SAFETY: `capsule` made this the first field of a box, and DLPack has it deleted once.
    let lent = unsafe { Box::from_raw(managed.cast::<Lent<M>>()) };
    lent.device.leave_if_stale(&lent.array);
}

unsafe extern "C" fn delete_unless_used<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: Python passes the live capsule. A consumer renames it when it takes the tensor.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::NAME.as_ptr()) == 1 {
            delete(ffi::PyCapsule_GetPointer(capsule, M::NAME.as_ptr()).cast::<M>());
        }
    }
}

/// Where a consumer will find the tensors of `device`. Those of OpenCL and wgpu are copied to the host.
pub fn dlpack_device(device: &Opened) -> (u32, i32) {
    device
        .cuda_index()
        .map_or((CPU, 0), |index| (CUDA, index as i32))
}

/// The arguments are those of `__dlpack__`.
pub fn export<'py>(
    py: Python<'py>,
    value: &Value,
    stream: Option<i64>,
    max_version: Option<(u32, u32)>,
    place: Option<(u32, i32)>,
    copy: Option<bool>,
) -> PyResult<Bound<'py, PyAny>> {
    let (own, mut array) = (value.device, value.array(py)?);
    let is_read_only = value.is_fixed || array.buffer().is_read_only();
    let device = match place.unwrap_or(dlpack_device(own)) {
        (CPU, _) => Opened::cpu(py)?,
        (CUDA, index) => Opened::select(py, &format!("cuda:{index}"))?,
        (kind, _) => {
            return refusal(format!(
                "a tensor cannot be exported to DLPack's device type {kind}"
            ));
        }
    };
    let stream = match (device.is_cpu(), stream) {
        (_, Some(-1)) => None,
        (_, None) => Some(streams::LEGACY),
        (false, Some(stream @ 1..)) => Some(stream as usize),
        (_, Some(other)) => {
            return value_error(format!(
                "DLPack allows no stream {other} for {}",
                device.id()
            ));
        }
    };
    let is_versioned = max_version.is_some_and(|it| it.0 >= 1);
    let obstacle = if !device.is(own) {
        Some(format!(
            "the tensor is on {}, and not on {}",
            own.id(),
            device.id()
        ))
    } else if array.is_conjugated() {
        Some("the tensor is a conjugated view".into())
    } else {
        (is_read_only && !is_versioned)
            .then(|| "the tensor is read-only, which this consumer cannot be told".into())
    };
    if let (Some(obstacle), Some(false)) = (&obstacle, copy) {
        return refusal(format!("a copy is needed: {obstacle}"));
    }
    let is_copied = obstacle.is_some() || copy == Some(true);
    if !device.is(own) {
        array = transfer::moved(py, value, device)?.array(py)?;
    } else if is_copied {
        array = Call::on(own).evaluate(py, &value.expression)?;
    }
    stream
        .into_iter()
        .try_for_each(|it| streams::order_before(py, device, it))?;
    let flags =
        u64::from(is_copied) * IS_COPIED + u64::from(is_read_only && !is_copied) * READ_ONLY;
    // The consumer may write to it.
    crate::fuse::note_write();
    match is_versioned {
        true => capsule::<DLManagedTensorVersioned>(py, device, array, flags),
        false => capsule::<DLManagedTensor>(py, device, array, flags),
    }
}

fn capsule<'py, M: Managed>(
    py: Python<'py>,
    device: &'static Opened,
    array: Array,
    flags: u64,
) -> PyResult<Bound<'py, PyAny>> {
    let (dtype, rank, (kind, index)) = (array.dtype(), array.shape().len(), dlpack_device(device));
    let sizes = array.shape().iter().map(|&it| it as i64);
    let mut numbers =
        Vec::from_iter(sizes.chain(array.layout().strides().iter().map(|&it| it as i64)));
    let tensor = DLTensor {
        data: raw::tensor(device.get()?, array.clone())
            .address()
            .or_raise()?,
        device: DLDevice {
            device_type: DLDeviceType(kind),
            device_id: index,
        },
        ndim: rank as i32,
        dtype: DLDataType {
            code: DLDataTypeCode(dtype.dlpack_code()),
            bits: 8 * dtype.size() as u8,
            lanes: 1,
        },
        shape: numbers.as_mut_ptr(),
        strides: numbers.as_mut_ptr().wrapping_add(rank),
        byte_offset: 0,
    };
    let managed = M::new(tensor, flags);
    let lent = Box::into_raw(Box::new(Lent {
        managed,
        device,
        array,
        numbers,
    }));
    // SAFETY: the capsule owns the box, whose first field has the type that the name promises. If there is no capsule, we do.
    unsafe {
        let capsule = ffi::PyCapsule_New(
            lent.cast::<c_void>(),
            M::NAME.as_ptr(),
            Some(delete_unless_used::<M>),
        );
        Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| delete(lent.cast::<M>()))
    }
}
