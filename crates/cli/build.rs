//! Tells the program which commit it is built from, for its run files.

use std::path::Path;
use std::process::Command;

fn git(arguments: &[&str]) -> Option<String> {
    let mut command = Command::new("git");
    let output = command.arg("--no-optional-locks").args(arguments).output();
    let output = output.ok().filter(|output| output.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
}

fn revision() -> Option<String> {
    // A packaged copy may lie inside some other repository.
    git(&["rev-parse", "--show-prefix"]).filter(|prefix| prefix == "crates/cli/")?;
    let log = |name| git(&["rev-parse", "--git-path", name]);
    let sources = ["../../crates", "../../kernels", "../../Cargo.lock"].map(String::from);
    let watched = ["HEAD", "logs/HEAD"].into_iter().filter_map(log);
    for path in watched.chain(sources).filter(|p| Path::new(p).exists()) {
        println!("cargo::rerun-if-changed={path}");
    }
    let commit = git(&["rev-parse", "HEAD"])?;
    let clean = git(&["status", "--porcelain", "--untracked-files=no"])?.is_empty();
    Some(if clean { commit } else { commit + "-dirty" })
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if let Some(revision) = revision() {
        println!("cargo::rustc-env=CROSSKERN_REVISION={revision}");
    }
}
