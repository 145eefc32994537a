//! Lists the devices of all platforms.

use cl3::device::CL_FP_INF_NAN;
use crosskern_core::{DeviceInfo, DeviceKind, Error, Language, Limits, Result};
use opencl3::device::{CL_DEVICE_TYPE_ALL, CL_DEVICE_TYPE_CPU, CL_DEVICE_TYPE_GPU, Device};
use opencl3::error_codes::{CL_PLATFORM_NOT_FOUND_KHR, ClError};
use opencl3::platform::{Platform, get_platforms};
use parking_lot::Mutex;

/// The name of the backend.
pub(crate) const NAME: &str = "opencl";
const INSTALL_DRIVER: &str = "install the GPU's OpenCL driver (Debian: nvidia-opencl-icd, \
    mesa-opencl-icd or intel-opencl-icd), or pocl-opencl-icd to run on the CPU";

const AMD: u32 = 0x1002;
const INTEL: u32 = 0x8086;
const NVIDIA: u32 = 0x10de;
/// Intel counts vector engines as compute units. A workgroup runs on a core of this many.
const INTEL_ENGINES: u32 = 16;
/// `CL_DEVICE_PCI_DOMAIN_ID_NV`, which the bindings lack.
const PCI_DOMAIN_NV: u32 = 0x400a;

fn unavailable(cause: String, cure: impl Into<String>) -> Error {
    Error::Unavailable {
        device: NAME.into(),
        cause,
        cure: cure.into(),
    }
}

/// Every usable device. A platform or device that fails is named only if nothing else works.
pub(crate) fn devices() -> Result<Vec<(Device, DeviceInfo)>> {
    // A driver that another thread is still initialising can report no devices.
    static INITIALISATION: Mutex<()> = Mutex::new(());
    let _alone = INITIALISATION.lock();

    if let Err(error) = cl3::load_library() {
        return Err(unavailable(
            format!("the OpenCL loader cannot be opened ({error})"),
            format!("install it (Debian: ocl-icd-libopencl1), and {INSTALL_DRIVER}"),
        ));
    }
    let platforms = match get_platforms() {
        Err(ClError(CL_PLATFORM_NOT_FOUND_KHR)) => Vec::new(),
        other => other.map_err(|error| {
            unavailable(format!("listing platforms gave {error}"), INSTALL_DRIVER)
        })?,
    };
    let (mut found, mut faults) = (Vec::new(), Vec::new());
    for platform in &platforms {
        let name = platform.name().unwrap_or_else(|_| "a platform".into());
        let ids = match platform.get_devices(CL_DEVICE_TYPE_ALL) {
            Ok(ids) => ids,
            Err(error) => {
                faults.push(format!("{name} gave {error}"));
                continue;
            }
        };
        if ids.is_empty() {
            faults.push(format!("{name} has no device"));
        }
        for device in ids.into_iter().map(Device::new) {
            let described = match obstacle(device) {
                Ok(Some(obstacle)) => {
                    faults.push(format!("a device of {name} {obstacle}"));
                    continue;
                }
                other => other.and_then(|_| describe(platform, device, found.len())),
            };
            match described {
                Ok(info) => found.push((device, info)),
                Err(error) => faults.push(format!("a device of {name} gave {error}")),
            }
        }
    }
    match (found.is_empty(), faults.is_empty()) {
        (false, _) => Ok(found),
        (true, true) => Err(unavailable(
            "no OpenCL platform is installed".into(),
            INSTALL_DRIVER,
        )),
        (true, false) => Err(unavailable(faults.join(", "), INSTALL_DRIVER)),
    }
}

/// The device that `info` describes.
pub(crate) fn find(info: &DeviceInfo) -> Result<Device> {
    match devices()?.get(info.index) {
        Some((device, found)) if found.identity == info.identity => Ok(*device),
        _ => Err(Error::Unavailable {
            device: info.to_string(),
            cause: "the driver no longer lists it".into(),
            cure: "list the devices again".into(),
        }),
    }
}

pub(crate) fn has_extension(device: Device, name: &str) -> bool {
    let list = device.extensions().unwrap_or_default();
    list.split_whitespace().any(|extension| extension == name)
}

/// Whether the device is driven by NVIDIA's own OpenCL.
pub(crate) fn is_nvidia(device: Device) -> bool {
    has_extension(device, "cl_nv_device_attribute_query")
}

/// What keeps a device from running the kernels, if anything does.
fn obstacle(device: Device) -> opencl3::Result<Option<&'static str>> {
    let version = device.version()?;
    let is_old = version.starts_with("OpenCL 1.0") || version.starts_with("OpenCL 1.1");
    // The embedded profile leaves out `long` unless it says otherwise.
    let has_long =
        device.profile()? != "EMBEDDED_PROFILE" || has_extension(device, "cles_khr_int64");
    let is_swapped = device.endian_little()? != cfg!(target_endian = "little");
    let obstacles = [
        (is_old, "predates OpenCL 1.2"),
        (!device.available()?, "is offline"),
        (!device.compiler_available()?, "has no compiler"),
        (!has_long, "has no 64-bit integers"),
        (is_swapped, "has another byte order than the host"),
    ];
    Ok(obstacles
        .into_iter()
        .find_map(|(holds, what)| holds.then_some(what)))
}

fn describe(platform: &Platform, device: Device, index: usize) -> opencl3::Result<DeviceInfo> {
    let (platform, nvidia) = (platform.name()?, is_nvidia(device));
    let mut info = DeviceInfo::new(NAME, index, device.name()?.trim(), Language::OpenClC);
    info.kind = kind(device)?;
    info.vendor = match info.kind {
        DeviceKind::Software => platform.clone(),
        _ => device.vendor()?,
    };
    info.driver = format!("{platform} {}", device.driver_version()?);
    info.pci_address = pci_address(device);
    // Two platforms can reach one card, so the platform is part of the identity.
    let unique = uuid(device).or_else(|| info.pci_address.clone());
    info.identity = format!("{platform}/{}", unique.as_ref().unwrap_or(&info.name));
    info.architecture = architecture(device, &info)?;
    info.compute_units = device.max_compute_units().ok().filter(|&units| units > 0);
    if info.kind.is_gpu() && device.vendor_id()? == INTEL {
        info.compute_units = info.compute_units.map(|it| (it / INTEL_ENGINES).max(1));
    }
    // Apple has given its OpenCL up, and runs it on top of Metal.
    let is_apple = platform == "Apple";
    info.is_second_choice = is_apple;
    // The GPU drivers of these two give the size of first-level caches.
    let first_level = info.kind.is_gpu() && matches!(device.vendor_id()?, AMD | NVIDIA);
    let cache = device.global_mem_cache_size().ok();
    info.cache_bytes = cache.filter(|&bytes| bytes > 0 && !first_level);
    info.has_f64 = has_extension(device, "cl_khr_fp64");
    info.has_i64 = device.profile()? == "FULL_PROFILE" || has_extension(device, "cles_khr_int64");
    // The embedded profile may do without them.
    info.has_non_finite = device.single_fp_config()? & CL_FP_INF_NAN != 0;

    let clamp = |size: usize| u32::try_from(size).unwrap_or(u32::MAX);
    let limits = &mut info.limits;
    limits.memory_bytes = device.global_mem_size()?;
    // Sizes and offsets pass through the host's `size_t`.
    let addressable = limits.memory_bytes.min(usize::MAX as u64);
    limits.buffer_bytes = device.max_mem_alloc_size()?.min(addressable);
    limits.binding_bytes = limits.buffer_bytes;
    limits.binding_alignment = u64::from(device.mem_base_addr_align()? / 8).max(1);
    limits.local_bytes = device.local_mem_size()?;
    limits.workgroup_size = clamp(device.max_work_group_size()?).max(1);
    let axes = device.max_work_item_sizes()?;
    limits.workgroup_axes = [0, 1, 2].map(|axis| axes.get(axis).copied().map_or(1, clamp));
    // OpenCL states no limit on workgroups, yet many GPUs count an axis's work items in 32 bits.
    let wide = device.address_bits()? == 64 && (nvidia || info.kind == DeviceKind::Software);
    limits.groups[0] = match wide {
        true => i32::MAX.unsigned_abs(),
        false => u32::MAX / limits.workgroup_size,
    };
    limits.watchdog = match info.kind.is_gpu() {
        true if is_apple => Some(Limits::APPLE_WATCHDOG),
        // Only NVIDIA tells whether there is one.
        true if !nvidia || device.compute_kernel_exec_timeout_nv()? != 0 => Some(Limits::WATCHDOG),
        _ => None,
    };
    Ok(info.with_profile())
}

fn architecture(device: Device, info: &DeviceInfo) -> opencl3::Result<Option<String>> {
    if is_nvidia(device) {
        let major = device.compute_capability_major_nv()?;
        let minor = device.compute_capability_minor_nv()?;
        return Ok(Some(format!("sm_{major}{minor}")));
    }
    let mut words = info.name.split(|c: char| !c.is_ascii_alphanumeric());
    Ok(match device.vendor_id()? {
        _ if !info.kind.is_gpu() => None,
        _ if info.name.starts_with("Apple") => Some("apple".into()),
        // AMD's own drivers name a device by its instruction set, as in `gfx90c:xnack-`.
        AMD => words.find(|word| word.starts_with("gfx")).map(String::from),
        INTEL => Some("intel".into()),
        _ => None,
    })
}

fn kind(device: Device) -> opencl3::Result<DeviceKind> {
    let types = device.dev_type()?;
    // A simulator claims every type, so the CPU bit decides first.
    Ok(if types & CL_DEVICE_TYPE_CPU != 0 {
        DeviceKind::Software
    } else if types & CL_DEVICE_TYPE_GPU == 0 {
        DeviceKind::Other
    } else if device.host_unified_memory().unwrap_or(false) {
        DeviceKind::IntegratedGpu
    } else {
        DeviceKind::DiscreteGpu
    })
}

fn uuid(device: Device) -> Option<String> {
    if !has_extension(device, "cl_khr_device_uuid") {
        return None;
    }
    let bytes = device.get_data(cl3::device::CL_DEVICE_UUID_KHR).ok()?;
    let uuid = u128::from_be_bytes(bytes.try_into().ok()?);
    (uuid != 0).then(|| format!("{uuid:032x}"))
}

fn pci_address(device: Device) -> Option<String> {
    let words = |name| {
        let bytes = device.get_data(name).ok()?;
        let words = bytes.as_chunks().0.iter().copied().map(u32::from_ne_bytes);
        Some(words.collect::<Vec<_>>())
    };
    let [domain, bus, slot, function] = if has_extension(device, "cl_khr_pci_bus_info") {
        let words = words(cl3::device::CL_DEVICE_PCI_BUS_INFO_KHR)?;
        words.try_into().ok()?
    } else if is_nvidia(device) {
        let domain = words(PCI_DOMAIN_NV).and_then(|words| words.first().copied());
        let (bus, slot) = (device.pci_bus_id_nv().ok()?, device.pci_slot_id_nv().ok()?);
        [domain.unwrap_or(0), bus, slot >> 3, slot & 7]
    } else if has_extension(device, "cl_amd_device_attribute_query") {
        // The topology ends in three bytes: bus, device and function.
        let topology = device.get_data(cl3::device::CL_DEVICE_TOPOLOGY_AMD).ok()?;
        let [bus, slot, function] = topology.last_chunk()?.map(u32::from);
        [0, bus, slot, function]
    } else {
        return None;
    };
    Some(format!("{domain:04x}:{bus:02x}:{slot:02x}.{function:x}"))
}
