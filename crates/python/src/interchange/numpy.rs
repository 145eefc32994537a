//! NumPy's arrays. The module is loaded only once it is needed, which keeps the command quick to start.

use crosskern::DType;
use crosskern_ops::Array;
use pyo3::exceptions::{PyBufferError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyList, PyTuple, PyType};

use super::{share, transfer};
use crate::dtype::parse;
use crate::errors::{type_error, value_error};
use crate::operands::Call;
use crate::tensor::{Tensor, Value};

pub fn module(py: Python<'_>) -> PyResult<&Bound<'_, PyModule>> {
    static NUMPY: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    Ok(NUMPY
        .get_or_try_init(py, || py.import("numpy").map(Bound::unbind))?
        .bind(py))
}

fn ndarray(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    CLASS.import(py, "numpy", "ndarray")
}

pub fn is_array(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    object.is_instance(ndarray(object.py())?)
}

/// Whether none of `objects` is a tensor or an array of another library. Their result is then NumPy's too.
pub fn are_all_its<'a, 'py: 'a>(
    objects: impl IntoIterator<Item = &'a Bound<'py, PyAny>>,
) -> PyResult<bool> {
    for object in objects {
        if object.is_instance_of::<Tensor>() || (!is_array(object)? && super::is_array(object)) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The array that NumPy makes of `object`. It would fetch the tensors of a GPU in a list, so those are refused.
pub fn convert<'py>(
    object: &Bound<'py, PyAny>,
    dtype: Option<&str>,
) -> PyResult<Bound<'py, PyAny>> {
    fn check(object: &Bound<'_, PyAny>, axes_left: usize) -> PyResult<()> {
        if object
            .cast::<Tensor>()
            .is_ok_and(|it| it.get().value().is_ok_and(|it| !it.device.is_cpu()))
        {
            return type_error(
                "a list of a device's tensors would be joined on the host; use `stack`",
            );
        } else if axes_left > 0
            && (object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>())
        {
            return object
                .try_iter()?
                .try_for_each(|it| check(&it?, axes_left - 1));
        }
        Ok(())
    }
    // NumPy goes first, since it refuses a list that holds itself.
    let array = module(object.py())?.call_method1("asanyarray", (object, dtype))?;
    check(
        object,
        array.getattr(intern!(object.py(), "ndim"))?.extract()?,
    )
    .map(|()| array)
}

pub fn is_scalar(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    object.is_instance(CLASS.import(object.py(), "numpy", "generic")?)
}

pub fn dtype(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyAny>> {
    module(py)?.call_method1(intern!(py, "dtype"), (name(dtype)?,))
}

fn name(dtype: DType) -> PyResult<&'static str> {
    match dtype {
        DType::BF16 => {
            type_error("NumPy has no bfloat16; convert the tensor with `astype(\"float32\")`")
        }
        _ => Ok(dtype.numpy_name()),
    }
}

/// Shares `array`, or a copy of it if its byte order or its alignment is not the processor's.
pub(super) fn import(array: &Bound<'_, PyAny>, copy: Option<bool>) -> PyResult<Value> {
    let py = array.py();
    if !array.get_type().is(ndarray(py)?) && array.hasattr("mask")? {
        return type_error("a masked array would lose its mask; pass its `filled()`");
    }
    share(array).or_else(|error| {
        if !error.is_instance_of::<PyBufferError>(py) && !error.is_instance_of::<PyValueError>(py) {
            return Err(error);
        }
        let own = array.getattr("dtype")?;
        // That of the package ml_dtypes, which NumPy does not export.
        if parse(&own)? == DType::BF16 {
            let bits = array
                .call_method1("view", ("uint16",))?
                .call_method1("astype", ("uint32",))?;
            let wide = share(&bits.lshift(16)?.call_method1("view", ("float32",))?)?;
            let narrow = wide
                .expression
                .cast(DType::BF16)
                .map_err(crate::errors::raise)?;
            return Ok(Value::stored(
                wide.device,
                Call::on(wide.device).evaluate(py, &narrow)?,
            ));
        }
        if copy == Some(false) {
            return value_error(format!(
                "the array cannot be shared without a copy: {}",
                error.value(py)
            ));
        }
        share(&array.call_method1("astype", (own.call_method1("newbyteorder", ("=",))?, "C"))?)
    })
}

/// A new array of NumPy's, and the same memory as one of the CPU's. The caller writes every element.
pub fn empty<'py>(
    py: Python<'py>,
    dtype: DType,
    shape: &[usize],
) -> PyResult<(Bound<'py, PyAny>, Array)> {
    // Any other byte than 0 and 1 would be no `bool`.
    let maker = if dtype == DType::Bool {
        intern!(py, "zeros")
    } else {
        intern!(py, "empty")
    };
    let array = module(py)?.call_method1(maker, (PyTuple::new(py, shape)?, name(dtype)?))?;
    let own = share(&array)?.array(py)?;
    Ok((array, own))
}

/// Waits for the device, and gives the elements in a new array.
pub fn copy_of<'py>(py: Python<'py>, value: &Value) -> PyResult<Bound<'py, PyAny>> {
    let (array, own) = empty(py, value.dtype(), value.shape())?;
    transfer::download(py, value, &own).map(|()| array)
}
