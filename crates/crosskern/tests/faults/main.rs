//! Threads, drops, lack of memory, failing drivers and leaks, as a named test for each device and
//! case. The conformance cases named `faults::` hold those that one operation shows.

#[path = "../per_device/devices.rs"]
mod devices;

type Case = (&'static str, fn(&Device) -> Result<()>);

macro_rules! cases {
    ($($case:ident),* $(,)?) => {
        pub const CASES: &[crate::Case] = &[$((stringify!($case), $case)),*];
    };
}

mod drops;
mod failing;
mod growth;
mod heap;
mod inert;
mod memory;
mod mock;
mod stealing;
#[cfg(target_os = "linux")]
mod stubs;
mod threads;
mod tuning;
mod typical;

use std::cell::Cell;
use std::process::ExitCode;

use crosskern::{Device, DeviceInfo, Result};
use libtest_mimic::Trial;

/// A case that brings its own devices.
type Standalone = (&'static str, fn() -> Result<()>);

fn trials_of(info: DeviceInfo) -> impl Iterator<Item = Trial> {
    let cases = [
        threads::CASES,
        drops::CASES,
        memory::CASES,
        tuning::CASES,
        growth::CASES,
    ];
    cases.concat().into_iter().map(move |(name, case)| {
        let info = info.clone();
        Trial::test(format!("{}::{name}", info.id()), move || {
            Ok(case(&Device::from_info(&info)?)?)
        })
    })
}

fn standalone() -> impl Iterator<Item = Trial> {
    let cases = [
        threads::STANDALONE,
        #[cfg(target_os = "linux")]
        stubs::STANDALONE,
        failing::STANDALONE,
        inert::STANDALONE,
        stealing::STANDALONE,
    ];
    let trial = |(name, case): Standalone| Trial::test(name, move || Ok(case()?));
    cases.concat().into_iter().map(trial)
}

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    if stubs::is_child() {
        return stubs::child();
    }
    // They run once, after the cases of the first device.
    let once = Cell::new(Some(standalone()));
    let all = |info| trials_of(info).chain(once.take().into_iter().flatten());
    // Some cases count the bytes on the heap.
    devices::run(devices::Pace::OneByOne, all)
}
