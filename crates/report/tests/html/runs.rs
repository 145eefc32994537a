//! Runs to make reports of.

use crosskern_report::{
    Ceilings, CompareOptions, Device, Format, Measurement, Outcome, Peer, Report, Row, Run, Study,
    Tags, Work,
};

/// Leaves an element, an attribute in either quotes, and SVG's title, if anything can.
pub const HOSTILE: &str = r#""'></title></svg></script><img class=planted src=planted.png>"#;

pub fn html(runs: Vec<Run>) -> String {
    let report = Report::new(runs, None, &CompareOptions::default());
    report.unwrap().render(Format::Html)
}

pub fn device(id: &str) -> Device {
    Device {
        id: id.into(),
        backend: "cuda".into(),
        identity: id.into(),
        name: format!("Card {id}"),
        ceilings: Ceilings {
            bytes_per_s: Some(1e12),
            flops_per_s: [("bf16".into(), 4e14), ("f32".into(), 5e13)].into(),
            widened: Vec::new(),
            reason: None,
        },
        ..Device::default()
    }
}

/// A matmul of `n` cubed that takes about `time` seconds in each of five rounds.
pub fn row(n: usize, device: &str, variant: &str, time: f64) -> Row {
    let samples = [0.999, 1.0, 1.0, 1.0, 1.001].map(|share| share * time);
    let side = n as f64;
    Row {
        workload: format!("matmul/bf16/{n}x{n}x{n}"),
        device: device.into(),
        variant: variant.into(),
        tags: Tags::default(),
        outcome: Outcome::Ok(Measurement {
            sample_rounds: (0..5).collect(),
            rel_error: Some(0.0),
            ..Measurement::from_samples(samples.into(), 0)
        }),
        work: Work {
            flops: 2.0 * side.powi(3),
            bytes: 6.0 * side.powi(2),
            ..Work::default()
        },
    }
}

pub fn run(day: u32, devices: Vec<Device>, rows: Vec<Row>) -> Run {
    Run {
        started: format!("2026-01-{day:02}T00:00:00Z"),
        complete: true,
        devices,
        results: rows.into(),
        ..Run::default()
    }
}

/// Two runs that fill every section, with `name` wherever a user or a driver names something.
pub fn named(name: &str) -> Vec<Run> {
    let text = || name.to_owned();
    let peer = format!("peer:{name}");
    let one_day = |day: u32| {
        let mut card = device(name);
        card.driver = format!("{name} {day}");
        card.ceilings.flops_per_s.insert(text(), 1e13);
        card.peers.push(Peer {
            variant: peer.clone(),
            name: text(),
            ..Peer::default()
        });
        let variants = ["tuned", &peer, name, "failed", "studied"];
        let mut rows = variants.map(|variant| row(64, name, variant, f64::from(day) * 1e-3));
        for row in &mut rows {
            row.workload = format!("{name}/{name}/{name}");
            (row.tags.id, row.tags.family) = (Some(text()), Some(text()));
            if let Outcome::Ok(times) = &mut row.outcome {
                times.configuration = text();
            }
        }
        rows[2].workload.push('2');
        rows[3].outcome = Outcome::Wrong { reason: text() };
        rows[4].tags.study = Some(text());
        let mut run = run(day, vec![card], rows.into());
        (run.machine.hostname, run.revision) = (text(), Some(text()));
        run.studies.push(Study {
            name: text(),
            device: text(),
            setting: text(),
            conclusions: vec![text()],
            ..Study::default()
        });
        run
    };
    vec![one_day(1), one_day(2)]
}

/// Four rows for each of `workloads`: ours and a peer's on two devices.
pub fn large(workloads: usize) -> Run {
    let ids = ["cuda:0", "cuda:1"];
    let of_size = |n: usize| {
        let both = move |id| ["tuned", "peer:other"].map(|it| row(n, id, it, n as f64 * 1e-6));
        ids.into_iter().flat_map(both)
    };
    let rows = (1..=workloads).flat_map(of_size).collect();
    run(1, ids.map(device).into(), rows)
}
