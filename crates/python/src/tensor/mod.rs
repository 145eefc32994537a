//! The class `Tensor`, and the functions on it.

mod arithmetic;
mod arrangement;
pub mod axes;
mod conversions;
mod creation;
mod indexing;
mod joining;
mod operators;
mod reductions;
mod value;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyTuple};

use crate::device::PyDevice;
use crate::dtype::PyDType;
use crate::errors::type_error;
use crate::interchange::owners::Release;
use crate::{Object, Optional};
use arithmetic::rules;
pub use value::Value;

/// Elements on a device, with NumPy's operators and basic indexing. `asarray` and `from_dlpack` make one.
#[pyclass(module = "crosskern", frozen, weakref)]
pub struct Tensor(Value, Release);

impl Tensor {
    pub fn new(value: Value) -> Self {
        Self(value, Release)
    }

    /// The same tensor, read-only.
    fn fixed(&self) -> PyResult<Self> {
        Ok(Self::new(self.value()?.clone().fixed_if(true)))
    }

    #[inline]
    pub fn value(&self) -> PyResult<&Value> {
        self.0.device.get()?;
        match self.0.is_outdated() {
            false => Ok(&self.0),
            true => Err(PyRuntimeError::new_err(
                "a result inside a fused function can be used only until that writes to a tensor or returns; return it alone, or in a tuple, list or dict",
            )),
        }
    }
}

impl Drop for Tensor {
    fn drop(&mut self) {
        self.0.device.leave_if_stale(&self.0);
    }
}

/// Several arguments, or one that holds them, as in `x.reshape(2, 3)` and `x.reshape((2, 3))`.
fn spread<'py>(arguments: &Bound<'py, PyTuple>) -> PyResult<Bound<'py, PyAny>> {
    if arguments.len() == 1 {
        arguments.get_item(0)
    } else {
        Ok(arguments.clone().into_any())
    }
}

#[pymethods]
impl Tensor {
    /// The size of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.0.shape())
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.0.shape().len()
    }

    /// The number of elements.
    #[getter]
    fn size(&self) -> usize {
        self.0.shape().iter().product()
    }

    /// The bytes of the elements.
    #[getter]
    fn nbytes(&self) -> usize {
        self.size() * self.0.dtype().size()
    }

    /// The type of the elements.
    #[getter]
    fn dtype(&self) -> PyDType {
        PyDType(self.0.dtype())
    }

    /// The device that holds the elements.
    #[getter]
    fn device(&self) -> PyDevice {
        PyDevice(self.0.device)
    }

    /// A view with the axes reversed.
    #[getter(T)]
    fn reversed(slf: &Bound<'_, Self>) -> PyResult<Self> {
        arrangement::permuted(slf, None)
    }

    /// A view with the last two axes swapped.
    #[getter(mT)]
    fn swapped(slf: &Bound<'_, Self>) -> PyResult<Self> {
        arrangement::matrix_transpose(slf)
    }

    /// The real parts, as a view.
    #[getter]
    fn real(slf: &Bound<'_, Self>) -> PyResult<Self> {
        arrangement::real(slf)
    }

    /// The imaginary parts, as a view.
    #[getter]
    fn imag(slf: &Bound<'_, Self>) -> PyResult<Self> {
        arrangement::imag(slf)
    }

    /// The elements in another type.
    #[pyo3(signature = (dtype, *, copy=true))]
    fn astype<'py>(
        slf: &Bound<'py, Self>,
        dtype: &Object<'py>,
        copy: bool,
    ) -> PyResult<Bound<'py, Self>> {
        creation::astype(slf, dtype, copy, None)
    }

    /// A copy on `device`, or this tensor if it is there.
    #[pyo3(signature = (device, /))]
    fn to_device<'py>(slf: &Bound<'py, Self>, device: &Object<'py>) -> PyResult<Bound<'py, Self>> {
        creation::asarray(slf, None, Some(device), None)
    }

    /// A contiguous tensor with memory of its own.
    fn copy(slf: &Bound<'_, Self>) -> PyResult<Self> {
        let call = crate::operands::Call::on(slf.get().0.device);
        Ok(call.tensor(call.evaluate(slf.py(), &slf.get().value()?.expression)?))
    }

    /// The complex conjugates, in new memory.
    fn conj(slf: &Bound<'_, Self>) -> PyResult<Self> {
        arithmetic::call(rules::conj, &[slf])
    }

    /// As the function `reshape`.
    #[pyo3(signature = (*shape))]
    fn reshape(slf: &Bound<'_, Self>, shape: &Bound<'_, PyTuple>) -> PyResult<Self> {
        arrangement::reshape(slf, &spread(shape)?, None)
    }

    /// As the function `transpose`.
    #[pyo3(signature = (*axes))]
    fn transpose(slf: &Bound<'_, Self>, axes: &Bound<'_, PyTuple>) -> PyResult<Self> {
        arrangement::permuted(
            slf,
            Some(spread(axes)?)
                .filter(|it| !axes.is_empty() && !it.is_none())
                .as_ref(),
        )
    }

    /// As the function `squeeze`.
    #[pyo3(signature = (axis=None))]
    fn squeeze(slf: &Bound<'_, Self>, axis: Optional<'_, '_>) -> PyResult<Self> {
        arrangement::squeeze(slf, axis)
    }

    /// As the function `sum`.
    #[pyo3(signature = (axis=None, *, dtype=None, keepdims=false))]
    fn sum(
        slf: &Bound<'_, Self>,
        axis: Optional<'_, '_>,
        dtype: Optional<'_, '_>,
        keepdims: bool,
    ) -> PyResult<Self> {
        reductions::sum(slf, axis, dtype, keepdims)
    }

    fn __len__(&self) -> PyResult<usize> {
        self.0.shape().first().map_or_else(
            || type_error("a tensor with no axis has no length"),
            |&it| Ok(it),
        )
    }

    fn __iter__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyIterator>> {
        let builtins = slf.py().import("builtins")?;
        let indices = builtins.call_method1("range", (slf.get().__len__()?,))?;
        builtins
            .call_method1("map", (slf.getattr("__getitem__")?, indices))?
            .try_iter()
    }

    fn __getitem__(&self, key: &Object<'_>) -> PyResult<Self> {
        indexing::read(self.value()?, key).map(Self::new)
    }

    fn __setitem__(&self, key: &Object<'_>, value: &Object<'_>) -> PyResult<()> {
        indexing::assign(self.value()?, key, value)
    }

    fn __copy__(slf: &Bound<'_, Self>) -> PyResult<Self> {
        Self::copy(slf)
    }

    fn __deepcopy__(slf: &Bound<'_, Self>, _memo: &Object<'_>) -> PyResult<Self> {
        Self::copy(slf)
    }
}

macro_rules! reducing_methods {
    ($($name:ident),*) => {
        #[pymethods]
        impl Tensor {$(
            /// As the function of this name.
            #[pyo3(signature = (axis=None, *, keepdims=false))]
            fn $name(slf: &Bound<'_, Self>, axis: Optional<'_, '_>, keepdims: bool) -> PyResult<Self> {
                reductions::$name(slf, axis, keepdims)
            }
        )*}
    };
}

reducing_methods!(mean, max, min, argmax, argmin, any, all);

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Tensor>()?;
    arithmetic::register(module)?;
    arrangement::register(module)?;
    creation::register(module)?;
    joining::register(module)?;
    reductions::register(module)
}
