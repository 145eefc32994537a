//! Reads what other benchmark tools and users' programs write. No tool verifies a result, so their rows are unverified.

mod criterion;
mod folder;
mod google;
mod hyperfine;
mod json;
mod nvbench;
mod pytest;

use std::collections::HashMap;
use std::path::Path;

use serde::de::DeserializeOwned;

pub use folder::read as read_folder;

use crate::{Cache, Device, FileError, Measurement, OWN, Outcome, Row, Run, Tags, Work};

/// A tool that writes one JSON file.
struct Tool {
    /// What errors call its file.
    what: &'static str,
    /// Keys that its file has at the top level, and no other tool's has together.
    keys: &'static [&'static str],
    read: fn(&str) -> Result<Run, String>,
}

/// The first that fits is taken. A run file has `results` too, but also `format`.
const TOOLS: [Tool; 4] = [
    Tool {
        what: "Google Benchmark's JSON",
        keys: &["context"],
        read: google::read,
    },
    Tool {
        what: "pytest-benchmark's JSON",
        keys: &["machine_info"],
        read: pytest::read,
    },
    Tool {
        what: "nvbench's JSON",
        keys: &["devices", "benchmarks"],
        read: nvbench::read,
    },
    Tool {
        what: "hyperfine's JSON",
        keys: &["results", "results.command"],
        read: hyperfine::read,
    },
];

impl Tool {
    fn of(outline: &json::Outline) -> Option<&'static Self> {
        let fits = |tool: &&Self| tool.keys.iter().all(|key| outline.has(key));
        TOOLS.iter().find(fits).filter(|_| !outline.has("format"))
    }

    fn run(&self, text: &str, path: &Path) -> Result<Run, FileError> {
        (self.read)(text).map_err(|cause| FileError::Foreign {
            path: path.into(),
            what: self.what,
            cause,
        })
    }
}

/// The results in `text`, if a known tool has written it.
pub fn read(text: &str, path: &Path) -> Option<Result<Run, FileError>> {
    Some(Tool::of(&json::Outline::of(text))?.run(text, path))
}

/// The results of each known tool's JSON that starts a line of `output`.
pub fn documents(mut output: &str, name: &Path) -> Vec<Result<Run, FileError>> {
    let mut all = Vec::new();
    while !output.is_empty() {
        let mut end = 0;
        if output.starts_with('{') {
            let outline = json::Outline::of(output);
            end = outline.end;
            // A program's other JSON may have one of the keys by chance, but then has no benchmarks beside it.
            let is_meant = outline.has("benchmarks") || outline.has("results.times");
            let tool = Tool::of(&outline).filter(|_| is_meant);
            all.extend(tool.map(|tool| tool.run(&output[..end], name)));
        }
        output = output[end..].split_once('\n').map_or("", |it| it.1);
    }
    all
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    serde_json::from_str(&json::without_non_finite(text)).map_err(|error| match error.is_eof() {
        true => format!("it is truncated ({error})"),
        false => error.to_string(),
    })
}

/// Times in seconds, with hot caches. A tool that subtracts its overhead can give 0, which says only that a run is too
/// short for it.
fn timed(mut samples_s: Vec<f64>) -> Outcome {
    const RESOLUTION_S: f64 = 1e-12;
    let reason = if samples_s.is_empty() {
        "it has no samples"
    } else if !samples_s.iter().all(|it| it.is_finite() && *it >= 0.0) {
        "it has a time that is negative or not finite"
    } else {
        let least = samples_s
            .iter()
            .copied()
            .filter(|&it| it > 0.0)
            .reduce(f64::min);
        samples_s
            .iter_mut()
            .for_each(|it| *it = it.max(least.unwrap_or(RESOLUTION_S)));
        return Outcome::Ok(Measurement {
            cache: Cache::Hot,
            ..Measurement::from_samples(samples_s, 0)
        });
    };
    Outcome::Error {
        reason: reason.into(),
    }
}

/// A row on the host.
fn row(name: &str, family: Option<&str>, outcome: Outcome, work: Work) -> Row {
    Row {
        workload: name.into(),
        device: Device::host().id,
        variant: OWN.into(),
        tags: Tags {
            family: family.map(String::from),
            ..Tags::default()
        },
        outcome,
        work,
    }
}

/// The run of a tool's `rows`, of which those that repeat a name are numbered.
fn run(tool: &str, version: Option<&str>, started: Option<&str>, mut rows: Vec<Row>) -> Run {
    let mut counts = HashMap::<_, usize>::new();
    for row in &mut rows {
        let key = (
            row.workload.clone(),
            row.device.clone(),
            row.variant.clone(),
        );
        let count = counts.entry(key).and_modify(|it| *it += 1).or_insert(1);
        if *count > 1 {
            row.workload += &format!(" ({count})");
        }
    }
    let host = Device::host();
    let mut run = Run {
        started: started.unwrap_or_default().into(),
        complete: true,
        devices: Vec::from_iter(rows.iter().any(|row| row.device == host.id).then_some(host)),
        results: rows.into(),
        ..Run::default()
    };
    if run.start().is_none() {
        run.started.clear();
    }
    run.method.cache = Cache::Hot;
    run.method.tool = Some(
        format!("{tool} {}", version.unwrap_or_default())
            .trim_end()
            .into(),
    );
    run
}
