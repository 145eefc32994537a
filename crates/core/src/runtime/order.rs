//! Keeps copies that run beside the main queue in the order of the calls.
//!
//! Each submission to the main queue has a number, and each buffer remembers the last that touched
//! it. A copy follows a mark at or after that number and the earlier copies of its buffer; a
//! submission follows the copies of the buffers that it touches. Foreign memory may lie under several
//! buffers, so copies are matched by address, and those of such memory follow the whole main queue.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::buffer::UNKNOWN;
use crate::{Backend, Buffer, Event, PinnedMemory, Result};

/// Dropping an old mark is harmless: a copy then follows a later one.
const MAX_MARKS: usize = 64;
/// Beyond this many copies in flight, a new one waits for the oldest.
const MAX_FLIGHTS: usize = 256;
/// A buffer that was copied is likely to be copied again, so this many of its next uses get a mark
/// of their own. A long loop over it soon runs without any.
const MARKS_PER_COPY: u32 = 16;

/// A copy that may be running. It keeps the buffer out of the pool and the host's side alive.
struct Flight {
    end: Arc<dyn Event>,
    /// `None` for foreign memory, which the backend keeps. Its owner must not be dropped while the queue
    /// is held.
    buffer: Option<Buffer>,
    addresses: Range<usize>,
    _host: PinnedMemory,
    is_followed: bool,
}

impl Flight {
    fn meets(&self, buffer: &Buffer) -> bool {
        self.buffer.as_ref().is_some_and(|own| own.is(buffer)) || buffer.0.meets(&self.addresses)
    }

    fn lead(&mut self, backend: &impl Backend) -> Result<()> {
        if !self.is_followed {
            backend.follow(&*self.end)?;
            self.is_followed = true;
        }
        Ok(())
    }
}

impl Drop for Flight {
    fn drop(&mut self) {
        // A copy that failed has ended too, and `sync` or its transfer reports that.
        let _ = self.end.wait();
    }
}

#[derive(Default)]
pub(super) struct Order {
    /// The number of the latest submission.
    latest: u64,
    /// Submissions up to this number have finished.
    settled: u64,
    /// Whether the latest submission is to be marked before another is made.
    is_mark_due: bool,
    /// Each follows the submissions up to its number; oldest first.
    marks: VecDeque<(u64, Arc<dyn Event>)>,
    flights: VecDeque<Flight>,
    /// Under a watchdog, the predicted time of the launches that the driver may still be batching.
    pub unflushed: Duration,
}

impl Order {
    /// Comes before each submission to the main queue, with the buffers that it touches.
    #[inline]
    pub fn submit<'a>(
        &mut self,
        backend: &impl Backend,
        buffers: impl IntoIterator<Item = &'a Buffer>,
    ) -> Result<()> {
        if self.is_mark_due {
            self.mark(backend)?;
        }
        self.latest += 1;
        for buffer in buffers {
            let usage = &buffer.0.usage;
            usage.last.store(self.latest, Relaxed);
            if let Some(left) = usage.marks_left.load(Relaxed).checked_sub(1) {
                usage.marks_left.store(left, Relaxed);
                self.is_mark_due = true;
            }
            for flight in &mut self.flights {
                if flight.meets(buffer) {
                    flight.lead(backend)?;
                }
            }
        }
        Ok(())
    }

    fn mark(&mut self, backend: &impl Backend) -> Result<Arc<dyn Event>> {
        self.is_mark_due = false;
        let mark: Arc<dyn Event> = backend.mark()?.into();
        if self.marks.len() == MAX_MARKS {
            self.marks.pop_front();
        }
        self.marks.push_back((self.latest, Arc::clone(&mark)));
        Ok(mark)
    }

    /// The events that a new copy of `buffer` must follow.
    pub fn before_copy(
        &mut self,
        backend: &impl Backend,
        buffer: &Buffer,
    ) -> Result<Vec<Arc<dyn Event>>> {
        self.reap();
        if self.flights.len() == MAX_FLIGHTS
            && let Some(oldest) = self.flights.pop_front()
        {
            // Its transfer may be gone, and no `sync` sees it any more.
            oldest.end.wait()?;
        }
        let usage = &buffer.0.usage;
        if usage.last.load(Relaxed) == UNKNOWN || usage.is_exposed.load(Relaxed) {
            self.latest += 1;
            usage.last.store(self.latest, Relaxed);
        }
        usage.marks_left.store(MARKS_PER_COPY, Relaxed);

        let earlier = self.flights.iter().filter(|copy| copy.meets(buffer));
        let mut events: Vec<_> = earlier.map(|copy| Arc::clone(&copy.end)).collect();
        let last = usage.last.load(Relaxed);
        if last > self.settled {
            events.push(match self.marks.iter().find(|(upto, _)| *upto >= last) {
                Some((_, mark)) => Arc::clone(mark),
                None => self.mark(backend)?,
            });
        }
        Ok(events)
    }

    pub fn add_copy(&mut self, end: Arc<dyn Event>, buffer: &Buffer, host: &PinnedMemory) {
        self.flights.push_back(Flight {
            end,
            buffer: (!buffer.0.is_foreign()).then(|| buffer.clone()),
            addresses: buffer.0.addresses.clone(),
            _host: host.clone(),
            is_followed: false,
        });
    }

    pub fn has_copies(&self) -> bool {
        !self.flights.is_empty()
    }

    /// Makes the main queue follow every copy.
    pub fn join(&mut self, backend: &impl Backend) -> Result<()> {
        (self.flights.iter_mut()).try_for_each(|flight| flight.lead(backend))
    }

    /// Lets go of the memory of finished copies. A failed one stays for `sync` to report.
    pub fn reap(&mut self) {
        (self.flights).retain(|flight| !matches!(flight.end.is_done(), Ok(true)));
    }

    /// The latest submission, and the ends of the copies that may be running.
    pub fn outstanding(&self) -> (u64, Vec<Arc<dyn Event>>) {
        let ends = self.flights.iter().map(|flight| Arc::clone(&flight.end));
        (self.latest, ends.collect())
    }

    /// Notes that what `outstanding` returned has ended.
    pub fn settle(&mut self, upto: u64, copies: &[Arc<dyn Event>]) {
        self.settled = self.settled.max(upto);
        self.is_mark_due &= self.latest > upto;
        if self.latest == upto {
            self.unflushed = Duration::ZERO;
        }
        self.marks.retain(|(number, _)| *number > upto);
        (self.flights).retain(|flight| !copies.iter().any(|end| Arc::ptr_eq(end, &flight.end)));
    }

    /// Makes later copies follow the main queue as it is now, so that a gate holds them too.
    pub fn unsettle(&mut self) {
        self.settled = 0;
        self.marks.clear();
    }
}
