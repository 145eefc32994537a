//! A wgpu device and queue whose every failure is a `Result`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crosskern_core::{DeviceInfo, Error, Result};
use parking_lot::Mutex;
use wgpu::{BufferUsages, ErrorFilter, Features};

/// The most submissions in flight. Each holds its commands and staged bytes in host memory.
const IN_FLIGHT: u32 = 16;

/// Faults that wgpu reports outside any call's error scope.
#[derive(Default)]
struct Faults {
    /// Reported once.
    stray: Option<String>,
    /// Reported from then on.
    lost: Option<String>,
}

pub(crate) struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub info: DeviceInfo,
    faults: Arc<Mutex<Faults>>,
    in_flight: AtomicU32,
}

impl Gpu {
    pub fn open(adapter: &wgpu::Adapter, info: &DeviceInfo) -> Result<Self> {
        let wanted = Features::SHADER_F64
            | Features::SHADER_F16
            | Features::SHADER_INT64
            | Features::SUBGROUP
            | Features::SUBGROUP_BARRIER
            | Features::TIMESTAMP_QUERY
            | Features::TIMESTAMP_QUERY_INSIDE_PASSES;
        let request = adapter.request_device(&wgpu::DeviceDescriptor {
            required_features: adapter.features() & wanted,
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
            on_loss.lock().lost = Some(format!("the device is lost ({message}); open it again"));
        });
        Ok(Self {
            device,
            queue,
            info: info.clone(),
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

    pub fn buffer(&self, size: u64, usage: BufferUsages) -> Result<wgpu::Buffer> {
        let descriptor = wgpu::BufferDescriptor {
            label: None,
            size,
            usage,
            mapped_at_creation: false,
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

    /// Submits what `encode` records, after any writes that it queues.
    pub fn submit(
        &self,
        operation: &'static str,
        encode: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<()> {
        let commands = self.checked(operation, || {
            let mut encoder = self.device.create_command_encoder(&Default::default());
            encode(&mut encoder);
            encoder.finish()
        })?;
        if self.in_flight.load(Relaxed) >= IN_FLIGHT {
            self.wait()?;
        }
        self.in_flight.fetch_add(1, Relaxed);
        self.checked(operation, || self.queue.submit([commands]))?;
        Ok(())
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
