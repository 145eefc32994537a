//! Device memory and copies.

use std::sync::Arc;

use crosskern_core::{Error, Foreign, Result};

use crate::driver::{self, Address, code, output};
use crate::foreign::{self, Releaser};
use crate::stream::Stream;

/// An allocation on a CUDA device.
pub struct Buffer {
    pub(crate) address: Address,
    stream: Arc<Stream>,
    /// Whose it is, if another library has allocated it.
    owner: Option<(Box<dyn Send>, Arc<Releaser>)>,
}

// SAFETY: a shared reference does not reach the owner, and the rest is `Sync`.
unsafe impl Sync for Buffer {}

impl Buffer {
    pub(crate) fn new(stream: &Arc<Stream>, bytes: u64) -> Result<Self> {
        let size = usize::try_from(bytes).unwrap_or(usize::MAX);
        let address = stream.enter("allocation", || {
            // SAFETY: the caller of `Backend::alloc` takes the contents as unspecified.
            match unsafe { output(|to| driver::cuMemAlloc_v2(to, size)) } {
                Err(code::OUT_OF_MEMORY) => Ok(None),
                other => other.map(Some),
            }
        })?;
        let address = address.ok_or_else(|| Error::OutOfMemory {
            device: stream.info.to_string(),
            requested: bytes,
            available: free_bytes().unwrap_or(bytes - 1),
        })?;
        Ok(Self {
            address,
            stream: Arc::clone(stream),
            owner: None,
        })
    }

    pub(crate) fn import(
        stream: &Arc<Stream>,
        releaser: &Arc<Releaser>,
        memory: Foreign,
    ) -> Result<Self> {
        foreign::check(stream, &memory)?;
        Ok(Self {
            address: memory.start as Address,
            stream: Arc::clone(stream),
            owner: Some((memory.owner, Arc::clone(releaser))),
        })
    }

    /// # Safety
    ///
    /// The range must lie inside the buffer.
    pub(crate) unsafe fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        let stream = &self.stream;
        let (to, from) = (self.address + offset, data.as_ptr().cast());
        stream.enter("upload", || {
            // SAFETY: the caller has checked the range. The wait ends the use of `data`, pinned or not.
            unsafe { driver::cuMemcpyHtoDAsync_v2(to, from, data.len(), stream.raw) }?;
            stream.wait()
        })
    }

    /// # Safety
    ///
    /// The range must lie inside the buffer.
    pub(crate) unsafe fn read(&self, offset: u64, data: &mut [u8]) -> Result<()> {
        let stream = &self.stream;
        let (to, from) = (data.as_mut_ptr().cast(), self.address + offset);
        stream.enter("download", || {
            // SAFETY: the caller has checked the range. The wait ends the use of `data`.
            unsafe { driver::cuMemcpyDtoHAsync_v2(to, from, data.len(), stream.raw) }?;
            stream.wait()
        })
    }
}

/// The memory that the device of the current context has left.
fn free_bytes() -> Option<u64> {
    // SAFETY: the call writes two integers.
    let free = unsafe { output(|free| driver::cuMemGetInfo_v2(free, &mut 0)) };
    free.ok().map(|bytes| bytes as u64)
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if let Some((owner, releaser)) = self.owner.take() {
            return releaser.release(&self.stream, owner);
        }
        // SAFETY: the allocation is owned, and not used again.
        let free = || unsafe { driver::cuMemFree_v2(self.address) };
        self.stream.retire(free);
    }
}
