//! Keeps the device's threads on different cores.
//!
//! In a virtual machine, Linux often wakes a thread on its waker's core although another is idle,
//! and leaves the two there for tens of milliseconds, at half speed. A helper that finds itself on
//! the core of a thread before it therefore moves once to a free one. No thread stays pinned.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread;

/// The number of the thread that launches, which is never moved.
pub(crate) const CALLER: usize = 0;
const VACANT: usize = usize::MAX;

/// The core that each thread was last seen on. Empty if there are too few cores to go round.
#[derive(Default)]
pub(crate) struct Affinity(Vec<AtomicUsize>);

impl Affinity {
    pub fn new(threads: usize) -> Self {
        let enough = thread::available_parallelism().is_ok_and(|cores| cores.get() >= threads);
        let count = if enough { threads } else { 0 };
        Self((0..count).map(|_| AtomicUsize::new(VACANT)).collect())
    }

    /// Notes where `worker` runs, after moving it if it shares a core.
    pub fn take(&self, worker: usize) {
        let (Some(own), Some(mut core)) = (self.0.get(worker), system::core()) else {
            return;
        };
        let cores = || self.0.iter().map(|other| other.load(Relaxed));
        if cores().take(worker).any(|other| other == core) {
            system::move_off(cores());
            core = system::core().unwrap_or(VACANT);
        }
        // An unchanged line stays in every core's cache.
        if own.load(Relaxed) != core {
            own.store(core, Relaxed);
        }
    }

    pub fn leave(&self, worker: usize) {
        if let Some(own) = self.0.get(worker) {
            own.store(VACANT, Relaxed);
        }
    }
}

#[cfg(target_os = "linux")]
mod system {
    use libc::{CPU_CLR, CPU_SETSIZE, cpu_set_t, sched_getaffinity, sched_setaffinity};

    pub fn core() -> Option<usize> {
        // SAFETY: the call has no conditions.
        usize::try_from(unsafe { libc::sched_getcpu() }).ok()
    }

    /// Moves this thread to a core that it may use and that is not `taken`, if there is one.
    pub fn move_off(taken: impl Iterator<Item = usize>) {
        const BYTES: usize = size_of::<cpu_set_t>();
        // SAFETY: a set is plain bits, and each call is given its size or a core within it.
        unsafe {
            let mut allowed: cpu_set_t = std::mem::zeroed();
            if sched_getaffinity(0, BYTES, &mut allowed) != 0 {
                return;
            }
            let mut free = allowed;
            for core in taken.filter(|&core| core < CPU_SETSIZE as usize) {
                CPU_CLR(core, &mut free);
            }
            if sched_setaffinity(0, BYTES, &free) == 0 {
                sched_setaffinity(0, BYTES, &allowed);
            }
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    pub fn core() -> Option<usize> {
        None
    }

    pub fn move_off(_: impl Iterator<Item = usize>) {}
}
