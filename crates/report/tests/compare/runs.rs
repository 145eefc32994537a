//! Runs to compare.

use crosskern_report::{
    ChangeKind, Clock, CompareOptions, Comparison, Device, Measurement, Outcome, Row, Run, TUNED,
};

pub const GPU: &str = "cuda:0";

pub fn card(id: &str, identity: &str, name: &str) -> Device {
    Device {
        id: id.into(),
        backend: id.split(':').next().unwrap().into(),
        identity: identity.into(),
        name: name.into(),
        kind: "discrete-gpu".into(),
        ..Device::default()
    }
}

/// A verified result with one sample in each round.
pub fn timed(rounds_s: &[f64]) -> Outcome {
    Outcome::Ok(Measurement {
        sample_rounds: (0..rounds_s.len() as u32).collect(),
        clock: Clock::Device,
        rel_error: Some(1e-7),
        ..Measurement::from_samples(rounds_s.to_vec(), 0)
    })
}

/// Five rounds close to `time_s`.
pub fn about(time_s: f64) -> Outcome {
    timed(&[1.0, 1.002, 0.999, 1.001, 0.998].map(|factor| factor * time_s))
}

pub fn row(workload: &str, device: &str, outcome: Outcome) -> Row {
    Row {
        workload: workload.into(),
        device: device.into(),
        variant: TUNED.into(),
        tags: Default::default(),
        outcome,
        work: Default::default(),
    }
}

pub fn run_on(devices: Vec<Device>, rows: impl IntoIterator<Item = Row>) -> Run {
    Run {
        complete: true,
        devices,
        results: rows.into_iter().collect(),
        ..Run::default()
    }
}

pub fn run(rows: impl IntoIterator<Item = Row>) -> Run {
    run_on(vec![card(GPU, "a", "Card")], rows)
}

pub fn single(outcome: Outcome) -> Run {
    run([row("w", GPU, outcome)])
}

pub fn compare(old: &Run, new: &Run) -> Comparison {
    Comparison::new(old, new, &CompareOptions::default()).unwrap()
}

pub fn verdicts(comparison: &Comparison) -> Vec<ChangeKind> {
    comparison.changes.iter().map(|it| it.verdict).collect()
}

#[track_caller]
pub fn shows(comparison: &Comparison, parts: &[&str]) {
    let text = comparison.table(120);
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}
