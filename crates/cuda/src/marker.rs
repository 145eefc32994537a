//! Points on a stream that the host and other streams can wait for.

use std::sync::Arc;
use std::time::Duration;

use crate::driver::{self, Handle, Status, flag, output};
use crate::stream::Stream;

/// The driver's event. Its methods need the context to be current.
pub(crate) struct Marker {
    pub raw: Handle,
    pub stream: Arc<Stream>,
}

// SAFETY: an event belongs to a context, not to a thread.
unsafe impl Send for Marker {}
// SAFETY: the driver's calls on events are thread-safe.
unsafe impl Sync for Marker {}

impl Marker {
    pub fn new(stream: &Arc<Stream>, flags: u32) -> Status<Self> {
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
