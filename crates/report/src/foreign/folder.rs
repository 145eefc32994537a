//! A folder of results: the rows that programs wrote through the library, and criterion's benchmarks.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use crosskern_records::{RowDevice, RowFile, Verdict};
use serde::de::DeserializeOwned;
use walkdir::WalkDir;

use super::{criterion, parse, row, run, timed};
use crate::file::read_text;
use crate::{Device, FileError, Outcome, Row, Run, Work};

/// criterion's folder, then a group, a function, a value and `new`, below a project's `target`.
const DEPTH: usize = 6;

pub fn read_file<T: DeserializeOwned>(path: &Path, what: &'static str) -> Result<T, FileError> {
    parse(&read_text(path)?).map_err(|cause| FileError::Foreign {
        path: path.into(),
        what,
        cause,
    })
}

fn device(given: &RowDevice) -> Device {
    Device {
        id: given.id.clone(),
        backend: given.id.split(':').next().unwrap_or_default().into(),
        identity: given.identity.clone(),
        name: given.name.clone(),
        kind: given.kind.clone(),
        ..Device::default()
    }
}

/// Adds to `row` what `file` says beside its samples.
fn describe(mut row: Row, file: &RowFile) -> Row {
    if let Some(device) = &file.device {
        row.device.clone_from(&device.id);
    }
    let own = Work::counted([file.flops, file.bytes, file.items]);
    if own != Work::default() {
        row.work = own;
    }
    match (&mut row.outcome, file.verdict.clone()) {
        (outcome, Verdict::Wrong { reason }) => *outcome = Outcome::Wrong { reason },
        (Outcome::Ok(times), verdict) => {
            if let Verdict::Right { rel_error } = verdict {
                (times.rel_error, times.checked) = (rel_error, rel_error.is_none());
            }
            times.clock = file.clock;
            times.cache = file.cache.unwrap_or(times.cache);
            times.conditions.clone_from(&file.conditions);
        }
        _ => {}
    }
    row
}

pub fn read(folder: &Path) -> Result<Option<Run>, FileError> {
    let (mut benchmarks, mut files) = (Vec::new(), Vec::<RowFile>::new());
    for entry in WalkDir::new(folder).max_depth(DEPTH).sort_by_file_name() {
        let entry = entry.map_err(|error| FileError::Read {
            path: error.path().unwrap_or(folder).into(),
            cause: error.into(),
        })?;
        if entry
            .file_name()
            .to_string_lossy()
            .ends_with(RowFile::ENDING)
        {
            files.push(read_file(entry.path(), "a row")?);
        } else if criterion::is_latest_run(entry.path()) {
            benchmarks.push(criterion::read(entry.path())?);
        }
    }
    let tool = if benchmarks.is_empty() {
        "the library"
    } else {
        "criterion"
    };
    let mut descriptions = HashMap::<_, Vec<_>>::new();
    for file in files.iter().filter(|it| it.samples_s.is_empty()) {
        descriptions.entry(&file.name).or_default().push(file);
    }
    let described = |row: Row| {
        descriptions
            .remove(&row.workload)
            .into_iter()
            .flatten()
            .fold(row, describe)
    };
    let mut run = run(
        tool,
        None,
        None,
        benchmarks.into_iter().map(described).collect(),
    );

    let mut rounds = BTreeMap::new();
    for file in &files {
        // A description of a benchmark that did not run is no row, unless it has found a wrong result.
        let is_wrong =
            matches!(file.verdict, Verdict::Wrong { .. }) && descriptions.contains_key(&file.name);
        if is_wrong || !file.samples_s.is_empty() {
            let mut outcome = timed(file.samples_s.clone());
            if let Outcome::Ok(times) = &mut outcome {
                let count = rounds.len() as u32;
                times
                    .sample_rounds
                    .fill(*rounds.entry(&file.process).or_insert(count));
            }
            let family = file
                .name
                .rsplit_once('/')
                .map(|it| it.0)
                .filter(|_| !file.name.contains("::"));
            let family = family.or(file.name.split('[').next());
            run.record(describe(
                row(&file.name, family, outcome, Work::default()),
                file,
            ));
        }
    }
    let given = files.iter().filter_map(|it| it.device.as_ref()).map(device);
    let devices = BTreeMap::from_iter(given.chain([Device::host()]).map(|it| (it.id.clone(), it)));
    let used = HashSet::<_>::from_iter(run.results.iter().map(|row| row.device.clone()));
    run.devices = devices
        .into_values()
        .filter(|it| used.contains(&it.id))
        .collect();
    run.method.rounds = rounds.len().max(1) as u32;
    Ok((!run.results.is_empty()).then_some(run))
}
