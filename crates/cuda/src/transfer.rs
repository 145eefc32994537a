//! Pinned host memory, and copies beside the main stream.

use std::ptr::NonNull;
use std::sync::Arc;

use crosskern_core::{Direction, Error, Event, Pinned, PinnedCopy, Result};
use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{self, CUresult};

use crate::Buffer;
use crate::clock::Clock;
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
            match unsafe { result::malloc_host(size, sys::CU_MEMHOSTALLOC_PORTABLE) } {
                Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Ok(None),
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
        let free = || unsafe { result::free_host(self.start.as_ptr().cast()) };
        self.stream.retire(free);
    }
}

/// # Safety
///
/// As for `Backend::start_copy`.
pub(crate) unsafe fn start(
    stream: &Arc<Stream>,
    clock: &Clock,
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
            Direction::Upload => sys::cuMemcpyHtoDAsync_v2(device, host, bytes, lane),
            Direction::Download => sys::cuMemcpyDtoHAsync_v2(host, device, bytes, lane),
        }
        .result()
    };
    let clock = copy.is_traced.then_some(clock);
    let done = Completion::of(stream, operation, lane, clock, enqueue)?;
    if cfg!(windows) {
        // The display driver holds work back in batches until a stream is asked about.
        for lane in [stream.raw, lane] {
            // SAFETY: the stream is alive, and its context current.
            let _ = unsafe { sys::cuStreamQuery(lane) };
        }
    }
    Ok(done)
}
