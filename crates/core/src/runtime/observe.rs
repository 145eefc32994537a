//! Collects a trace, and labels the same work for a vendor's profiler.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use parking_lot::Mutex;

use super::Runtime;
use crate::trace::{Trace, Work};
use crate::{Backend, Event, Language, Launch, RawLaunch, Result};

/// Beyond this many of the driver's events, the finished ones are read and freed.
const PENDING_EVENTS: usize = 256;

/// When work ran on the device.
pub(super) enum Traced {
    /// By the host's clock.
    Between(Range<Instant>),
    /// By the device's, once the event is done.
    Until(Arc<dyn Event>),
    Unknown,
}

struct Log {
    trace: Trace,
    pending: VecDeque<(Work, Arc<dyn Event>)>,
}

impl Log {
    fn read_oldest(&mut self) -> Result<()> {
        if let Some((work, event)) = self.pending.pop_front() {
            match event.span()? {
                Some(span) => self.trace.push_device(work, span),
                None => self.trace.count_dropped(1),
            }
        }
        Ok(())
    }
}

pub(super) struct Observer {
    /// Whether there is a trace or a profiler: all that a launch looks at when there is none.
    is_on: AtomicBool,
    wants_labels: bool,
    /// Whether a gate may be holding the queue, so that tracing must wait for nothing.
    is_gated: AtomicBool,
    log: Mutex<Option<Log>>,
}

impl Observer {
    pub fn new(wants_labels: bool) -> Self {
        Self {
            is_on: AtomicBool::new(wants_labels),
            wants_labels,
            is_gated: AtomicBool::new(false),
            log: Mutex::new(None),
        }
    }

    #[inline]
    pub fn is_on(&self) -> bool {
        self.is_on.load(Relaxed)
    }

    pub fn is_tracing(&self) -> bool {
        self.is_on() && self.log.lock().is_some()
    }

    pub fn is_gated(&self) -> bool {
        self.is_gated.load(Relaxed)
    }

    /// Notes a gate until the result is dropped.
    pub fn gate(&self, is_gated: bool) -> impl Drop {
        struct Open<'a>(&'a AtomicBool);
        impl Drop for Open<'_> {
            fn drop(&mut self) {
                self.0.store(false, Relaxed);
            }
        }
        self.is_gated.store(is_gated, Relaxed);
        Open(&self.is_gated)
    }

    fn with_log<T>(&self, action: impl FnOnce(&mut Log) -> T) -> Option<T> {
        (self.is_on()).then(|| self.log.lock().as_mut().map(action))?
    }

    pub fn start(&self, device: String) {
        let mut log = self.log.lock();
        log.get_or_insert_with(|| Log {
            trace: Trace::new(device),
            pending: VecDeque::new(),
        });
        self.is_on.store(true, Relaxed);
    }

    pub fn finish(&self) -> Result<Option<Trace>> {
        let mut slot = self.log.lock();
        self.is_on.store(self.wants_labels, Relaxed);
        let Some(mut log) = slot.take() else {
            return Ok(None);
        };
        drop(slot);
        while !log.pending.is_empty() {
            log.read_oldest()?;
        }
        Ok(Some(log.trace.closed()))
    }

    /// Whether a trace has room for the device's work. A full one counts `spans` as dropped.
    pub fn admits(&self, spans: u64) -> bool {
        let admits = |log: &mut Log| {
            let has_room = log.trace.room() > log.pending.len();
            log.trace.count_dropped(if has_room { 0 } else { spans });
            has_room
        };
        self.with_log(admits).unwrap_or(false)
    }

    /// Adds what this thread has done since `start`.
    pub fn host(&self, work: Work, start: Instant) {
        let span = start..Instant::now();
        self.with_log(|log| log.trace.push_host(work, span));
    }

    pub fn device(&self, work: Work, when: Traced) {
        self.with_log(|log| {
            match when {
                Traced::Between(span) => log.trace.push_device(work, span),
                Traced::Until(event) => log.pending.push_back((work, event)),
                Traced::Unknown => log.trace.count_dropped(1),
            }
            while log.pending.len() > PENDING_EVENTS
                && !self.is_gated()
                && matches!(log.pending[0].1.is_done(), Ok(true))
            {
                if log.read_oldest().is_err() {
                    log.trace.count_dropped(1);
                }
            }
        });
    }
}

/// Work of this thread that lasts until it is dropped.
pub(super) struct Span<'a, B: Backend> {
    runtime: &'a Runtime<B>,
    work: Work,
    start: Instant,
}

impl<B: Backend> Drop for Span<'_, B> {
    fn drop(&mut self) {
        let observer = &self.runtime.observer;
        observer.host(self.work.clone(), self.start);
        if observer.wants_labels {
            self.runtime.backend.label(None);
        }
    }
}

impl<B: Backend> Runtime<B> {
    #[inline]
    pub(super) fn span(&self, work: impl FnOnce() -> Work) -> Option<Span<'_, B>> {
        self.observer.is_on().then(|| {
            let work = work();
            if self.observer.wants_labels {
                self.backend.label(Some(&work.label()));
            }
            Span {
                runtime: self,
                work,
                start: Instant::now(),
            }
        })
    }

    /// Enqueues `work` by `enqueue`, which is told whether to return an event with its span.
    pub(super) fn observed(
        &self,
        work: Work,
        enqueue: impl FnOnce(bool) -> Result<Option<Box<dyn Event>>>,
    ) -> Result<()> {
        let span = self.span(|| work.clone());
        let is_traced = self.observer.admits(1);
        let start = Instant::now();
        let event = enqueue(is_traced)?;
        let when = match event {
            _ if !is_traced => return Ok(()),
            Some(event) => Traced::Until(event.into()),
            None if self.observer.is_gated() && self.info.language != Language::Rust => {
                Traced::Unknown
            }
            // A device with no clock is timed by waiting for it.
            None => {
                self.backend.sync()?;
                Traced::Between(start..Instant::now())
            }
        };
        drop(span);
        self.observer.device(work, when);
        Ok(())
    }

    /// Launches `lowered`, the translation of `launches`, one by one.
    ///
    /// # Safety
    ///
    /// As for [`Backend::launch`].
    #[cold]
    pub(super) unsafe fn launch_observed(
        &self,
        launches: &[Launch<'_>],
        lowered: &[RawLaunch<'_, B>],
    ) -> Result<()> {
        let launches = launches.iter().filter(|launch| !launch.grid().is_empty());
        launches.zip(lowered).try_for_each(|(launch, raw)| {
            let work = Work::launches(Arc::clone(&launch.kernel().0.label), 1);
            // SAFETY: the caller's promises are passed on.
            self.observed(work, |is_traced| unsafe {
                match is_traced {
                    true => self.backend.launch_traced(raw),
                    false => (self.backend.launch(std::slice::from_ref(raw))).map(|()| None),
                }
            })
        })
    }
}
