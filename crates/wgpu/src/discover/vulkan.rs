//! What Vulkan tells about a device and wgpu does not.

use ash::vk;
use crosskern_core::{DeviceInfo, DeviceKind};

/// Adds the memory size, the UUID and the number of multiprocessors, if `adapter` is Vulkan's.
pub(super) fn refine(adapter: &wgpu::Adapter, info: &mut DeviceInfo) {
    // SAFETY: the handles are only queried, and not kept.
    let Some(hal) = (unsafe { adapter.as_hal::<wgpu::hal::api::Vulkan>() }) else {
        return;
    };
    let (shared, device) = (hal.shared_instance(), hal.raw_physical_device());
    let (instance, offers) = (shared.raw_instance(), hal.physical_device_capabilities());

    // SAFETY: the device belongs to the instance.
    let memory = unsafe { instance.get_physical_device_memory_properties(device) };
    let heaps = usable_heaps(&memory, info.kind);
    if let Some(&largest) = heaps.iter().max() {
        info.limits.memory_bytes = heaps.iter().sum();
        info.limits.buffer_bytes = info.limits.buffer_bytes.min(largest);
    }

    let version = shared.instance_api_version();
    if version.min(offers.properties().api_version) < vk::API_VERSION_1_1 {
        return;
    }
    let mut id = vk::PhysicalDeviceIDProperties::default();
    let mut nvidia = vk::PhysicalDeviceShaderSMBuiltinsPropertiesNV::default();
    let mut amd = vk::PhysicalDeviceShaderCoreProperties2AMD::default();
    let mut properties = vk::PhysicalDeviceProperties2::default().push_next(&mut id);
    if offers.supports_extension(ash::nv::shader_sm_builtins::NAME) {
        properties = properties.push_next(&mut nvidia);
    }
    if offers.supports_extension(ash::amd::shader_core_properties2::NAME) {
        properties = properties.push_next(&mut amd);
    }
    // SAFETY: the version has this call, and the device supports every structure in the chain.
    unsafe { instance.get_physical_device_properties2(device, &mut properties) };

    // A software driver's UUID changes with its version.
    let uuid = u128::from_be_bytes(id.device_uuid);
    if uuid != 0 && info.kind.is_gpu() {
        info.identity = format!("{uuid:032x}");
    }
    let units = nvidia.shader_sm_count.max(amd.active_compute_unit_count);
    if units > 0 {
        info.compute_units = Some(units);
    }
}

/// The sizes of the heaps that buffers go to. wgpu's allocator takes the first type of memory that
/// suits. Any but a discrete GPU goes on in the host's heap: under Windows, AMD's integrated GPUs have
/// only 256 to 512 MiB of their own.
fn usable_heaps(memory: &vk::PhysicalDeviceMemoryProperties, kind: DeviceKind) -> Vec<u64> {
    use vk::MemoryPropertyFlags as Flags;
    let first = |flags| {
        let mut types = memory.memory_types_as_slice().iter();
        Some(
            types
                .find(|it| it.property_flags.contains(flags))?
                .heap_index,
        )
    };
    let own = first(Flags::DEVICE_LOCAL);
    let host = first(Flags::HOST_VISIBLE | Flags::HOST_COHERENT);
    let host = host.filter(|_| kind != DeviceKind::DiscreteGpu && host != own);
    let size = |heap: u32| memory.memory_heaps[heap as usize].size;
    own.into_iter().chain(host).map(size).collect()
}
