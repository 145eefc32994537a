//! Device memory and copies.

use std::sync::Arc;

use crosskern_core::{Error, Result};
use cudarc::driver::result::{self, DriverError};
use cudarc::driver::sys::{CUdeviceptr, CUresult};

use crate::stream::Stream;

/// An allocation on a CUDA device.
pub struct Buffer {
    pub(crate) address: CUdeviceptr,
    stream: Arc<Stream>,
}

impl Buffer {
    pub(crate) fn new(stream: &Arc<Stream>, bytes: u64) -> Result<Self> {
        let size = usize::try_from(bytes).unwrap_or(usize::MAX);
        let address = stream.enter("allocation", || {
            // SAFETY: the caller of `Backend::alloc` takes the contents as unspecified.
            match unsafe { result::malloc_sync(size) } {
                Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Ok(None),
                other => other.map(Some),
            }
        })?;
        let address = address.ok_or_else(|| Error::OutOfMemory {
            device: stream.info.to_string(),
            requested: bytes,
            available: result::mem_get_info().map_or(bytes - 1, |(free, _)| free as u64),
        })?;
        Ok(Self {
            address,
            stream: Arc::clone(stream),
        })
    }

    /// # Safety
    ///
    /// The range must lie inside the buffer.
    pub(crate) unsafe fn write(&self, offset: u64, data: &[u8]) -> Result<()> {
        let stream = &self.stream;
        stream.enter("upload", || {
            // SAFETY: as the caller promises. The wait ends the use of `data`, even if it is pinned.
            unsafe { result::memcpy_htod_async(self.address + offset, data, stream.raw) }?;
            stream.wait()
        })
    }

    /// # Safety
    ///
    /// The range must lie inside the buffer.
    pub(crate) unsafe fn read(&self, offset: u64, data: &mut [u8]) -> Result<()> {
        let stream = &self.stream;
        stream.enter("download", || {
            // SAFETY: as the caller promises. The wait ends the use of `data`.
            unsafe { result::memcpy_dtoh_async(data, self.address + offset, stream.raw) }?;
            stream.wait()
        })
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the allocation is owned, and not used again.
        let free = || unsafe { result::free_sync(self.address) };
        self.stream.retire(free);
    }
}
