//! What becomes of `check`, and of its processes and files, while its kernel never ends.

use std::fs;

use libc::{SIGKILL, SIGPROF, c_int};
use libtest_mimic::Trial;

use crate::check::{self, FLAGS, WORKLOAD, with_kernel};
use crate::faults::eventually;
use crate::running::{Running, send};
use crate::sandbox::{Sandbox, mentions, row};

const ENDLESS: &str = "for (;;) ((global volatile float*)x)[0];";

pub fn trials() -> Vec<Trial> {
    if !*check::HAS_POCL {
        return Vec::new();
    }
    crate::trials![
        a_check_ends_its_endless_kernel,
        a_killed_command_leaves_no_process,
        a_hang_is_reported_as_such,
        a_lost_run_file_hides_no_verdict,
        a_child_that_the_system_kills_is_no_crash,
    ]
}

/// The process in which the sandbox's kernel runs. PoCL loads `k.so` just before it calls the kernel.
fn kernels_process(sandbox: &Sandbox) -> Option<c_int> {
    let folder = sandbox.path("").canonicalize().unwrap();
    let processes = fs::read_dir("/proc").unwrap().flatten().map(|it| it.path());
    let mut own = processes.filter(|it| fs::read_link(it.join("cwd")).is_ok_and(|it| it == folder));
    let found =
        own.find(|it| fs::read_to_string(it.join("maps")).is_ok_and(|it| it.contains("/k.so")));
    found?.file_name()?.to_str()?.parse().ok()
}

/// A check whose kernel is running, and that kernel's process. Nothing but a signal ends either.
fn stuck(sandbox: &Sandbox, flags: &str) -> (Running, c_int) {
    let running = Running::new(sandbox, &format!("check k.cl {FLAGS} --timeout 1h {flags}"));
    assert!(
        eventually(|| kernels_process(sandbox).is_some()),
        "the kernel never ran"
    );
    (running, kernels_process(sandbox).unwrap())
}

/// The exit status, the standard output and the standard error.
fn ending(running: Running) -> (Option<i32>, String, String) {
    let output = running.output();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    (output.status.code(), stdout, stderr)
}

fn a_check_ends_its_endless_kernel() {
    let sandbox = with_kernel(ENDLESS);
    fs::write(sandbox.path("run.json"), "older").unwrap();
    let (running, kernel) = stuck(&sandbox, "--out run.json");
    running.ctrl_c();
    assert!(!send(kernel, 0), "the kernel outlived the command");
    assert!(eventually(|| sandbox.processes() == 0));
    assert_eq!(sandbox.files("."), ["k.cl", "run.json"]);
    assert_eq!(sandbox.text("run.json"), "older");
}

fn a_killed_command_leaves_no_process() {
    let sandbox = with_kernel(ENDLESS);
    let (running, _) = stuck(&sandbox, "");
    assert!(send(running.id(), SIGKILL));
    running.output();
    assert!(eventually(|| sandbox.processes() == 0));
}

fn a_hang_is_reported_as_such() {
    let sandbox = with_kernel(ENDLESS);
    // On a slow machine the time may be up before the kernel starts, and then it gets more.
    let has_run = (0..8).any(|doublings| {
        let flags = format!("{FLAGS} --timeout {} --out run.json", 1 << doublings);
        let mut running = Running::new(&sandbox, &format!("check k.cl {flags}"));
        let mut has_run = false;
        while running.child().try_wait().unwrap().is_none() && !has_run {
            has_run = kernels_process(&sandbox).is_some();
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        let (status, stdout, stderr) = ending(running);
        assert_eq!(status, Some(1), "{stderr}");
        mentions(
            &stdout,
            &[
                "TIMED OUT",
                if has_run { "while verifying" } else { "while" },
            ],
        );
        row(&sandbox.json("run.json"), WORKLOAD, "user:k", "timeout");
        has_run
    });
    assert!(has_run);
}

fn a_lost_run_file_hides_no_verdict() {
    let sandbox = with_kernel(ENDLESS);
    fs::create_dir(sandbox.path("out")).unwrap();
    let (running, kernel) = stuck(&sandbox, "--no-sanitize --out out/run.json");
    fs::remove_dir(sandbox.path("out")).unwrap();
    assert!(send(kernel, SIGPROF));
    let (status, stdout, stderr) = ending(running);
    assert_eq!(status, Some(1), "{stderr}");
    assert!(
        stdout.contains("CRASHED") && !stdout.contains("Run file"),
        "{stdout}"
    );
    mentions(&stderr, &["cannot write out/run.json", "crashed"]);
}

fn a_child_that_the_system_kills_is_no_crash() {
    let sandbox = with_kernel(ENDLESS);
    let (running, kernel) = stuck(&sandbox, "");
    assert!(send(kernel, SIGKILL));
    let (status, stdout, stderr) = ending(running);
    assert_eq!((status, &*stdout), (Some(2), ""), "{stderr}");
    mentions(&stderr, &["out of memory", "no fault of the kernel"]);
}
