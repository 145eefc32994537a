//! What a run must satisfy beyond the types of its fields.

use std::collections::HashSet;

use crate::{Measurement, Row, Run};

/// The first thing about `run` that no measurement can have given.
pub fn check(run: &Run) -> Result<(), String> {
    if run.format == 0 {
        return Err("there is no format 0; the first is 1".into());
    }
    if !run.started.is_empty() && run.start().is_none() {
        return Err(format!(
            "`started` is {:?}, which is no time like 2026-01-31T23:59:00Z",
            run.started
        ));
    }
    let mut ids = HashSet::new();
    if let Some(device) = run.devices.iter().find(|device| !ids.insert(&device.id)) {
        return Err(format!("the device {:?} is listed twice", device.id));
    }
    let mut keys = HashSet::new();
    for (at, row) in run.results.iter().enumerate() {
        let fault = match keys.insert(row.key()) {
            true => fault_of(row),
            false => Some("is a duplicate of an earlier row".into()),
        };
        if let Some(fault) = fault {
            let (workload, device, variant) = row.key();
            return Err(format!(
                "results[{at}] ({workload:?} on {device:?}, variant {variant:?}) {fault}"
            ));
        }
    }
    Ok(())
}

fn fault_of(row: &Row) -> Option<String> {
    if let Some(threshold) = row.tags.threshold.filter(|&share| share < 0.0) {
        return Some(format!("has the negative `threshold` {threshold}"));
    }
    let Measurement {
        median_s,
        samples_s,
        sample_rounds,
        rel_error,
        ..
    } = row.measurement()?;
    let (samples, rounds) = (samples_s.len(), sample_rounds.len());
    Some(if samples == 0 {
        "is ok, but its `samples_s` is empty".into()
    } else if let Some(time) = samples_s.iter().find(|&&time| time <= 0.0) {
        format!("has {time} in `samples_s`; times are positive")
    } else if *median_s <= 0.0 {
        format!("has the `median_s` {median_s}; times are positive")
    } else if rounds != 0 && rounds != samples {
        format!("has {samples} `samples_s` but {rounds} `sample_rounds`")
    } else if let Some(rel_error) = rel_error.filter(|&it| it < 0.0) {
        format!("has the negative `rel_error` {rel_error}")
    } else {
        return None;
    })
}
