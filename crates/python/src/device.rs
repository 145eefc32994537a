//! Devices. Each is opened once in a process and never closed, so tensors mix freely and nothing is torn down at exit.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use crosskern::{Device, Language, raw};
use parking_lot::Mutex;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use crate::errors::{class_of, type_error};
use crate::kernel::Kernel;
use crate::recording::Recording;
use crate::timing::{self, Benchmark, Timing};
use crate::trace::Trace;
use crate::waiting::{LONG, PATIENCE, interruptible, released};

/// The forks between the process that loaded the module and this one.
static GENERATION: AtomicU64 = AtomicU64::new(0);
/// Whether this process, or one that it was forked from, has loaded a GPU's driver; and whether the latter has.
static HAS_DRIVERS: AtomicBool = AtomicBool::new(false);
static HAS_STALE_DRIVERS: AtomicBool = AtomicBool::new(false);
/// The open devices, by their ids and by the selectors that led to them. It is locked only briefly, under the GIL.
static OPEN: Mutex<BTreeMap<String, &'static Opened>> = Mutex::new(BTreeMap::new());

/// An open device.
pub struct Opened {
    device: Device,
    generation: u64,
    /// The microseconds of work that are predicted to have been enqueued since the last wait.
    backlog: AtomicU64,
    /// The number of works that Ctrl-C has left running. A call would wait for them, deaf to signals.
    abandoned: AtomicUsize,
    pub is_traced: AtomicBool,
}

fn after_fork<T>(what: &str) -> PyResult<T> {
    Err(PyRuntimeError::new_err(format!(
        "{what} cannot be used after `fork`; start worker processes with the method `spawn` or `forkserver`"
    )))
}

/// Notes that a GPU's driver is about to be loaded.
fn admit_drivers() -> PyResult<()> {
    HAS_DRIVERS.store(true, Relaxed);
    match HAS_STALE_DRIVERS.load(Relaxed) {
        true => after_fork("the drivers that the parent process loaded"),
        false => Ok(()),
    }
}

impl Opened {
    pub fn select(py: Python<'_>, selector: &str) -> PyResult<&'static Self> {
        if let Some(&known) = OPEN.lock().get(selector) {
            return Ok(known);
        }
        if !matches!(selector, "cpu" | "cpu:0") {
            admit_drivers()?;
        }
        let (device, generation) = (
            released(py, || Device::open(selector))?,
            GENERATION.load(Relaxed),
        );
        let (id, mut open) = (device.info().id(), OPEN.lock());
        let own = || {
            &*Box::leak(Box::new(Self {
                device: device.clone(),
                generation,
                backlog: 0.into(),
                abandoned: 0.into(),
                is_traced: false.into(),
            }))
        };
        let opened = *open.entry(id).or_insert_with(own);
        open.insert(selector.into(), opened);
        drop(open);
        // A second opening waits for its threads as it closes.
        py.detach(|| drop(device));
        Ok(opened)
    }

    pub fn cpu(py: Python<'_>) -> PyResult<&'static Self> {
        Self::select(py, "cpu")
    }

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

    pub fn is_stale(&self) -> bool {
        self.generation != GENERATION.load(Relaxed)
    }

    #[inline]
    pub fn get(&self) -> PyResult<&Device> {
        match self.is_stale() {
            true => after_fork(&format!(
                "the parent process's {} and its tensors",
                self.id()
            )),
            false => Ok(&self.device),
        }
    }

    pub fn id(&self) -> String {
        self.device.info().id()
    }

    pub fn is(&self, other: &Self) -> bool {
        std::ptr::eq(self, other)
    }

    pub fn is_cpu(&self) -> bool {
        self.device.info().language == Language::Rust
    }

    /// Its index, if it is CUDA's.
    pub fn cuda_index(&self) -> Option<usize> {
        let info = self.device.info();
        (info.language == Language::CudaC).then_some(info.index)
    }

    /// Whether this thread is recording its work.
    pub fn is_recording(&self) -> bool {
        raw::executor(&self.device).is_recording()
    }

    #[inline]
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Device) -> crosskern::Result<T> + Send,
    ) -> PyResult<T> {
        let device = self.get()?;
        while self.abandoned.load(Relaxed) > 0 {
            py.detach(|| std::thread::sleep(PATIENCE));
            py.check_signals()?;
        }
        released(py, || work(device))
    }

    /// Runs `work` on another thread, so that Ctrl-C ends the wait for it.
    pub fn run_aside<T: Send + 'static>(
        &'static self,
        py: Python<'_>,
        work: impl FnOnce() -> crosskern::Result<T> + Send + 'static,
    ) -> PyResult<T> {
        /// Counts as abandoned work until both the caller and the worker have let go.
        struct Left(&'static Opened, AtomicBool);
        impl Drop for Left {
            fn drop(&mut self) {
                self.0
                    .abandoned
                    .fetch_sub((*self.1.get_mut()).into(), Relaxed);
            }
        }
        let left = Arc::new(Left(self, false.into()));
        let held = Arc::clone(&left);
        interruptible(py, move || (work(), drop(held)).0).inspect_err(|_| {
            self.abandoned.fetch_add(1, Relaxed);
            left.1.store(true, Relaxed);
        })
    }

    /// After a fork, freeing what `shared` holds would take the parent's locks and call its drivers, so it is never freed.
    #[inline]
    pub fn leave_if_stale(&self, shared: &impl Clone) {
        if self.is_stale() {
            std::mem::forget(shared.clone());
        }
    }

    /// Notes work that has been enqueued. The CPU's is done by then.
    pub fn add_backlog(&self, seconds: f64) {
        if !self.is_cpu() {
            self.backlog
                .fetch_add((seconds.min(1.0) * 1e6) as u64, Relaxed);
        }
    }

    /// Comes before a call that waits for the device, and takes that wait on itself where it may be long.
    pub fn catch_up(&'static self, py: Python<'_>) -> PyResult<()> {
        let device = self.get()?;
        if (self.backlog.load(Relaxed) as f64) >= LONG * 1e6 && !self.is_recording() {
            self.run_aside(py, move || device.sync())?;
        }
        self.backlog.store(0, Relaxed);
        Ok(())
    }
}

/// A CPU or GPU, with its queue, its memory and its compiled kernels.
///
/// `selector` is `cpu`, `cuda`, `opencl`, `wgpu`, `gpu`, or such as `cuda:1` and `opencl:nvidia`. Without one,
/// this is the device that `CROSSKERN_DEVICE` names, or else the best.
#[pyclass(name = "Device", module = "crosskern", frozen)]
pub struct PyDevice(pub &'static Opened);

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

/// The child has none of the parent's threads, so it leaves the parent's devices alone and may open a CPU of its own.
#[pyfunction]
fn forked() {
    GENERATION.fetch_add(1, Relaxed);
    HAS_STALE_DRIVERS.store(HAS_DRIVERS.load(Relaxed), Relaxed);
    OPEN.lock().clear();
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
