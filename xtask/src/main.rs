//! The project's tasks, run as `cargo xtask`.

mod bench;
mod cross;
mod package;
mod revision;
mod setup;
mod testing;
mod workspace;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, ValueEnum};

use cross::System;
use workspace::Workspace;

/// The tasks of crosskern.
#[derive(Debug, PartialEq, Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build in release, and run `crosskern bench ARGS`; with `--against REV`, also build that git
    /// revision and compare with it
    #[command(disable_help_flag = true)]
    Bench {
        /// Arguments of `crosskern bench`
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        args: Vec<OsString>,
    },
    /// Build for other systems, and run what an emulator can
    Cross {
        /// [default: all]
        systems: Vec<System>,
    },
    /// Build one stripped binary, and print its path
    Dist {
        /// Build in faer, the one peer that is not loaded at run time
        #[arg(long)]
        peers: bool,
    },
    /// Install HEAD from git, from its packaged crates and with pip, and use the library with each feature
    Package {
        /// Fail if OpenCL or wgpu has no device to run on
        #[arg(long)]
        strict: bool,
    },
    /// Run all tests on every backend that this machine has
    Test {
        /// Install missing drivers and libraries first, as far as this machine allows
        #[arg(long)]
        setup: bool,
        /// Fail, rather than skip, the tests that lack anything that --setup installs
        #[arg(long)]
        strict: bool,
        /// Add the slow checks: the vendors' compilers, all of valgrind and Oclgrind, rustdoc,
        /// `cross` and `package`
        #[arg(long)]
        full: bool,
    },
}

fn main() -> ExitCode {
    let task = Task::parse();
    // From `bench`, 1 means a regression or a wrong result.
    let failure = match task {
        Task::Bench { .. } => 2,
        _ => 1,
    };
    run(task).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(failure)
    })
}

fn run(task: Task) -> Result<ExitCode> {
    let workspace = Workspace::find()?;
    match task {
        Task::Bench { args } => bench::run(&workspace, &args),
        Task::Cross { systems } => {
            let all = systems.is_empty().then(System::value_variants);
            cross::run(&workspace, all.unwrap_or(&systems), true).map(|()| ExitCode::SUCCESS)
        }
        Task::Dist { peers } => dist(&workspace, peers),
        Task::Package { strict } => package::run(&workspace, strict).map(|()| ExitCode::SUCCESS),
        Task::Test {
            setup,
            strict,
            full,
        } => {
            testing::run(&workspace, setup, strict, full)?;
            if full {
                testing::build_reference(&workspace)?;
                cross::run(&workspace, System::value_variants(), strict)?;
                package::run(&workspace, strict)?;
            }
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn dist(workspace: &Workspace, peers: bool) -> Result<ExitCode> {
    let (binary, folder) = (workspace.build_cli(peers)?, workspace.own_folder("dist"));
    let copy = folder.join(binary.file_name().unwrap_or_default());
    workspace.shell.create_dir(folder)?;
    workspace.shell.copy_file(binary, &copy)?;
    println!("{}", copy.display());
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bench_passes_every_argument_on() {
        for given in [&["--peers", "saxpy/f32/8", "--out", "a b"][..], &["--help"]] {
            let task = Task::parse_from([&["xtask", "bench"], given].concat());
            let args = given.iter().map(OsString::from).collect();
            assert_eq!(task, Task::Bench { args });
        }
    }
}
