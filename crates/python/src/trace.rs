//! Traces of a `with` block.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use crate::opened::Opened;

/// What all threads did with a device in a `with device.trace()` block. It prints as a summary.
#[pyclass(module = "crosskern", frozen)]
pub struct Trace {
    device: &'static Opened,
    trace: OnceLock<crosskern::Trace>,
}

impl Trace {
    pub fn new(device: &'static Opened) -> Self {
        Self {
            device,
            trace: OnceLock::new(),
        }
    }

    fn done(&self) -> PyResult<&crosskern::Trace> {
        self.trace.get().ok_or_else(|| {
            PyRuntimeError::new_err("the trace is not complete before its `with` block has ended")
        })
    }
}

#[pymethods]
impl Trace {
    fn __enter__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        if slf.get().done().is_ok() {
            return Err(PyRuntimeError::new_err("a trace is taken once"));
        }
        let (opened, device) = (slf.get().device, slf.get().device.get()?);
        if opened.is_traced.swap(true, Relaxed) {
            return Err(PyRuntimeError::new_err(format!(
                "{} is being traced already",
                opened.id()
            )));
        }
        slf.py().detach(|| device.start_trace());
        Ok(slf.clone())
    }

    #[pyo3(signature = (*_details))]
    fn __exit__(&self, _details: &Bound<'_, PyAny>) -> PyResult<()> {
        let trace = self
            .device
            .run(_details.py(), crosskern::Device::finish_trace);
        self.device.is_traced.store(false, Relaxed);
        let trace = trace?;
        self.trace.get_or_init(|| trace);
        Ok(())
    }

    /// Writes it in Chrome's format, for Perfetto.
    fn write(&self, path: PathBuf) -> PyResult<()> {
        Ok(self.done()?.write(path)?)
    }

    /// The number of launches.
    #[getter]
    fn launches(&self) -> PyResult<u64> {
        Ok(self.done()?.summary().launches)
    }

    /// The seconds of each kernel, by its name.
    #[getter]
    fn kernels<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.done()?
            .summary()
            .kernels
            .into_iter()
            .map(|it| (it.name, it.total.as_secs_f64()))
            .into_py_dict(py)
    }

    /// The bytes that were copied to the device.
    #[getter]
    fn uploaded_bytes(&self) -> PyResult<u64> {
        Ok(self.done()?.summary().uploaded_bytes)
    }

    /// The bytes that were copied from it.
    #[getter]
    fn downloaded_bytes(&self) -> PyResult<u64> {
        Ok(self.done()?.summary().downloaded_bytes)
    }

    fn __repr__(&self) -> String {
        self.done().map_or_else(
            |_| "<Trace, not complete>".into(),
            |it| it.summary().to_string(),
        )
    }
}
