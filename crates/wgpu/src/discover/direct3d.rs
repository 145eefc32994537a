//! What Direct3D 12 tells about a device and wgpu does not.

use crosskern_core::{DeviceInfo, DeviceKind};

/// Adds the size of memory, if `adapter` is Direct3D's. A GPU without memory of its own has only a
/// small part set aside, and takes the rest from what the system lets it share.
pub(super) fn refine(adapter: &wgpu::Adapter, info: &mut DeviceInfo) {
    // SAFETY: the adapter is only queried, and not kept.
    let found = unsafe { adapter.as_hal::<wgpu::hal::api::Dx12>() };
    // SAFETY: the call only fills in its result.
    let Some(Ok(described)) = found.map(|hal| unsafe { hal.raw_adapter().GetDesc1() }) else {
        return;
    };
    let own = described.DedicatedVideoMemory + described.DedicatedSystemMemory;
    let bytes = match info.kind {
        DeviceKind::DiscreteGpu => own,
        _ => own + described.SharedSystemMemory,
    };
    if bytes > 0 {
        info.limits.memory_bytes = bytes as u64;
    }
}
