//! The Python package as `pip` installs it: from git, from the source distribution and from a wheel.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::cmd;

use super::{Trial, binary};
use crate::setup::PYTHON;

/// Fails unless the package computes, and has its stubs and its extra.
const USE: &str = "
import crosskern, importlib.resources, numpy, nvidia.cu13
assert crosskern.einsum('i,i', numpy.ones(3), numpy.ones(3)) == 3
assert importlib.resources.files('crosskern').joinpath('_core.pyi').is_file()
";

/// Installs from `repository` into a new environment for each route. Builds are in the profile `dev`.
pub fn check(trial: &Trial, repository: &Path) -> Result<()> {
    let shell = &trial.workspace.shell;
    let flags = format!("--profile=dev {}", binary::unoptimised().join(" "));
    let _profile = shell.push_env("MATURIN_PEP517_ARGS", flags);
    let _alone = shell.push_env("PYTHONPATH", "");
    let scripts = if cfg!(windows) { "Scripts" } else { "bin" };
    let install = |name: &str, requirement: &str| {
        let home = trial.outside.join(name);
        cmd!(shell, "{PYTHON} -m venv {home}").run()?;
        let python = home.join(scripts).join("python");
        cmd!(shell, "{python} -m pip install --quiet {requirement}").run()?;
        anyhow::Ok(python)
    };
    let (builder, dist) = (install("builder", "build")?, trial.outside.join("dist"));
    // The wheel is built from the source distribution.
    cmd!(shell, "{builder} -m build --outdir {dist} {repository}").run()?;
    let built = shell.read_dir(dist)?;
    let url_of = |suffix: &str| {
        let file = built
            .iter()
            .find(|it| it.to_string_lossy().ends_with(suffix));
        file.map(|it| binary::url(it))
            .with_context(|| format!("no {suffix} was built"))
    };
    for (route, url) in [
        ("wheel", url_of(".whl")?),
        ("source", url_of(".tar.gz")?),
        // Before version 24, pip wants a host in such a URL.
        (
            "git",
            binary::url(repository).replace("file://", "git+file://localhost"),
        ),
    ] {
        let python = install(route, &format!("crosskern[cuda] @ {url}"))?;
        cmd!(shell, "{python} -c {USE}").quiet().run()?;
        binary::bench(trial, &python.with_file_name("crosskern"))?;
    }
    Ok(())
}
