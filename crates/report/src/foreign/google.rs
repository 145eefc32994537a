//! Google Benchmark's `--benchmark_format=json`. A row's samples are the `real_time` of its repetitions.

use std::collections::HashMap;

use serde::Deserialize;

use super::{parse, row, run, timed};
use crate::{Outcome, Row, Run, SkipCause, Work};

#[derive(Deserialize)]
struct File {
    context: Context,
    benchmarks: Vec<Entry>,
}

#[derive(Deserialize)]
struct Context {
    date: Option<String>,
    host_name: Option<String>,
    library_version: Option<String>,
}

/// A repetition, or an aggregate of them. Users' counters are further keys.
#[derive(Deserialize)]
struct Entry {
    name: String,
    /// The name without that of the aggregate.
    run_name: Option<String>,
    family_index: Option<u64>,
    per_family_instance_index: Option<u64>,
    aggregate_name: Option<String>,
    real_time: Option<f64>,
    cpu_time: Option<f64>,
    time_unit: Option<String>,
    bytes_per_second: Option<f64>,
    items_per_second: Option<f64>,
    #[serde(default)]
    error_occurred: bool,
    error_message: Option<String>,
    #[serde(default)]
    skipped: bool,
    skip_message: Option<String>,
}

impl Entry {
    fn run_name(&self) -> &str {
        self.run_name.as_ref().unwrap_or(&self.name)
    }

    fn seconds(&self, time: Option<f64>) -> Result<f64, String> {
        let per_second = match self.time_unit.as_deref() {
            Some("ns") => 1e9,
            Some("us") => 1e6,
            Some("ms") => 1e3,
            Some("s") => 1.0,
            other => {
                return Err(format!(
                    "{:?} has the `time_unit` {:?}",
                    self.name,
                    other.unwrap_or_default()
                ));
            }
        };
        Ok(time.unwrap_or(f64::NAN) / per_second)
    }

    /// Its rates are over the processor's time, unless its name says that it is timed otherwise.
    fn work(&self) -> Result<Work, String> {
        let is_real = self
            .run_name()
            .split('/')
            .any(|it| matches!(it, "real_time" | "manual_time"));
        let time = self.seconds(if is_real {
            self.real_time
        } else {
            self.cpu_time
        })?;
        let rates = [None, self.bytes_per_second, self.items_per_second];
        Ok(Work::counted(rates.map(|rate| rate.unwrap_or(0.0) * time)))
    }
}

fn benchmark(entries: &[&Entry]) -> Result<Row, String> {
    let aggregated = |name| {
        Vec::from_iter(
            entries
                .iter()
                .filter(|it| it.aggregate_name.as_deref() == name),
        )
    };
    let counted = [None, Some("median"), Some("mean")]
        .map(aggregated)
        .into_iter()
        .find(|it| !it.is_empty());
    let counted = counted.unwrap_or_default();
    let (outcome, work) = if let Some(failed) = entries.iter().find(|it| it.error_occurred) {
        let reason = failed.error_message.clone().unwrap_or_default();
        (Outcome::Error { reason }, Work::default())
    } else if let Some(skipped) = entries.iter().find(|it| it.skipped) {
        let reason = skipped.skip_message.clone().unwrap_or_default();
        (Outcome::skipped(SkipCause::Other, reason), Work::default())
    } else {
        let samples = counted.iter().map(|it| it.seconds(it.real_time));
        let work = counted.first().map(|it| it.work()).transpose()?;
        (
            timed(samples.collect::<Result<_, _>>()?),
            work.unwrap_or_default(),
        )
    };
    let name = entries[0].run_name();
    Ok(row(name, name.split('/').next(), outcome, work))
}

pub fn read(text: &str) -> Result<Run, String> {
    let File {
        context,
        benchmarks,
    } = parse(text)?;
    // Repetitions may be interleaved, and two benchmarks may have one name.
    let (mut groups, mut places) = (Vec::<Vec<_>>::new(), HashMap::new());
    // A fit of the complexity is no time.
    let is_fit = |it: &&Entry| matches!(it.aggregate_name.as_deref(), Some("BigO" | "RMS"));
    for entry in benchmarks.iter().filter(|it| !is_fit(it)) {
        let key = (
            entry.run_name(),
            entry.family_index,
            entry.per_family_instance_index,
        );
        let at = *places.entry(key).or_insert(groups.len());
        groups.resize_with(groups.len().max(at + 1), Vec::new);
        groups[at].push(entry);
    }
    groups.sort_by_key(|it| (it[0].family_index, it[0].per_family_instance_index));
    let rows = groups
        .iter()
        .map(|it| benchmark(it))
        .collect::<Result<_, _>>()?;
    let mut run = run(
        "Google Benchmark",
        context.library_version.as_deref(),
        context.date.as_deref(),
        rows,
    );
    run.machine.hostname = context.host_name.unwrap_or_default();
    Ok(run)
}
