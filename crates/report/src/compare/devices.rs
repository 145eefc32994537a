//! Which device of the old run is which of the new.

use std::borrow::Cow;
use std::collections::HashSet;

use super::CompareError;
use crate::{Device, Run};

/// Why two devices are held against each other.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    Identity,
    /// Neither has its identity in the other run, and they are of one model.
    Model,
    Choice,
}

/// A device in the runs that have it.
pub struct Counterparts {
    pub old: Option<Device>,
    pub new: Option<Device>,
    pub basis: Basis,
}

impl Counterparts {
    pub fn both(&self) -> Option<(&Device, &Device)> {
        self.old.as_ref().zip(self.new.as_ref())
    }
}

/// The run's devices, and one for each further id that its rows use, so that no row is overlooked.
fn listed(run: &Run) -> Cow<'_, [Device]> {
    let mut devices = Cow::from(&run.devices);
    let mut known: HashSet<_> = run.devices.iter().map(|it| it.id.as_str()).collect();
    for row in run.results.iter().filter(|row| known.insert(&row.device)) {
        devices.to_mut().push(Device {
            id: row.device.clone(),
            backend: row.device.split(':').next().unwrap_or_default().into(),
            identity: row.device.clone(),
            name: row.device.clone(),
            ..Device::default()
        });
    }
    devices
}

fn same_identity(old: &Device, new: &Device) -> bool {
    // A PCI address names a slot, which can hold another card by now.
    let is_slot = (old.pci_address.as_ref()).is_some_and(|slot| old.identity.ends_with(slot));
    !old.identity.is_empty()
        && old.identity.eq_ignore_ascii_case(&new.identity)
        && (!is_slot || old.name == new.name)
}

fn same_model(old: &Device, new: &Device) -> bool {
    (&old.name, &old.vendor) == (&new.name, &new.vendor)
}

/// Pairs the devices of two runs, each at most once and by the strongest likeness first.
pub fn by_identity(old: &Run, new: &Run) -> Vec<Counterparts> {
    pair(&listed(old), &listed(new))
}

/// For each of `new`, the device of `old` that a comparison holds it against.
pub fn counterparts(old: &[Device], new: &[Device]) -> Vec<Option<Device>> {
    let pairs = pair(old, new).into_iter().take(new.len());
    pairs.map(|pair| pair.old).collect()
}

/// The devices of `new` come first, in their order.
fn pair(old: &[Device], new: &[Device]) -> Vec<Counterparts> {
    type Likeness = fn(&Device, &Device) -> bool;
    let passes: [(Basis, Likeness); 4] = [
        // The index only breaks ties, between cards that a driver cannot tell apart.
        (Basis::Identity, |a, b| same_identity(a, b) && a.id == b.id),
        (Basis::Identity, same_identity),
        (Basis::Model, |a, b| same_model(a, b) && a.id == b.id),
        (Basis::Model, same_model),
    ];
    let alone = |old, new| Counterparts {
        old,
        new,
        basis: Basis::Identity,
    };
    let mut free = old.to_vec();
    let devices = new.iter().cloned();
    let mut pairs: Vec<_> = devices.map(|it| alone(None, Some(it))).collect();
    for (basis, alike) in passes {
        for pair in pairs.iter_mut().filter(|pair| pair.old.is_none()) {
            let Some(new) = &pair.new else { continue };
            let fits = |old: &Device| old.backend == new.backend && alike(old, new);
            if let Some(at) = free.iter().position(fits) {
                (pair.old, pair.basis) = (Some(free.remove(at)), basis);
            }
        }
    }
    pairs.extend(free.into_iter().map(|it| alone(Some(it), None)));
    pairs
}

/// The one device of `run` that `selector` names.
pub fn select(run: &Run, selector: &str, side: &'static str) -> Result<Device, CompareError> {
    let devices = listed(run);
    let wanted = selector.trim().to_lowercase();
    let has_id = |device: &&Device| device.id.to_lowercase() == wanted;
    let fits = |device: &&Device| match wanted.split_once(':') {
        None if wanted == "gpu" => device.is_gpu(),
        None => device.backend == wanted,
        // As for live devices, a short number is an index and never part of a name.
        Some((_, part)) if part.len() <= 2 && part.parse::<u8>().is_ok() => false,
        Some((backend, part)) => {
            let names = [&device.name, &device.vendor];
            device.backend == backend && names.iter().any(|it| it.to_lowercase().contains(part))
        }
    };
    let found: Vec<_> = match devices.iter().find(has_id) {
        Some(device) => vec![device],
        None => devices.iter().filter(fits).collect(),
    };
    match found[..] {
        [device] => Ok(device.clone()),
        _ => Err(CompareError::Device {
            selector: selector.into(),
            side,
            devices: inventory(run),
        }),
    }
}

pub fn title(device: &Device) -> String {
    match device.name.is_empty() || device.name == device.id {
        true => device.id.clone(),
        false => format!("{} ({})", device.id, device.name),
    }
}

/// The run's devices, for an error message.
pub fn inventory(run: &Run) -> String {
    let titles: Vec<_> = listed(run).iter().map(title).collect();
    match titles.is_empty() {
        true => "no device".into(),
        false => titles.join(", ").replace(char::is_control, " "),
    }
}
