//! Lists one backend's devices in the terms of the run file.

use crosskern::Device;
use crosskern_core::{DeviceInfo, Result};
use crosskern_harness::{Formula, Mode};
use crosskern_ops::{Planner, Settings};
use serde_json::Value;

use crate::protocol::{Discovered, Listed, Program};

pub fn discover(backend: &str, selectors: &[String], revision: Option<&str>) -> Discovered {
    let listed = |all: Vec<DeviceInfo>| all.iter().map(|info| describe(info, &all)).collect();
    let ids = |selector: &str| {
        let devices = Device::select(selector)?;
        Ok(devices.iter().map(DeviceInfo::id).collect())
    };
    Discovered {
        devices: devices(backend).map(listed).map_err(|e| e.to_string()),
        matches: selectors.iter().map(|s| (s.clone(), ids(s))).collect(),
        program: Program {
            version: env!("CARGO_PKG_VERSION").into(),
            revision: revision.map(String::from),
            debug_build: cfg!(debug_assertions),
            environment: crate::machine::environment(),
        },
    }
}

/// Selects by index, because that loads this backend's driver and no other.
fn devices(backend: &str) -> Result<Vec<DeviceInfo>> {
    let at = |index: usize| Device::select(&format!("{backend}:{index}"));
    let mut devices = at(0)?;
    devices.extend((1..100).map_while(|index| at(index).ok()).flatten());
    Ok(devices)
}

fn describe(info: &DeviceInfo, all: &[DeviceInfo]) -> Listed {
    let details = match serde_json::to_value(info) {
        Ok(Value::Object(fields)) => fields,
        _ => Default::default(),
    };
    let kind = details.get("kind").and_then(Value::as_str);
    let kernels = |mode: Mode| {
        let settings = Settings {
            precision: mode.precision(),
            ..Settings::default()
        };
        let names = Planner::new(info, settings).map(|planner| planner.candidates(mode.dtype()));
        (mode.to_string(), names.unwrap_or_default())
    };
    let modes = Mode::ALL.into_iter().filter(|mode| mode.is_on(info));
    Listed {
        record: crosskern_report::Device {
            id: info.id(),
            backend: info.backend.into(),
            identity: info.identity.clone(),
            name: info.name.clone(),
            has_namesake: all.iter().filter(|other| other.name == info.name).count() > 1,
            vendor: info.vendor.clone(),
            driver: info.driver.clone(),
            kind: kind.unwrap_or("other").into(),
            pci_address: info.pci_address.clone(),
            architecture: info.architecture.clone(),
            compute_units: info.compute_units,
            memory_bytes: info.limits.memory_bytes,
            ..Default::default()
        },
        kernels: modes.map(kernels).collect(),
        formulas: Formula::ALL.map(|it| it.name().into()).into(),
        details,
    }
}
