//! The OpenCL backend: any OpenCL 1.2 device, through an ICD loader that is opened at run time.
//!
//! A device has one in-order profiling queue. A window with an offset is a sub-buffer, and a
//! recording is a list of kernel objects whose arguments are already set. [`TimerOptions`] describes
//! how work is timed.

mod buffer;
mod discover;
mod handle;
mod kernel;
mod queue;
mod signature;
mod timer;

use std::time::Duration;

use cl3::error_codes::{
    CL_INVALID_BUFFER_SIZE, CL_MEM_OBJECT_ALLOCATION_FAILURE, CL_OUT_OF_HOST_MEMORY,
    CL_OUT_OF_RESOURCES,
};
use crosskern_core::{
    Backend, DeviceInfo, Error, KernelInfo, NativeQueue, RawLaunch, Result, Source,
};
use parking_lot::Mutex;

pub use buffer::Buffer;
use kernel::Bound;
pub use kernel::Kernel;
use queue::Queue;
use timer::Timer;
pub use timer::{Bracket, Gate, TimerOptions};

/// An open OpenCL device.
pub struct OpenCl {
    timer: Mutex<Timer>,
    queue: Queue,
}

/// Launches whose arguments are set once and for all.
pub struct Recording(Vec<Bound>);

impl OpenCl {
    /// Opens a discovered device with a given way of timing, whatever the environment says.
    pub fn open_with(info: &DeviceInfo, options: TimerOptions) -> Result<Self> {
        Ok(Self {
            queue: Queue::open(discover::find(info)?, info)?,
            timer: Mutex::new(Timer::new(options, info)),
        })
    }
}

// SAFETY: all work goes through one in-order queue, `Kernel` passes arguments by the OpenCL C
// convention, the standard aligns buffers to at least 64 bytes, and the driver counts references to
// every object, so that one in use outlives its handle.
unsafe impl Backend for OpenCl {
    const NAME: &'static str = "opencl";

    type Buffer = Buffer;
    type Kernel = Kernel;
    type Recording = Recording;

    fn discover() -> Result<Vec<DeviceInfo>> {
        Ok(discover::devices()?.into_iter().map(|d| d.1).collect())
    }

    fn open(info: &DeviceInfo) -> Result<Self> {
        Self::open_with(info, TimerOptions::from_env()?)
    }

    fn alloc(&self, bytes: u64) -> Result<Buffer> {
        Buffer::new(&self.queue, bytes).map_err(|code| match code {
            CL_MEM_OBJECT_ALLOCATION_FAILURE
            | CL_OUT_OF_RESOURCES
            | CL_OUT_OF_HOST_MEMORY
            | CL_INVALID_BUFFER_SIZE => Error::OutOfMemory {
                device: self.queue.info.to_string(),
                requested: bytes,
                available: self.queue.info.limits.memory_bytes.min(bytes - 1),
            },
            code => self.queue.failure("allocation")(code),
        })
    }

    unsafe fn upload(&self, buffer: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        buffer.write(&self.queue, offset, data)
    }

    unsafe fn download(&self, buffer: &Buffer, offset: u64, data: &mut [u8]) -> Result<()> {
        buffer.read(&self.queue, offset, data)
    }

    fn compile(&self, source: &Source) -> Result<Kernel> {
        Kernel::build(&self.queue, source)
    }

    unsafe fn launch(&self, launches: &[RawLaunch<'_, Self>]) -> Result<()> {
        // A fault anywhere in the list shows before its first kernel runs.
        for launch in launches.iter().skip(1) {
            launch.kernel().rehearse(&self.queue, launch)?;
        }
        for launch in launches {
            // SAFETY: the caller answers for the kernel.
            unsafe { launch.kernel().launch(&self.queue, launch) }?;
        }
        self.queue.start()
    }

    fn sync(&self) -> Result<()> {
        self.queue.finish()
    }

    fn timed_launch(
        &self,
        gate: bool,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Option<Duration>> {
        self.timer.lock().time(&self.queue, gate, enqueue)
    }

    unsafe fn record(&self, launches: &[RawLaunch<'_, Self>]) -> Result<Option<Recording>> {
        let bind = |launch: &RawLaunch<'_, Self>| launch.kernel().bind(&self.queue, launch);
        let bound = launches.iter().map(bind).collect::<Result<_>>()?;
        Ok(Some(Recording(bound)))
    }

    unsafe fn replay(&self, recording: &Recording, times: u64) -> Result<()> {
        for _ in 0..times {
            for bound in &recording.0 {
                // SAFETY: the caller answers for the kernels, and keeps their buffers alive.
                unsafe { bound.launch(&self.queue) }?;
            }
        }
        self.queue.start()
    }

    fn kernel_info(&self, kernel: &Kernel) -> KernelInfo {
        kernel.info
    }

    fn native_queue(&self) -> Option<NativeQueue> {
        Some(NativeQueue {
            context: self.queue.context.raw() as usize,
            queue: self.queue.raw() as usize,
        })
    }

    fn native_buffer(&self, buffer: &Buffer) -> Option<usize> {
        Some(buffer.raw() as usize)
    }
}
