//! The GPUs of devices.toml, as each backend would describe them.
//!
//! The tests beside this crate plan for them, compile for them, and put stand-ins in the place of
//! their drivers.

use std::collections::BTreeMap;
use std::time::Duration;

use crosskern_core::{DeviceInfo, DeviceKind, Language};
use serde::Deserialize;

/// A way to reach a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
#[allow(missing_docs, reason = "each is its own name")]
pub enum Api {
    Cuda,
    OpenCl,
    Vulkan,
    Direct3d,
    Metal,
}

/// A GPU as its maker describes it.
#[derive(Clone, Debug, Deserialize)]
pub struct Card {
    /// The maker's name of it.
    pub name: String,
    /// The documents that the figures are from.
    pub source: String,
    /// As in [`DeviceInfo::architecture`].
    pub architecture: String,
    /// The name that the vendor's compiler knows it by, if that is not the architecture.
    pub target: Option<String>,
    /// The name that Mesa's RADV knows it by.
    pub mesa_family: Option<String>,
    #[serde(default)]
    is_integrated: bool,
    /// Its compute units.
    pub units: u32,
    /// The peak of `f32`, then that of `f64` if it has the type.
    pub gflops: Vec<u64>,
    /// The bandwidth of its memory.
    pub gb_per_s: u64,
    memory_gib: u64,
    watchdog_ms: Option<u64>,
    #[serde(flatten)]
    apis: BTreeMap<Api, DriverLimits>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct DriverLimits {
    local_kib: u64,
    workgroup: u32,
    buffer_mib: Option<u64>,
    matrix_side: Option<u32>,
}

/// All described GPUs.
pub fn cards() -> Vec<Card> {
    #[derive(Deserialize)]
    struct File {
        device: Vec<Card>,
    }
    let file = toml::from_str::<File>(include_str!("../devices.toml"));
    file.expect("devices.toml is well formed").device
}

impl Card {
    /// What the backends list for it, through each API that it has.
    pub fn listings(&self) -> impl Iterator<Item = (Api, DeviceInfo)> {
        (self.apis.iter()).map(|(&api, &limits)| (api, self.listing(api, limits)))
    }

    fn listing(&self, api: Api, offered: DriverLimits) -> DeviceInfo {
        let (backend, language) = match api {
            Api::Cuda => ("cuda", Language::CudaC),
            Api::OpenCl => ("opencl", Language::OpenClC),
            Api::Vulkan | Api::Direct3d | Api::Metal => ("wgpu", Language::Wgsl),
        };
        let mut info = DeviceInfo::new(backend, 0, &self.name, language);
        info.kind = match self.is_integrated {
            true => DeviceKind::IntegratedGpu,
            false => DeviceKind::DiscreteGpu,
        };
        info.architecture = Some(self.architecture.clone());
        let tells_units = match api {
            Api::Cuda | Api::OpenCl => true,
            // By an extension of NVIDIA's and one of AMD's.
            Api::Vulkan => self.architecture != "intel",
            Api::Direct3d | Api::Metal => false,
        };
        info.compute_units = tells_units.then_some(self.units);
        info.has_f64 = self.gflops.len() > 1 && api != Api::Direct3d;

        let limits = &mut info.limits;
        limits.memory_bytes = self.memory_gib << 30;
        limits.buffer_bytes = (offered.buffer_mib).map_or(limits.memory_bytes, |mib| mib << 20);
        limits.binding_bytes = limits.buffer_bytes;
        limits.local_bytes = offered.local_kib << 10;
        limits.workgroup_size = offered.workgroup;
        limits.workgroup_axes = [offered.workgroup, offered.workgroup.min(1024), 64];
        limits.watchdog = self.watchdog_ms.map(Duration::from_millis);
        match api {
            Api::Cuda => (limits.groups[0], limits.binding_alignment) = (i32::MAX as u32, 1),
            Api::OpenCl => limits.groups[0] = u32::MAX / offered.workgroup,
            _ => limits.binding_bytes = limits.binding_bytes.min(i32::MAX as u64 / 16 * 16),
        }
        let mut info = info.with_profile();
        info.capabilities.has_tensor_maps = api == Api::Cuda;
        match offered.matrix_side {
            Some(side) => info.with_cooperative_matrices(side, 32),
            None => info,
        }
    }
}
