//! The backends that this program knows: the four built in, and those registered at run time.

use std::any::TypeId;

use crosskern_core::{Backend, DeviceInfo, Error, Result, Runtime};
use parking_lot::RwLock;

use crate::dispatch::{AnyRuntime, Dispatch};

/// The built-in backends, in order of preference among devices of one kind.
const BUILT_IN: [&str; 4] = ["cpu", "cuda", "opencl", "wgpu"];
/// Selectors that are not backends.
pub(crate) const GROUPS: [&str; 2] = ["gpu", "all"];

static REGISTERED: RwLock<Vec<Provider>> = RwLock::new(Vec::new());

/// What one backend found on this machine.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Discovery {
    /// The backend's name.
    pub backend: &'static str,
    /// Its devices, or why it has none and what to do about it.
    pub devices: Result<Vec<DeviceInfo>>,
}

#[derive(Clone, Copy)]
struct Provider {
    name: &'static str,
    backend: TypeId,
    discover: fn() -> Result<Vec<DeviceInfo>>,
    open: fn(DeviceInfo) -> Result<AnyRuntime>,
}

impl Provider {
    fn new<B: Backend>(open: fn(DeviceInfo) -> Result<AnyRuntime>) -> Self {
        Self {
            name: B::NAME,
            backend: TypeId::of::<B>(),
            discover: B::discover,
            open,
        }
    }
}

fn provider(name: &str) -> Result<Provider> {
    #[allow(unused_macros, reason = "a build may have no backend")]
    macro_rules! built_in {
        ($backend:ty) => {
            Provider::new::<$backend>(|info| Runtime::<$backend>::open(info).map(Into::into))
        };
    }
    let built_in: &[Provider] = &[
        #[cfg(feature = "cpu")]
        built_in!(crosskern_cpu::Cpu),
        #[cfg(feature = "cuda")]
        built_in!(crosskern_cuda::Cuda),
        #[cfg(feature = "opencl")]
        built_in!(crosskern_opencl::OpenCl),
        #[cfg(feature = "wgpu")]
        built_in!(crosskern_wgpu::Wgpu),
    ];
    let registered = REGISTERED.read();
    let mut known = built_in.iter().chain(registered.iter());
    let found = known.find(|provider| provider.name == name).copied();
    found.ok_or_else(|| Error::Unavailable {
        device: name.into(),
        cause: "this program was built without it".into(),
        cure: format!("enable the feature `{name}`"),
    })
}

/// All backends, those left out of this build included.
pub(crate) fn names() -> Vec<&'static str> {
    let registered = REGISTERED.read();
    let registered = registered.iter().map(|provider| provider.name);
    BUILT_IN.into_iter().chain(registered).collect()
}

/// Loads one backend's driver and no other. The list is never empty.
pub(crate) fn discover(backend: &'static str) -> Discovery {
    let found = provider(backend).and_then(|provider| (provider.discover)());
    let devices = match found {
        Ok(devices) if devices.is_empty() => Err(Error::Unavailable {
            device: backend.into(),
            cause: "its driver lists no device".into(),
            cure: "install the driver of a device that it supports".into(),
        }),
        Ok(devices) => check_listing(backend, &devices)
            .map(|()| devices.into_iter().map(DeviceInfo::with_profile).collect()),
        absent => absent,
    };
    Discovery { backend, devices }
}

/// A device is opened by its backend's name and its index, so a wrong one would open another device.
fn check_listing(backend: &'static str, devices: &[DeviceInfo]) -> Result<()> {
    let mut listed = devices.iter().enumerate();
    match listed.find(|(at, info)| (info.backend, info.index) != (backend, *at)) {
        None => Ok(()),
        Some((at, info)) => Err(Error::Unavailable {
            device: backend.into(),
            cause: format!("it lists {info} where {backend}:{at} belongs"),
            cure: "make its `discover` give each device the backend's name and its position".into(),
        }),
    }
}

pub(crate) fn open(info: DeviceInfo) -> Result<AnyRuntime> {
    let open = provider(info.backend)?.open;
    let executor = |info| open(info).map(Dispatch::into_executor);
    let info = crosskern_ops::with_speed(info, executor);
    open(crosskern_ops::with_tried_matrices(info, executor))
}

pub(crate) fn register<B: Backend>() -> Result<()> {
    let name = B::NAME;
    let invalid = |problem| {
        let operation = "register";
        Err(Error::Invalid { operation, problem })
    };
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    if name.is_empty() || !name.bytes().all(allowed) {
        return invalid(format!(
            "`{name}` is not made of lower-case letters and digits"
        ));
    }
    let mut registered = REGISTERED.write();
    let holder = registered.iter().find(|provider| provider.name == name);
    if holder.is_some_and(|provider| provider.backend == TypeId::of::<B>()) {
        return Ok(());
    }
    if holder.is_some() || BUILT_IN.contains(&name) || GROUPS.contains(&name) {
        return invalid(format!("the name `{name}` is taken"));
    }
    registered.push(Provider::new::<B>(|info| {
        Ok(AnyRuntime::Registered(Box::new(Runtime::<B>::open(info)?)))
    }));
    Ok(())
}
