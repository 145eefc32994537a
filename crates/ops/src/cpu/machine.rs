//! What planning needs to know about the processor.

use crosskern_core::{DType, DeviceInfo, Error, Result};
use crosskern_kernels::cpu::{Simd, Target};

use crate::Settings;
use crate::form::Form;

/// Modest sizes, for a processor that does not tell its own.
const UNIT_CACHE_BYTES: u64 = 512 << 10;
const CACHE_BYTES: u64 = 16 << 20;

/// The cycles of work that repay handing it to another thread, which starts with a cold cache.
const THREAD_CYCLES: usize = 12_000;
/// The work that repays waking a thread that sleeps, by its estimate or by the memory that it spans.
/// With cold caches either takes about 150 µs, some three times the estimate.
const WAKING_CYCLES: usize = 160_000;
pub(super) const WAKING_BYTES: usize = 2 << 20;

/// Whether the caller should start on `work`, of about `cycles`, before it wakes other threads.
///
/// Estimates leave out the cache misses of wide strides.
pub(super) fn is_brief(work: &Form, cycles: usize) -> bool {
    let bytes = |operand: usize| {
        work.span(operand)
            .len()
            .saturating_mul(work.operands[operand].dtype.size())
    };
    cycles < WAKING_CYCLES
        && work.in_memory().map(bytes).fold(0, usize::saturating_add) < WAKING_BYTES
}

pub(super) struct Machine {
    pub target: Target,
    pub dtype: DType,
    pub threads: usize,
    /// The elements in one thread's share of the second-level cache.
    pub near: usize,
    /// The elements in the last-level cache.
    pub far: usize,
    pub max_groups: u32,
    pub max_scratch_bytes: u64,
    pub max_buffer_bytes: u64,
}

impl Machine {
    pub fn new(info: &DeviceInfo, settings: &Settings, dtype: DType) -> Result<Self> {
        let target = Target::new(simd(settings)?, dtype).ok_or_else(|| Error::Unsupported {
            device: info.to_string(),
            what: dtype.to_string(),
        })?;
        let elements = |bytes: u64| (bytes / dtype.size() as u64) as usize;
        Ok(Self {
            target,
            dtype,
            threads: info.compute_units.unwrap_or(1).max(1) as usize,
            near: elements(info.unit_cache_bytes.unwrap_or(UNIT_CACHE_BYTES)),
            far: elements(info.cache_bytes.unwrap_or(CACHE_BYTES)),
            max_groups: info.limits.groups[0].max(1),
            max_scratch_bytes: info.limits.local_bytes,
            max_buffer_bytes: info.limits.buffer_bytes.min(info.limits.binding_bytes),
        })
    }

    /// The elements in a cache line.
    pub fn line(&self) -> usize {
        64 / self.dtype.size()
    }

    /// How many tasks work of about `cycles` is worth cutting into, at most `per_thread` a thread.
    pub fn tasks(&self, cycles: usize, per_thread: usize) -> usize {
        match (cycles / THREAD_CYCLES).min(self.threads * per_thread) {
            _ if self.threads == 1 => 1,
            tasks if tasks > self.threads => tasks - tasks % self.threads,
            tasks => tasks.max(1),
        }
    }
}

/// The path that `settings` ask for, or the fastest.
pub(super) fn simd(settings: &Settings) -> Result<Simd> {
    let Some(name) = settings.simd.as_deref() else {
        return Ok(Simd::available().next().unwrap_or(Simd::PORTABLE));
    };
    Simd::available()
        .find(|simd| simd.name() == name)
        .ok_or_else(|| {
            let fault = match Simd::NAMES.contains(&name) {
                true => format!("this processor lacks the SIMD path `{name}`"),
                false => format!("unknown SIMD path `{name}`"),
            };
            let valid: Vec<_> = Simd::available().map(Simd::name).collect();
            Error::Invalid {
                operation: "planning",
                problem: format!("{fault}; valid ones are {}", valid.join(", ")),
            }
        })
}
