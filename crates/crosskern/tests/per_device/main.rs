//! The library on every device, as a named test for each device and case.

mod arithmetic;
#[cfg(feature = "harness")]
mod check;
#[cfg(feature = "json")]
#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/circuit.rs"]
mod circuit;
#[cfg(feature = "json")]
mod circuits;
mod conformance;
mod devices;
#[allow(dead_code, reason = "its `main` is not called")]
#[path = "../../examples/gpt2/main.rs"]
mod gpt2;
mod networks;
mod numpy_cases;
mod queues;
#[path = "../../../core/tests/contract/require.rs"]
mod require;
#[cfg(feature = "criterion")]
mod timing;
#[cfg(feature = "harness")]
mod verdicts;
#[cfg(feature = "harness")]
mod verdicts_by_files;

use std::process::ExitCode;

use crosskern::{Device, DeviceInfo};
use libtest_mimic::Trial;

fn gpt2_trial(info: DeviceInfo) -> Trial {
    let numpy = gpt2::reference::python()
        .args(["-c", "import numpy"])
        .output();
    if !numpy.is_ok_and(|output| output.status.success()) {
        return require::absent("numpy", "python3 cannot import numpy");
    }
    let name = format!("{}::gpt2_matches_numpy", info.id());
    Trial::test(name, move || Ok(gpt2::test_on(&Device::from_info(&info)?)?))
}

fn trials_of(info: DeviceInfo) -> impl Iterator<Item = Trial> {
    let groups = [
        Vec::from_iter(conformance::trials_of(info.clone())),
        Vec::from_iter(arithmetic::trials_of(info.clone())),
        #[cfg(feature = "harness")]
        Vec::from_iter(check::trials_of(info.clone())),
        #[cfg(feature = "json")]
        Vec::from_iter(circuits::trials_of(info.clone())),
        Vec::from_iter(networks::trials_of(info.clone())),
        vec![gpt2_trial(info.clone())],
        Vec::from_iter(numpy_cases::trials_of(info.clone())),
        Vec::from_iter(queues::trials_of(info.clone())),
        #[cfg(feature = "criterion")]
        Vec::from_iter(timing::trials_of(info.clone())),
        #[cfg(feature = "harness")]
        Vec::from_iter(verdicts::trials_of(info.clone())),
        #[cfg(feature = "harness")]
        Vec::from_iter(verdicts_by_files::trials_of(info.clone())),
    ];
    groups.into_iter().flatten()
}

fn main() -> ExitCode {
    devices::run(devices::Pace::SideBySide, trials_of)
}
