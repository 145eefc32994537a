//! Copies between the host and a device, and the wait for all work.

use std::sync::Arc;
use std::time::Instant;

use super::observe::{Observer, Traced};
use super::staging::{self, Slice, Staging};
use super::{Runtime, check};
use crate::trace::{Activity, Work};
use crate::{Backend, Buffer, Direction, Error, Event, PinnedCopy, PinnedMemory, Result, Window};

/// The end of a copy, with the waits for it shown in traces.
struct Awaited {
    end: Arc<dyn Event>,
    observer: Arc<Observer>,
}

impl Event for Awaited {
    fn is_done(&self) -> Result<bool> {
        self.end.is_done()
    }

    fn wait(&self) -> Result<()> {
        let start = Instant::now();
        let result = self.end.wait();
        (self.observer).host(Work::new(Activity::Wait, "transfer"), start);
        result
    }
}

impl<B: Backend> Runtime<B> {
    /// Copies after all earlier work on the main queue, and is done with `slice` on return.
    pub(super) fn copy(&self, buffer: &Buffer, offset: u64, slice: Slice<'_>) -> Result<()> {
        let (direction, bytes) = (slice.direction(), slice.len() as u64);
        let raw = self.raw_buffer(buffer)?;
        check::copy(direction, buffer, Window { offset, bytes })?;
        if bytes == 0 {
            return Ok(());
        }
        let mut order = self.queue.lock();
        order.submit(&self.backend, [buffer])?;
        let mut staging = self.staging.lock();
        let lanes = staging.lanes(&self.backend, slice.len());
        // In a trace, the wait for earlier kernels must not count as copying.
        let is_traced = self.observer.is_tracing() && !self.observer.is_gated();
        if is_traced || !lanes.is_empty() {
            let _span = self.span(|| Work::new(Activity::Wait, "earlier work"));
            // Transfers of other buffers may go on.
            match is_traced {
                true => self.backend.sync()?,
                false => self.backend.mark()?.wait()?,
            }
        }

        let work = || Work::copy(direction, bytes);
        let _span = self.span(work);
        let start = is_traced.then(Instant::now);
        // SAFETY: the range is checked, the queue is held and follows the buffer's copies, it is idle
        // if there are lanes, and whoever allocated the buffer answers for its being written.
        unsafe {
            match slice {
                _ if !lanes.is_empty() => staging::copy(&self.backend, lanes, raw, offset, slice),
                Slice::Source(data) => self.backend.upload(raw, offset, data),
                Slice::Target(data) => self.backend.download(raw, offset, data),
            }
        }?;
        if let Some(start) = start {
            self.backend.sync()?;
            (self.observer).device(work(), Traced::Between(start..Instant::now()));
        }
        Ok(())
    }

    pub(super) fn pin(&self, bytes: u64) -> Result<Option<PinnedMemory>> {
        if bytes == 0 {
            return Ok(None);
        }
        // No buffer could take more, and some drivers promise memory that they do not have.
        let max = self.info.limits.buffer_bytes;
        if bytes > max {
            return Err(Error::Limit {
                device: self.info.to_string(),
                what: "the size of one host buffer in bytes".into(),
                requested: bytes,
                max,
            });
        }
        let _span = self.span(|| Work::new(Activity::Alloc, "pin").with_bytes(bytes));
        let raw = match self.backend.alloc_pinned(bytes) {
            // Copies hold on to host buffers that have been dropped, and the lanes can be made anew.
            Err(Error::OutOfMemory { .. }) => {
                self.drain()?;
                *self.staging.lock() = Staging::default();
                self.backend.alloc_pinned(bytes)
            }
            other => other,
        };
        Ok(raw?.map(|raw| {
            // SAFETY: the memory is new, and has this size.
            unsafe { raw.start().write_bytes(0, bytes as usize) };
            PinnedMemory {
                raw: raw.into(),
                bytes,
                device: Arc::clone(&self.info),
            }
        }))
    }

    /// # Safety
    ///
    /// As for [`Executor::start_copy`](crate::Executor::start_copy).
    pub(super) unsafe fn copy_beside(
        &self,
        direction: Direction,
        buffer: &Buffer,
        offset: u64,
        host: &PinnedMemory,
    ) -> Result<Arc<dyn Event>> {
        self.not_recording(direction.name())?;
        check::owner(&self.info, "host buffer", &host.device)?;
        let (raw, bytes) = (self.raw_buffer(buffer)?, host.bytes);
        let window = Window { offset, bytes };
        check::copy(direction, buffer, window)?;

        let work = || Work::copy(direction, bytes);
        let _span = self.span(work);
        let mut order = self.queue.lock();
        let earlier = order.before_copy(&self.backend, buffer)?;
        let after: Vec<_> = earlier.iter().map(|event| &**event).collect();
        let mut copy = PinnedCopy::new(direction, raw, window, &*host.raw);
        copy.after = &after;
        copy.is_traced = self.observer.admits(1);
        // SAFETY: the ranges are checked. The order keeps both sides alive and other work off the
        // buffer, and the caller keeps the host off its side.
        let end: Arc<dyn Event> = unsafe { self.backend.start_copy(&copy) }?.into();
        order.add_copy(Arc::clone(&end), buffer, host);
        if copy.is_traced {
            (self.observer).device(work(), Traced::Until(Arc::clone(&end)));
        }
        let observer = Arc::clone(&self.observer);
        Ok(Arc::new(Awaited { end, observer }))
    }

    /// Waits for the main queue and for the copies beside it. Other threads may enqueue meanwhile.
    pub(super) fn drain(&self) -> Result<()> {
        let _span = self.span(|| Work::new(Activity::Wait, "sync"));
        let (latest, copies) = self.queue.lock().outstanding();
        self.backend.sync()?;
        let ends = copies.iter().map(|end| end.wait());
        let result = ends.fold(Ok(()), Result::and);
        self.queue.lock().settle(latest, &copies);
        result
    }
}
