//! The `crosskern` binary as a user meets it, on small workloads.

#[cfg(unix)]
mod against;
mod baselines;
mod bench;
mod check;
#[cfg(target_os = "linux")]
mod check_signals;
#[cfg(target_os = "linux")]
mod commands;
mod compare;
mod devices;
mod einsum;
mod faults;
mod functions;
mod gallery;
mod input;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(unix)]
mod networks;
mod numpy;
mod outputs;
mod peers;
mod python_peers;
mod report;
#[path = "../../../core/tests/contract/require.rs"]
mod require;
#[cfg(unix)]
mod resume;
#[cfg(unix)]
mod running;
mod sandbox;
mod selftest;
#[cfg(unix)]
mod signals;
mod studies;
mod suites;
mod terminal;
mod tune;

use libtest_mimic::Arguments;

/// A trial for each of a module's functions.
macro_rules! trials {
    ($($test:ident),* $(,)?) => {{
        let module = module_path!().rsplit("::").next().unwrap();
        vec![$(libtest_mimic::Trial::test(format!("{module}::{}", stringify!($test)), || {
            $test();
            Ok(())
        })),*]
    }};
}
use trials;

fn main() -> std::process::ExitCode {
    let groups = [
        #[cfg(unix)]
        against::trials(),
        baselines::trials(),
        bench::trials(),
        check::trials(),
        #[cfg(target_os = "linux")]
        check_signals::trials(),
        #[cfg(target_os = "linux")]
        commands::trials(),
        compare::trials(),
        devices::trials(),
        einsum::trials(),
        faults::trials(),
        functions::trials(),
        gallery::trials(),
        input::trials(),
        #[cfg(target_os = "linux")]
        limits::trials(),
        #[cfg(unix)]
        networks::trials(),
        numpy::trials(),
        outputs::trials(),
        peers::trials(),
        python_peers::trials(),
        report::trials(),
        #[cfg(unix)]
        resume::trials(),
        selftest::trials(),
        #[cfg(unix)]
        signals::trials(),
        studies::trials(),
        suites::trials(),
        terminal::trials(),
        tune::trials(),
    ];
    let trials = groups.into_iter().flatten().collect();
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}
