//! The `crosskern` binary as a user gets it.

use std::env::consts::EXE_SUFFIX;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::cmd;

use super::Trial;

const WORKLOADS: [&str; 3] = [
    "saxpy/f32/1000",
    "matmul/f32/100x100x100",
    "einsum/f32/ij,jk,kl->li/i=8,j=9,k=10,l=11",
];

/// The crates that the workspace optimises for its tests, which takes minutes.
const OPTIMISED: [&str; 3] = ["kernels", "harness", "einsum"];

/// Cargo's flags that build them quickly.
pub fn unoptimised() -> [String; 3] {
    OPTIMISED.map(|name| format!("--config=profile.dev.package.crosskern-{name}.opt-level=0"))
}

pub fn url(path: &Path) -> String {
    let path = path.to_string_lossy().replace('\\', "/");
    format!("file:///{}", path.trim_start_matches('/'))
}

pub fn install(trial: &Trial, repository: &Path) -> Result<PathBuf> {
    let url = url(repository);
    let root = trial.outside.join("installed");
    (trial.cargo("install"))
        .args([
            "--git",
            &url,
            "crosskern-cli",
            "--locked",
            "--debug",
            "--quiet",
        ])
        .args(unoptimised())
        .arg("--root")
        .arg(&root)
        .run()?;
    Ok(root.join(format!("bin/crosskern{EXE_SUFFIX}")))
}

/// Has `program` verify and time each operation on every device.
pub fn bench(trial: &Trial, program: &Path) -> Result<()> {
    let shell = &trial.workspace.shell;
    let (file, report) = (
        trial.outside.join("run.json"),
        trial.outside.join("run.html"),
    );
    shell.remove_path(&file)?;
    let flags = "--rounds 1 --hot".split(' ');
    cmd!(
        shell,
        "{program} bench {WORKLOADS...} {flags...} --out {file} --report {report}"
    )
    .run()?;
    let run: Value = serde_json::from_str(&shell.read_file(file)?)?;
    let rows = run["results"].as_array().context("the run has no rows")?;
    for backend in trial.required {
        for workload in WORKLOADS {
            let is_it = |row: &Value| {
                let device = row["device"].as_str().unwrap_or_default();
                device.starts_with(backend) && row["workload"] == workload && row["status"] == "ok"
            };
            ensure!(
                rows.iter().any(is_it),
                "{} has no result for {workload} on {backend}",
                program.display()
            );
        }
    }
    Ok(())
}
