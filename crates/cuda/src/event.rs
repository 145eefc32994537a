//! Points on a stream that the host and other streams can wait for.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crosskern_core::{Event, Result};

use crate::clock::{Anchor, Clock};
use crate::driver::{self, Handle, Status, code, flag, output};
use crate::stream::Stream;

/// The driver's event. Its methods need the context to be current.
pub(crate) struct Marker {
    raw: Handle,
    stream: Arc<Stream>,
}

// SAFETY: an event belongs to a context, not to a thread.
unsafe impl Send for Marker {}
// SAFETY: the driver's calls on events are thread-safe.
unsafe impl Sync for Marker {}

impl Marker {
    fn new(stream: &Arc<Stream>, flags: u32) -> Status<Self> {
        Ok(Self {
            // SAFETY: the call writes one handle.
            raw: unsafe { output(|to| driver::cuEventCreate(to, flags)) }?,
            stream: Arc::clone(stream),
        })
    }

    /// A marker that takes the device's time.
    pub fn timed(stream: &Arc<Stream>) -> Status<Self> {
        Self::new(stream, flag::EVENT_DEFAULT)
    }

    /// Puts the marker at the end of `lane`, one of the device's streams.
    pub fn record(&self, lane: Handle) -> Status {
        // SAFETY: the event is alive, and keeps the device's streams alive.
        unsafe { driver::cuEventRecord(self.raw, lane) }
    }

    pub fn wait(&self) -> Status {
        // SAFETY: the event is alive.
        unsafe { driver::cuEventSynchronize(self.raw) }
    }

    /// The device's time from `earlier` to this marker. Both must be timed and complete.
    ///
    /// The driver answers with 24 bits: to 60 ns after a second, to 60 µs after a quarter hour.
    pub fn since(&self, earlier: &Self) -> Status<Duration> {
        // SAFETY: both events are alive, and the call writes one number.
        let milliseconds =
            unsafe { output(|to| driver::cuEventElapsedTime_v2(to, earlier.raw, self.raw)) }?;
        // Markers of different streams can be a tick out of order.
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: the event is owned. The driver keeps a pending one until it completes.
        let destroy = |()| unsafe { driver::cuEventDestroy_v2(self.raw) };
        let _ = self.stream.bind().and_then(destroy);
    }
}

/// The end of some work on one stream.
pub(crate) struct Completion {
    end: Marker,
    start: Option<Start>,
}

/// Where traced work begins.
struct Start {
    marker: Marker,
    anchor: Arc<Anchor>,
    enqueued: Instant,
}

impl Completion {
    /// Calls `enqueue`, which puts work on `lane`, and traces that work if there is a `clock`.
    pub fn of(
        stream: &Arc<Stream>,
        operation: &'static str,
        lane: Handle,
        clock: Option<&Clock>,
        enqueue: impl FnOnce() -> Status,
    ) -> Result<Box<dyn Event>> {
        let begin = |clock: &Clock| {
            let start = Start {
                marker: Marker::timed(stream)?,
                anchor: clock.anchor(stream)?,
                enqueued: Instant::now(),
            };
            start.marker.record(lane).map(|()| start)
        };
        stream.enter(operation, || {
            let flags = clock.map_or(flag::EVENT_DISABLE_TIMING, |_| flag::EVENT_DEFAULT);
            let end = Marker::new(stream, flags)?;
            let start = clock.map(begin).transpose()?;
            if let Err(error) = enqueue().and_then(|()| end.record(lane)) {
                // The caller gets no event to wait for, so nothing may stay in flight.
                let _ = stream.wait_all();
                return Err(error);
            }
            Ok(Box::new(Self { end, start }) as Box<dyn Event>)
        })
    }
}

impl Event for Completion {
    fn is_done(&self) -> Result<bool> {
        // SAFETY: the event is alive.
        let query = || match unsafe { driver::cuEventQuery(self.end.raw) } {
            Err(code::NOT_READY) => Ok(false),
            other => other.map(|()| true),
        };
        self.end.stream.enter("polling", query)
    }

    fn wait(&self) -> Result<()> {
        self.end.stream.enter("waiting", || self.end.wait())
    }

    fn span(&self) -> Result<Option<Range<Instant>>> {
        self.wait()?;
        let Some(start) = &self.start else {
            return Ok(None);
        };
        self.end.stream.enter("tracing", || {
            // The length has a measurement of its own, which a distant anchor cannot blur.
            let from = start.anchor.place(&start.marker)?;
            let to = from + self.end.since(&start.marker)?;
            let now = Instant::now();
            let possible = |time: Instant| time.max(start.enqueued).min(now);
            Ok(Some(possible(from)..possible(to)))
        })
    }
}

/// Makes later work on `lane` follow `event`. For another backend's event, the host waits.
pub(crate) fn follow(stream: &Stream, lane: Handle, event: &dyn Event) -> Result<()> {
    let Some(Completion { end, .. }) = (event as &dyn Any).downcast_ref() else {
        return event.wait();
    };
    // SAFETY: the stream and the event are alive, and the event may go before the wait ends.
    let wait = || unsafe { driver::cuStreamWaitEvent(lane, end.raw, 0) };
    stream.enter("ordering", wait)
}
