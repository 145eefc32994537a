//! The ends of copies and launches, and their times in a trace.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use crosskern_core::{Event, Result};

use crate::clock::{Anchor, Clock};
use crate::driver::{self, Handle, Status, code, flag};
use crate::marker::Marker;
use crate::stream::Stream;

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
