//! The OpenCL backend: any OpenCL 1.2 device, through an ICD loader that is opened at run time.
//!
//! A device has one in-order profiling queue. A window with an offset is a sub-buffer, and a
//! recording is a list of kernel objects whose arguments are already set. [`TimerOptions`] describes
//! how work is timed.
//!
//! `cl_khr_command_buffer` is not used. NVIDIA lacks it, and PoCL 3.1's provisional version 0.9.0
//! replays more slowly than these kernel objects do.
//!
//! Pinned memory is a mapped `CL_MEM_ALLOC_HOST_PTR` buffer. Its copies run on one more queue for each
//! direction, and events order them against the main queue.

mod buffer;
mod clock;
mod discover;
mod event;
mod handle;
mod kernel;
mod program;
mod queue;
mod signature;
mod text;
mod timer;
mod transfer;
mod types;
mod watch;

use std::collections::hash_map::{Entry, HashMap};
use std::hash::Hash;
use std::ptr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cl3::error_codes::{
    CL_INVALID_BUFFER_SIZE, CL_MAP_FAILURE, CL_MEM_OBJECT_ALLOCATION_FAILURE,
    CL_OUT_OF_HOST_MEMORY, CL_OUT_OF_RESOURCES,
};
use crosskern_core::{
    Arg, Backend, DeviceInfo, Error, Event, KernelInfo, NativeQueue, Pinned, PinnedCopy, RawLaunch,
    ReplayMethod, Result, Signature, Source,
};
use parking_lot::Mutex;

pub use buffer::Buffer;
use event::{Command, Work};
pub use kernel::Kernel;
use kernel::{Bound, EventSlot};
use program::Program;
use queue::Queue;
use timer::Timer;
pub use timer::{Bracket, Gate, TimerOptions};
use transfer::Lanes;

/// An open OpenCL device.
pub struct OpenCl {
    timer: Mutex<Timer>,
    /// Opened with the first pinned memory.
    lanes: OnceLock<Arc<Lanes>>,
    queue: Queue,
}

/// Launches whose arguments are set once and for all.
pub struct Recording(Vec<Arc<Bound>>);

/// The device's clock, if its rate is right. Not every driver stamps a marker, so each reading does some work.
fn sound_clock(queue: &Queue) -> Result<Option<clock::Clock>> {
    let (failure, mut buffer) = (queue.failure("timing"), None);
    clock::Clock::of(&queue.info, || {
        let buffer = match &mut buffer {
            Some(buffer) => buffer,
            none => none.insert(Buffer::new(queue, 16).map_err(&failure)?),
        };
        let filled = buffer.touch(queue.raw()).map_err(&failure)?;
        handle::wait(&filled).map_err(&failure)?;
        Ok(filled)
    })
}

impl OpenCl {
    /// Opens a discovered device with a given way of timing, whatever the environment says.
    pub fn open_with(info: &DeviceInfo, options: TimerOptions) -> Result<Self> {
        let queue = Queue::open(discover::find(info)?, info)?;
        if let Some(clock) = sound_clock(&queue)? {
            queue.shared.clock.get_or_init(|| clock);
        }
        Ok(Self {
            queue,
            timer: Mutex::new(Timer::new(options, info)),
            lanes: OnceLock::new(),
        })
    }

    fn allocation_failure(&self, bytes: u64) -> impl Fn(i32) -> Error {
        move |code| match code {
            CL_MEM_OBJECT_ALLOCATION_FAILURE
            | CL_OUT_OF_RESOURCES
            | CL_OUT_OF_HOST_MEMORY
            | CL_MAP_FAILURE
            | CL_INVALID_BUFFER_SIZE => Error::OutOfMemory {
                device: self.queue.info.to_string(),
                requested: bytes,
                available: self.queue.info.limits.memory_bytes.min(bytes - 1),
            },
            code => self.queue.failure("allocation")(code),
        }
    }
}

/// All that tells one launch of a list from another.
fn identity<'a>(launch: &RawLaunch<'a, OpenCl>) -> impl Hash + Eq + use<'a> {
    let describe = |arg: &Arg<'a, Buffer>| match *arg {
        Arg::Buffer(buffer, window) => (Some((buffer.raw(), window.offset)), window.bytes, None),
        Arg::Value(bytes) => (None, 0, Some(bytes)),
        Arg::Local(bytes) => (None, bytes, None),
        _ => (None, 0, None),
    };
    let args: Vec<_> = launch.args().iter().map(describe).collect();
    let (kernel, grid) = (ptr::from_ref(launch.kernel()), launch.grid());
    (kernel, grid.groups, grid.workgroup, grid.local_bytes, args)
}

/// Makes one launch with an event.
///
/// # Safety
///
/// When `launch` succeeds, it must have left a new event in the slot.
unsafe fn traced(launch: impl FnOnce(EventSlot<'_>) -> Result<()>) -> Result<Command> {
    Command::enqueue(|| {
        let mut raw = ptr::null_mut();
        // SAFETY: the caller's `launch` leaves a new event in the slot when it succeeds.
        launch(Some(&mut raw)).map(|()| unsafe { handle::event(raw) })
    })
}

impl Drop for OpenCl {
    fn drop(&mut self) {
        // Software drivers crash if the process exits while their threads run a copy.
        let _ = self.sync();
    }
}

// SAFETY: all work but pinned copies goes through one in-order queue, `Kernel` passes arguments by the OpenCL C
// convention, the standard aligns buffers to at least 64 bytes, and the driver counts references to
// every object, so that one in use outlives its handle.
unsafe impl Backend for OpenCl {
    const NAME: &'static str = discover::NAME;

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
        Buffer::new(&self.queue, bytes).map_err(self.allocation_failure(bytes))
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
            // SAFETY: the caller vouches that the kernel ends, stays in its windows and has no race.
            unsafe { launch.kernel().launch(&self.queue, launch, None) }?;
        }
        self.queue.start()
    }

    fn sync(&self) -> Result<()> {
        let main = self.queue.finish();
        let copies = self.lanes.get().map_or(Ok(()), |lanes| lanes.finish());
        main.and(copies.map_err(self.queue.failure("sync")))
    }

    fn flush(&self) -> Result<()> {
        self.queue.flush()
    }

    fn timed_launch(
        &self,
        gate: bool,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Option<Duration>> {
        self.timer.lock().time(&self.queue, gate, enqueue)
    }

    unsafe fn record(&self, launches: &[RawLaunch<'_, Self>]) -> Result<Option<Recording>> {
        // Equal launches share a kernel object, so a recorded loop costs the driver what one turn does.
        let mut objects = HashMap::new();
        let bound = launches.iter().map(|launch| {
            Ok(Arc::clone(match objects.entry(identity(launch)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    new.insert(Arc::new(launch.kernel().bind(&self.queue, launch)?))
                }
            }))
        });
        Ok(Some(Recording(bound.collect::<Result<_>>()?)))
    }

    unsafe fn replay(&self, recording: &Recording, times: u64) -> Result<()> {
        for _ in 0..times {
            for bound in &recording.0 {
                // SAFETY: the caller answers for the kernels, and keeps their buffers alive.
                unsafe { bound.launch(&self.queue, None) }?;
            }
        }
        self.queue.start()
    }

    fn replay_method(&self, _: &Recording) -> ReplayMethod {
        ReplayMethod::emulated("pre-bound kernels")
    }

    fn alloc_pinned(&self, bytes: u64) -> Result<Option<Box<dyn Pinned>>> {
        let failure = self.allocation_failure(bytes);
        let lanes = match self.lanes.get() {
            Some(lanes) => lanes,
            None => {
                let lanes = Lanes::new(&self.queue).map_err(&failure)?;
                self.lanes.get_or_init(|| Arc::new(lanes))
            }
        };
        Ok(Some(Box::new(
            lanes.pin(&self.queue, bytes).map_err(failure)?,
        )))
    }

    unsafe fn start_copy(&self, copy: &PinnedCopy<'_, Buffer>) -> Result<Box<dyn Event>> {
        // SAFETY: the caller keeps both ranges valid, and to this copy alone, until the event is done.
        unsafe { transfer::start(&self.queue, copy) }
    }

    fn mark(&self) -> Result<Box<dyn Event>> {
        let failure = self.queue.failure("mark");
        let marker = Command::enqueue(|| self.queue.marker(None)).map_err(&failure)?;
        cl3::command_queue::flush(self.queue.raw()).map_err(failure)?;
        Ok(Work::boxed(&self.queue, None, marker))
    }

    fn follow(&self, event: &dyn Event) -> Result<()> {
        let marker = self.queue.marker(Some(Work::end_of(&self.queue, event)?));
        marker.map(drop).map_err(self.queue.failure("follow"))
    }

    unsafe fn launch_traced(&self, launch: &RawLaunch<'_, Self>) -> Result<Option<Box<dyn Event>>> {
        if self.queue.shared.clock.get().is_none() {
            // SAFETY: the caller vouches that the kernel ends, stays in its windows and has no race.
            return unsafe { self.launch(std::slice::from_ref(launch)) }.map(|()| None);
        }
        // SAFETY: the caller answers for the kernel, and a launch fills its slot.
        let command = unsafe { traced(|slot| launch.kernel().launch(&self.queue, launch, slot)) }?;
        self.queue.start()?;
        Ok(Some(Work::boxed(&self.queue, None, command)))
    }

    /// The span is from the start of the first launch to the end of the last.
    unsafe fn replay_traced(
        &self,
        recording: &Recording,
        times: u64,
    ) -> Result<Option<Box<dyn Event>>> {
        if self.queue.shared.clock.get().is_none() {
            // SAFETY: the caller answers for the kernels, and keeps their buffers alive.
            return unsafe { self.replay(recording, times) }.map(|()| None);
        }
        let mut steps = (0..times).flat_map(|_| &recording.0);
        // SAFETY: the caller keeps the recorded buffers alive, and a launch fills its slot.
        let trace = |bound: &Arc<Bound>| unsafe { traced(|slot| bound.launch(&self.queue, slot)) };
        let Some(last) = steps.next_back() else {
            return Ok(None);
        };
        let first = steps.next().map(trace).transpose()?;
        // SAFETY: the caller keeps the recorded buffers alive, and the kernels in their windows.
        steps.try_for_each(|bound| unsafe { bound.launch(&self.queue, None) })?;
        let last = trace(last)?;
        self.queue.start()?;
        Ok(Some(Work::boxed(&self.queue, first, last)))
    }

    fn kernel_info(&self, kernel: &Kernel) -> KernelInfo {
        kernel.info
    }

    fn entries(&self, source: &Source) -> Result<Vec<String>> {
        Ok(Program::of(&self.queue, source)?.0.entries())
    }

    fn signature(&self, kernel: &Kernel) -> Option<Signature> {
        Some(kernel.demands.signature.clone())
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
