//! Fetches the source of Rust's standard library, from which other systems' targets are built.

use std::path::PathBuf;

use anyhow::{Context, Result};
use xshell::cmd;

use crate::workspace::Workspace;

const LIBRARY: &str = "lib/rustlib/src/rust/library";

fn version(workspace: &Workspace) -> Result<String> {
    let line = cmd!(workspace.shell, "rustc --version").read()?;
    let version = line.split(' ').nth(1).map(String::from);
    version.context("rustc gives no version")
}

fn home(workspace: &Workspace) -> Result<PathBuf> {
    let name = format!("rust-src-{}", version(workspace)?);
    Ok(workspace.own_folder("libraries").join(name))
}

/// The source's folder: rustup's component `rust-src`, or else conda-forge's package.
pub fn standard_library(workspace: &Workspace) -> Option<PathBuf> {
    let own = cmd!(workspace.shell, "rustc --print sysroot").read();
    let roots = [own.ok().map(PathBuf::from), home(workspace).ok()];
    let mut folders = roots.into_iter().flatten().map(|root| root.join(LIBRARY));
    folders.find(|folder| folder.join("Cargo.lock").is_file())
}

pub fn install(workspace: &Workspace) -> Result<()> {
    let (shell, home, version) = (&workspace.shell, home(workspace)?, version(workspace)?);
    let create = cmd!(
        shell,
        "micromamba create --quiet --yes --no-deps --prefix {home}"
    );
    let fetched = create
        .args(["--channel=conda-forge", &format!("rust-src={version}")])
        .run();
    fetched.context("micromamba cannot install rust-src; run `rustup component add rust-src`")
}
