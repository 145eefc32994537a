//! crosskern on hardware that is not here: plans for described GPUs, their vendors' compilers, and
//! stand-ins for their drivers.

mod compilers;
#[cfg(target_os = "linux")]
mod drivers;
mod plans;
#[path = "../../../core/tests/contract/require.rs"]
mod require;
mod simulated;
mod suites;
mod watchdog;

use std::process::ExitCode;

use libtest_mimic::Arguments;

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    if let Some(status) = drivers::as_child() {
        return status;
    }
    compilers::radv::serve_if_child();
    let mut trials = plans::trials();
    trials.extend(watchdog::trials());
    #[cfg(target_os = "linux")]
    trials.extend(drivers::trials());
    trials.extend(compilers::trials());
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
