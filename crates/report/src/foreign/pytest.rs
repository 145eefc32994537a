//! pytest-benchmark's `--benchmark-json` and `--benchmark-save`. Its times are those of one call, in seconds.
//!
//! The file does not say whether a test passed, and leaves out those that were skipped or whose function raised.

use serde::Deserialize;

use super::{parse, row, run, timed};
use crate::{Run, Work};

#[derive(Deserialize)]
struct File {
    machine_info: Host,
    commit_info: Option<Commit>,
    benchmarks: Vec<Benchmark>,
    datetime: Option<String>,
    version: Option<String>,
}

#[derive(Deserialize)]
struct Host {
    node: Option<String>,
}

#[derive(Deserialize)]
struct Commit {
    id: Option<String>,
    #[serde(default)]
    dirty: bool,
}

#[derive(Deserialize)]
struct Benchmark {
    /// Unlike its `name`, this differs between modules.
    fullname: String,
    group: Option<String>,
    stats: Statistics,
}

#[derive(Deserialize)]
struct Statistics {
    median: f64,
    /// A saved run has it only with `--benchmark-save-data`.
    data: Option<Vec<f64>>,
}

pub fn read(text: &str) -> Result<Run, String> {
    let file: File = parse(text)?;
    let of_test = |Benchmark {
                       fullname,
                       group,
                       stats,
                   }| {
        let family = group.as_deref().or(fullname.split('[').next());
        let samples = stats.data.unwrap_or_else(|| vec![stats.median]);
        row(&fullname, family, timed(samples), Work::default())
    };
    let rows = file.benchmarks.into_iter().map(of_test).collect();
    let mut run = run(
        "pytest-benchmark",
        file.version.as_deref(),
        file.datetime.as_deref(),
        rows,
    );
    run.machine.hostname = file.machine_info.node.unwrap_or_default();
    run.revision = file.commit_info.and_then(|commit| {
        // Outside a repository the id is a word.
        let id = commit
            .id
            .filter(|id| id.bytes().all(|it| it.is_ascii_hexdigit()))?;
        Some(id + if commit.dirty { "-dirty" } else { "" })
    });
    Ok(run)
}
