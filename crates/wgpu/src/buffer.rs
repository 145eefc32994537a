//! Device memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// An allocation on a wgpu device.
pub struct Buffer {
    pub(crate) raw: wgpu::Buffer,
    pub(crate) dropped_bytes: Arc<AtomicU64>,
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.dropped_bytes.fetch_add(self.raw.size(), Relaxed);
    }
}
