//! The `crosskern` command: arguments and printing. The work is in `crosskern-suite`.

mod arguments;
mod bench;
mod check;
mod compare;
mod completions;
mod devices;
mod einsum;
mod examples;
mod flags;
mod output;
mod report;
mod selftest;
mod tune;
mod workloads;

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Parser;
pub use crosskern_suite::REFERENCE_SCRIPT;
use crosskern_suite::{Failure, Launcher};

use arguments::Command;

/// The commit that this program was built from.
const REVISION: Option<&str> = option_env!("CROSSKERN_REVISION");

/// How the command has been started.
#[derive(Clone, Debug)]
pub struct Invocation {
    /// Its name and its arguments.
    pub words: Vec<OsString>,
    /// The library that holds it and the words that run that, unless it is a program of its own.
    pub host: Option<(PathBuf, Vec<OsString>)>,
}

/// Runs the command, which takes over the process's signals, and gives its exit status.
pub fn main(invocation: &Invocation) -> u8 {
    let outcome = match Command::try_parse_from(&invocation.words) {
        // Its parent ends a child, and a signal that reaches both needs no tidying here.
        Ok(Command::Child) => run(Command::Child, invocation),
        Ok(command) => {
            crosskern_suite::interruptible(output::farewell, || run(command, invocation))
        }
        Err(error) if error.use_stderr() => error.exit(),
        Err(help) => {
            output::printed(help.print());
            Ok(())
        }
    };
    let Err(failure) = output::gravest([outcome, output::status()]) else {
        return 0;
    };
    output::remark(&format!("error: {failure}"));
    match failure {
        Failure::Failed(_) => 1,
        Failure::Usage(_) => 2,
        Failure::Unavailable(_) => 3,
    }
}

fn run(command: Command, invocation: &Invocation) -> Result<(), Failure> {
    let own = || std::env::current_exe().map(|program| (program, Vec::new()));
    let (program, host) = invocation
        .host
        .clone()
        .map_or_else(own, Ok)
        .map_err(|error| {
            Failure::Failed(format!(
                "cannot find this program to start children: {error}"
            ))
        })?;
    if command.opens_devices() {
        crosskern_suite::check_variables()?;
    }
    let launcher = Launcher::new(program, arguments::CHILD).hosted_by(host);
    match command {
        Command::Devices { json } => {
            devices::run(&launcher, json);
            Ok(())
        }
        Command::Bench(arguments) => bench::run(&launcher, *arguments, &invocation.words),
        Command::Check(arguments) => check::run(&launcher, *arguments),
        Command::Tune(arguments) => tune::run(&launcher, &arguments),
        Command::Compare(arguments) => compare::run(*arguments),
        Command::Report(arguments) => report::run(&arguments),
        Command::Einsum(arguments) => einsum::run(*arguments),
        Command::Selftest(arguments) => selftest::run(&launcher, &arguments),
        Command::Completions { shell } => {
            completions::run(shell);
            Ok(())
        }
        Command::Child => {
            crosskern_suite::serve(REVISION).map_err(|e| Failure::Failed(e.to_string()))
        }
    }
}
