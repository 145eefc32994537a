//! Aligned host memory.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// Uninitialised host memory, aligned to a cache line and, when large, to a huge page.
pub struct Memory {
    start: NonNull<u8>,
    layout: Layout,
}

// SAFETY: the allocation belongs to this value alone, which hands out only raw pointers.
unsafe impl Send for Memory {}
// SAFETY: as for `Send`.
unsafe impl Sync for Memory {}

impl Memory {
    /// `None` if the allocator has no such block.
    pub(crate) fn new(bytes: u64) -> Option<Self> {
        let bytes = usize::try_from(bytes).ok()?.max(1);
        let huge = cfg!(target_os = "linux") && bytes >= HUGE_PAGE;
        let alignment = if huge { HUGE_PAGE } else { CACHE_LINE };
        let layout = Layout::from_size_align(bytes, alignment).ok()?;
        // SAFETY: the size is not zero.
        let start = NonNull::new(unsafe { alloc::alloc(layout) })?;
        #[cfg(target_os = "linux")]
        if huge {
            // SAFETY: the range is this allocation's, and the advice changes no contents. A kernel
            // that refuses it gives small pages, which are only slower.
            unsafe { libc::madvise(start.as_ptr().cast(), bytes, libc::MADV_HUGEPAGE) };
        }
        Some(Self { start, layout })
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.layout.size() as u64
    }

    pub(crate) fn at(&self, offset: u64) -> *mut u8 {
        self.start.as_ptr().wrapping_add(offset as usize)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // SAFETY: `new` allocated the block with this layout.
        unsafe { alloc::dealloc(self.start.as_ptr(), self.layout) }
    }
}
