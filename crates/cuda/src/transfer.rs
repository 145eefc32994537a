//! Pinned host memory, and copies beside the main stream.

use std::ptr::NonNull;
use std::sync::Arc;

use crosskern_core::{Direction, Error, Event, Pinned, PinnedCopy, Result};

use crate::Buffer;
use crate::clock::Clock;
use crate::driver::{self, code, flag, output};
use crate::event::{self, Completion};
use crate::stream::Stream;

/// Page-locked host memory. It is cacheable, since the host reads write-combined memory very slowly.
pub(crate) struct HostMemory {
    start: NonNull<u8>,
    stream: Arc<Stream>,
}

// SAFETY: the memory belongs to a context, not to a thread.
unsafe impl Send for HostMemory {}
// SAFETY: a shared reference gives only the address.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    pub fn new(stream: &Arc<Stream>, bytes: u64) -> Result<Self> {
        let size = usize::try_from(bytes).unwrap_or(usize::MAX);
        let start = stream.enter("pinning host memory", || {
            // SAFETY: the caller of `Backend::alloc_pinned` takes the contents as unspecified.
            match unsafe { output(|to| driver::cuMemHostAlloc(to, size, flag::HOST_PORTABLE)) } {
                Err(code::OUT_OF_MEMORY) => Ok(None),
                other => other.map(|start| NonNull::new(start.cast())),
            }
        })?;
        let start = start.ok_or_else(|| Error::OutOfMemory {
            device: format!("the pinned host memory of {}", stream.info),
            requested: bytes,
            available: bytes.saturating_sub(1),
        })?;
        let stream = Arc::clone(stream);
        Ok(Self { start, stream })
    }
}

impl Pinned for HostMemory {
    fn start(&self) -> NonNull<u8> {
        self.start
    }
}

impl Drop for HostMemory {
    fn drop(&mut self) {
        // SAFETY: the memory is owned, and not used again.
        let free = || unsafe { driver::cuMemFreeHost(self.start.as_ptr().cast()) };
        self.stream.retire(free);
    }
}

/// # Safety
///
/// As for `Backend::start_copy`.
pub(crate) unsafe fn start(
    stream: &Arc<Stream>,
    clock: Option<&Clock>,
    copy: &PinnedCopy<'_, Buffer>,
) -> Result<Box<dyn Event>> {
    let (operation, lane) = match copy.direction {
        Direction::Upload => ("upload", stream.uploads),
        Direction::Download => ("download", stream.downloads),
    };
    for &earlier in copy.after {
        event::follow(stream, lane, earlier)?;
    }
    let device = copy.buffer.address + copy.window.offset;
    let bytes = copy.window.bytes as usize;
    // SAFETY: the caller has checked both ranges, and keeps them to this copy until it is done.
    let enqueue = || unsafe {
        let host = copy.host.start().add(copy.host_offset as usize);
        let host = host.as_ptr().cast();
        match copy.direction {
            Direction::Upload => driver::cuMemcpyHtoDAsync_v2(device, host, bytes, lane),
            Direction::Download => driver::cuMemcpyDtoHAsync_v2(host, device, bytes, lane),
        }
    };
    let clock = clock.filter(|_| copy.is_traced);
    let done = Completion::of(stream, operation, lane, clock, enqueue)?;
    if cfg!(windows) {
        let _ = [stream.raw, lane].map(|lane| stream.flush(lane));
    }
    Ok(done)
}
