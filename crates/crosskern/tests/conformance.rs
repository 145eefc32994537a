//! The conformance suite, as a named test for each device and case.

mod devices;

use std::process::ExitCode;
use std::sync::Arc;

use crosskern::DeviceInfo;
use crosskern_harness::conformance::{Subject, Verdict, cases};
use libtest_mimic::{Completion, Trial};

fn trials_of(info: DeviceInfo) -> impl Iterator<Item = Trial> {
    let id = info.id();
    let subject = Arc::new(Subject::new(info, crosskern::open_executor));
    cases().into_iter().map(move |case| {
        let (name, subject) = (format!("{id}::{}", case.name()), Arc::clone(&subject));
        Trial::ignorable_test(name, move || match case.run(&subject) {
            Verdict::Passed => Ok(Completion::Completed),
            Verdict::Skipped(why) => Ok(Completion::ignored_with(why)),
            Verdict::Failed(what) => Err(what.into()),
        })
    })
}

fn main() -> ExitCode {
    devices::run(trials_of)
}
