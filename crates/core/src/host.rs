//! Ordinary host memory, whose lack is an error.

use crate::{Error, Result};

/// `len` zeros in host memory, or an error where the allocator would abort the process.
pub fn host_buffer<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    let requested = host_bytes::<T>(len)?;
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| Error::OutOfMemory {
        device: "the host".into(),
        requested,
        // The allocator tells only that this much is not there.
        available: requested.saturating_sub(1),
    })
}

pub(crate) fn host_bytes<T>(len: usize) -> Result<u64> {
    let layout = std::alloc::Layout::array::<T>(len).map_err(|_| Error::Shape {
        operation: "allocation",
        problem: format!(
            "the size of {len} elements of {} bytes overflows",
            size_of::<T>()
        ),
    })?;
    Ok(layout.size() as u64)
}
