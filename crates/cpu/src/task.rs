//! One launch in progress, from which any number of threads take workgroups.

use std::any::Any;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{hint, ptr};

use crosskern_core::{Arg, Grid, Launch, NativeArg, NativeFn, Workgroup};

use crate::kernel::Kernel;
use crate::memory::Memory;

/// A thread takes this fraction of its share of the remaining workgroups at a time, so that many
/// tiny ones cost few atomic operations and the last ones still spread evenly.
const CLAIMS_PER_SHARE: u64 = 4;

/// One thread's scratch memory, which grows to the largest launch so far.
#[derive(Default)]
pub(crate) struct Scratch(Option<Memory>);

impl Scratch {
    #[inline]
    fn reserve(&mut self, bytes: u64) -> Option<*mut [u8]> {
        if self.0.as_ref().is_none_or(|held| held.bytes() < bytes) {
            hint::cold_path();
            self.0 = None;
            self.0 = Memory::new(bytes);
        }
        let start = self.0.as_ref()?.at(0);
        Some(ptr::slice_from_raw_parts_mut(start, bytes as usize))
    }
}

/// Why a launch stopped early.
pub(crate) enum Failure {
    NoScratch,
    Panic(String),
}

/// On a cache line of its own, since every thread writes it while reading the rest of the task.
#[repr(align(128))]
struct Counter(AtomicU64);

/// The arguments of `launch`, as its kernel sees them.
pub(crate) fn arguments<'a>(
    launch: &Launch<'a, Kernel, Memory>,
) -> impl Iterator<Item = NativeArg<'a>> {
    launch.args().iter().map(|arg| match *arg {
        Arg::Buffer(memory, window) => NativeArg::Buffer(ptr::slice_from_raw_parts_mut(
            memory.at(window.offset),
            window.bytes as usize,
        )),
        Arg::Value(bytes) => NativeArg::Value(bytes),
        // A kernel that asks for an argument of an unknown kind fails with its number.
        _ => NativeArg::Value(&[]),
    })
}

pub(crate) struct Task<'a> {
    function: &'a NativeFn,
    grid: Grid,
    args: &'a [NativeArg<'a>],
    groups: u64,
    claims: u64,
    /// The first workgroup that no thread has taken.
    next: Counter,
    failure: OnceLock<Failure>,
}

impl<'a> Task<'a> {
    /// # Safety
    ///
    /// The conditions of `Backend::launch` must hold for as long as the task lives.
    pub unsafe fn new(
        function: &'a NativeFn,
        grid: Grid,
        args: &'a [NativeArg<'a>],
        threads: usize,
    ) -> Self {
        Self {
            function,
            grid,
            args,
            groups: grid.groups.map(u64::from).iter().product(),
            claims: threads as u64 * CLAIMS_PER_SHARE,
            next: Counter(AtomicU64::new(0)),
            failure: OnceLock::new(),
        }
    }

    pub fn groups(&self) -> u64 {
        self.groups
    }

    /// Runs workgroups until none is left to take. It does not unwind.
    #[inline]
    pub fn work(&self, worker: usize, scratch: &mut Scratch) {
        self.work_while(worker, scratch, None);
    }

    /// As `work`, but after each claim `goes_on` is told how many workgroups are taken, and may stop it.
    #[inline]
    pub fn work_while(
        &self,
        worker: usize,
        scratch: &mut Scratch,
        mut goes_on: Option<&mut dyn FnMut(u64) -> bool>,
    ) {
        let run = AssertUnwindSafe(|| {
            while let Some(claimed) = self.claim() {
                let memory = scratch.reserve(self.grid.local_bytes);
                let memory = memory.ok_or(Failure::NoScratch)?;
                let taken = claimed.end;
                claimed.for_each(|index| self.run_group(index, worker, memory));
                if goes_on.as_mut().is_some_and(|goes_on| !goes_on(taken)) {
                    break;
                }
            }
            Ok(())
        });
        let outcome = panic::catch_unwind(run).unwrap_or_else(|payload| Err(describe(payload)));
        if let Err(failure) = outcome {
            self.next.0.store(self.groups, Relaxed);
            self.failure.get_or_init(|| failure);
        }
    }

    /// The workgroups that no thread has taken.
    pub fn left(&self) -> u64 {
        self.groups - self.next.0.load(Relaxed)
    }

    /// The first failure, if there was one.
    pub fn finish(&mut self) -> Result<(), Failure> {
        self.failure.take().map_or(Ok(()), Err)
    }

    fn claim(&self) -> Option<Range<u64>> {
        let end = |first: u64| first + ((self.groups - first) / self.claims).max(1);
        let advance = |first: u64| (first < self.groups).then(|| end(first));
        let first = self.next.0.try_update(Relaxed, Relaxed, advance).ok()?;
        Some(first..end(first))
    }

    fn run_group(&self, index: u64, worker: usize, scratch: *mut [u8]) {
        let [width, height, _] = self.grid.groups.map(u64::from);
        let row = index / width;
        let id = [index % width, row % height, row / height].map(|position| position as u32);
        // SAFETY: the arguments are valid while the task lives, and the number and the scratch are this
        // thread's.
        (self.function)(&unsafe {
            Workgroup::new(id, self.grid.groups, worker, self.args, scratch)
        });
    }
}

fn describe(payload: Box<dyn Any + Send>) -> Failure {
    let literal = payload.downcast_ref::<&str>().copied();
    let message = literal.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    let failure = Failure::Panic(message.unwrap_or("no message").into());
    // A payload's destructor may panic in turn, while other threads still use the task.
    if let Err(again) = panic::catch_unwind(AssertUnwindSafe(|| drop(payload))) {
        std::mem::forget(again);
    }
    failure
}
