//! The `crosskern` command as a program of its own.

use std::process::ExitCode;

use crosskern_cli::Invocation;

fn main() -> ExitCode {
    let words = std::env::args_os().collect();
    crosskern_cli::main(&Invocation { words, host: None }).into()
}
