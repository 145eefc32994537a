//! Makes a workspace from nothing but the output of `cargo package`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::cmd;

use super::{Trial, library};

/// Each crate carries these files of the repository's root.
const NOTICES: [&str; 3] = ["LICENSE-MIT", "LICENSE-APACHE", "README.md"];

/// Packages `repository`, and returns the folder of its unpacked crates and of a new one that uses them.
pub fn unpack(trial: &Trial, repository: &Path) -> Result<PathBuf> {
    let shell = &trial.workspace.shell;
    let _inside = shell.push_dir(repository);
    // The builds that follow are the verification, and share far more of their work.
    let flags = [
        "--workspace",
        "--exclude=crosskern-python",
        "--locked",
        "--no-verify",
        "--quiet",
    ];
    trial.cargo("package").args(flags).run()?;
    let flags = ["--no-deps", "--format-version=1"];
    let metadata: Value = serde_json::from_str(&trial.cargo("metadata").args(flags).read()?)?;
    let packages = metadata["packages"].as_array();
    let packages = packages.context("cargo metadata gives no packages")?;

    let sources = trial.outside.join("sources");
    let crates = shell.create_dir(sources.join("crates"))?;
    let mut manifest = "[workspace]\nresolver = '3'\nmembers = ['crates/*']\n".to_owned();
    manifest += "[patch.crates-io]\n";
    for package in packages.iter().filter(|it| it["publish"].is_null()) {
        let field = |key| {
            package[key]
                .as_str()
                .context("a package has no name or version")
        };
        let name = field("name")?;
        let folder = format!("{name}-{}", field("version")?);
        let archive = trial.outside.join(format!("target/package/{folder}.crate"));
        // With the archive's fixed times, which `-m` drops, an earlier build would pass for this one.
        let untar = cmd!(shell, "tar -x -z -m -f {archive} -C {crates}");
        untar.quiet().run()?;
        for notice in NOTICES {
            let packed = shell.read_file(crates.join(&folder).join(notice));
            ensure!(
                packed.ok() == Some(shell.read_file(notice)?),
                "the package {name} lacks the repository's {notice}; link it into the crate"
            );
        }
        writeln!(manifest, "{name} = {{ path = 'crates/{folder}' }}")?;
    }
    library::write_user(shell, &crates)?;
    shell.write_file(sources.join("Cargo.toml"), manifest)?;
    // The verdict must not change with what others publish.
    shell.copy_file("Cargo.lock", &sources)?;
    Ok(sources)
}
