//! What Metal tells about a device and wgpu does not.

use crosskern_core::DeviceInfo;
use objc2_metal::MTLDevice;

/// Adds the size of memory, if `adapter` is Metal's: what it can use without paging.
pub(super) fn refine(adapter: &wgpu::Adapter, info: &mut DeviceInfo) {
    // SAFETY: the device is only queried, and not kept.
    let found = unsafe { adapter.as_hal::<wgpu::hal::api::Metal>() };
    if let Some(bytes @ 1..) = found.map(|hal| hal.raw_device().recommendedMaxWorkingSetSize()) {
        info.limits.memory_bytes = bytes;
    }
}
