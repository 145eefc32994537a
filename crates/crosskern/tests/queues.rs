//! Transfers, replay and traces, as a named test for each device and case.

mod devices;
mod queue_cases;

use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use crosskern::{Device, DeviceInfo};
use libtest_mimic::Trial;
use queue_cases::{replay, traces, transfers};

fn trials_of(info: DeviceInfo) -> impl Iterator<Item = Trial> {
    let opened = Arc::new(OnceLock::new());
    let cases = [transfers::CASES, replay::CASES, traces::CASES].concat();
    cases.into_iter().map(move |(name, case)| {
        let (info, opened) = (info.clone(), Arc::clone(&opened));
        Trial::test(format!("{}::{name}", info.id()), move || {
            let device = opened.get_or_init(|| Device::from_info(&info)).clone()?;
            Ok(case(&device)?)
        })
    })
}

fn main() -> ExitCode {
    devices::run(trials_of)
}
