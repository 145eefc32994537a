//! `crosskern selftest`

use libtest_mimic::Trial;

use crate::sandbox::{Sandbox, mentions};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        filtered_cases_pass_and_absent_backends_are_named,
        a_case_that_overruns_fails_and_the_next_still_runs,
    ]
}

const FILTER: &str = "saxpy";

fn cases(sandbox: &Sandbox) -> Vec<String> {
    let listed = sandbox.run(&format!("selftest --list {FILTER}"), 0).stdout;
    let names: Vec<_> = listed.lines().map(String::from).collect();
    assert!(names.len() > 1 && names.iter().all(|name| name.contains(FILTER)));
    names
}

fn filtered_cases_pass_and_absent_backends_are_named() {
    let sandbox = Sandbox::without_drivers();
    let printed = sandbox.run(&format!("selftest {FILTER}"), 0).stdout;
    let count = |start| {
        printed
            .lines()
            .filter(|line| line.starts_with(start))
            .count()
    };
    let (passed, skipped) = (count("ok "), count("skipped "));
    assert_eq!(passed + skipped, cases(&sandbox).len());
    let tally = format!("{passed} passed, 0 failed, {skipped} skipped");
    mentions(
        &printed,
        &[&tally, "not tested: cuda", "not tested: opencl"],
    );
}

fn a_case_that_overruns_fails_and_the_next_still_runs() {
    let sandbox = Sandbox::new();
    let printed = sandbox.run(&format!("selftest {FILTER} -d cpu --timeout 1e-6"), 1);
    for name in cases(&sandbox) {
        mentions(&printed.stdout, &[&format!("cpu:0 {name}")]);
    }
    mentions(&printed.stdout, &["FAILED", "without progress"]);
}
