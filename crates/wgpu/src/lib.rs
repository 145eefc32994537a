//! The wgpu backend: WGSL kernels on Vulkan, Metal and Direct3D 12.
//!
//! A submission costs far more than a dispatch, so launches collect in a batch that becomes one
//! compute pass. A batch is submitted when it is full, holds a large grid or has used up a
//! submission's time, and before any copy or wait. Command buffers are single-use, so a recording
//! keeps its bind groups and is encoded anew. Traced launches stay in their batch, between timestamps.
//! There is one queue, and no pinned memory.
//!
//! A shader's variables are renumbered for one bind group, so its own groups and bindings cost
//! nothing. Unless a source is unchecked, a write outside a window is dropped or goes to the window's
//! last element, as the driver has it. lavapipe silently ends loops after 65,535 iterations.
//!
//! One dispatch may bind a buffer several times if all those bindings are `read` or all are
//! `read_write`. WebGPU has no empty binding, so `arrayLength` of an empty window is 1. A shader that
//! uses `f64` starts with `enable wgpu_f64;`.

mod arguments;
mod batch;
mod bindings;
mod buffer;
mod copy;
mod discover;
mod gpu;
mod header;
mod kernel;
mod queue;
mod receipt;
mod reflect;
mod shape;
mod staging;
mod stamps;
mod timer;
mod trace;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crosskern_core::{
    Backend, DeviceInfo, Event, KernelInfo, RawLaunch, ReplayMethod, Result, Signature, Source,
};
use parking_lot::Mutex;
use wgpu::BufferUsages;

use batch::{Batch, Dispatch};
pub use buffer::Buffer;
use copy::Copier;
use gpu::Gpu;
pub use kernel::Kernel;
use queue::Queue;
use reflect::Shader;
use timer::Timer;
use trace::Tracer;

/// The most memory of dropped buffers that queued work may hold on to when more is allocated.
const LINGERING_BYTES: u64 = 64 << 20;

/// An open wgpu device.
pub struct Wgpu {
    /// The size of the buffers dropped since the last `sync`. wgpu frees them only after their work.
    dropped_bytes: Arc<AtomicU64>,
    batch: Arc<Mutex<Batch>>,
    copier: Arc<Copier>,
    timer: Option<Timer>,
    tracer: Option<Arc<Tracer>>,
    queue: Arc<Queue>,
    gpu: Arc<Gpu>,
}

/// Dispatches with their bind groups and values in place.
pub struct Recording(Vec<Dispatch>);

// SAFETY: one batch and one queue keep the order of calls, wgpu puts a barrier between dispatches
// that share a written buffer, `arguments` follows the WGSL convention, and wgpu keeps every object
// alive while work uses it. Kernels cannot see addresses.
unsafe impl Backend for Wgpu {
    const NAME: &'static str = discover::NAME;

    type Buffer = Buffer;
    type Kernel = Kernel;
    type Recording = Recording;

    fn discover() -> Result<Vec<DeviceInfo>> {
        discover::devices()
    }

    fn open(info: &DeviceInfo) -> Result<Self> {
        let gpu = Arc::new(Gpu::open(discover::find(info)?, info)?);
        let queue = Arc::new(Queue::new(&gpu)?);
        let batch = Arc::new(Mutex::new(Batch::new(&queue)?));
        let copier = Arc::new(Copier::new(&queue)?);
        let timer = Timer::new(&queue, &copier)?;
        let tracer = match timer {
            Some(_) => Tracer::new(&queue, &batch, &copier)?,
            None => None,
        };
        Ok(Self {
            dropped_bytes: Arc::default(),
            tracer: tracer.map(Arc::new),
            batch,
            copier,
            timer,
            queue,
            gpu,
        })
    }

    fn alloc(&self, bytes: u64) -> Result<Buffer> {
        if self.dropped_bytes.load(Relaxed) > LINGERING_BYTES {
            self.sync()?;
        }
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        Ok(Buffer {
            raw: self.gpu.buffer(bytes, usage)?,
            dropped_bytes: Arc::clone(&self.dropped_bytes),
        })
    }

    unsafe fn upload(&self, buffer: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        self.flush()?;
        self.copier.write(&buffer.raw, offset, data)
    }

    unsafe fn download(&self, buffer: &Buffer, offset: u64, data: &mut [u8]) -> Result<()> {
        self.flush()?;
        self.copier.read(&buffer.raw, offset, data)
    }

    fn compile(&self, source: &Source) -> Result<Kernel> {
        Kernel::build(&self.gpu, source)
    }

    unsafe fn launch(&self, launches: &[RawLaunch<'_, Self>]) -> Result<()> {
        launches.iter().try_for_each(arguments::check)?;
        let mut batch = self.batch.lock();
        for launch in launches {
            let dispatch = batch.prepare(launch)?;
            batch.push(dispatch)?;
        }
        batch.start()
    }

    fn sync(&self) -> Result<()> {
        self.dropped_bytes.store(0, Relaxed);
        self.flush()?;
        self.copier.finish()
    }

    fn flush(&self) -> Result<()> {
        self.batch.lock().flush()
    }

    /// Work reaches the device only when `enqueue` has returned, so the batch itself is the gate. It
    /// opens early when it is full or the closure waits.
    fn timed_launch(
        &self,
        _gate: bool,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Option<Duration>> {
        match &self.timer {
            Some(timer) => timer.time(&self.batch, enqueue),
            None => enqueue().and_then(|()| self.sync()).map(|()| None),
        }
    }

    unsafe fn record(&self, launches: &[RawLaunch<'_, Self>]) -> Result<Option<Recording>> {
        launches.iter().try_for_each(arguments::check)?;
        batch::record(&self.queue, launches).map(|list| Some(Recording(list)))
    }

    unsafe fn replay(&self, recording: &Recording, times: u64) -> Result<()> {
        let mut batch = self.batch.lock();
        for _ in 0..times {
            for dispatch in &recording.0 {
                batch.push(dispatch.clone())?;
            }
        }
        batch.start()
    }

    fn replay_method(&self, _: &Recording) -> ReplayMethod {
        ReplayMethod::emulated("prepared dispatches, many to a pass")
    }

    unsafe fn launch_traced(&self, launch: &RawLaunch<'_, Self>) -> Result<Option<Box<dyn Event>>> {
        let Some(tracer) = &self.tracer else {
            // SAFETY: the caller vouches that the kernel ends, stays in its windows and has no race.
            return unsafe { self.launch(std::slice::from_ref(launch)) }.map(|()| None);
        };
        arguments::check(launch)?;
        let mut batch = self.batch.lock();
        let dispatch = batch.prepare(launch)?;
        tracer.push(&mut batch, std::iter::once(dispatch))
    }

    unsafe fn replay_traced(
        &self,
        recording: &Recording,
        times: u64,
    ) -> Result<Option<Box<dyn Event>>> {
        let steps = (0..times).flat_map(|_| &recording.0).cloned();
        match &self.tracer {
            Some(tracer) => tracer.push(&mut self.batch.lock(), steps),
            // SAFETY: the caller keeps the recorded buffers alive, and the kernels in their windows.
            None => unsafe { self.replay(recording, times) }.map(|()| None),
        }
    }

    fn entries(&self, source: &Source) -> Result<Vec<String>> {
        let shader =
            Shader::parse(source).map_err(|log| kernel::refusal(&self.gpu, source, log))?;
        Ok(reflect::entries(&shader.module))
    }

    fn signature(&self, kernel: &Kernel) -> Option<Signature> {
        let mut signature = Signature::new(kernel.interface.bindings.parameters.clone());
        signature.workgroup = Some(kernel.interface.workgroup);
        Some(signature)
    }

    fn kernel_info(&self, kernel: &Kernel) -> KernelInfo {
        let mut info = KernelInfo::default();
        info.local_bytes = Some(kernel.interface.local_bytes);
        info
    }
}

impl Drop for Wgpu {
    fn drop(&mut self) {
        // Dropping the queue waits too, but an event can keep it until the process exits.
        let _ = self.gpu.wait();
    }
}
