//! The CPU backend: Rust kernels on the calling thread and a rayon pool of the device's own.
//!
//! A launch has finished when the call returns. The caller runs workgroups itself and never waits
//! inside rayon, so it may be a job of any other pool. The device's threads stay awake for a moment
//! after each launch, so the launches of a list, a replay or a loop wake them only once.
//!
//! A kernel is already one of many running side by side, and should not use rayon itself: on the
//! caller's thread, that could start one of the caller's other jobs while the device is held.

mod affinity;
mod discover;
mod kernel;
mod memory;
mod quota;
mod recorded;
mod solo;
mod task;
mod workers;

use std::ops::Range;
use std::ptr;
use std::time::Instant;

use crosskern_core::{
    Backend, DeviceInfo, Error, Event, Foreign, Grid, NativeArg, RawLaunch, ReplayMethod, Result,
    Source,
};
use parking_lot::Mutex;
use smallvec::SmallVec;

pub use kernel::Kernel;
pub use memory::Memory;
use recorded::RecordedLaunch;
use task::{Failure, Task};
use workers::{Caller, Workers};

/// The host's processor, opened as a device.
pub struct Cpu {
    info: DeviceInfo,
    workers: Workers,
    caller: Mutex<Caller>,
}

/// Launches with their arguments resolved.
pub struct Recording(Vec<RecordedLaunch>);

/// Work that has run, with the host's times around it.
struct Finished(Range<Instant>);

impl Finished {
    fn after(work: impl FnOnce() -> Result<()>) -> Result<Option<Box<dyn Event>>> {
        let start = Instant::now();
        work()?;
        Ok(Some(Box::new(Self(start..Instant::now()))))
    }
}

impl Event for Finished {
    fn is_done(&self) -> Result<bool> {
        Ok(true)
    }

    fn wait(&self) -> Result<()> {
        Ok(())
    }

    fn span(&self) -> Result<Option<Range<Instant>>> {
        Ok(Some(self.0.clone()))
    }
}

impl Cpu {
    /// # Safety
    ///
    /// As for `Backend::launch`.
    unsafe fn run<'a>(
        &self,
        kernel: &'a Kernel,
        grid: Grid,
        args: impl Iterator<Item = NativeArg<'a>>,
        caller: &mut Caller,
    ) -> Result<()> {
        // Collecting would copy the list once more, through a call into the C library.
        let mut list = SmallVec::<[_; 8]>::new();
        for arg in args {
            list.push(arg);
        }
        // SAFETY: the caller vouches that the kernel ends, stays in its windows and has no race.
        let mut task = unsafe { Task::new(&kernel.function, grid, &list, self.workers.threads()) };
        self.workers.run(&task, kernel.is_brief, caller);
        task.finish()
            .map_err(|failure| self.failed(kernel, grid, failure))
    }

    #[cold]
    fn failed(&self, kernel: &Kernel, grid: Grid, failure: Failure) -> Error {
        match failure {
            // Other threads may have run workgroups, so this is no error to retry after.
            Failure::NoScratch => Error::Driver {
                device: self.info.to_string(),
                operation: "launch",
                message: format!("no memory for {} local bytes", grid.local_bytes),
            },
            Failure::Panic(message) => Error::Driver {
                device: self.info.to_string(),
                operation: "launch",
                message: format!("{} panicked: {message}", kernel.label),
            },
        }
    }

    fn out_of_memory(&self, requested: u64) -> Error {
        Error::OutOfMemory {
            device: self.info.to_string(),
            requested,
            available: self.info.limits.memory_bytes.min(requested - 1),
        }
    }
}

// SAFETY: every call finishes its work before it returns, `Task` passes arguments in order, and
// `alloc` makes an allocation of its own, aligned to at least 64 bytes.
unsafe impl Backend for Cpu {
    const NAME: &'static str = discover::NAME;

    type Buffer = Memory;
    type Kernel = Kernel;
    type Recording = Recording;

    fn discover() -> Result<Vec<DeviceInfo>> {
        Ok(vec![discover::processor()])
    }

    fn open(info: &DeviceInfo) -> Result<Self> {
        let threads = info.compute_units.unwrap_or(1) as usize;
        let workers = Workers::new(threads).map_err(|error| Error::Unavailable {
            device: info.to_string(),
            cause: format!("{threads} threads cannot be started: {error}"),
            cure: "set RAYON_NUM_THREADS to a smaller number".into(),
        })?;
        Ok(Self {
            info: info.clone(),
            workers,
            caller: Mutex::default(),
        })
    }

    fn alloc(&self, bytes: u64) -> Result<Memory> {
        Memory::new(bytes).ok_or_else(|| self.out_of_memory(bytes))
    }

    unsafe fn upload(&self, buffer: &Memory, offset: u64, data: &[u8]) -> Result<()> {
        // SAFETY: the range lies inside the buffer, which nothing else uses meanwhile.
        unsafe { ptr::copy_nonoverlapping(data.as_ptr(), buffer.at(offset), data.len()) };
        Ok(())
    }

    unsafe fn download(&self, buffer: &Memory, offset: u64, data: &mut [u8]) -> Result<()> {
        // SAFETY: the caller has checked the range and written it, and keeps other work off it.
        unsafe { ptr::copy_nonoverlapping(buffer.at(offset), data.as_mut_ptr(), data.len()) };
        Ok(())
    }

    fn compile(&self, source: &Source) -> Result<Kernel> {
        let label = source.label().to_owned();
        match source.function().cloned() {
            Some(function) => Ok(Kernel {
                function,
                label,
                is_brief: source.is_brief(),
            }),
            None => Err(Error::Compile {
                device: self.info.to_string(),
                kernel: label,
                log: "a Rust kernel is a closure, not text; make it with `Source::rust`".into(),
            }),
        }
    }

    unsafe fn launch(&self, launches: &[RawLaunch<'_, Self>]) -> Result<()> {
        let mut caller = self.caller.lock();
        for launch in launches {
            let args = task::arguments(launch);
            // SAFETY: the caller vouches that the kernel ends, stays in its windows and has no race.
            unsafe { self.run(launch.kernel(), launch.grid(), args, &mut caller) }?;
        }
        Ok(())
    }

    fn sync(&self) -> Result<()> {
        // Another thread's launch may be under way, and holds this until it ends.
        drop(self.caller.lock());
        Ok(())
    }

    unsafe fn record(&self, launches: &[RawLaunch<'_, Self>]) -> Result<Option<Recording>> {
        Ok(Some(Recording(
            launches.iter().map(RecordedLaunch::new).collect(),
        )))
    }

    unsafe fn replay(&self, recording: &Recording, times: u64) -> Result<()> {
        let mut caller = self.caller.lock();
        (0..times).flat_map(|_| &recording.0).try_for_each(|step| {
            // SAFETY: the caller answers for the kernels, and keeps their buffers alive.
            unsafe { self.run(&step.kernel, step.grid, step.arguments(), &mut caller) }
        })
    }

    fn replay_method(&self, _: &Recording) -> ReplayMethod {
        ReplayMethod::emulated("a list run by threads that stay awake between steps")
    }

    unsafe fn launch_traced(&self, launch: &RawLaunch<'_, Self>) -> Result<Option<Box<dyn Event>>> {
        // SAFETY: the caller vouches that the kernel ends, stays in its windows and has no race.
        Finished::after(|| unsafe { self.launch(std::slice::from_ref(launch)) })
    }

    unsafe fn replay_traced(
        &self,
        recording: &Recording,
        times: u64,
    ) -> Result<Option<Box<dyn Event>>> {
        // SAFETY: the caller keeps the recorded buffers alive, and the kernels in their windows.
        Finished::after(|| unsafe { self.replay(recording, times) })
    }

    unsafe fn import(&self, memory: Foreign) -> Result<Memory> {
        Ok(Memory::foreign(memory))
    }

    fn address(&self, buffer: &Memory) -> Option<usize> {
        Some(buffer.at(0).expose_provenance())
    }
}
