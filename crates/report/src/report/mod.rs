//! Any number of runs as one view: each device's latest rows, its history, and what changed.

mod comparisons;
mod labels;

use std::collections::{HashMap, HashSet};

use crate::{CompareError, CompareOptions, Comparison, Device, Outcome, Row, Run};

/// Runs from one machine or many, merged.
///
/// Every device id in it is a label that means one device of one machine in all of its runs:
/// `cuda:0`, or `cuda:0@host` where there are several machines. Devices that would share one have
/// what tells them apart behind it, as in `cuda:0 (NVIDIA H200)`.
#[derive(Debug)]
pub struct Report {
    runs: Vec<Run>,
    latest: Run,
    baseline: Option<Run>,
    comparisons: Vec<Comparison>,
}

impl Report {
    /// Merges `runs`, and compares them with `baseline`, or else each device with its own past.
    ///
    /// It fails only if a baseline is given and cannot be compared with the runs.
    pub fn new(
        runs: Vec<Run>,
        baseline: Option<Run>,
        options: &CompareOptions,
    ) -> Result<Self, CompareError> {
        let mut runs = in_order(runs);
        if let Some(baseline) = &baseline
            && runs.len() > 1
        {
            // Its rows would stand in for those that the later runs lack.
            runs.retain(|run| run != baseline);
        }
        labels::apply(&mut runs);
        let comparisons = match &baseline {
            Some(baseline) => comparisons::with_baseline(baseline, &runs, options)?,
            None => comparisons::with_the_past(&runs, options),
        };
        Ok(Self {
            latest: merge(&runs.iter().collect::<Vec<_>>()),
            runs,
            baseline,
            comparisons,
        })
    }

    /// All devices, each with its latest rows and studies. The rest is that of the newest run.
    pub fn latest(&self) -> &Run {
        &self.latest
    }

    /// The distinct runs, oldest first.
    pub fn runs(&self) -> &[Run] {
        &self.runs
    }

    /// The runs that measured `device`, oldest first.
    pub fn history<'a>(&'a self, device: &'a str) -> impl DoubleEndedIterator<Item = &'a Run> {
        (self.runs.iter()).filter(move |run| run.device(device).is_some())
    }

    /// The model of one of its devices, and the machine that has it.
    pub(crate) fn describe(&self, device: &Device) -> String {
        let machine = self.history(&device.id).next_back().map(|run| &run.machine);
        match machine.filter(|it| !it.hostname.is_empty()) {
            Some(machine) => format!("{} on {}", device.name, machine.hostname),
            None => device.name.clone(),
        }
    }

    /// The run that a row of [`latest`](Self::latest) came from.
    pub fn source(&self, row: &Row) -> &Run {
        let holds = |run: &&Run| run.row(&row.workload, &row.device, &row.variant) == Some(row);
        self.runs.iter().rfind(holds).unwrap_or(&self.latest)
    }

    /// The run that was given as the baseline, with its own device ids.
    pub fn baseline(&self) -> Option<&Run> {
        self.baseline.as_ref()
    }

    /// What changed. The new device of each change is a label.
    pub fn comparisons(&self) -> &[Comparison] {
        &self.comparisons
    }
}

/// The distinct runs by their start. Those with equal starts stay in the order given.
fn in_order(given: Vec<Run>) -> Vec<Run> {
    let mut runs: Vec<Run> = Vec::new();
    for mut run in given {
        run.list_devices();
        let same = |known: &&mut Run| **known == run || (!run.id.is_empty() && known.id == run.id);
        // Of two copies of one run, one may have been taken before it was resumed.
        let progress = |run: &Run| {
            let times = run.results.iter().filter_map(Row::measurement);
            let samples: usize = times.map(|times| times.samples_s.len()).sum();
            (run.has_failures(), run.complete, run.results.len(), samples)
        };
        match runs.iter_mut().find(same) {
            Some(known) if progress(&run) > progress(known) => *known = run,
            Some(_) => {}
            None => runs.push(run),
        }
    }
    runs.sort_by_cached_key(Run::start);
    // Paired runs start together, so only the link tells which is the newer.
    for at in 0..runs.len() {
        let names_it = |run: &Run| run.paired_with.as_ref() == Some(&runs[at].id);
        if let Some(newer) = runs[..at].iter().position(names_it)
            && runs[at].paired_with.as_ref() != Some(&runs[newer].id)
        {
            runs[newer..=at].rotate_left(1);
        }
    }
    runs
}

/// One run with the latest of each device, row and study of `runs`, which are oldest first.
fn merge(runs: &[&Run]) -> Run {
    let Some(newest) = runs.last() else {
        return Run::default();
    };
    let mut merged = newest.without_rows();
    merged.devices.clear();
    merged.studies.clear();
    merged.method.workloads.clear();
    let mut rows: Vec<(&Run, &Row)> = Vec::new();
    let mut places = HashMap::new();
    for &run in runs {
        for device in &run.devices {
            put(&mut merged.devices, device, |known| known.id == device.id);
        }
        for study in &run.studies {
            put(&mut merged.studies, study, |known| {
                known.name == study.name && known.device == study.device
            });
        }
        (merged.method.workloads).extend_from_slice(&run.method.workloads);
        // The old side of a pair is another build, whose times must not stand in for the new one's.
        if (runs.iter()).any(|it| it.id != run.id && it.paired_with.as_ref() == Some(&run.id)) {
            continue;
        }
        for row in &run.results {
            let at = *places.entry(row.key()).or_insert(rows.len());
            match rows.get_mut(at) {
                Some(earlier) if supersedes((run, row), *earlier) => *earlier = (run, row),
                Some(_) => {}
                None => rows.push((run, row)),
            }
        }
    }
    // A study's conclusions speak of the rows of one run.
    rows.retain(|(run, row)| {
        let Some(name) = &row.tags.study else {
            return true;
        };
        let has_it = |run: &&&Run| {
            (run.studies.iter()).any(|study| study.name == *name && study.device == row.device)
        };
        let last = runs.iter().rfind(has_it);
        last.is_none_or(|last| std::ptr::eq(*last, *run) || last.start() == run.start())
    });
    merged.results = rows.into_iter().map(|(_, row)| row.clone()).collect();
    let mut seen = HashSet::new();
    (merged.method.workloads).retain(|workload| seen.insert(workload.clone()));
    merged
}

fn put<T: Clone>(list: &mut Vec<T>, item: &T, same: impl Fn(&T) -> bool) {
    match list.iter_mut().find(|known| same(known)) {
        Some(known) => known.clone_from(item),
        None => list.push(item.clone()),
    }
}

/// A failure gives way only to a row that was really run, and is known to be the later one.
fn supersedes((run, row): (&Run, &Row), (earlier_run, earlier): (&Run, &Row)) -> bool {
    let is_later = || {
        let starts = run.start().zip(earlier_run.start());
        starts.is_some_and(|(start, earlier)| start > earlier)
    };
    match row.outcome {
        _ if !earlier.has_failed() => true,
        Outcome::Skipped(_) => false,
        Outcome::Wrong { .. } => true,
        _ => is_later(),
    }
}
