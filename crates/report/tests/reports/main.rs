//! Run files as reports: their schema, their merging and the exports.

mod conformance;
mod exports;
mod markdown;
mod merging;
mod schema;
mod tools;

use crosskern_report::{CompareOptions, Device, Measurement, Outcome, Report, Row, Run, TUNED};

/// A row of `cuda:0` with five rounds close to `time_s`.
fn ok(workload: &str, time_s: f64) -> Row {
    let samples = (0..15).map(|at| time_s * (1.0 + 1e-4 * f64::from(at - 7)));
    let mut times = Measurement::from_samples(samples.collect(), 0);
    times.sample_rounds = (0..15).map(|at| at / 3).collect();
    times.rel_error = Some(0.0);
    row(workload, Outcome::Ok(times))
}

fn wrong(workload: &str) -> Row {
    let reason = "element 7 is 3, not 4".into();
    row(workload, Outcome::Wrong { reason })
}

fn row(workload: &str, outcome: Outcome) -> Row {
    Row {
        workload: workload.into(),
        device: "cuda:0".into(),
        variant: TUNED.into(),
        tags: Default::default(),
        outcome,
        work: Default::default(),
    }
}

/// A finished run of one card, which asked for just its rows.
fn run(host: &str, day: u32, rows: impl IntoIterator<Item = Row>) -> Run {
    let mut run = Run {
        started: format!("2026-01-{day:02}T00:00:00Z"),
        complete: true,
        devices: vec![Device {
            id: "cuda:0".into(),
            backend: "cuda".into(),
            identity: "Card 0000:3b:00.0".into(),
            name: "Card".into(),
            ..Device::default()
        }],
        results: rows.into_iter().collect(),
        ..Run::default()
    };
    run.machine.hostname = host.into();
    run.method.workloads = run.results.iter().map(|it| it.workload.clone()).collect();
    run
}

fn report(runs: impl Into<Vec<Run>>) -> Report {
    Report::new(runs.into(), None, &CompareOptions::default()).unwrap()
}
