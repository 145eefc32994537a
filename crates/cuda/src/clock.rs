//! Places the device's times on the host's clock.
//!
//! The driver tells only the time between two markers, as an `f32`, and the two clocks drift apart by
//! microseconds a second. So traced work is measured from a recent anchor, not from the trace's start.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crosskern_core::{ClockRate, Result};
use parking_lot::Mutex;

use crate::driver::Status;
use crate::marker::Marker;
use crate::stream::Stream;

/// Work that is enqueued later than this after an anchor gets a new one.
const ANCHOR_LIFE: Duration = Duration::from_millis(100);
/// The round trips to the device of which the quickest becomes the anchor.
const ROUND_TRIPS: usize = 4;

/// A marker whose time on the host's clock is known.
pub(crate) struct Anchor {
    marker: Marker,
    time: Instant,
}

impl Anchor {
    /// The host's time of a later marker that is complete.
    pub fn place(&self, marker: &Marker) -> Status<Instant> {
        Ok(self.time + marker.since(&self.marker)?)
    }
}

#[derive(Default)]
pub(crate) struct Clock(Mutex<Option<Arc<Anchor>>>);

impl Clock {
    /// A recent anchor. The context must be current.
    pub fn anchor(&self, stream: &Arc<Stream>) -> Status<Arc<Anchor>> {
        let mut latest = self.0.lock();
        let is_recent = |anchor: &&Arc<Anchor>| anchor.time.elapsed() < ANCHOR_LIFE;
        if let Some(anchor) = latest.as_ref().filter(is_recent) {
            return Ok(Arc::clone(anchor));
        }
        let mut best = RoundTrip::new(stream)?;
        for _ in 1..ROUND_TRIPS {
            let trip = RoundTrip::new(stream)?;
            if trip.length < best.length {
                best = trip;
            }
        }
        // The time line bends only as far as the round trip proves it wrong, so that neighbouring
        // spans with different anchors keep their distance.
        let time = match &*latest {
            Some(previous) => previous.place(&best.marker)?,
            None => best.sent + best.length / 2,
        };
        Ok(Arc::clone(latest.insert(Arc::new(Anchor {
            time: time.clamp(best.sent, best.sent + best.length),
            marker: best.marker,
        }))))
    }
}

/// Whether the device's clock keeps pace with the host's.
pub(crate) fn is_sound(stream: &Arc<Stream>) -> Result<bool> {
    let origin = stream.enter("timing", || RoundTrip::new(stream))?.marker;
    let read = || RoundTrip::new(stream)?.marker.since(&origin).map(Some);
    let rate = ClockRate::of(&stream.info, || stream.enter("timing", read))?;
    Ok(rate.is_some_and(|rate| rate.allows(1.0)))
}

/// A marker that completed within `length` of `sent`.
struct RoundTrip {
    marker: Marker,
    sent: Instant,
    length: Duration,
}

impl RoundTrip {
    /// It uses the idle stream, so it waits neither for kernels nor for the timer's gate.
    fn new(stream: &Arc<Stream>) -> Status<Self> {
        let marker = Marker::timed(stream)?;
        let sent = Instant::now();
        marker.record(stream.idle)?;
        marker.wait()?;
        Ok(Self {
            length: sent.elapsed(),
            marker,
            sent,
        })
    }
}
