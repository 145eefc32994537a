//! Runs tests on every device.
//!
//! `CROSSKERN_DEVICE` narrows the devices. A backend with no device fails if `CROSSKERN_REQUIRE`
//! lists it, and is ignored otherwise.

use std::env;
use std::process::ExitCode;

use crosskern::{Device, DeviceInfo, Error};
use libtest_mimic::{Arguments, Trial};

/// Stands in for the tests of devices that are not there.
fn absent(name: &str, is_required: bool, error: Error) -> Trial {
    let fail = move || Err(error.into());
    Trial::test(format!("{name}::is_present"), fail).with_ignored_flag(!is_required)
}

/// Whether the tests of different devices may run at the same time.
#[allow(dead_code, reason = "each test program has one pace")]
pub enum Pace {
    OneByOne,
    SideBySide,
}

/// Runs the tests that `trials_of` makes for each device.
pub fn run<I: Iterator<Item = Trial>>(pace: Pace, trials_of: impl Fn(DeviceInfo) -> I) -> ExitCode {
    let setting = |name| env::var(name).unwrap_or_default();
    let (selector, required) = (setting("CROSSKERN_DEVICE"), setting("CROSSKERN_REQUIRE"));
    let is_required = |backend| required.split(',').any(|item| item.trim() == backend);
    let found = match selector.as_str() {
        "" => (Device::discover().into_iter())
            .map(|found| (found.backend, is_required(found.backend), found.devices))
            .collect(),
        selector => vec![(selector, true, Device::select(selector))],
    };
    let (mut trials, mut of_devices) = (Vec::new(), Vec::new());
    for (name, is_required, devices) in found {
        match devices {
            Ok(devices) => of_devices.extend(devices.into_iter().map(&trials_of)),
            Err(error) => trials.push(absent(name, is_required, error)),
        }
    }
    let threads = match pace {
        Pace::OneByOne => 1,
        Pace::SideBySide => of_devices.len().max(1),
    };
    // The devices take turns in the list, so that neighbouring tests do not wait for each other.
    while !of_devices.is_empty() {
        of_devices.retain_mut(|rest| rest.next().map(|trial| trials.push(trial)).is_some());
    }
    let mut arguments = Arguments::from_args();
    arguments.test_threads = Some(threads);
    libtest_mimic::run(&arguments, trials).exit_code()
}
