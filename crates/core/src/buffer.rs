//! Device memory, with the backend's type erased.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use crate::DeviceInfo;
use crate::pool::Loan;
use crate::raw::Raw;

/// Stands for work that has no number: the allocation, or an earlier owner's launches.
pub(crate) const UNKNOWN: u64 = u64::MAX;

/// What the queue's order knows of one buffer. But for `is_exposed`, it changes only while the queue is held.
pub(crate) struct Usage {
    pub last: AtomicU64,
    pub marks_left: AtomicU32,
    /// A vendor library has the handle, and enqueues unseen.
    pub is_exposed: AtomicBool,
}

impl Usage {
    pub fn new() -> Self {
        Self {
            last: AtomicU64::new(UNKNOWN),
            marks_left: AtomicU32::new(0),
            is_exposed: AtomicBool::new(false),
        }
    }

    pub fn expose(&self) {
        self.is_exposed.store(true, Relaxed);
    }
}

/// What the clones of a buffer share.
pub(crate) struct Allocation {
    loan: Loan,
    bytes: u64,
    pub usage: Usage,
}

impl Allocation {
    pub fn device(&self) -> &Arc<DeviceInfo> {
        self.loan.device()
    }

    pub fn raw(&self) -> Option<&Raw> {
        self.loan.raw()
    }
}

/// Device memory. Clones share it, and the last one to go returns it to the pool.
#[derive(Clone)]
pub struct Buffer(pub(crate) Arc<Allocation>);

impl Buffer {
    pub(crate) fn pooled(loan: Loan, bytes: u64) -> Self {
        let usage = Usage::new();
        Self(Arc::new(Allocation { loan, bytes, usage }))
    }

    /// The size in bytes.
    #[inline]
    pub fn bytes(&self) -> u64 {
        self.0.bytes
    }

    /// Whether both handles are to the same memory.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes on {})", self.bytes(), self.0.device())
    }
}
