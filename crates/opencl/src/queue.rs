//! A device's context and its in-order queue.

use std::ffi::c_void;
use std::fmt::Display;
use std::ptr;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use cl3::command_queue::{self, CL_QUEUE_PROFILING_ENABLE};
use cl3::context::CL_CONTEXT_PLATFORM;
use cl3::error_codes::{DLOPEN_FUNCTION_NOT_AVAILABLE, DLOPEN_RUNTIME_LOAD_FAILED, error_text};
use crosskern_core::{DeviceInfo, DeviceKind, Error, Grid, Result};
use opencl3::device::Device;
use parking_lot::Mutex;

use crate::clock::Clock;
use crate::discover;
use crate::handle::{self, Handle, Status};
use crate::watch::Watch;

/// Drivers keep every waiting command in host memory, so the host stays at most two such runs of
/// launches ahead of the device.
const RUN: u64 = 4096;

pub(crate) struct Queue {
    /// The end of the last full run of launches.
    run_end: Mutex<Option<Handle>>,
    launches: AtomicU64,
    /// Set while a timed launch collects work, which it then flushes in one go.
    pub is_held: AtomicBool,
    queue: Handle,
    /// Touches new buffers without waiting for the main queue. Software devices need none.
    pub side: Option<Handle>,
    pub context: Handle,
    pub device: Device,
    pub is_nvidia: bool,
    /// The largest memory object that a `__constant` parameter takes.
    pub constant_bytes: u64,
    pub info: DeviceInfo,
    pub shared: Arc<Shared>,
}

/// What a queue's events need of it, and may outlive it with.
pub(crate) struct Shared {
    pub device: String,
    /// Empty if the device's times cannot be used.
    pub clock: OnceLock<Clock>,
    /// NVIDIA's driver needs none: after a kernel's fault, every call on its context fails. An event
    /// would add microseconds to each launch there.
    watch: Option<Watch>,
}

impl Shared {
    /// Fails if a kernel has, now and from then on.
    pub fn check_kernels(&self) -> Result<()> {
        let status = self.watch.as_ref().map_or(Ok(()), Watch::check);
        status.map_err(|code| Error::Driver {
            device: self.device.clone(),
            operation: "a kernel",
            message: format!(
                "{} ({code}), so no result can be trusted; open the device again",
                error_text(code)
            ),
        })
    }
}

/// Turns the status code of `operation` into an error.
pub(crate) fn failure(device: &impl Display, operation: &'static str) -> impl Fn(i32) -> Error {
    move |code| Error::Driver {
        device: device.to_string(),
        operation,
        message: format!("{} ({code})", error_text(code)),
    }
}

fn create_queue(context: &Handle, device: Device, properties: u64) -> Status<Handle> {
    // SAFETY: the device belongs to the context, and the queue is new.
    unsafe {
        command_queue::create_command_queue(context.raw(), device.id(), properties)
            .map(|raw| Handle::new(raw, command_queue::release_command_queue))
    }
}

impl Queue {
    pub fn open(device: Device, info: &DeviceInfo) -> Result<Self> {
        Self::create(device, info).map_err(|code| Error::Unavailable {
            device: info.to_string(),
            cause: format!("opening it gave {} ({code})", error_text(code)),
            cure: "check that no other process holds the device or its memory, and that the \
                   OpenCL driver matches the kernel's"
                .into(),
        })
    }

    fn create(device: Device, info: &DeviceInfo) -> Status<Self> {
        // Without this property, the choice of a platform is the loader's.
        let platform = device.platform().map_err(|error| error.0)?;
        let properties = [CL_CONTEXT_PLATFORM, platform as isize, 0];
        let raw = cl3::context::create_context(
            &[device.id()],
            properties.as_ptr(),
            None,
            ptr::null_mut(),
        )?;
        // SAFETY: the context is new.
        let context = unsafe { Handle::new(raw, cl3::context::release_context) };
        let queue = |properties| create_queue(&context, device, properties);
        let is_nvidia = discover::is_nvidia(device);
        let needs_side = info.kind != DeviceKind::Software;
        Ok(Self {
            run_end: Mutex::default(),
            launches: AtomicU64::default(),
            is_held: AtomicBool::default(),
            queue: queue(CL_QUEUE_PROFILING_ENABLE)?,
            side: needs_side.then(|| queue(0)).transpose()?,
            context,
            device,
            is_nvidia,
            constant_bytes: device.max_constant_buffer_size().map_err(|error| error.0)?,
            info: info.clone(),
            shared: Arc::new(Shared {
                device: info.to_string(),
                clock: OnceLock::new(),
                watch: (!is_nvidia).then(Watch::default),
            }),
        })
    }

    pub fn raw(&self) -> *mut c_void {
        self.queue.raw()
    }

    /// One of an event's profiling times in nanoseconds, if the driver kept it and it can be used.
    pub fn stamp(&self, event: &Handle, edge: u32) -> Option<u64> {
        self.shared.clock.get()?.stamp(event, edge)
    }

    /// Turns the status code of `operation` into an error.
    pub fn failure(&self, operation: &'static str) -> impl Fn(i32) -> Error {
        failure(&self.info, operation)
    }

    /// The error for something that another device handed out.
    pub fn foreign(&self, what: &str) -> Error {
        Error::Invalid {
            operation: "copy",
            problem: format!("{} got {what} of another device; use its own", self.info),
        }
    }

    /// Opens one more in-order queue on the device.
    pub fn sibling(&self, properties: u64) -> Status<Handle> {
        create_queue(&self.context, self.device, properties)
    }

    /// Enqueues a kernel. With a slot for its `event`, the caller gets a reference of its own.
    ///
    /// # Safety
    ///
    /// The kernel's arguments must be set and alive, and it must be sound to run over `grid`.
    pub unsafe fn enqueue(
        &self,
        kernel: &Handle,
        grid: Grid,
        event: Option<&mut *mut c_void>,
    ) -> Status {
        let local = grid.workgroup.map(|size| size as usize);
        let global = [0, 1, 2].map(|axis| local[axis].saturating_mul(grid.groups[axis] as usize));
        let axes = (1..3).rfind(|&axis| global[axis] > 1).unwrap_or(0) + 1;
        // It comes first, so that no failure follows the making of the event.
        self.pace()?;
        let (watch, mut raw) = (self.shared.watch.as_ref(), ptr::null_mut());
        let wanted = (event.is_some() || watch.is_some()).then_some(&raw mut raw);
        let driver = cl3::load_library().as_ref();
        let status = driver
            .map_err(|_| DLOPEN_RUNTIME_LOAD_FAILED)?
            .clEnqueueNDRangeKernel(
                self.raw(),
                kernel.raw(),
                axes as u32,
                ptr::null(),
                global.as_ptr(),
                local.as_ptr(),
                0,
                ptr::null(),
                wanted.unwrap_or(ptr::null_mut()),
            );
        let code = status.unwrap_or(DLOPEN_FUNCTION_NOT_AVAILABLE);
        if code != 0 {
            return Err(code);
        }
        if let Some(watch) = watch {
            // SAFETY: the event is new. If the caller wants it too, it gets a second reference.
            unsafe {
                let own = handle::event(raw);
                event
                    .is_some()
                    .then(|| cl3::event::retain_event(raw))
                    .transpose()?;
                watch.add(own);
            }
        }
        event.into_iter().for_each(|slot| *slot = raw);
        Ok(())
    }

    fn pace(&self) -> Status {
        if !(self.launches.fetch_add(1, Relaxed) + 1).is_multiple_of(RUN) {
            return Ok(());
        }
        let previous = self.run_end.lock().replace(self.marker(None)?);
        command_queue::flush(self.raw())?;
        previous.map_or(Ok(()), |end| handle::wait(&end))
    }

    /// Enqueues a command that does nothing, once `after` is complete.
    pub fn marker(&self, after: Option<&Handle>) -> Status<Handle> {
        let after = after.map(Handle::raw);
        let list = after.as_ref().map_or(ptr::null(), ptr::from_ref);
        // SAFETY: the list has the stated length, and the returned event is new.
        unsafe {
            command_queue::enqueue_marker_with_wait_list(self.raw(), after.is_some().into(), list)
                .map(|raw| handle::event(raw))
        }
    }

    /// Makes the device begin on what is enqueued.
    pub fn start(&self) -> Result<()> {
        if self.is_held.load(Relaxed) {
            return Ok(());
        }
        self.flush()
    }

    pub fn flush(&self) -> Result<()> {
        command_queue::flush(self.raw()).map_err(self.failure("launch"))
    }

    pub fn finish(&self) -> Result<()> {
        // PoCL's `clFinish` waits for an empty queue, which another thread's launches can put off for good.
        let finished = match self.info.kind {
            DeviceKind::Software => self.marker(None).and_then(|end| {
                command_queue::flush(self.raw())?;
                handle::wait(&end)
            }),
            _ => command_queue::finish(self.raw()),
        };
        let finished = finished.map_err(self.failure("sync"));
        self.shared.check_kernels().and(finished)
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        // Software drivers crash if the process exits while their threads run a kernel.
        let _ = self.finish();
    }
}
