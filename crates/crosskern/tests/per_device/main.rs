//! The library on every device, as a named test for each device and case.

mod arithmetic;
#[cfg(feature = "harness")]
mod check;
mod conformance;
mod devices;
mod numpy_cases;
mod queues;
#[cfg(feature = "criterion")]
mod timing;
#[cfg(feature = "harness")]
mod verdicts;
#[cfg(feature = "harness")]
mod verdicts_by_files;

use std::process::ExitCode;

use crosskern::DeviceInfo;
use libtest_mimic::Trial;

fn trials_of(info: DeviceInfo) -> impl Iterator<Item = Trial> {
    let groups = [
        Vec::from_iter(conformance::trials_of(info.clone())),
        Vec::from_iter(arithmetic::trials_of(info.clone())),
        #[cfg(feature = "harness")]
        Vec::from_iter(check::trials_of(info.clone())),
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
