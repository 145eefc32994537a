//! Runs pytest on the Python package, with the native module that Cargo has built.

use std::env;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde_json::Value;
use xshell::cmd;

use super::pool::Program;
use crate::setup::{self, PYTHON};
use crate::workspace::Workspace;

const MODULE: &str = if cfg!(windows) {
    "_core.pyd"
} else {
    "_core.abi3.so"
};

/// The native module, if that `line` of Cargo's messages tells of it.
fn module(line: &str) -> Option<PathBuf> {
    let message: Value = serde_json::from_str(line).ok()?;
    let file = message["filenames"][0].as_str()?;
    (message["target"]["name"] == "crosskern_python").then(|| file.into())
}

/// There are none to run if pytest is neither installed nor required. `built` has Cargo's messages.
pub fn tests(workspace: &Workspace, built: &str) -> Result<Option<Program>> {
    let shell = &workspace.shell;
    let required = shell.var("CROSSKERN_REQUIRE").unwrap_or_default();
    if !setup::is_installed(workspace, "python") && !required.split(',').any(|it| it == "python") {
        return Ok(None);
    }
    let home = workspace.own_folder("python-package");
    shell.remove_path(&home)?;
    let package = shell.create_dir(home.join("crosskern"))?;
    for file in shell
        .read_dir("python/crosskern")?
        .iter()
        .filter(|it| it.is_file())
    {
        shell.copy_file(file, &package)?;
    }
    let module = built
        .lines()
        .find_map(module)
        .context("cargo built no module for Python")?;
    shell.copy_file(module, package.join(MODULE))?;
    let libraries = shell.var_os("PYTHONPATH").unwrap_or_default();
    let path = env::join_paths([home].into_iter().chain(env::split_paths(&libraries)))?;
    let pytest = cmd!(
        shell,
        "{PYTHON} -B -m pytest python/tests -q -rsfE -p no:cacheprovider"
    );
    Ok(Some(Program {
        name: "pytest".into(),
        command: pytest.env("PYTHONPATH", path).into(),
    }))
}
