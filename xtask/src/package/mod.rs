//! `cargo xtask package`: takes HEAD by each route that a user can, away from the checkout.

mod binary;
mod crates;
mod library;
mod python;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Cmd, cmd};

use crate::workspace::Workspace;

/// The backends that have a device after `test --setup`, even without a GPU.
const WITHOUT_GPU: [&str; 3] = ["cpu", "opencl", "wgpu"];

/// What the steps share.
struct Trial<'a> {
    workspace: &'a Workspace,
    /// A temporary folder outside the checkout.
    outside: &'a Path,
    /// The backends that must have a device.
    required: &'a [&'a str],
}

pub fn run(workspace: &Workspace, strict: bool) -> Result<()> {
    let shell = &workspace.shell;
    let outside = shell.create_temp_dir()?;
    let trial = Trial {
        workspace,
        outside: outside.path(),
        required: if strict { &WITHOUT_GPU } else { &["cpu"] },
    };
    // With the workspace's profile and folder, dependencies that it has compiled serve again.
    shell.set_var("CARGO_BUILD_BUILD_DIR", &workspace.build);
    shell.set_var("CARGO_TARGET_DIR", trial.outside.join("target"));
    shell.set_var("CARGO_PROFILE_DEV_DEBUG", "false");
    shell.set_var("CARGO_INCREMENTAL", "0");
    shell.set_var("CROSSKERN_CACHE", "off");
    shell.set_var("CROSSKERN_DEVICE", "");

    let repository = snapshot(workspace)?;
    let sources = crates::unpack(&trial, &repository)?;
    let inside = shell.push_dir(&sources);
    library::check(&trial)?;
    trial.build(&["--package=crosskern-cli", "--no-default-features"])?;
    let packaged = trial.build(&["--package=crosskern-cli"])?;
    drop(inside);

    let _away = shell.push_dir(trial.outside);
    // Only a binary that has its kernels inside runs without its sources.
    shell.remove_path(sources)?;
    binary::bench(&trial, &packaged)?;
    // Cargo takes sources from git or from a source distribution for unchanged, and would reuse the crates of an earlier commit.
    shell.set_var("CARGO_BUILD_BUILD_DIR", trial.outside.join("build"));
    binary::bench(&trial, &binary::install(&trial, &repository)?)?;
    python::check(&trial, &repository)
}

/// A new repository with the files of HEAD. Cargo cannot fetch from a shallow clone.
fn snapshot(workspace: &Workspace) -> Result<PathBuf> {
    let (shell, folder) = (&workspace.shell, workspace.own_folder("package"));
    shell.remove_path(&folder)?;
    let repository = shell.create_dir(folder.join("repository"))?;
    let archive = folder.join("source.tar");
    cmd!(shell, "git archive --format=tar --output {archive} HEAD").run()?;

    let _inside = shell.push_dir(&repository);
    cmd!(shell, "tar -x -f {archive}").quiet().run()?;
    for step in [
        "init --quiet",
        "add --all --force",
        "commit --quiet --no-verify --no-gpg-sign --message snapshot",
    ] {
        let mut git = cmd!(shell, "git -c user.name=xtask -c user.email=xtask@invalid");
        // In a git hook these lead to the user's repository.
        for variable in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"] {
            git = git.env_remove(variable);
        }
        git.args(step.split(' ')).quiet().run()?;
    }
    Ok(repository)
}

impl Trial<'_> {
    fn cargo(&self, subcommand: &str) -> Cmd<'_> {
        let cargo = &self.workspace.cargo;
        cmd!(self.workspace.shell, "{cargo} {subcommand}")
    }

    /// Builds one program in the current folder, and returns its path. Code that only some features
    /// use shows as a warning, which the lints of all features together miss, so warnings fail.
    fn build(&self, arguments: &[&str]) -> Result<PathBuf> {
        let build = self.cargo("build").args(arguments);
        eprintln!("$ {build}");
        let build = build.args(["--quiet", "--message-format=json"]);
        let output = build.ignore_status().output()?;
        let mut complaints = String::new();
        let mut program = None;
        for line in String::from_utf8_lossy(&output.stdout).lines() {
            let message: Value = serde_json::from_str(line).unwrap_or_default();
            complaints.extend(message["message"]["rendered"].as_str());
            program = (message["executable"].as_str().map(PathBuf::from)).or(program);
        }
        ensure!(
            output.status.success() && complaints.is_empty(),
            "the build is not clean:\n{complaints}{}",
            String::from_utf8_lossy(&output.stderr)
        );
        program.context("cargo built no program")
    }
}
