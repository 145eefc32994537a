//! A wgpu device and queue whose every failure is a `Result`.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crosskern_core::{DeviceInfo, DeviceKind, Error, Result};
use parking_lot::Mutex;
use wgpu::{BufferUsages, ErrorFilter, Features};

use crate::discover;

/// Faults that wgpu reports outside any call's error scope.
#[derive(Default)]
struct Faults {
    /// Reported once.
    stray: Option<String>,
    /// Reported from then on.
    lost: Option<String>,
}

impl Faults {
    fn lose(&mut self, cause: impl Display) -> &str {
        (self.lost).get_or_insert_with(|| format!("the device is lost ({cause}); open it again"))
    }
}

pub(crate) struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub info: DeviceInfo,
    /// Whether the driver may report killed work as finished.
    pub hides_failures: bool,
    faults: Arc<Mutex<Faults>>,
    /// The submissions since the last wait.
    in_flight: AtomicU32,
}

impl Gpu {
    pub fn open(adapter: &wgpu::Adapter, info: &DeviceInfo) -> Result<Self> {
        let raw = adapter.get_info();
        let mut wanted = Features::SHADER_F64
            | Features::SHADER_F16
            | Features::SHADER_INT64
            | Features::SUBGROUP
            | Features::SUBGROUP_BARRIER
            | Features::TIMESTAMP_QUERY
            | Features::TIMESTAMP_QUERY_INSIDE_PASSES;
        // On Vulkan, only a buffer that can be mapped is allowed in the host's heap.
        let shares_memory =
            raw.backend == wgpu::Backend::Vulkan && info.kind != DeviceKind::DiscreteGpu;
        wanted.set(Features::MAPPABLE_PRIMARY_BUFFERS, shares_memory);
        wanted.set(
            Features::EXPERIMENTAL_COOPERATIVE_MATRIX,
            !info.capabilities.matrix_units.is_empty(),
        );
        let request = adapter.request_device(&wgpu::DeviceDescriptor {
            required_features: adapter.features() & wanted,
            // SAFETY: the one such feature is that of cooperative matrices. Shaders use them only through `launch`, whose
            // caller answers for what they do.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            required_limits: adapter.limits(),
            // The safe layer pools memory, and large blocks would hold on to what it gives back.
            memory_hints: wgpu::MemoryHints::MemoryUsage,
            ..Default::default()
        });
        let (device, queue) = pollster::block_on(request).map_err(|error| Error::Unavailable {
            device: info.to_string(),
            cause: format!("opening it failed ({error})"),
            cure:
                "check that no other process holds the device or its memory, or update its driver"
                    .into(),
        })?;
        let faults = Arc::new(Mutex::new(Faults::default()));
        let (on_error, on_loss) = (Arc::clone(&faults), Arc::clone(&faults));
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            on_error.lock().stray.get_or_insert(error.to_string());
        }));
        device.set_device_lost_callback(move |_, message| {
            on_loss.lock().lose(message);
        });
        Ok(Self {
            device,
            queue,
            info: info.clone(),
            hides_failures: discover::is_apple(&raw),
            faults,
            in_flight: AtomicU32::default(),
        })
    }

    pub fn failure(&self, operation: &'static str, message: impl ToString) -> Error {
        Error::Driver {
            device: self.info.to_string(),
            operation,
            message: message.to_string(),
        }
    }

    /// Makes every later call fail, since no result can be trusted any more.
    pub fn lose(&self, cause: impl Display) -> Error {
        self.failure("sync", self.faults.lock().lose(cause))
    }

    fn healthy(&self, operation: &'static str) -> Result<()> {
        let mut faults = self.faults.lock();
        let fault = faults.lost.clone().or_else(|| faults.stray.take());
        fault.map_or(Ok(()), |message| Err(self.failure(operation, message)))
    }

    /// Runs `calls`, and passes an error that they raise through `explain`. Error scopes are per
    /// thread, so other threads' errors stay out.
    pub fn scoped<T>(
        &self,
        operation: &'static str,
        calls: impl FnOnce() -> T,
        explain: impl FnOnce(wgpu::Error) -> Error,
    ) -> Result<T> {
        // Lack of memory pops first, since it is the cause of any invalid object that follows.
        let outer = self.device.push_error_scope(ErrorFilter::Validation);
        let middle = self.device.push_error_scope(ErrorFilter::Internal);
        let inner = self.device.push_error_scope(ErrorFilter::OutOfMemory);
        let value = calls();
        let errors = [inner, middle, outer].map(|scope| pollster::block_on(scope.pop()));
        self.healthy(operation)?;
        let error = errors.into_iter().flatten().next();
        error.map_or(Ok(value), |error| Err(explain(error)))
    }

    /// Runs `calls`, whose errors are the driver's.
    pub fn checked<T>(&self, operation: &'static str, calls: impl FnOnce() -> T) -> Result<T> {
        self.scoped(operation, calls, |error| self.failure(operation, error))
    }

    /// A buffer in the device's own memory, or once that is full, in what it shares with the host.
    /// One that the host writes starts out mapped.
    pub fn buffer(&self, size: u64, usage: BufferUsages) -> Result<wgpu::Buffer> {
        let can_share = !usage.intersects(BufferUsages::MAP_READ | BufferUsages::MAP_WRITE)
            && (self.device.features()).contains(Features::MAPPABLE_PRIMARY_BUFFERS);
        match self.create(size, usage, usage.contains(BufferUsages::MAP_WRITE)) {
            Err(Error::OutOfMemory { .. }) if can_share => {
                self.create(size, usage | BufferUsages::MAP_WRITE, false)
            }
            other => other,
        }
    }

    fn create(&self, size: u64, usage: BufferUsages, is_mapped: bool) -> Result<wgpu::Buffer> {
        let descriptor = wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: is_mapped,
        };
        let create = || self.device.create_buffer(&descriptor);
        self.scoped("allocation", create, |error| match error {
            wgpu::Error::OutOfMemory { .. } => Error::OutOfMemory {
                device: self.info.to_string(),
                requested: size,
                available: self.info.limits.memory_bytes.min(size - 1),
            },
            error => self.failure("allocation", error),
        })
    }

    /// Counts a submission, and returns how many have been made since the last wait.
    pub fn count_submission(&self) -> u32 {
        self.in_flight.fetch_add(1, Relaxed)
    }

    /// Waits for all that is submitted.
    pub fn wait(&self) -> Result<()> {
        self.in_flight.store(0, Relaxed);
        self.poll(wgpu::wgt::PollType::wait_indefinitely())
    }

    /// Runs the callbacks of finished work.
    pub fn poll(&self, how: wgpu::wgt::PollType<u64>) -> Result<()> {
        // `wgpu::Device::poll` panics when the device is lost; the layer below returns an error.
        let core = self.device.as_core();
        let core = core.ok_or_else(|| self.failure("sync", "this device cannot be waited for"))?;
        let status = core.poll(how);
        self.healthy("sync")?;
        status
            .map(drop)
            .map_err(|error| self.failure("sync", error))
    }
}
