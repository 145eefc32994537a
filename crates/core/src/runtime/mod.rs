//! The safe layer over any backend.

mod capture;
mod check;
mod pool;

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, ReentrantMutex};
use smallvec::SmallVec;

pub(crate) use capture::Captured;
pub(crate) use pool::Allocation;
use pool::Pool;

use crate::handle::{Compiled, Raw};
use crate::source::Text;
use crate::{
    Arg, Backend, Buffer, DeviceInfo, Error, Executor, Job, Kernel, Launch, MemoryUsage,
    NativeQueue, Plan, RawLaunch, Recording, Result, Slot, Source, Step, Timing, Window,
};

/// Launch lists are short, and building one must not allocate.
type List<T> = SmallVec<[T; 2]>;

/// An open device: a backend with its checks, memory pool and kernel cache.
pub struct Runtime<B: Backend> {
    info: Arc<DeviceInfo>,
    backend: B,
    pool: Arc<Pool>,
    /// The kernels of plans. Their parameters come from short lists, so this stays small.
    kernels: Mutex<HashMap<Text, Kernel>>,
    /// Held across each call that touches buffers, which puts all threads' work in one order.
    queue: Mutex<()>,
    /// Borrowed during a timed launch: another thread waits, and the same thread gets an error.
    timer: ReentrantMutex<RefCell<()>>,
}

impl<B: Backend> Runtime<B> {
    /// Opens a discovered device. Limits lowered in `info` are planned for and enforced.
    pub fn open(info: DeviceInfo) -> Result<Self> {
        let backend = B::open(&info)?;
        let info = Arc::new(info);
        Ok(Self {
            backend,
            pool: Pool::new(Arc::clone(&info)),
            info,
            kernels: Mutex::default(),
            queue: Mutex::default(),
            timer: ReentrantMutex::default(),
        })
    }

    /// Recovers the backend's type of a handle that this runtime made.
    fn own<'a, T: 'static>(
        &self,
        what: &'static str,
        owner: &Arc<DeviceInfo>,
        raw: Option<&'a Raw>,
    ) -> Result<&'a T> {
        check::owner(&self.info, what, owner)?;
        let raw = raw.and_then(|raw| raw.downcast_ref());
        Ok(raw.expect("a runtime's own handles hold its backend's types"))
    }

    fn raw_buffer<'a>(&self, buffer: &'a Buffer) -> Result<&'a B::Buffer> {
        self.own("tensor", buffer.0.device(), buffer.0.raw())
    }

    /// Checks a launch list and translates it, leaving out empty grids.
    fn lower<'a>(&self, launches: &[Launch<'a>]) -> Result<List<RawLaunch<'a, B>>> {
        let mut lowered = List::new();
        for launch in launches {
            let (kernel, grid) = (launch.kernel(), launch.grid());
            let raw = self.own("kernel", &kernel.0.device, Some(&kernel.0.raw))?;
            check::grid(&self.info, kernel, grid)?;
            let mut raw = Launch::new(raw, grid, []);
            for arg in launch.args() {
                raw.push(match *arg {
                    Arg::Buffer(buffer, window) => {
                        let raw = self.raw_buffer(buffer)?;
                        check::binding(&self.info, kernel, buffer, window)?;
                        Arg::Buffer(raw, window)
                    }
                    Arg::Value(bytes) => Arg::Value(bytes),
                });
            }
            if !grid.is_empty() {
                lowered.push(raw);
            }
        }
        Ok(lowered)
    }

    fn kernel_of<'a>(&self, step: &'a Step) -> Result<&'a Kernel> {
        if let Some(kernel) = step.kernel.get() {
            return Ok(kernel);
        }
        let key = step.source.cache_key();
        let cached = key.and_then(|key| self.kernels.lock().get(key).cloned());
        let kernel = match cached {
            Some(kernel) => kernel,
            None => {
                let kernel = self.compile(&step.source)?;
                if let Some(key) = key {
                    self.kernels.lock().insert(key.clone(), kernel.clone());
                }
                kernel
            }
        };
        Ok(step.kernel.get_or_init(|| kernel))
    }

    fn not_recording(&self, operation: &'static str) -> Result<()> {
        if !self.is_recording() {
            return Ok(());
        }
        Err(Error::Invalid {
            operation,
            problem: "only launches can be recorded; call this before or after the recording"
                .into(),
        })
    }

    /// Checks a copy, and returns the backend's buffer unless there is nothing to copy.
    fn copy_target<'a>(
        &self,
        operation: &'static str,
        buffer: &'a Buffer,
        offset: u64,
        bytes: usize,
    ) -> Result<Option<&'a B::Buffer>> {
        let raw = self.raw_buffer(buffer)?;
        let bytes = bytes as u64;
        check::range(operation, buffer, Window { offset, bytes })?;
        Ok((bytes > 0).then_some(raw))
    }
}

impl<B: Backend> Executor for Runtime<B> {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    unsafe fn alloc(&self, bytes: u64) -> Result<Buffer> {
        let allocation = self.pool.take(bytes, |capacity| {
            let raw = match self.backend.alloc(capacity) {
                Err(Error::OutOfMemory { .. }) => {
                    self.pool.release();
                    // Some drivers free a buffer only when the work that used it has finished.
                    self.backend.sync()?;
                    self.backend.alloc(capacity)
                }
                other => other,
            };
            Ok(Box::new(raw?))
        })?;
        Ok(Buffer(Arc::new(allocation)))
    }

    fn upload(&self, buffer: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        let Some(raw) = self.copy_target("upload", buffer, offset, data.len())? else {
            return Ok(());
        };
        let _queue = self.queue.lock();
        // SAFETY: the range is checked and the queue is held.
        unsafe { self.backend.upload(raw, offset, data) }
    }

    fn download(&self, buffer: &Buffer, offset: u64, data: &mut [u8]) -> Result<()> {
        self.not_recording("download")?;
        let Some(raw) = self.copy_target("download", buffer, offset, data.len())? else {
            return Ok(());
        };
        let _queue = self.queue.lock();
        // SAFETY: the range is checked, the queue is held, and whoever allocated the buffer answers
        // for its being written.
        unsafe { self.backend.download(raw, offset, data) }
    }

    fn compile(&self, source: &Source) -> Result<Kernel> {
        if source.language() != self.info.language {
            return Err(Error::Invalid {
                operation: "compile",
                problem: format!(
                    "{} is written in {}, and {} takes {}",
                    source.label(),
                    source.language(),
                    self.info,
                    self.info.language
                ),
            });
        }
        let raw = self.backend.compile(source)?;
        Ok(Kernel(Arc::new(Compiled {
            info: self.backend.kernel_info(&raw),
            raw: Box::new(raw),
            label: source.label().to_owned(),
            device: Arc::clone(&self.info),
        })))
    }

    unsafe fn launch(&self, launches: &[Launch<'_>]) -> Result<()> {
        let lowered = self.lower(launches)?;
        if lowered.is_empty() || capture::divert(&self.info, launches) {
            return Ok(());
        }
        let _queue = self.queue.lock();
        // SAFETY: the list is checked, the queue is held, and the caller answers for the kernels.
        unsafe { self.backend.launch(&lowered) }
    }

    fn prepare(&self, plan: &Plan) -> Result<()> {
        let mut steps = plan.steps.iter();
        steps.try_for_each(|step| self.kernel_of(step).map(drop))
    }

    fn run(&self, job: &Job) -> Result<()> {
        // A plan with no steps must refuse foreign operands too.
        for operand in &job.operands {
            check::owner(&self.info, "tensor", operand.0.device())?;
        }
        let mut temporaries = List::new();
        for &bytes in &job.plan.temporaries {
            // SAFETY: a job's steps read only what has been written.
            temporaries.push(unsafe { self.alloc(bytes) }?);
        }
        let mut launches = List::new();
        for step in &job.plan.steps {
            let args = step.args.iter().map(|slot| match slot {
                Slot::Operand(index, window) => Arg::Buffer(&job.operands[*index], *window),
                Slot::Temporary(index, window) => Arg::Buffer(&temporaries[*index], *window),
                Slot::Scalar(index) => Arg::Value(job.scalars[*index].as_bytes()),
                Slot::Value(bytes) => Arg::Value(bytes),
            });
            launches.push(Launch::new(self.kernel_of(step)?, step.grid, args));
        }
        // SAFETY: these are the conditions of `Job::new`.
        unsafe { self.launch(&launches) }
    }

    fn timed(&self, gate: bool, enqueue: &mut dyn FnMut() -> Result<()>) -> Result<Timing> {
        self.not_recording("timing")?;
        let timer = self.timer.lock();
        let _running = timer.try_borrow_mut().map_err(|_| Error::Invalid {
            operation: "timing",
            problem: "timed launches cannot nest".into(),
        })?;
        self.backend.sync()?;
        let mut enqueueing = Duration::ZERO;
        let start = Instant::now();
        let device = self.backend.timed_launch(gate, &mut || {
            let start = Instant::now();
            let result = enqueue();
            enqueueing = start.elapsed();
            result
        })?;
        Ok(Timing::new(device, start.elapsed(), enqueueing))
    }

    fn record(&self, enqueue: &mut dyn FnMut() -> Result<()>) -> Result<Recording> {
        let (result, launches) = capture::collect(&self.info, enqueue);
        result?;
        let raw = {
            let list: Vec<_> = launches.iter().map(Captured::launch).collect();
            let lowered = self.lower(&list)?;
            let _queue = self.queue.lock();
            match lowered.is_empty() {
                true => None,
                // SAFETY: each launch was vouched for when it was captured, and the recording owns
                // its kernels and buffers.
                false => unsafe { self.backend.record(&lowered) }?,
            }
        };
        Ok(Recording {
            raw: raw.map(|raw| Box::new(raw) as Raw),
            launches,
            device: Arc::clone(&self.info),
        })
    }

    fn is_recording(&self) -> bool {
        capture::is_open(&self.info)
    }

    fn replay(&self, recording: &Recording, times: u64) -> Result<()> {
        self.not_recording("replay")?;
        check::owner(&self.info, "recording", &recording.device)?;
        if times == 0 || recording.launches.is_empty() {
            return Ok(());
        }
        if let Some(raw) = &recording.raw {
            let raw = self.own("recording", &recording.device, Some(raw))?;
            let _queue = self.queue.lock();
            // SAFETY: the launches were vouched for when they were captured, and the queue is held.
            return unsafe { self.backend.replay(raw, times) };
        }
        let list: Vec<_> = recording.launches.iter().map(Captured::launch).collect();
        let lowered = self.lower(&list)?;
        let _queue = self.queue.lock();
        // SAFETY: as above.
        (0..times).try_for_each(|_| unsafe { self.backend.launch(&lowered) })
    }

    fn sync(&self) -> Result<()> {
        self.backend.sync()
    }

    fn memory(&self) -> MemoryUsage {
        self.pool.usage()
    }

    fn set_memory_budget(&self, bytes: u64) {
        self.pool.set_budget(bytes);
    }

    fn release_pooled(&self) {
        self.pool.release();
    }

    fn native_queue(&self) -> Option<NativeQueue> {
        self.backend.native_queue()
    }

    fn native_buffer(&self, buffer: &Buffer) -> Option<usize> {
        self.backend.native_buffer(self.raw_buffer(buffer).ok()?)
    }
}
