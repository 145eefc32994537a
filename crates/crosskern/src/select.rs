//! Turns a selector into devices.

use crosskern_core::{DeviceInfo, DeviceKind, Error, Result};

use crate::registry;

/// In bytes; several times the longest name of a device.
const LONGEST_SELECTOR: usize = 256;

/// The devices that `selector` names; never none.
pub(crate) fn select(selector: &str) -> Result<Vec<DeviceInfo>> {
    if selector.len() > LONGEST_SELECTOR {
        let bytes = selector.len();
        return Err(Error::Invalid {
            operation: "select",
            problem: format!("a selector has {bytes} bytes, over the limit of {LONGEST_SELECTOR}"),
        });
    }
    let lowered = selector.trim().to_lowercase();
    let (head, part) = match lowered.split_once(':') {
        Some((head, part)) => (head, Some(part.trim())),
        None => (lowered.as_str(), None),
    };
    let names = registry::names();
    match (names.iter().find(|name| **name == head), head, part) {
        (Some(backend), _, None) => Ok(vec![best(registry::discover(backend).devices?)]),
        (Some(backend), _, Some(part)) if !part.is_empty() => {
            matching(selector, registry::discover(backend).devices?, part)
        }
        (_, "all", None) => across_backends("a device", &names, |_| true),
        (_, "gpu", None) => across_backends("a GPU", &names, |info| info.kind.is_gpu()),
        _ => {
            let forms = ["BACKEND:INDEX", "BACKEND:PART-OF-NAME"];
            let valid = names.into_iter().chain(registry::GROUPS).chain(forms);
            Err(Error::UnknownDevice {
                selector: selector.into(),
                valid: valid.map(String::from).collect(),
            })
        }
    }
}

/// The first device of the fastest kind. `devices` is not empty.
pub(crate) fn best(mut devices: Vec<DeviceInfo>) -> DeviceInfo {
    let rank = |kind| match kind {
        DeviceKind::DiscreteGpu => 0,
        DeviceKind::IntegratedGpu => 1,
        DeviceKind::Cpu => 2,
        DeviceKind::Software => 4,
        _ => 3,
    };
    devices.sort_by_key(|info| (rank(info.kind), info.is_second_choice));
    devices.swap_remove(0)
}

fn matching(selector: &str, devices: Vec<DeviceInfo>, part: &str) -> Result<Vec<DeviceInfo>> {
    let has = |text: &str| text.to_lowercase().contains(part);
    // A short number is an index, even where a name contains it; a long one is a model, as in 1070.
    let index = part.parse::<usize>().ok().filter(|_| part.len() <= 2);
    let wanted = |info: &&DeviceInfo| match index {
        Some(index) => info.index == index,
        None => has(&info.name) || has(&info.vendor),
    };
    let found: Vec<_> = devices.iter().filter(wanted).cloned().collect();
    if !found.is_empty() {
        return Ok(found);
    }
    let valid: Vec<_> = devices.iter().map(ToString::to_string).collect();
    Err(Error::Unavailable {
        device: selector.into(),
        cause: "no device of that backend has this index or name".into(),
        cure: format!("choose from {}", valid.join(", ")),
    })
}

fn across_backends(
    sought: &str,
    backends: &[&'static str],
    wanted: impl Fn(&DeviceInfo) -> bool,
) -> Result<Vec<DeviceInfo>> {
    let (mut found, mut notes) = (Vec::new(), String::new());
    for backend in backends {
        match registry::discover(backend).devices {
            Ok(devices) => {
                let names: Vec<_> = devices.iter().map(|info| info.name.as_str()).collect();
                notes += &format!("\n  {backend} has only {}", names.join(", "));
                found.extend(devices.into_iter().filter(&wanted));
            }
            Err(error) => notes += &format!("\n  {error}"),
        }
    }
    if !found.is_empty() {
        return Ok(found);
    }
    Err(Error::Unavailable {
        device: sought.into(),
        cause: "no backend offers one".into(),
        cure: format!("see what each needs:{notes}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_selector_has_up_to_256_bytes() {
        let longest = select(&"x".repeat(256));
        assert!(matches!(longest, Err(Error::UnknownDevice { .. })));
        assert_eq!(
            select(&format!("{:257}", "cpu")).unwrap_err().to_string(),
            "select: a selector has 257 bytes, over the limit of 256"
        );
    }
}
