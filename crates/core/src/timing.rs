//! How long enqueued work took.

use std::fmt;
use std::time::Duration;

/// The clock that a time was read from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "kebab-case"))]
#[non_exhaustive]
pub enum Clock {
    /// The device's own: CUDA events, OpenCL profiling or wgpu timestamps.
    Device,
    /// The host's, stopped after the device finished.
    #[default]
    Host,
}

impl fmt::Display for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Device => "device",
            Self::Host => "host",
        })
    }
}

/// The times of one timed launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Timing {
    /// From the start of the first kernel to the end of the last, on [`clock`](Self::clock).
    pub elapsed: Duration,
    /// The clock of [`elapsed`](Self::elapsed).
    pub clock: Clock,
    /// Host time from an idle device until it is idle again.
    pub wall: Duration,
    /// Host time spent enqueueing. A backend that runs kernels in the caller's time includes them.
    pub enqueue: Duration,
}

impl Timing {
    /// Believes the device's clock only if it moved, and by no more than the host's did.
    pub(crate) fn new(device: Option<Duration>, wall: Duration, enqueue: Duration) -> Self {
        // The two clocks drift apart a little, and device clocks tick coarsely.
        let most = wall + wall / 50 + Duration::from_micros(2);
        let (elapsed, clock) = match device {
            Some(device) if !device.is_zero() && device <= most => (device, Clock::Device),
            _ => (wall.max(Duration::from_nanos(1)), Clock::Host),
        };
        Self {
            elapsed,
            clock,
            wall,
            enqueue,
        }
    }
}
