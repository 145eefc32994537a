//! Loads the driver and lists its devices.

use std::ffi::{CStr, c_char, c_int};
use std::fs;

use crosskern_core::{DeviceInfo, DeviceKind, Error, Language, Limits, Result};

use crate::Compiler;
use crate::driver::device::*;
use crate::driver::{self, Device, Status, code, output};
use crate::stream::describe;

/// The name of the backend.
pub(crate) const NAME: &str = "cuda";
const INSTALL_DRIVER: &str = "install NVIDIA's driver, version 525 or later, on a machine with an \
    NVIDIA GPU (in a container, pass the GPU in)";

/// A device, with the compiler that suits it or the reason why there is none.
pub(crate) struct Card {
    pub device: Device,
    pub compiler: Result<Compiler>,
    info: DeviceInfo,
}

fn unavailable(cause: impl Into<String>, cure: &str) -> Error {
    Error::Unavailable {
        device: NAME.into(),
        cause: cause.into(),
        cure: cure.into(),
    }
}

/// Every device, provided that at least one of them can compile kernels.
pub(crate) fn devices() -> Result<Vec<DeviceInfo>> {
    let cards = cards()?;
    if cards.iter().all(|card| card.compiler.is_err()) {
        let reason = cards.into_iter().find_map(|card| card.compiler.err());
        return Err(reason.unwrap_or_else(no_device));
    }
    Ok(cards.into_iter().map(|card| card.info).collect())
}

/// The device that `info` describes.
pub(crate) fn find(info: &DeviceInfo) -> Result<Card> {
    let card = cards()?.into_iter().nth(info.index);
    card.filter(|card| card.info.identity == info.identity)
        .ok_or_else(|| Error::Unavailable {
            device: info.to_string(),
            cause: "the driver no longer lists it".into(),
            cure: "list the devices again".into(),
        })
}

fn no_device() -> Error {
    let cure = "check that nvidia-smi lists a GPU, and that CUDA_VISIBLE_DEVICES does not hide it";
    unavailable("the driver finds no device", cure)
}

fn cards() -> Result<Vec<Card>> {
    let version = start_driver()?;
    let list = || {
        // SAFETY: the call writes one integer.
        let indices = 0..unsafe { output(|to| driver::cuDeviceGetCount(to)) }?;
        indices.map(|index| card(index, version)).collect()
    };
    let cards: Status<_> = list();
    cards.map_err(|error| {
        let cause = format!("listing devices gave {}", describe(error));
        unavailable(cause, INSTALL_DRIVER)
    })
}

/// Returns the CUDA version that the driver implements.
fn start_driver() -> Result<(u32, u32)> {
    if !driver::is_present() {
        let cause = "the CUDA driver's library (libcuda or nvcuda) is not found";
        return Err(unavailable(cause, INSTALL_DRIVER));
    }
    let mut version = 0;
    // SAFETY: the second call writes one integer.
    let started =
        unsafe { driver::cuInit(0).and_then(|()| driver::cuDriverGetVersion(&mut version)) };
    started.map_err(|error| match error {
        code::NO_DEVICE => no_device(),
        code::STUB_LIBRARY => unavailable(
            "the library that was found is the toolkit's stub",
            "take the toolkit's `stubs` folder off the library path, and install NVIDIA's driver",
        ),
        error => unavailable(
            format!("starting the driver gave {}", describe(error)),
            "check that nvidia-smi works; after a driver update, restart the machine",
        ),
    })?;
    let version = version.unsigned_abs();
    let (major, minor) = (version / 1000, version % 1000 / 10);
    if major < 12 {
        let cause = format!("the driver implements CUDA {major}.{minor}, and 12.0 is needed");
        return Err(unavailable(cause, INSTALL_DRIVER));
    }
    Ok((major, minor))
}

fn attribute(device: Device, name: u32) -> Status<u32> {
    // SAFETY: the driver listed the device.
    unsafe { output(|to| driver::cuDeviceGetAttribute(to, name, device)) }.map(i32::unsigned_abs)
}

/// The most threads that are resident on one multiprocessor.
pub(crate) fn threads_per_unit(device: Device) -> Status<u32> {
    attribute(device, MAX_THREADS_PER_MULTIPROCESSOR)
}

/// The most shared memory that a block can have once its kernel asks for it.
pub(crate) fn shared_bytes(device: Device) -> Status<u32> {
    let plain = attribute(device, MAX_SHARED_MEMORY_PER_BLOCK)?;
    let on_request = MAX_SHARED_MEMORY_PER_BLOCK_OPTIN;
    Ok(plain.max(attribute(device, on_request)?))
}

fn card(index: i32, (major, minor): (u32, u32)) -> Status<Card> {
    // SAFETY: the call writes one integer.
    let device = unsafe { output(|to| driver::cuDeviceGet(to, index)) }?;
    let get = |name| attribute(device, name);
    let capability = 10 * get(COMPUTE_CAPABILITY_MAJOR)? + get(COMPUTE_CAPABILITY_MINOR)?;
    let compiler = Compiler::for_driver(capability, major);

    let name = text(driver::cuDeviceGetName, device)?;
    let mut info = DeviceInfo::new(NAME, index as usize, name, Language::CudaC);
    info.vendor = "NVIDIA".into();
    info.driver = format!("CUDA {major}.{minor}");
    if cfg!(target_os = "linux")
        && let Ok(release) = fs::read_to_string("/sys/module/nvidia/version")
    {
        info.driver += &format!(" ({})", release.trim());
    }
    if let Ok((major, minor)) = compiler.as_ref().map(Compiler::version) {
        info.driver += &format!(", NVRTC {major}.{minor}");
    }
    // SAFETY: the driver listed the device, and the call writes 16 bytes.
    let uuid = u128::from_be_bytes(unsafe { output(|to| driver::cuDeviceGetUuid_v2(to, device)) }?);
    info.identity = format!("{uuid:032x}");
    info.pci_address = pci_address(device);
    info.architecture = Some(format!("sm_{capability}"));
    info.kind = match get(INTEGRATED)? {
        0 => DeviceKind::DiscreteGpu,
        _ => DeviceKind::IntegratedGpu,
    };
    info.compute_units = Some(get(MULTIPROCESSOR_COUNT)?);
    info.cache_bytes = Some(get(L2_CACHE_SIZE)?.into());
    info.has_f64 = true;

    let limits = &mut info.limits;
    // SAFETY: the driver listed the device.
    limits.memory_bytes = unsafe { output(|to| driver::cuDeviceTotalMem_v2(to, device)) }? as u64;
    limits.buffer_bytes = limits.memory_bytes;
    limits.binding_bytes = limits.memory_bytes;
    limits.binding_alignment = 1;
    limits.local_bytes = shared_bytes(device)?.into();
    limits.workgroup_size = get(MAX_THREADS_PER_BLOCK)?;
    limits.workgroup_axes = [
        get(MAX_BLOCK_DIM_X)?,
        get(MAX_BLOCK_DIM_Y)?,
        get(MAX_BLOCK_DIM_Z)?,
    ];
    limits.groups = [
        get(MAX_GRID_DIM_X)?,
        get(MAX_GRID_DIM_Y)?,
        get(MAX_GRID_DIM_Z)?,
    ];
    limits.watchdog = (get(KERNEL_EXEC_TIMEOUT)? != 0).then_some(Limits::WATCHDOG);
    let mut info = info.with_profile();
    info.capabilities.has_tensor_maps = capability >= 90;
    Ok(Card {
        device,
        compiler,
        info,
    })
}

/// What one of the driver's functions for texts says of `device`.
fn text(get: unsafe fn(*mut c_char, c_int, Device) -> Status, device: Device) -> Status<String> {
    let mut text = [0_u8; 256];
    // SAFETY: the driver writes at most the given number of bytes.
    unsafe { get(text.as_mut_ptr().cast(), 255, device) }?;
    let text = CStr::from_bytes_until_nul(&text).unwrap_or_default();
    Ok(text.to_string_lossy().into())
}

fn pci_address(device: Device) -> Option<String> {
    let text = text(driver::cuDeviceGetPCIBusId, device).ok()?;
    // Drivers write the domain with four digits or with eight.
    let (domain, rest) = text.split_once(':')?;
    let domain = u32::from_str_radix(domain, 16).ok()?;
    Some(format!("{domain:04x}:{}", rest.to_lowercase()))
}
