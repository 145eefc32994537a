//! The CUDA backend: the driver and NVRTC, both opened at run time.
//!
//! A device is its primary context with streams of our own: one for kernels, and one for pinned copies
//! in each direction. Every call makes that context current on its thread.
//!
//! Kernels are compiled to machine code by a [`Compiler`], which also works
//! without a device. A recording is a CUDA graph.

mod buffer;
mod clock;
mod compiler;
mod discover;
mod driver;
mod event;
mod foreign;
mod graph;
mod kernel;
mod marker;
mod nvtx;
mod stream;
mod tensor_map;
mod timer;
mod transfer;

use std::sync::Arc;
use std::time::Duration;

use crosskern_core::{
    Backend, DeviceInfo, Event, Foreign, Grid, KernelInfo, NativeQueue, Occupancy, Pinned,
    PinnedCopy, RawLaunch, ReplayMethod, Result, Signature, Source,
};
use parking_lot::Mutex;

pub use buffer::Buffer;
use clock::Clock;
pub use compiler::search::search_wheels_in;
pub use compiler::{Compiler, Image};
use driver::Status;
use event::Completion;
use foreign::Releaser;
pub use graph::Graph;
pub use kernel::Kernel;
use nvtx::Nvtx;
use stream::Stream;
use timer::Timer;
use transfer::HostMemory;

/// An open CUDA device.
pub struct Cuda {
    /// Made at first use, so that a program that times nothing does not compile the gate.
    timer: Mutex<Option<Timer>>,
    /// `None` if the device's times cannot be used.
    clock: Option<Clock>,
    compiler: Compiler,
    stream: Arc<Stream>,
    releaser: Arc<Releaser>,
}

impl Cuda {
    /// Traces what `enqueue` puts on the main stream.
    fn traced(
        &self,
        operation: &'static str,
        enqueue: impl FnOnce() -> Status,
    ) -> Result<Option<Box<dyn Event>>> {
        let Self { stream, clock, .. } = self;
        match clock {
            Some(_) => {
                Completion::of(stream, operation, stream.raw, clock.as_ref(), enqueue).map(Some)
            }
            None => stream.enter(operation, enqueue).map(|()| None),
        }
    }
}

// SAFETY: ordered work goes through one stream, `Kernel` passes arguments by the CUDA C convention, the
// driver aligns allocations to 256 bytes, and every handle keeps the context alive and waits for the
// streams before it frees anything.
unsafe impl Backend for Cuda {
    const NAME: &'static str = discover::NAME;

    type Buffer = Buffer;
    type Kernel = Kernel;
    type Recording = Graph;

    fn discover() -> Result<Vec<DeviceInfo>> {
        discover::devices()
    }

    fn open(info: &DeviceInfo) -> Result<Self> {
        let card = discover::find(info)?;
        let compiler = card.compiler?;
        let stream = Arc::new(Stream::open(card.device, info)?);
        Ok(Self {
            timer: Mutex::default(),
            clock: clock::is_sound(&stream)?.then(Clock::default),
            compiler,
            stream,
            releaser: Arc::default(),
        })
    }

    fn alloc(&self, bytes: u64) -> Result<Buffer> {
        Buffer::new(&self.stream, bytes)
    }

    unsafe fn upload(&self, buffer: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        // SAFETY: the caller has checked the range.
        unsafe { buffer.write(offset, data) }
    }

    unsafe fn download(&self, buffer: &Buffer, offset: u64, data: &mut [u8]) -> Result<()> {
        // SAFETY: the caller has checked the range.
        unsafe { buffer.read(offset, data) }
    }

    fn compile(&self, source: &Source) -> Result<Kernel> {
        Kernel::build(&self.stream, &self.compiler, source)
    }

    unsafe fn launch(&self, launches: &[RawLaunch<'_, Self>]) -> Result<()> {
        // A fault anywhere in the list shows before its first kernel runs.
        launches.iter().try_for_each(kernel::check)?;
        self.stream.enter("launch", || {
            // SAFETY: the arguments are checked, and the caller answers for the kernels.
            let enqueue = |(nth, launch)| unsafe {
                match nth {
                    0 => kernel::enqueue(launch),
                    _ => kernel::enqueue_next(launch),
                }
            };
            launches.iter().enumerate().try_for_each(enqueue)
        })
    }

    fn sync(&self) -> Result<()> {
        self.stream.enter("sync", || self.stream.wait_all())
    }

    fn flush(&self) -> Result<()> {
        (self.stream).enter("launch", || self.stream.flush(self.stream.raw))
    }

    fn timed_launch(
        &self,
        gate: bool,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Option<Duration>> {
        if self.clock.is_none() {
            return enqueue().and_then(|()| self.sync()).map(|()| None);
        }
        let mut timer = self.timer.lock();
        let timer = match &mut *timer {
            Some(timer) => timer,
            none => none.insert(Timer::new(&self.stream, &self.compiler)?),
        };
        timer.time(gate, enqueue)
    }

    unsafe fn record(&self, launches: &[RawLaunch<'_, Self>]) -> Result<Option<Graph>> {
        Graph::new(&self.stream, launches).map(Some)
    }

    unsafe fn replay(&self, recording: &Graph, times: u64) -> Result<()> {
        // SAFETY: the caller answers for the kernels, and keeps their buffers alive.
        self.stream
            .enter("replay", || unsafe { recording.enqueue(times) })
    }

    fn replay_method(&self, _: &Graph) -> ReplayMethod {
        ReplayMethod::native("a CUDA graph")
    }

    fn alloc_pinned(&self, bytes: u64) -> Result<Option<Box<dyn Pinned>>> {
        Ok(Some(Box::new(HostMemory::new(&self.stream, bytes)?)))
    }

    unsafe fn start_copy(&self, copy: &PinnedCopy<'_, Buffer>) -> Result<Box<dyn Event>> {
        // SAFETY: the caller keeps both ranges valid, and to this copy alone, until the event is done.
        unsafe { transfer::start(&self.stream, self.clock.as_ref(), copy) }
    }

    fn mark(&self) -> Result<Box<dyn Event>> {
        Completion::of(&self.stream, "ordering", self.stream.raw, None, || Ok(()))
    }

    fn follow(&self, event: &dyn Event) -> Result<()> {
        event::follow(&self.stream, self.stream.raw, event)
    }

    unsafe fn launch_traced(&self, launch: &RawLaunch<'_, Self>) -> Result<Option<Box<dyn Event>>> {
        kernel::check(launch)?;
        // SAFETY: the arguments are checked, and the caller answers for the kernel.
        self.traced("launch", || unsafe { kernel::enqueue(launch) })
    }

    unsafe fn replay_traced(
        &self,
        recording: &Graph,
        times: u64,
    ) -> Result<Option<Box<dyn Event>>> {
        // SAFETY: the caller keeps the recorded buffers alive, and the kernels in their windows.
        self.traced("replay", || unsafe { recording.enqueue(times) })
    }

    fn wants_labels(&self) -> bool {
        Nvtx::get().is_some()
    }

    fn label(&self, name: Option<&str>) {
        match (Nvtx::get(), name) {
            (Some(nvtx), Some(name)) => nvtx.push(name),
            (Some(nvtx), None) => nvtx.pop(),
            (None, _) => {}
        }
    }

    fn kernel_info(&self, kernel: &Kernel) -> KernelInfo {
        kernel.info
    }

    fn signature(&self, kernel: &Kernel) -> Option<Signature> {
        Some(kernel.signature())
    }

    fn occupancy(&self, kernel: &Kernel, grid: Grid) -> Option<Occupancy> {
        kernel.occupancy(grid)
    }

    fn native_queue(&self) -> Option<NativeQueue> {
        self.stream.bind().ok()?;
        Some(NativeQueue {
            context: self.stream.context as usize,
            queue: self.stream.raw as usize,
        })
    }

    unsafe fn import(&self, memory: Foreign) -> Result<Buffer> {
        Buffer::import(&self.stream, &self.releaser, memory)
    }

    fn address(&self, buffer: &Buffer) -> Option<usize> {
        usize::try_from(buffer.address).ok()
    }

    unsafe fn precede(&self, queue: usize) -> Result<()> {
        event::follow(&self.stream, queue as driver::Handle, &*self.mark()?)
    }

    unsafe fn succeed(&self, queue: usize) -> Result<()> {
        let theirs = queue as driver::Handle;
        let end = Completion::of(&self.stream, "ordering", theirs, None, || Ok(()))?;
        self.follow(&*end)
    }
}
