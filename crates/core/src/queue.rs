//! What a backend hands out for work that runs beside its main queue, or that is traced.

use std::any::Any;
use std::fmt;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Instant;

use crate::{DeviceInfo, Result, Window};

/// Host memory that the device reaches without the host's help. It is freed on drop.
///
/// A backend gets its own type back by casting to `&dyn Any`.
pub trait Pinned: Any + Send + Sync {
    /// The first byte, aligned to 64. It never moves.
    fn start(&self) -> NonNull<u8>;
}

/// Pinned memory of one device. Clones share it.
#[derive(Clone)]
pub struct PinnedMemory {
    pub(crate) raw: Arc<dyn Pinned>,
    pub(crate) bytes: u64,
    pub(crate) device: Arc<DeviceInfo>,
}

impl PinnedMemory {
    pub(crate) fn start<T>(&self) -> NonNull<T> {
        self.raw.start().cast()
    }
}

/// The end of some enqueued work.
///
/// A backend gets its own type back by casting to `&dyn Any`. Each method's error is that of the work.
pub trait Event: Any + Send + Sync {
    /// Whether the work has finished. It does not wait.
    fn is_done(&self) -> Result<bool>;

    /// Waits for the work.
    fn wait(&self) -> Result<()>;

    /// Waits for traced work, and says when it ran: measured by the device's clock, and placed on the
    /// host's. `None` if the driver does not tell.
    fn span(&self) -> Result<Option<Range<Instant>>> {
        self.wait().map(|()| None)
    }
}

/// Which way a copy between the host and a device goes. It will get no other variant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// From the host to the device.
    Upload,
    /// From the device to the host.
    Download,
}

impl Direction {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Upload => "upload",
            Self::Download => "download",
        }
    }
}

/// A copy between pinned memory and a buffer.
#[non_exhaustive]
pub struct PinnedCopy<'a, B> {
    /// Which way it goes.
    pub direction: Direction,
    /// The device's side.
    pub buffer: &'a B,
    /// The bytes of `buffer` that are copied; never none.
    pub window: Window,
    /// The host's side, from this backend's `alloc_pinned`.
    pub host: &'a dyn Pinned,
    /// The first byte of `host` that is copied.
    pub host_offset: u64,
    /// This backend's events that come first. Nothing else orders the copy.
    pub after: &'a [&'a dyn Event],
    /// Whether its event is to have a [`span`](Event::span).
    pub is_traced: bool,
}

impl<'a, B> PinnedCopy<'a, B> {
    /// An untraced copy at the start of `host` that waits for nothing.
    pub fn new(direction: Direction, buffer: &'a B, window: Window, host: &'a dyn Pinned) -> Self {
        Self {
            direction,
            buffer,
            window,
            host,
            host_offset: 0,
            after: &[],
            is_traced: false,
        }
    }
}

impl<B> fmt::Debug for PinnedCopy<'_, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PinnedCopy")
            .field("direction", &self.direction)
            .field("window", &self.window)
            .field("host_offset", &self.host_offset)
            .field("is_traced", &self.is_traced)
            .finish_non_exhaustive()
    }
}

/// How a recording is replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReplayMethod {
    /// Whether the driver holds the whole sequence, so that the host does no work for each launch.
    pub is_native: bool,
    /// The mechanism in a few words, such as "a CUDA graph".
    pub name: &'static str,
}

impl ReplayMethod {
    /// The driver replays the sequence by itself.
    pub const fn native(name: &'static str) -> Self {
        Self {
            is_native: true,
            name,
        }
    }

    /// The host enqueues each launch again.
    pub const fn emulated(name: &'static str) -> Self {
        Self {
            is_native: false,
            name,
        }
    }
}

impl fmt::Display for ReplayMethod {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_native { "native" } else { "emulated" };
        write!(f, "{} ({kind})", self.name)
    }
}
