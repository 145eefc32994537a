//! Tells one GPU that shows twice from two GPUs of one model.

use crosskern_core::DeviceInfo;

/// An adapter as one API lists it.
pub(super) struct Sighting<T> {
    pub adapter: T,
    pub api: wgpu::Backend,
    /// The PCI numbers of the vendor and the device.
    pub model: (u32, u32),
    pub info: DeviceInfo,
}

/// Each GPU once, as the earliest API shows it, with its index and an identity of its own.
///
/// Only Vulkan lists a GPU twice, when its driver is registered twice, and only Vulkan's identities
/// tell cards apart. On Direct3D, wgpu gives all cards of a model the PCI address of the first.
pub(super) fn distinct<T>(all: impl IntoIterator<Item = Sighting<T>>) -> Vec<Sighting<T>> {
    let (mut kept, mut dropped) = (Vec::<Sighting<T>>::new(), Vec::new());
    for mut new in all {
        let (api, model) = (new.api, new.model);
        let is_twin = |old: &Sighting<T>| old.api == api && old.info.identity == new.info.identity;
        let has_own_identity = api == wgpu::Backend::Vulkan && new.info.identity != new.info.name;
        if has_own_identity && kept.iter().any(is_twin) {
            continue;
        }
        let elsewhere = kept
            .iter()
            .filter(|old| old.api != api && old.model == model);
        if dropped.iter().filter(|&&it| it == (api, model)).count() < elsewhere.count() {
            dropped.push((api, model));
            continue;
        }
        if let Some(first) = kept.iter().position(is_twin) {
            let nth = 1 + kept.iter().filter(|old| old.model == model).count();
            new.info.identity += &format!(" #{nth}");
            (kept[first].info.pci_address, new.info.pci_address) = (None, None);
        }
        new.info.index = kept.len();
        kept.push(new);
    }
    kept
}

#[cfg(test)]
mod tests {
    use crosskern_core::Language;
    use wgpu::Backend::{Dx12, Vulkan};

    use super::*;

    fn listed(all: &[(wgpu::Backend, u32, &str)]) -> Vec<(usize, String, bool)> {
        let sighting = |&(api, device, identity): &(_, _, &str)| {
            let mut info = DeviceInfo::new("wgpu", 0, "card", Language::Wgsl);
            (info.identity, info.pci_address) = (identity.into(), Some(identity.into()));
            Sighting {
                adapter: (),
                api,
                model: (0x10de, device),
                info,
            }
        };
        let facts = |Sighting { info, .. }| (info.index, info.identity, info.pci_address.is_some());
        Vec::from_iter(distinct(all.iter().map(sighting)).into_iter().map(facts))
    }

    #[test]
    fn identical_cards_on_direct3d_stay_apart() {
        let found = listed(&[(Dx12, 7, "01:00"); 3]);
        let identities = ["01:00", "01:00 #2", "01:00 #3"].map(String::from);
        let right = (identities.into_iter().enumerate()).map(|(index, it)| (index, it, false));
        assert_eq!(found, Vec::from_iter(right));
    }

    #[test]
    fn a_card_that_shows_twice_is_listed_once() {
        let (first, second) = ((Vulkan, 7, "uuid 1"), (Vulkan, 7, "uuid 2"));
        let (twin, other) = ((Dx12, 7, "01:00"), (Dx12, 8, "02:00"));
        let names = |all: &[_]| Vec::from_iter(listed(all).into_iter().map(|it| it.1));
        assert_eq!(
            names(&[first, second, first, twin, other, twin]),
            ["uuid 1", "uuid 2", "02:00"]
        );
        assert_eq!(names(&[first, twin, twin]), ["uuid 1", "01:00"]);
    }
}
