//! `crosskern selftest`

use libtest_mimic::Trial;

use crate::sandbox::{Sandbox, mentions};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        filtered_cases_pass_and_absent_backends_are_named,
        a_case_that_overruns_fails_and_the_next_still_runs,
        the_report_tells_of_failures_and_absences,
    ]
}

const FILTER: &str = "saxpy::views";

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

fn the_report_tells_of_failures_and_absences() {
    let sandbox = Sandbox::without_drivers();
    let report = |arguments: &str, status| {
        sandbox.run(
            &format!("selftest saxpy::sizes::f --out r.json {arguments}"),
            status,
        );
        sandbox.json("r.json")
    };
    let passed = report("", 0);
    assert_eq!(passed["outcome"], "passed");
    assert_eq!(passed["cases"][1]["verdict"], "passed");
    assert!(passed["devices"][0]["limits"]["memory_bytes"].is_u64());
    assert!(passed["not_tested"]["cuda"].is_string() && passed["machine"]["os"].is_string());
    assert!(passed["machine"]["hostname"].is_null() && passed["devices"][0]["identity"].is_null());
    assert_eq!(report("-d nonsense", 2), passed);

    let failed = report("--timeout 1e-6", 1);
    assert_eq!(failed["outcome"], "2 of the cases failed");
    mentions(
        &failed["cases"][0].to_string(),
        &["failed", "without progress"],
    );
    mentions(
        &report("-d gpu", 3)["outcome"].to_string(),
        &["matches `gpu`"],
    );

    let refused = sandbox.run("selftest --out absent/r.json", 2);
    assert!(refused.stdout.is_empty());
    mentions(&refused.stderr, &["create its folder"]);
}
