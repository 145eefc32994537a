//! The capabilities of each architecture, from its maker's documents.
//!
//! A profile stands for a family of devices, so its clock and memory rate are those of the slower
//! ones. Those of `sm_90` are fitted to an H100, with the rest of the planners' model.

use crate::{Capabilities, DType, DeviceInfo, DeviceKind, Language, MatrixInstruction, MatrixUnit};

/// What NVIDIA's Vulkan driver gives all workgroups on a multiprocessor, whatever it has.
const VULKAN_LOCAL_BYTES: u64 = 64 << 10;

/// One compute unit: a multiprocessor, a CU, an Xe-core or an Apple GPU's core.
struct Profile {
    /// A name that ends in `*` stands for all that start with it. The first match counts.
    names: &'static [&'static str],
    subgroup_size: u32,
    registers: u32,
    local_kib: u64,
    /// Of `f32`, `f64` and memory.
    rates: [u32; 3],
    megahertz: u32,
    /// Of the tensor cores in 16 bits, TF32, `f64` and bytes. With 0 they lack the type, or are no faster
    /// in it than the other units.
    matrix_rates: [u32; 4],
}

const fn nvidia(
    names: &'static [&'static str],
    local_kib: u64,
    rates: [u32; 3],
    megahertz: u32,
    matrix_rates: [u32; 4],
) -> Profile {
    Profile {
        names,
        subgroup_size: 32,
        registers: 255,
        local_kib,
        rates,
        megahertz,
        matrix_rates,
    }
}

const fn other(
    names: &'static [&'static str],
    [subgroup_size, registers]: [u32; 2],
    rates: [u32; 3],
    megahertz: u32,
) -> Profile {
    Profile {
        names,
        subgroup_size,
        registers,
        local_kib: 64,
        rates,
        megahertz,
        matrix_rates: [0; 4],
    }
}

/// GeForce cards sum in `f32` at half the rate of the professional ones.
const GEFORCE_MATRICES: [u32; 4] = [256, 128, 0, 1024];

const PROFILES: [Profile; 15] = [
    nvidia(&["sm_60"], 64, [64, 32, 7], 1200, [0; 4]),
    nvidia(&["sm_61"], 96, [128, 4, 8], 1300, [0; 4]),
    nvidia(&["sm_70"], 96, [64, 32, 7], 1300, [0; 4]),
    nvidia(&["sm_75"], 64, [64, 2, 5], 1200, [0; 4]),
    nvidia(&["sm_80"], 164, [64, 32, 10], 1300, [1024, 512, 64, 2048]),
    nvidia(&["sm_86"], 100, [128, 2, 6], 1200, GEFORCE_MATRICES),
    nvidia(&["sm_89"], 100, [128, 2, 3], 1600, GEFORCE_MATRICES),
    nvidia(
        &["sm_90"],
        228,
        [128, 64, 12],
        1600,
        [2048, 1024, 128, 4096],
    ),
    nvidia(
        &["sm_100"],
        228,
        [128, 64, 24],
        1600,
        [2048, 1024, 64, 4096],
    ),
    nvidia(&["sm_120"], 100, [128, 2, 4], 1600, GEFORCE_MATRICES),
    // AMD has 256 registers, of which its compilers take more for addresses than NVIDIA's do.
    other(&["gfx90a", "gfx94*"], [64, 192], [64, 64, 8], 1500),
    other(&["gcn", "gfx8*", "gfx9*"], [64, 192], [64, 4, 3], 1100),
    other(&["rdna", "gfx1*"], [32, 192], [64, 2, 3], 1600),
    // 128 registers of 32 bytes serve 8 work items. Intel's compiler spills tiles that need over 104.
    other(&["intel"], [16, 104], [128, 2, 6], 1000),
    other(&["apple"], [32, 128], [128, 2, 6], 1200),
];

fn find(architecture: &str) -> Option<&'static Profile> {
    let matches = |name: &&str| match name.strip_suffix('*') {
        Some(start) => architecture.starts_with(start),
        None => architecture == *name,
    };
    PROFILES.iter().find(|it| it.names.iter().any(matches))
}

impl DeviceInfo {
    /// This device with the capabilities of its architecture, unless it has been given others.
    #[doc(hidden)]
    #[must_use]
    pub fn with_profile(mut self) -> Self {
        if self.capabilities == Capabilities::default() {
            self.capabilities = capabilities(&self);
        }
        self
    }

    /// This device, which has its profile, with square cooperative matrices of `side`.
    #[doc(hidden)]
    #[must_use]
    pub fn with_cooperative_matrices(mut self, side: u32, largest_subgroup: u32) -> Self {
        let known = self
            .architecture
            .as_deref()
            .and_then(find)
            .map_or(0, |it| it.matrix_rates[0]);
        // Units with the larger side are hardware of their own. The smaller ones use the ordinary multipliers better.
        let rate = known.max(self.capabilities.f32_rate * if side == 16 { 4 } else { 2 });
        let unit = |dtype| MatrixUnit {
            instruction: MatrixInstruction::Cooperative,
            dtype,
            shape: [side; 3],
            rate,
        };
        self.capabilities.matrix_units = [DType::F16, DType::BF16, DType::F32].map(unit).into();
        self.capabilities.largest_subgroup = largest_subgroup;
        self
    }
}

/// The capabilities that follow from the architecture, kind and language of `info`.
fn capabilities(info: &DeviceInfo) -> Capabilities {
    let architecture = info.architecture.as_deref().unwrap_or_default();
    let generation = architecture.strip_prefix("sm_");
    let generation: Option<u32> = generation.and_then(|digits| digits.parse().ok());
    let profile = find(architecture);
    let mut found = match profile {
        Some(profile) => Capabilities {
            subgroup_size: profile.subgroup_size,
            registers: profile.registers,
            unit_local_bytes: Some(profile.local_kib << 10),
            f32_rate: profile.rates[0],
            f64_rate: profile.rates[1],
            memory_rate: profile.rates[2],
            megahertz: Some(profile.megahertz),
            ..Capabilities::default()
        },
        // A processor's `f64` has half the lanes of its `f32`, and its caches keep it fed.
        None if matches!(info.kind, DeviceKind::Cpu | DeviceKind::Software) => Capabilities {
            f64_rate: 64,
            memory_rate: 12,
            ..Capabilities::default()
        },
        None if generation.is_some() => Capabilities {
            registers: 255,
            ..Capabilities::default()
        },
        None => Capabilities::default(),
    };
    match (info.language, generation) {
        // Every later card runs Ampere's instructions.
        (Language::CudaC, Some(generation @ 80..)) => {
            let rates = profile.map_or(GEFORCE_MATRICES, |it| it.matrix_rates);
            found.matrix_units = tensor_cores(rates, generation == 90);
            found.has_async_copies = true;
        }
        (Language::OpenClC, Some(80..)) => found.rounds_pairs = true,
        (Language::Wgsl, Some(_)) => found.unit_local_bytes = Some(VULKAN_LOCAL_BYTES),
        _ => {}
    }
    found
}

fn tensor_cores([half, tf32, f64, bytes]: [u32; 4], has_wgmma: bool) -> Vec<MatrixUnit> {
    let narrow = [
        (DType::F16, 16, half),
        (DType::BF16, 16, half),
        (DType::F32, 8, tf32),
        (DType::I8, 32, bytes),
    ];
    let units = |instruction, [m, n]: [u32; 2]| {
        narrow.map(|(dtype, k, rate)| MatrixUnit {
            instruction,
            dtype,
            shape: [m, n, k],
            rate,
        })
    };
    let mut all = Vec::from(units(MatrixInstruction::Mma, [16, 8]));
    all.extend((f64 > 0).then_some(MatrixUnit {
        instruction: MatrixInstruction::Mma,
        dtype: DType::F64,
        shape: if has_wgmma { [16, 8, 8] } else { [8, 8, 4] },
        rate: f64,
    }));
    if has_wgmma {
        all.extend(units(MatrixInstruction::Wgmma, [64, 192]));
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Precision;

    fn card(architecture: &str, language: Language) -> DeviceInfo {
        let mut info = DeviceInfo::new("any", 0, "card", language);
        (info.kind, info.architecture) = (DeviceKind::DiscreteGpu, Some(architecture.into()));
        info.with_profile()
    }

    #[test]
    fn a_geforce_has_slow_f64() {
        for (architecture, ratio) in [("sm_61", 32), ("sm_75", 32), ("sm_86", 64), ("sm_90", 2)] {
            let found = card(architecture, Language::CudaC).capabilities;
            assert_eq!(found.f32_rate, ratio * found.f64_rate, "{architecture}");
            let unit = found.matrix_unit(MatrixInstruction::Mma, DType::F64);
            assert_eq!(unit.is_some(), ratio == 2, "{architecture}");
        }
    }

    #[test]
    fn tensor_cores_need_cuda_c_and_ampere() {
        let offers = |name, language| card(name, language).offers(Precision::Tf32);
        assert!(offers("sm_80", Language::CudaC) && offers("sm_130", Language::CudaC));
        assert!(!offers("sm_75", Language::CudaC) && !offers("sm_90", Language::OpenClC));
    }

    #[test]
    fn an_unknown_architecture_is_cautious_and_has_no_clock() {
        let found = |name| card(name, Language::OpenClC).capabilities;
        assert_eq!(found("adreno"), Capabilities::default());
        assert_eq!(found("sm_130").megahertz, None);
        assert_eq!(found("gfx1031"), found("rdna"));
        assert_eq!(found("gfx90c"), found("gcn"));
        assert_ne!(found("gfx90a"), found("gcn"));
    }
}
