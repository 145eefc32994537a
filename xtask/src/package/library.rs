//! A new crate that depends on `crosskern`, with each set of features.

use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use super::Trial;

const MANIFEST: &str = "[package]\nname = 'user'\nedition = '2024'\n\
    [dependencies]\ncrosskern = { version = '*', default-features = false }";

/// Features of `crosskern`, and the backends that they build in.
const SETS: [(&str, &[&str]); 9] = [
    ("default", &["cpu"]),
    ("cpu", &["cpu"]),
    ("cuda", &["cuda"]),
    ("opencl", &["opencl"]),
    ("wgpu", &["wgpu"]),
    ("all", &["cpu", "cuda", "opencl", "wgpu"]),
    ("ndarray", &[]),
    ("harness", &[]),
    ("criterion", &[]),
];

/// No crate of the default build has one of these words in its name.
const HEAVY: [&str; 18] = [
    "ash",
    "askama",
    "check",
    "cl3",
    "clap",
    "cli",
    "console",
    "csv",
    "cuda",
    "harness",
    "indicatif",
    "libloading",
    "naga",
    "opencl",
    "opencl3",
    "report",
    "suite",
    "wgpu",
];

pub fn write_user(shell: &Shell, crates: &Path) -> Result<()> {
    shell.write_file(crates.join("user/Cargo.toml"), MANIFEST)?;
    shell.write_file(crates.join("user/src/main.rs"), include_str!("user.rs"))?;
    Ok(())
}

/// Builds and runs the crate of [`write_user`], whose workspace is the current folder.
pub fn check(trial: &Trial) -> Result<()> {
    let tree = "--quiet --package=user --features=crosskern/default --edges=normal --prefix=none";
    let tree = trial.cargo("tree").args(tree.split(' ')).read()?;
    let heavy = heavy_crates(&tree);
    ensure!(heavy.is_empty(), "the default build pulls in {heavy:?}");

    for (feature, backends) in SETS {
        let features = format!("--features=crosskern/{feature}");
        let program = trial.build(&["--package=user", &features])?;
        let (built_in, required) = (backends.join(","), trial.required.join(","));
        let user = cmd!(trial.workspace.shell, "{program} {built_in} {required}");
        user.quiet().run()?;
    }
    Ok(())
}

fn heavy_crates(tree: &str) -> Vec<&str> {
    let is_heavy = |name: &&str| name.split(['-', '_']).any(|word| HEAVY.contains(&word));
    let names = tree.lines().filter_map(|line| line.split(' ').next());
    names.filter(is_heavy).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heavy_crates_are_known_by_whole_words() {
        let tree = "hashbrown v1\ncrosskern-cuda v1 (/a)\nclap_lex v1\ncrosskern v1 (/wgpu-x)";
        assert_eq!(heavy_crates(tree), ["crosskern-cuda", "clap_lex"]);
    }
}
