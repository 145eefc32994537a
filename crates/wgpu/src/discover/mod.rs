//! Lists the adapters, each GPU once.

#[cfg(windows)]
mod direct3d;
mod duplicates;
mod maker;
#[cfg(target_vendor = "apple")]
mod metal;
#[cfg(any(
    windows,
    target_os = "linux",
    target_os = "android",
    target_os = "freebsd"
))]
mod vulkan;

use std::sync::OnceLock;

use crosskern_core::{DeviceInfo, DeviceKind, Error, Language, Limits, Result};
use wgpu::{Adapter, Backends, DeviceType, DownlevelFlags, Features, InstanceFlags};

use duplicates::Sighting;
/// The name of the backend.
pub(crate) const NAME: &str = "wgpu";

pub(crate) use maker::is_apple;

/// llvmpipe ends a shader's loops once they have made this many iterations.
const LLVMPIPE_ITERATIONS: u32 = 65_535;

/// The kernel for cooperative matrices has four subgroups, and at most 256 threads.
const MOST_SUBGROUP: u32 = 64;

/// Starting a driver is slow, and not every driver survives being unloaded, so it happens once.
fn adapters() -> &'static [Sighting<Adapter>] {
    static ADAPTERS: OnceLock<Vec<Sighting<Adapter>>> = OnceLock::new();
    ADAPTERS.get_or_init(|| {
        let apis = [Backends::VULKAN, Backends::METAL, Backends::DX12].into_iter();
        duplicates::distinct(apis.flat_map(enumerate).map(|adapter| {
            let raw = adapter.get_info();
            Sighting {
                api: raw.backend,
                model: (raw.vendor, raw.device),
                info: describe(&adapter),
                adapter,
            }
        }))
    })
}

fn enumerate(backends: Backends) -> Vec<Adapter> {
    if !wgpu::Instance::enabled_backend_features().contains(backends) {
        return Vec::new();
    }
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        backends,
        // A debug build would otherwise turn on validation layers, and measure those.
        flags: InstanceFlags::empty().with_env(),
        ..wgpu::InstanceDescriptor::new_without_display_handle()
    });
    let mut adapters = pollster::block_on(instance.enumerate_adapters(backends));
    adapters.retain(|adapter| {
        let flags = adapter.get_downlevel_capabilities().flags;
        flags.contains(DownlevelFlags::COMPUTE_SHADERS)
    });
    adapters
}

pub(crate) fn devices() -> Result<Vec<DeviceInfo>> {
    if adapters().is_empty() {
        return Err(Error::Unavailable {
            device: NAME.into(),
            cause: "no Vulkan, Metal or Direct3D 12 driver offers a device".into(),
            cure:
                "install the Vulkan loader and the GPU's Vulkan driver (Debian: libvulkan1, with \
                   nvidia-vulkan-icd or mesa-vulkan-drivers, which also runs on the CPU)"
                    .into(),
        });
    }
    Ok(adapters().iter().map(|found| found.info.clone()).collect())
}

/// The adapter that `info` describes.
pub(crate) fn find(info: &DeviceInfo) -> Result<&'static Adapter> {
    match adapters().get(info.index) {
        Some(found) if found.info.identity == info.identity => Ok(&found.adapter),
        _ => Err(Error::Unavailable {
            device: info.to_string(),
            cause: "the driver does not list it".into(),
            cure: "list the devices again".into(),
        }),
    }
}

fn describe(adapter: &Adapter) -> DeviceInfo {
    let (raw, offered) = (adapter.get_info(), adapter.limits());
    let mut info = DeviceInfo::new(NAME, 0, &raw.name, Language::Wgsl);
    info.vendor = maker::vendor(&raw);
    info.architecture = maker::architecture(&raw).map(String::from);
    let driver = format!("{:?} {} {}", raw.backend, raw.driver, raw.driver_info);
    info.driver = driver.trim_end().into();
    if !raw.device_pci_bus_id.is_empty() {
        info.identity.clone_from(&raw.device_pci_bus_id);
        info.pci_address = Some(raw.device_pci_bus_id.clone());
    }
    info.kind = match raw.device_type {
        DeviceType::DiscreteGpu => DeviceKind::DiscreteGpu,
        DeviceType::IntegratedGpu => DeviceKind::IntegratedGpu,
        DeviceType::Cpu => DeviceKind::Software,
        DeviceType::VirtualGpu | DeviceType::Other => DeviceKind::Other,
    };
    if info.kind == DeviceKind::Software {
        let threads = std::thread::available_parallelism().ok();
        info.compute_units = threads.and_then(|threads| threads.get().try_into().ok());
    }
    info.has_f64 = adapter.features().contains(Features::SHADER_F64);
    info.has_i64 = adapter.features().contains(Features::SHADER_INT64);
    // wgpu does not tell the size of memory. The largest buffer stands in until the API below does.
    info.limits.memory_bytes = offered.max_buffer_size;
    info.limits.buffer_bytes = offered.max_buffer_size;
    #[cfg(windows)]
    direct3d::refine(adapter, &mut info);
    #[cfg(target_vendor = "apple")]
    metal::refine(adapter, &mut info);
    #[cfg(any(
        windows,
        target_os = "linux",
        target_os = "android",
        target_os = "freebsd"
    ))]
    vulkan::refine(adapter, &mut info);

    let limits = &mut info.limits;
    limits.buffer_bytes = limits.buffer_bytes.min(limits.memory_bytes) / 16 * 16;
    let binding = offered.max_storage_buffer_binding_size / 16 * 16;
    limits.binding_bytes = binding.min(limits.buffer_bytes);
    limits.binding_alignment = offered.min_storage_buffer_offset_alignment.into();
    limits.bindings = offered.max_storage_buffers_per_shader_stage;
    limits.local_bytes = offered.max_compute_workgroup_storage_size.into();
    limits.workgroup_size = offered.max_compute_invocations_per_workgroup;
    limits.workgroup_axes = [
        offered.max_compute_workgroup_size_x,
        offered.max_compute_workgroup_size_y,
        offered.max_compute_workgroup_size_z,
    ];
    limits.groups = [offered.max_compute_workgroups_per_dimension; 3];
    let is_llvmpipe = raw.driver.contains("llvmpipe") || raw.name.contains("llvmpipe");
    limits.loop_iterations = is_llvmpipe.then_some(LLVMPIPE_ITERATIONS);
    // None of the APIs tells whether the system watches a GPU, so each is taken to be watched.
    limits.watchdog = match info.kind {
        DeviceKind::Software => None,
        _ if is_apple(&raw) => Some(Limits::APPLE_WATCHDOG),
        _ => Some(Limits::WATCHDOG),
    };
    // A software driver has no matrix units behind its claim, and takes many seconds to compile their kernel.
    let has_units = info.kind != DeviceKind::Software && raw.subgroup_max_size <= MOST_SUBGROUP;
    match matrix_side(adapter).filter(|_| has_units) {
        Some(side) => info
            .with_profile()
            .with_cooperative_matrices(side, raw.subgroup_max_size),
        None => info.with_profile(),
    }
}

/// The side of the largest square matrices of `f16` that the adapter multiplies with sums in `f32`. WGSL has no other shapes.
fn matrix_side(adapter: &Adapter) -> Option<u32> {
    use wgpu::CooperativeScalarType::{F16, F32};
    let needed =
        Features::EXPERIMENTAL_COOPERATIVE_MATRIX | Features::SHADER_F16 | Features::SUBGROUP;
    let mut all = adapter.cooperative_matrix_properties();
    all.retain(|it| {
        (it.ab_type, it.cr_type) == (F16, F32) && [it.n_size, it.k_size] == [it.m_size; 2]
    });
    let side = all.iter().map(|it| it.m_size).max();
    side.filter(|_| adapter.features().contains(needed))
}
