//! The memory pool and its budget.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::raw::Raw;
use crate::{DeviceInfo, Error, Result};

/// Backends are only asked for multiples of this.
pub(crate) const GRANULE: u64 = 16;
/// Bounds the search for a spare buffer.
const MAX_SPARES: usize = 256;
/// Spare buffers hold at most one part in this many of the budget, as other programs need memory too.
const SPARE_SHARE: u64 = 8;

/// How much of a device's memory is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// Bytes that live buffers hold.
    pub in_use: u64,
    /// Bytes that the pool keeps for reuse, and gives up when they are needed.
    pub pooled: u64,
    /// The most that the two may add up to.
    pub budget: u64,
}

pub(crate) struct Pool {
    device: Arc<DeviceInfo>,
    state: Mutex<State>,
}

struct State {
    usage: MemoryUsage,
    /// Capacities and buffers, oldest first.
    spares: VecDeque<(u64, Raw)>,
}

impl State {
    /// Removes the oldest spares until at most `bytes` are pooled. Freeing can wait for the device,
    /// so the caller drops them after releasing the lock.
    #[must_use]
    fn evict(&mut self, bytes: u64) -> Vec<Raw> {
        let mut evicted = Vec::new();
        while (self.usage.pooled > bytes || self.spares.len() > MAX_SPARES)
            && let Some((capacity, raw)) = self.spares.pop_front()
        {
            self.usage.pooled -= capacity;
            evicted.push(raw);
        }
        evicted
    }

    fn available(&self) -> u64 {
        self.usage.budget.saturating_sub(self.usage.in_use)
    }

    fn spare_limit(&self) -> u64 {
        self.available().min(self.usage.budget / SPARE_SHARE)
    }
}

/// A buffer on loan from the pool.
pub(crate) struct Loan {
    /// `None` only before the backend has delivered and during drop.
    raw: Option<Raw>,
    capacity: u64,
    pool: Arc<Pool>,
}

impl Loan {
    pub fn device(&self) -> &Arc<DeviceInfo> {
        &self.pool.device
    }

    pub fn raw(&self) -> Option<&Raw> {
        self.raw.as_ref()
    }

    /// Frees the buffer, so that it does not return to the pool.
    pub fn forfeit(&mut self) {
        self.raw = None;
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        state.usage.in_use -= self.capacity;
        let limit = state.spare_limit();
        if self.capacity <= limit
            && let Some(raw) = self.raw.take()
        {
            state.usage.pooled += self.capacity;
            state.spares.push_back((self.capacity, raw));
        }
        let evicted = state.evict(limit);
        drop(state);
        drop(evicted);
    }
}

impl Pool {
    pub fn new(device: Arc<DeviceInfo>) -> Arc<Self> {
        let usage = MemoryUsage {
            in_use: 0,
            pooled: 0,
            budget: device.limits.memory_bytes,
        };
        let spares = VecDeque::new();
        let state = Mutex::new(State { usage, spares });
        Arc::new(Self { device, state })
    }

    /// Lends `bytes`, calling `alloc` with a capacity if no spare buffer fits.
    pub fn take(
        self: &Arc<Self>,
        bytes: u64,
        alloc: impl FnOnce(u64) -> Result<Raw>,
    ) -> Result<Loan> {
        let largest = self.device.limits.buffer_bytes / GRANULE * GRANULE;
        if bytes > largest {
            return Err(Error::Limit {
                device: self.device.to_string(),
                what: "the size of one buffer in bytes".into(),
                requested: bytes,
                max: largest,
            });
        }

        let mut state = self.state.lock();
        let available = state.available();
        let exact = bytes.max(1).next_multiple_of(GRANULE);
        if exact > available {
            return Err(Error::OutOfMemory {
                device: self.device.to_string(),
                requested: bytes,
                available,
            });
        }
        // Rounding up makes buffers reusable, but must not use up a tight budget.
        let capacity = match size_class(exact) {
            class if class <= largest.min(available / 4) => class,
            _ => exact,
        };
        let spare = state.spares.iter().rposition(|(size, _)| *size == capacity);
        let raw = spare.and_then(|index| state.spares.remove(index));
        if raw.is_some() {
            state.usage.pooled -= capacity;
        }
        state.usage.in_use += capacity;
        let evicted = state.evict(available - capacity);
        drop(state);
        drop(evicted);

        // From here on, dropping the loan gives its share of the budget back.
        let mut loan = Loan {
            raw: raw.map(|(_, raw)| raw),
            capacity,
            pool: Arc::clone(self),
        };
        if loan.raw.is_none() {
            loan.raw = Some(alloc(capacity)?);
        }
        Ok(loan)
    }

    pub fn usage(&self) -> MemoryUsage {
        self.state.lock().usage
    }

    pub fn set_budget(&self, bytes: u64) {
        let mut state = self.state.lock();
        state.usage.budget = bytes;
        let limit = state.spare_limit();
        let evicted = state.evict(limit);
        drop(state);
        drop(evicted);
    }

    pub fn release(&self) {
        let evicted = self.state.lock().evict(0);
        drop(evicted);
    }
}

/// The most that the pool takes for a buffer of `bytes`. It rounds up by at most an eighth and at most 2 MiB, so that
/// nearby sizes share buffers.
pub fn size_class(bytes: u64) -> u64 {
    let bytes = bytes.max(1);
    let step = ((1_u64 << bytes.ilog2()) / 8).clamp(GRANULE, 2 << 20);
    bytes.checked_next_multiple_of(step).unwrap_or(bytes)
}
