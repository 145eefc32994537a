//! The conformance suite, as a named test for each device and case.

use std::sync::{Arc, Mutex};

use crosskern::DeviceInfo;
use crosskern_harness::conformance::{CaseResult, Subject, cases};
use libtest_mimic::{Completion, Trial};

pub fn trials_of(info: DeviceInfo) -> impl Iterator<Item = Trial> {
    let id = info.id();
    // The cases share one opening of the device, and some of them time it or change its budget.
    let subject = Arc::new(Mutex::new(Subject::new(info, crosskern::open_executor)));
    cases().into_iter().map(move |case| {
        let (name, subject) = (format!("{id}::{}", case.name()), Arc::clone(&subject));
        Trial::ignorable_test(name, move || match case.run(&subject.lock().unwrap()) {
            CaseResult::Passed => Ok(Completion::Completed),
            CaseResult::Skipped(why) => Ok(Completion::ignored_with(why)),
            CaseResult::Failed(what) => Err(what.into()),
        })
    })
}
