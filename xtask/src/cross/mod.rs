//! `cargo xtask cross`: builds for other systems, and runs what an emulator can.
//!
//! The standard library is built from its source, so that no target has to be installed.

mod windows;

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use xshell::{Cmd, cmd};

use crate::setup;
use crate::workspace::Workspace;

/// A system other than Linux on x86-64.
#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum System {
    /// Link the Windows binary, and run it and the cache's tests under Wine
    Windows,
    /// Run the CPU backend's tests for Linux on AArch64, with the NEON kernels, under qemu
    Arm,
    /// Check the command line and all backends for macOS on Apple silicon
    Macos,
}

impl System {
    /// The requirement that brings its tools.
    fn requirement(self) -> &'static str {
        match self {
            Self::Windows => "wine",
            Self::Arm => "qemu",
            Self::Macos => "rust-src",
        }
    }
}

/// Runs Cargo for other targets.
struct Cross<'a> {
    workspace: &'a Workspace,
    standard_library: PathBuf,
}

impl Cross<'_> {
    fn folder(&self) -> PathBuf {
        self.workspace.own_folder("cross")
    }

    fn cargo(&self, verb: &str, target: &str) -> Cmd<'_> {
        let (shell, cargo) = (&self.workspace.shell, &self.workspace.cargo);
        cmd!(
            shell,
            "{cargo} {verb} --locked -Zbuild-std --target {target}"
        )
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", &self.standard_library)
        .env("CARGO_TARGET_DIR", self.folder())
        .env("CARGO_INCREMENTAL", "0")
    }

    fn arm(&self) -> Result<()> {
        const PREFIX: &str = "CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU";
        let test = self.cargo("test", "aarch64-unknown-linux-gnu");
        let test = test.args([
            "--package=crosskern-cpu",
            "--test=kernels",
            "--test=backend",
        ]);
        let runner = "qemu-aarch64 -L /usr/aarch64-linux-gnu";
        let test = test.env(format!("{PREFIX}_LINKER"), "aarch64-linux-gnu-gcc");
        Ok(test.env(format!("{PREFIX}_RUNNER"), runner).run()?)
    }

    fn macos(&self) -> Result<()> {
        let lint = self.cargo("clippy", "aarch64-apple-darwin");
        Ok(lint
            .args(["--package=crosskern-cli", "--", "-Dwarnings"])
            .run()?)
    }
}

/// Tries `systems`. One whose tools are absent fails if `strict`, and is otherwise skipped by name.
pub fn run(workspace: &Workspace, systems: &[System], strict: bool) -> Result<()> {
    for &system in systems {
        let name = system.requirement();
        if !setup::is_installed(workspace, name) {
            let cure = "`cargo xtask test --full --setup` installs it";
            ensure!(!strict, "{name} is absent; {cure}");
            eprintln!("Skipped, not passed: {system:?}, which needs {name}; {cure}");
            continue;
        }
        let cross = Cross {
            workspace,
            standard_library: setup::standard_library(workspace).context("rust-src is absent")?,
        };
        let tried = match system {
            System::Windows => windows::run(&cross),
            System::Arm => cross.arm(),
            System::Macos => cross.macos(),
        };
        tried.with_context(|| format!("the trial of {system:?} failed"))?;
    }
    Ok(())
}
