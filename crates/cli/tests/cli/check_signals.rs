//! Ctrl-C during `check` leaves whole files and no process.

use std::fs;

use libtest_mimic::Trial;

use crate::check;
#[cfg(target_os = "linux")]
use crate::faults::eventually;
use crate::running::Running;

pub fn trials() -> Vec<Trial> {
    if !*check::HAS_POCL {
        return Vec::new();
    }
    crate::trials![a_check_ends_its_endless_kernel]
}

fn a_check_ends_its_endless_kernel() {
    let sandbox = check::with_kernel(check::ENDLESS);
    fs::write(sandbox.path("run.json"), "older").unwrap();
    let arguments = format!("check k.cl {} --out run.json", check::FLAGS);
    let running = Running::new(&sandbox, &arguments);
    std::thread::sleep(std::time::Duration::from_secs(3));
    running.ctrl_c();
    #[cfg(target_os = "linux")]
    assert!(eventually(|| sandbox.processes() == 0));
    assert_eq!(sandbox.files("."), ["k.cl", "run.json"]);
    assert_eq!(sandbox.text("run.json"), "older");
}
