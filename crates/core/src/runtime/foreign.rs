//! Makes buffers of memory that another library owns.

use std::ops::Range;
use std::sync::Arc;

use super::Runtime;
use crate::raw::Raw;
use crate::{Backend, Buffer, Error, Foreign, Language, Result, Window};

/// Plans for a GPU take an element's alignment from its offset, so a buffer starts as the drivers' do.
const GPU_ALIGNMENT: usize = 256;

impl<B: Backend> Runtime<B> {
    /// # Safety
    ///
    /// As for [`Executor::import`](crate::Executor::import).
    pub(super) unsafe fn wrap(
        &self,
        addresses: Range<usize>,
        is_read_only: bool,
        owner: Box<dyn Send>,
    ) -> Result<Buffer> {
        if addresses.start == 0 || addresses.is_empty() {
            return Err(Error::Invalid {
                operation: "import",
                problem: format!("there is no memory at {addresses:#x?}"),
            });
        }
        let window = Window {
            offset: match self.info.language {
                // These kernels look at the address itself, and may hold no pointer outside its memory.
                Language::Rust => 0,
                _ => (addresses.start % GPU_ALIGNMENT) as u64,
            },
            bytes: addresses.len() as u64,
        };
        let (requested, max) = (window.offset + window.bytes, self.info.limits.buffer_bytes);
        if requested > max {
            return Err(Error::Limit {
                device: self.info.to_string(),
                what: "the size of one buffer in bytes".into(),
                requested,
                max,
            });
        }
        let memory = Foreign::new(addresses.start - window.offset as usize, window, owner);
        // SAFETY: the caller keeps the memory valid until the owner is dropped.
        let raw = Raw::new(unsafe { self.backend.import(memory) }?);
        let device = Arc::clone(&self.info);
        Ok(Buffer::foreign(
            raw,
            device,
            window.offset,
            addresses,
            is_read_only,
        ))
    }
}
