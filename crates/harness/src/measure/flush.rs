//! Evicts the operands from a device's caches.

use crosskern_core::{DType, Executor, Job, Result};
use crosskern_ops::{Array, Planner};

/// The least that is read on a GPU. Drivers understate its cache: NVIDIA's OpenCL gives the sum of
/// the first-level caches, and Vulkan gives nothing.
const LEAST_ON_GPU: u64 = 256 << 20;
const LEAST_ELSEWHERE: u64 = 128 << 20;

/// A size well above the last-level cache, or `least`, as far as the device's memory allows.
pub(crate) fn beyond_cache(device: &dyn Executor, least: u64) -> u64 {
    let info = device.info();
    let floor = match info.kind.is_gpu() {
        true => LEAST_ON_GPU,
        false => LEAST_ELSEWHERE,
    };
    let wanted = (3 * info.cache_bytes.unwrap_or(0)).max(floor).max(least);
    let room = (device.memory().budget / 8).min(info.limits.buffer_bytes / 2);
    wanted.min(room)
}

/// A sum over a large buffer. It only reads, so it leaves no dirty lines for the next run to write
/// back.
pub(super) fn job(device: &dyn Executor, planner: &Planner) -> Result<Job> {
    let filled = |shape: &[usize]| {
        // SAFETY: the array is returned only after the fill has been enqueued.
        let array = unsafe { Array::uninit(device, DType::F32, shape) }?;
        device.run(&planner.fill(1.0, &array)?).map(|()| array)
    };
    let len = beyond_cache(device, 0) as usize / DType::F32.size();
    planner.sum(&filled(&[len])?, &filled(&[])?)
}
