//! Host memory: aligned blocks of our own, and those of other libraries.

use std::alloc::{self, Layout};
use std::ptr;

use crosskern_core::Foreign;

const CACHE_LINE: usize = 64;
const HUGE_PAGE: usize = 2 << 20;

/// Host memory. Our own is uninitialised, and aligned to a cache line or, when large, to a huge page.
pub struct Memory {
    start: *mut u8,
    bytes: u64,
    origin: Origin,
}

enum Origin {
    Allocated(Layout),
    /// All work is done when its call returns, so the owner goes with the buffer.
    Foreign {
        _owner: Box<dyn Send>,
    },
}

// SAFETY: it hands out only raw pointers, and a shared reference does not reach the owner.
unsafe impl Send for Memory {}
// SAFETY: a shared reference gives only raw pointers, and does not reach the owner.
unsafe impl Sync for Memory {}

impl Memory {
    /// `None` if the allocator has no such block.
    pub(crate) fn new(bytes: u64) -> Option<Self> {
        let bytes = usize::try_from(bytes).ok()?.max(1);
        let huge = cfg!(target_os = "linux") && bytes >= HUGE_PAGE;
        let alignment = if huge { HUGE_PAGE } else { CACHE_LINE };
        let layout = Layout::from_size_align(bytes, alignment).ok()?;
        // SAFETY: the size is not zero.
        let start = ptr::NonNull::new(unsafe { alloc::alloc(layout) })?.as_ptr();
        #[cfg(target_os = "linux")]
        if huge {
            // SAFETY: the range is this allocation's, and the advice changes no contents. A kernel
            // that refuses it gives small pages, which are only slower.
            unsafe { libc::madvise(start.cast(), bytes, libc::MADV_HUGEPAGE) };
        }
        Some(Self {
            start,
            bytes: bytes as u64,
            origin: Origin::Allocated(layout),
        })
    }

    pub(crate) fn foreign(memory: Foreign) -> Self {
        Self {
            start: ptr::with_exposed_provenance_mut(memory.start),
            bytes: memory.window.offset + memory.window.bytes,
            origin: Origin::Foreign {
                _owner: memory.owner,
            },
        }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    pub(crate) fn at(&self, offset: u64) -> *mut u8 {
        self.start.wrapping_add(offset as usize)
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if let Origin::Allocated(layout) = self.origin {
            // SAFETY: `new` allocated the block with this layout.
            unsafe { alloc::dealloc(self.start, layout) }
        }
    }
}
