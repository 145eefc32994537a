//! `--trace`: gathers the traces of devices and processes into one file.

use std::io::Write;
use std::path::Path;

use crosskern::Trace;
use crosskern_report::Replacement;
use serde::{Deserialize, Serialize};

use crate::Failure;

/// A trace as it travels between processes.
#[derive(Debug, Serialize, Deserialize)]
pub struct Traced {
    json: String,
    summary: String,
}

impl From<&Trace> for Traced {
    fn from(trace: &Trace) -> Self {
        Self {
            json: trace.to_json(),
            summary: trace.summary().to_string(),
        }
    }
}

/// Refuses a path that cannot be written, before any time goes into the trace.
pub fn check(path: &Path) -> Result<(), Failure> {
    let checked = Replacement::of(path).map(drop);
    checked.map_err(|error| unwritable(path, &error))
}

/// Replaces the file by `traces` on one clock, and gives their summaries.
pub fn write(path: &Path, traces: &[Traced]) -> Result<String, Failure> {
    let texts: Vec<_> = traces.iter().map(|trace| &trace.json).collect();
    let json = Trace::merge_json(&texts).map_err(|error| Failure::Failed(error.to_string()))?;
    let written = Replacement::of(path).and_then(|mut next| {
        next.file().write_all(json.as_bytes())?;
        next.commit()
    });
    written.map_err(|error| unwritable(path, &error))?;
    let summaries = traces
        .iter()
        .map(|it| format!("{}\n\n", it.summary.trim_end()));
    let summaries: String = summaries.collect();
    Ok(format!("{summaries}Trace: {}", path.display()))
}

fn unwritable(path: &Path, error: &std::io::Error) -> Failure {
    Failure::Usage(format!(
        "cannot write {}: {error}; name another with --trace",
        path.display()
    ))
}
