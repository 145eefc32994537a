//! Who made an adapter, and of what architecture it is.

use wgpu::AdapterInfo;

const AMD: u32 = 0x1002;
const APPLE: u32 = 0x106b;
const INTEL: u32 = 0x8086;
const NVIDIA: u32 = 0x10de;

const VENDORS: [(u32, &str); 8] = [
    (AMD, "AMD"),
    (APPLE, "Apple"),
    (INTEL, "Intel"),
    (NVIDIA, "NVIDIA"),
    (0x13b5, "Arm"),
    (0x1414, "Microsoft"),
    (0x5143, "Qualcomm"),
    (0x1_0005, "Mesa"),
];

/// Metal gives no number, but its names start with the maker's.
fn vendor_id(raw: &AdapterInfo) -> u32 {
    let named = VENDORS.iter().find(|(_, name)| raw.name.starts_with(name));
    match (raw.vendor, named) {
        (0, Some(&(id, _))) => id,
        (id, _) => id,
    }
}

pub(super) fn vendor(raw: &AdapterInfo) -> String {
    let id = vendor_id(raw);
    match VENDORS.iter().find(|vendor| vendor.0 == id) {
        Some((_, name)) => (*name).into(),
        None if id == 0 => String::new(),
        None => format!("{id:#06x}"),
    }
}

/// Whether work goes through Metal, directly or under MoltenVK, or else to Apple's hardware.
pub(crate) fn is_apple(raw: &AdapterInfo) -> bool {
    raw.backend == wgpu::Backend::Metal || raw.driver == "MoltenVK" || vendor_id(raw) == APPLE
}

pub(super) fn architecture(raw: &AdapterInfo) -> Option<&'static str> {
    Some(match (vendor_id(raw), raw.subgroup_min_size) {
        (AMD, 32) => "rdna",
        (AMD, 64) => "gcn",
        (APPLE, _) => "apple",
        (INTEL, _) => "intel",
        // NVIDIA gives each generation its own ranges of PCI numbers.
        (NVIDIA, _) => match raw.device {
            0x1b00..0x1d80 => "sm_61",
            0x1d80..0x1e00 => "sm_70",
            0x1e00..0x2000 | 0x2100..0x2200 => "sm_75",
            0x2000..0x2100 => "sm_80",
            0x2200..0x2300 | 0x2400..0x2600 => "sm_86",
            0x2300..0x2400 => "sm_90",
            0x2600..0x2900 => "sm_89",
            0x2900..0x2a00 => "sm_100",
            0x2b00..0x2e00 | 0x2f00..0x3000 => "sm_120",
            _ => return None,
        },
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use wgpu::{Backend, DeviceType};

    use super::*;

    #[test]
    fn metal_is_known_by_its_names() {
        for (name, maker, family) in [
            ("Apple M1", "Apple", Some("apple")),
            ("Intel(R) UHD Graphics 630", "Intel", Some("intel")),
            ("AMD Radeon Pro 5500M", "AMD", None),
            ("Some GPU", "", None),
        ] {
            // As wgpu-hal fills it in.
            let raw = AdapterInfo {
                name: name.into(),
                subgroup_min_size: 4,
                ..AdapterInfo::new(DeviceType::IntegratedGpu, Backend::Metal)
            };
            assert_eq!((&*vendor(&raw), architecture(&raw)), (maker, family));
            assert!(is_apple(&raw));
        }
    }

    #[test]
    fn cards_are_known_by_their_numbers() {
        for (vendor, device, subgroup_min_size, family) in [
            (NVIDIA, 0x1b81, 32, Some("sm_61")),
            (NVIDIA, 0x1f82, 32, Some("sm_75")),
            (NVIDIA, 0x2503, 32, Some("sm_86")),
            (NVIDIA, 0x2330, 32, Some("sm_90")),
            (NVIDIA, 0x2684, 32, Some("sm_89")),
            (NVIDIA, 0x2b85, 32, Some("sm_120")),
            (NVIDIA, 0x13c2, 32, None),
            (AMD, 0x73df, 32, Some("rdna")),
            (AMD, 0x1638, 64, Some("gcn")),
        ] {
            let raw = AdapterInfo {
                vendor,
                device,
                subgroup_min_size,
                ..AdapterInfo::new(DeviceType::DiscreteGpu, Backend::Vulkan)
            };
            assert_eq!((architecture(&raw), is_apple(&raw)), (family, false));
        }
    }
}
