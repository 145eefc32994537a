//! The class `Device`.

use std::path::PathBuf;

use crosskern::Device;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use crate::errors::{class_of, type_error};
use crate::kernel::Kernel;
use crate::opened::{Opened, admit_drivers, forked};
use crate::recording::Recording;
use crate::timing::{self, Benchmark, Timing};
use crate::trace::Trace;

/// A CPU or GPU, with its queue, its memory and its compiled kernels.
///
/// `selector` is `cpu`, `cuda`, `opencl`, `wgpu`, `gpu`, or such as `cuda:1` and `opencl:nvidia`. Without one,
/// this is the device that `CROSSKERN_DEVICE` names, or else the best.
#[pyclass(name = "Device", module = "crosskern", frozen)]
pub struct PyDevice(pub &'static Opened);

impl Opened {
    /// The device that an argument names, if it is not `None`.
    pub fn parse(device: Option<&Bound<'_, PyAny>>) -> PyResult<Option<&'static Self>> {
        let parse =
            |device: &Bound<'_, PyAny>| match (device.cast::<PyDevice>(), device.extract::<&str>())
            {
                (Ok(own), _) => Ok(own.get().0),
                (_, Ok(selector)) => Self::select(device.py(), selector),
                _ => type_error(format!(
                    "a device is a Device or a selector such as \"cuda\", not {}",
                    class_of(device)
                )),
            };
        device.map(parse).transpose()
    }

    pub fn parse_or_cpu(
        py: Python<'_>,
        device: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<&'static Self> {
        Self::parse(device)?.map_or_else(|| Self::cpu(py), Ok)
    }
}

#[pymethods]
impl PyDevice {
    #[new]
    #[pyo3(signature = (selector=None))]
    fn new(py: Python<'_>, selector: Option<&Bound<'_, PyAny>>) -> PyResult<Self> {
        let named = || {
            std::env::var("CROSSKERN_DEVICE")
                .ok()
                .filter(|it| !it.is_empty())
        };
        let best = || Opened::select(py, named().as_deref().unwrap_or("all"));
        Opened::parse(selector)?.map_or_else(best, Ok).map(Self)
    }

    /// The selector that names it alone, such as `cuda:0`.
    #[getter]
    fn id(&self) -> String {
        self.0.id()
    }

    /// `cpu`, `cuda`, `opencl` or `wgpu`.
    #[getter]
    fn backend(&self) -> &'static str {
        self.0.device.info().backend
    }

    /// The name that its driver gives it.
    #[getter]
    fn name(&self) -> &str {
        &self.0.device.info().name
    }

    /// Whether it is a real GPU.
    #[getter]
    fn is_gpu(&self) -> bool {
        self.0.device.info().kind.is_gpu()
    }

    /// Waits for all enqueued work, and raises any fault in it.
    fn sync(&self, py: Python<'_>) -> PyResult<()> {
        self.0.catch_up(py)?;
        self.0.run(py, Device::sync)
    }

    /// The bytes that are `in_use`, those that are `pooled` for reuse, and the `budget` for both.
    fn memory<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let usage = self.0.run(py, |device| Ok(device.memory()))?;
        [
            ("in_use", usage.in_use),
            ("pooled", usage.pooled),
            ("budget", usage.budget),
        ]
        .into_py_dict(py)
    }

    /// Caps the bytes that tensors, workspaces and the pool may hold.
    fn set_memory_budget(&self, py: Python<'_>, bytes: u64) -> PyResult<()> {
        self.0.run(py, |device| {
            device.set_memory_budget(bytes);
            Ok(())
        })
    }

    /// Gives the memory that is kept for reuse back to the driver.
    fn release_pooled_memory(&self, py: Python<'_>) -> PyResult<()> {
        self.0.run(py, |device| {
            device.release_pooled_memory();
            Ok(())
        })
    }

    /// Whether a long product on a GPU may get a kernel that is compiled for its sizes. At first it may.
    fn set_specialization(&self, py: Python<'_>, is_on: bool) -> PyResult<()> {
        self.0.run(py, |device| device.set_specialization(is_on))
    }

    /// Compiles the kernel `name` of `source`, which is CUDA C, OpenCL C or WGSL as the backend demands.
    #[pyo3(signature = (source, name, *, defines=None, include_dirs=Vec::new()))]
    fn compile(
        &self,
        py: Python<'_>,
        source: &str,
        name: &str,
        defines: Option<&Bound<'_, PyDict>>,
        include_dirs: Vec<PathBuf>,
    ) -> PyResult<Kernel> {
        Kernel::compile(py, self.0, (source, name), defines, &include_dirs)
    }

    /// A context in which this thread's work on the device is recorded, and not run, to be replayed later.
    fn record(&self) -> Recording {
        Recording::new(self.0)
    }

    /// A context in which all work on the device is traced.
    fn trace(&self) -> Trace {
        Trace::new(self.0)
    }

    /// Calls `work` once, and times all that it enqueues until the device is done. A first call also compiles.
    fn time(&self, work: &Bound<'_, PyAny>) -> PyResult<Timing> {
        timing::time(self.0, work)
    }

    /// Calls `work` many times, and samples its time as `crosskern bench` does. It does not verify the result.
    ///
    /// Caches are flushed before each sample unless they are to stay `hot`. Sampling ends when the median is stable, or
    /// after `max_time` seconds. `samples` is their number, or the fewest and the most. `reset` is called before each
    /// run, outside the time.
    #[pyo3(signature = (work, *, hot=false, max_time=None, samples=None, reset=None))]
    fn bench(
        &self,
        work: &Bound<'_, PyAny>,
        hot: bool,
        max_time: Option<f64>,
        samples: Option<&Bound<'_, PyAny>>,
        reset: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Benchmark> {
        timing::bench(
            self.0,
            timing::options(hot, max_time, samples)?,
            work,
            reset,
        )
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.0.is(other.0)
    }

    fn __hash__(&self) -> usize {
        std::ptr::from_ref(self.0).addr()
    }

    fn __str__(&self) -> String {
        self.0.device.to_string()
    }

    fn __repr__(&self) -> String {
        format!("Device('{}')", self.id())
    }

    fn __getnewargs__(&self) -> (String,) {
        (self.id(),)
    }
}

/// The selector of each device that is present, with its name. None is opened.
#[pyfunction]
fn devices(py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
    admit_drivers()?;
    let found = py
        .detach(Device::discover)
        .into_iter()
        .flat_map(|it| it.devices)
        .flatten();
    found.map(|info| (info.id(), info.name)).into_py_dict(py)
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    module.add_class::<PyDevice>()?;
    module.add_function(wrap_pyfunction!(devices, module)?)?;
    if let Some(register) = py.import("os")?.getattr_opt("register_at_fork")? {
        register.call(
            (),
            Some(&[("after_in_child", wrap_pyfunction!(forked, module)?)].into_py_dict(py)?),
        )?;
    }
    // NVIDIA's wheels share one namespace package.
    let roots: Vec<PathBuf> = py
        .import("sys")?
        .getattr("path")?
        .try_iter()?
        .filter_map(|it| it.ok()?.extract().ok())
        .collect();
    let folders = roots
        .into_iter()
        .filter(|it| it.is_absolute())
        .map(|it| it.join("nvidia"));
    crosskern_cuda::search_wheels_in(folders.filter(|it| it.is_dir()).collect());
    Ok(())
}
