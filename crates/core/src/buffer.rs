//! Device memory, with the backend's type erased.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use crate::pool::Loan;
use crate::raw::Raw;
use crate::{DeviceInfo, Error, Language, Result};

/// Stands for work that has no number: the allocation, or an earlier owner's launches.
pub(crate) const UNKNOWN: u64 = u64::MAX;

/// What the queue's order knows of one buffer. But for `is_exposed`, it changes only while the queue is held.
pub(crate) struct Usage {
    pub last: AtomicU64,
    pub marks_left: AtomicU32,
    /// Another library or another buffer may reach the memory, and work on it unseen.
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

/// Whose memory a buffer is.
enum Memory {
    Pooled(Loan),
    Foreign(Raw, Arc<DeviceInfo>),
}

/// What the clones of a buffer share.
pub(crate) struct Allocation {
    memory: Memory,
    bytes: u64,
    first: u64,
    /// Those of the bytes that exist; none on a device without addresses.
    pub addresses: Range<usize>,
    is_read_only: bool,
    pub usage: Usage,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // Another library may let go of it while its own queue still reads it. The driver waits for that before it frees
        // memory, and the pool would not.
        if let Memory::Pooled(loan) = &mut self.memory
            && *self.usage.is_exposed.get_mut()
            && loan.device().language != Language::Rust
        {
            loan.forfeit();
        }
    }
}

impl Allocation {
    #[inline]
    pub fn device(&self) -> &Arc<DeviceInfo> {
        match &self.memory {
            Memory::Pooled(loan) => loan.device(),
            Memory::Foreign(_, device) => device,
        }
    }

    #[inline]
    pub fn raw(&self) -> Option<&Raw> {
        match &self.memory {
            Memory::Pooled(loan) => loan.raw(),
            Memory::Foreign(raw, _) => Some(raw),
        }
    }

    pub fn is_foreign(&self) -> bool {
        matches!(self.memory, Memory::Foreign(..))
    }

    /// Whether it has any of `addresses`.
    #[inline]
    pub fn meets(&self, addresses: &Range<usize>) -> bool {
        self.addresses.start.max(addresses.start) < self.addresses.end.min(addresses.end)
    }
}

/// Device memory. Clones share it, and the last one to go returns it to the pool or to its owner.
#[derive(Clone)]
pub struct Buffer(pub(crate) Arc<Allocation>);

impl Buffer {
    pub(crate) fn pooled(loan: Loan, bytes: u64, address: Option<usize>) -> Self {
        Self(Arc::new(Allocation {
            memory: Memory::Pooled(loan),
            bytes,
            first: 0,
            addresses: address.map_or(0..0, |start| start..start + bytes as usize),
            is_read_only: false,
            usage: Usage::new(),
        }))
    }

    /// A buffer that has `addresses` from its byte `first` on.
    pub(crate) fn foreign(
        raw: Raw,
        device: Arc<DeviceInfo>,
        first: u64,
        addresses: Range<usize>,
        is_read_only: bool,
    ) -> Self {
        let usage = Usage::new();
        usage.expose();
        Self(Arc::new(Allocation {
            memory: Memory::Foreign(raw, device),
            bytes: first + addresses.len() as u64,
            first,
            addresses,
            is_read_only,
            usage,
        }))
    }

    /// The size in bytes.
    #[inline]
    pub fn bytes(&self) -> u64 {
        self.0.bytes
    }

    /// The first byte that may be used. Foreign memory has others before it, which align the buffer.
    #[inline]
    pub fn first_byte(&self) -> u64 {
        self.0.first
    }

    /// Refuses to let `operation` write memory that is read-only.
    #[inline]
    pub fn check_writable(&self, operation: &'static str) -> Result<()> {
        if !self.0.is_read_only {
            return Ok(());
        }
        std::hint::cold_path();
        Err(Error::Invalid {
            operation,
            problem: "the output is read-only memory of another library; write to a copy".into(),
        })
    }

    /// Whether it is foreign memory that must not be written.
    pub fn is_read_only(&self) -> bool {
        self.0.is_read_only
    }

    /// Whether both are handles to one buffer.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether both have a byte in common. Two buffers can if one of them is foreign.
    #[inline]
    pub fn meets(&self, other: &Self) -> bool {
        self.is(other) || self.0.meets(&other.0.addresses)
    }

    /// The address of byte 0, on a device that has addresses. It is for comparing; another library gets
    /// it from [`export`](Self::export).
    pub fn address(&self) -> Option<usize> {
        let start = self.0.addresses.start;
        (start != 0).then(|| start - self.0.first as usize)
    }

    /// The same address. From now on, copies of the buffer follow all earlier work on the main queue, and a GPU
    /// does not pool it.
    pub fn export(&self) -> Option<usize> {
        self.0.usage.expose();
        self.address()
    }
}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Buffer({} bytes on {})", self.bytes(), self.0.device())
    }
}
