//! The folder that criterion leaves for a benchmark's latest run. Its times are those of whole batches, in nanoseconds.

use std::collections::HashMap;
use std::path::Path;

use serde::Deserialize;

use super::folder::read_file;
use super::{row, timed};
use crate::{FileError, Row, Work};

const WHAT: &str = "criterion's JSON";
const FILES: [&str; 2] = ["benchmark.json", "sample.json"];

#[derive(Deserialize)]
struct Benchmark {
    group_id: String,
    full_id: String,
    /// One entry, such as `Bytes`.
    throughput: Option<HashMap<String, Amount>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Amount {
    One(f64),
    Both { bytes: f64, elements: f64 },
}

#[derive(Deserialize)]
struct Sample {
    iters: Vec<f64>,
    times: Vec<f64>,
}

/// Folders of other names beside it hold earlier runs.
pub fn is_latest_run(folder: &Path) -> bool {
    folder.ends_with("new") && FILES.iter().any(|it| folder.join(it).is_file())
}

pub fn read(folder: &Path) -> Result<Row, FileError> {
    let benchmark: Benchmark = read_file(&folder.join(FILES[0]), WHAT)?;
    let Sample { iters, times } = read_file(&folder.join(FILES[1]), WHAT)?;
    if iters.len() != times.len() {
        return Err(FileError::Foreign {
            path: folder.join(FILES[1]),
            what: WHAT,
            cause: format!("it has {} `iters` but {} `times`", iters.len(), times.len()),
        });
    }
    let throughput = benchmark.throughput.into_iter().flatten().next();
    let [bytes, items] = match throughput {
        Some((_, Amount::Both { bytes, elements })) => [bytes, elements],
        Some((unit, Amount::One(count))) => match unit.as_str() {
            "Bytes" | "BytesDecimal" => [count, 0.0],
            "Bits" => [count / 8.0, 0.0],
            _ => [0.0, count],
        },
        None => [0.0; 2],
    };
    let samples = times
        .iter()
        .zip(iters)
        .map(|(time, runs)| time / runs / 1e9);
    let work = Work::counted([0.0, bytes, items]);
    Ok(row(
        &benchmark.full_id,
        Some(&benchmark.group_id),
        timed(samples.collect()),
        work,
    ))
}
