//! Points on a stream that the host and other streams can wait for.

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use crosskern_core::{Event, Result};
use cudarc::driver::result::{self, DriverError, event};
use cudarc::driver::sys::CUevent_flags::{self, CU_EVENT_DEFAULT, CU_EVENT_DISABLE_TIMING};
use cudarc::driver::sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
use cudarc::driver::sys::{self, CUevent, CUresult, CUstream};

use crate::clock::{Anchor, Clock};
use crate::stream::{Status, Stream};

/// The driver's event. Its methods need the context to be current.
pub(crate) struct Marker {
    raw: CUevent,
    stream: Arc<Stream>,
}

// SAFETY: an event belongs to a context, not to a thread.
unsafe impl Send for Marker {}
// SAFETY: the driver's calls on events are thread-safe.
unsafe impl Sync for Marker {}

impl Marker {
    fn new(stream: &Arc<Stream>, flags: CUevent_flags) -> Status<Self> {
        Ok(Self {
            raw: event::create(flags)?,
            stream: Arc::clone(stream),
        })
    }

    /// A marker that takes the device's time.
    pub fn timed(stream: &Arc<Stream>) -> Status<Self> {
        Self::new(stream, CU_EVENT_DEFAULT)
    }

    /// Puts the marker at the end of `lane`, one of the device's streams.
    pub fn record(&self, lane: CUstream) -> Status {
        // SAFETY: the event is alive, and keeps the device's streams alive.
        unsafe { event::record(self.raw, lane) }
    }

    pub fn wait(&self) -> Status {
        // SAFETY: the event is alive.
        unsafe { event::synchronize(self.raw) }
    }

    /// The device's time from `earlier` to this marker. Both must be timed and complete.
    ///
    /// The driver answers with 24 bits: to 60 ns after a second, to 60 µs after a quarter hour.
    pub fn since(&self, earlier: &Self) -> Status<Duration> {
        type Elapsed = unsafe extern "C" fn(*mut f32, CUevent, CUevent) -> CUresult;
        // cudarc binds only the second version of this call, which drivers before CUDA 12.8 lack.
        static ELAPSED: LazyLock<Option<Elapsed>> = LazyLock::new(|| {
            // SAFETY: the driver stays loaded, and both versions have this type.
            let find = |name| unsafe { sys::culib().get::<Elapsed>(name) }.ok();
            let found = find("cuEventElapsedTime_v2").or_else(|| find("cuEventElapsedTime"));
            found.map(|symbol| *symbol)
        });
        let elapsed = ELAPSED.ok_or(DriverError(CUresult::CUDA_ERROR_NOT_SUPPORTED))?;
        let mut milliseconds = 0.0;
        // SAFETY: both events are alive.
        unsafe { elapsed(&mut milliseconds, earlier.raw, self.raw) }.result()?;
        // Markers of different streams can be a tick out of order.
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Drop for Marker {
    fn drop(&mut self) {
        // SAFETY: the event is owned. The driver keeps a pending one until it completes.
        let destroy = |()| unsafe { event::destroy(self.raw) };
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
        lane: CUstream,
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
            let flags = clock.map_or(CU_EVENT_DISABLE_TIMING, |_| CU_EVENT_DEFAULT);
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
        let query = || match unsafe { event::query(self.end.raw) } {
            Err(DriverError(CUresult::CUDA_ERROR_NOT_READY)) => Ok(false),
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
pub(crate) fn follow(stream: &Stream, lane: CUstream, event: &dyn Event) -> Result<()> {
    let Some(Completion { end, .. }) = (event as &dyn Any).downcast_ref() else {
        return event.wait();
    };
    // SAFETY: the stream and the event are alive, and the event may go before the wait ends.
    let wait = || unsafe { result::stream::wait_event(lane, end.raw, CU_EVENT_WAIT_DEFAULT) };
    stream.enter("ordering", wait)
}
