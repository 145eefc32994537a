//! Host memory for copies, and copies in flight.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use crate::host::{host_buffer, host_bytes};
use crate::{Buffer, Direction, Element, Event, Executor, PinnedMemory, Result};

enum Storage<T> {
    Pinned(PinnedMemory),
    Ordinary(Vec<T>),
}

/// Host memory that a device copies to and from at full speed. It dereferences to a slice.
///
/// A [`Transfer`] owns the buffer while the device uses it, so it cannot change or go in flight.
pub struct HostBuffer<T: Element>(Storage<T>);

impl<T: Element> HostBuffer<T> {
    /// `len` zeros: in pinned memory if `device` has any, else in ordinary memory.
    #[doc(hidden)]
    pub fn new(device: &dyn Executor, len: usize) -> Result<Self> {
        let Some(memory) = device.alloc_pinned(host_bytes::<T>(len)?)? else {
            return Ok(Self(Storage::Ordinary(host_buffer(len)?)));
        };
        Ok(Self(Storage::Pinned(memory)))
    }

    /// Whether the memory is pinned. If not, copies are finished when the call returns.
    pub fn is_pinned(&self) -> bool {
        matches!(self.0, Storage::Pinned(..))
    }
}

impl<T: Element> Deref for HostBuffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        match &self.0 {
            Storage::Ordinary(elements) => elements,
            // SAFETY: the memory is aligned and initialised, and any bits are a `T`. Only a copy
            // in flight touches it besides, and its transfer owns `self` until it is done.
            Storage::Pinned(memory) => unsafe {
                let len = memory.bytes as usize / size_of::<T>();
                NonNull::slice_from_raw_parts(memory.start(), len).as_ref()
            },
        }
    }
}

impl<T: Element> DerefMut for HostBuffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        let len = self.len();
        match &mut self.0 {
            Storage::Ordinary(elements) => elements,
            // SAFETY: as in `deref`, and `self` is borrowed exclusively.
            Storage::Pinned(memory) => unsafe {
                NonNull::slice_from_raw_parts(memory.start(), len).as_mut()
            },
        }
    }
}

impl<T: Element> AsRef<[T]> for HostBuffer<T> {
    fn as_ref(&self) -> &[T] {
        self
    }
}

impl<T: Element> AsMut<[T]> for HostBuffer<T> {
    fn as_mut(&mut self) -> &mut [T] {
        self
    }
}

impl<T: Element> fmt::Debug for HostBuffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_pinned() {
            "pinned"
        } else {
            "pageable"
        };
        write!(f, "HostBuffer<{}>({}, {kind})", T::DTYPE, self.len())
    }
}

/// A copy between a [`HostBuffer`] and a device that may still be running.
///
/// Dropping it neither waits nor cancels: the device keeps both sides alive until the copy is done.
#[must_use = "`wait` gives the host buffer back"]
pub struct Transfer<T: Element> {
    host: HostBuffer<T>,
    /// `None` if the copy was finished by the call that started it.
    end: Option<Arc<dyn Event>>,
}

impl<T: Element> Transfer<T> {
    /// Starts to copy all of `host` between the host and `offset` in `buffer`.
    ///
    /// Memory that `device` has not pinned is copied before this returns.
    #[doc(hidden)]
    pub fn start(
        device: &dyn Executor,
        direction: Direction,
        buffer: &Buffer,
        offset: u64,
        mut host: HostBuffer<T>,
    ) -> Result<Self> {
        if let Storage::Pinned(memory) = &host.0
            && std::ptr::eq(&*memory.device, device.info())
        {
            // SAFETY: the transfer gives the memory up only after the event.
            let end = Some(unsafe { device.start_copy(direction, buffer, offset, memory) }?);
            return Ok(Self { host, end });
        }
        let bytes = bytemuck::cast_slice_mut(&mut host);
        match direction {
            Direction::Upload => device.upload(buffer, offset, bytes),
            Direction::Download => device.download(buffer, offset, bytes),
        }?;
        Ok(Self { host, end: None })
    }

    /// Whether [`wait`](Self::wait) would return at once, with the buffer or with an error.
    pub fn is_done(&self) -> bool {
        (self.end.as_ref()).is_none_or(|end| end.is_done().unwrap_or(true))
    }

    /// Waits for the copy, and gives the host buffer back.
    ///
    /// # Errors
    ///
    /// [`Error::Driver`](crate::Error::Driver) if the copy or the work before it failed. The host buffer is then dropped.
    pub fn wait(self) -> Result<HostBuffer<T>> {
        self.end.map_or(Ok(()), |end| end.wait())?;
        Ok(self.host)
    }
}

impl<T: Element> fmt::Debug for Transfer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // The host buffer is left alone, as the device may be writing it.
        write!(f, "Transfer<{}>(done: {})", T::DTYPE, self.is_done())
    }
}
