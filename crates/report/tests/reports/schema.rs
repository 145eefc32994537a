//! The schema describes every file, and a real file stays readable.

use std::path::Path;

use crosskern_report::{Format, Outcome, Run, SkipCause, Study};
use serde_json::{Value, json};

use crate::conformance::faults;
use crate::{ok, report, row, run, wrong};

const NONE: [String; 0] = [];

fn fixture(name: &str) -> (Run, Value) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests")
        .join(name);
    let document = serde_json::from_slice(&std::fs::read(&path).unwrap());
    (Run::read(&path).unwrap(), document.unwrap())
}

/// Whether `whole` has every value of `part`. It may have more, since fields are added with time.
fn holds(whole: &Value, part: &Value) -> bool {
    match (whole, part) {
        (_, Value::Object(fields)) => fields.iter().all(|(key, it)| holds(&whole[key], it)),
        (Value::Array(ours), Value::Array(theirs)) => {
            ours.len() == theirs.len() && ours.iter().zip(theirs).all(|(a, b)| holds(a, b))
        }
        _ => whole == part,
    }
}

#[test]
fn files_of_format_1_open_whole_and_fit_the_schema() {
    for name in [
        "format-1.json",
        "format-1-h100.json",
        "format-1-run.json",
        "format-1-baseline.json",
    ] {
        let (run, document) = fixture(name);
        let written: Value = serde_json::from_str(&serde_json::to_string(&run).unwrap()).unwrap();
        assert!(holds(&written, &document), "{name} lost a value");
        assert_eq!(faults(&document), NONE);
        assert_eq!(faults(&written), NONE);
    }
}

#[test]
fn a_run_of_a_real_gpu_renders_in_each_format() {
    let (run, _) = fixture("format-1-h100.json");
    let card = run.device("cuda:0").unwrap().name.clone();
    let report = report([run]);
    for format in Format::ALL {
        let text = report.render(format);
        assert!(
            text.contains(&card) && text.contains("matmul"),
            "{format:?}"
        );
    }
}

#[test]
fn fields_that_are_written_only_at_times_are_in_the_schema() {
    let text = || Some(String::from("text"));
    let (mut rare, _) = fixture("format-1-h100.json");
    (rare.id, rare.paired_with) = ("new".into(), text());
    rare.resume = Some(json!({"state": 1}));
    rare.method.traced = true;
    rare.method.environment.insert("NAME".into(), "1".into());
    rare.drivers[0].unavailable = text();
    rare.studies.push(Study::default());
    let device = &mut rare.devices[0];
    (device.has_namesake, device.ceilings.reason) = (true, text());
    device.peers.push(Default::default());
    device.peers[0].unavailable = text();
    let mut tagged = ok("a", 1.0);
    tagged.tags = crosskern_report::Tags {
        id: text(),
        family: text(),
        study: text(),
        threshold: Some(0.1),
        kernel: Some("mm.toml".into()),
    };
    if let Outcome::Ok(times) = &mut tagged.outcome {
        times.phases.allocation_s = Some(1.0);
        times.races_not_checked = text();
    }
    let reason = String::new;
    let others = [
        Outcome::skipped(SkipCause::TimeCap, reason()),
        Outcome::Error { reason: reason() },
        Outcome::Timeout { reason: reason() },
    ];
    rare.results.extend([tagged, wrong("b")]);
    rare.results.extend(others.map(|it| row(it.status(), it)));
    assert_eq!(faults(&json!(rare)), NONE);
}

#[test]
fn the_words_of_a_skipped_row_count_only_where_it_states_no_cause() {
    for (cause, reason, expected) in [
        (json!(null), "over the time cap of 6 s", SkipCause::TimeCap),
        (json!(null), "f64 is unsupported", SkipCause::Other),
        (json!("time-cap"), "too slow", SkipCause::TimeCap),
        (
            json!("watchdog"),
            "within the time cap",
            SkipCause::Watchdog,
        ),
        (json!("a later one"), "time cap", SkipCause::Other),
    ] {
        let mut stored = json!({"status": "skipped", "reason": reason});
        if !cause.is_null() {
            stored["skipped_for"] = cause;
        }
        let read: Outcome = serde_json::from_value(stored).unwrap();
        assert_eq!(read, Outcome::skipped(expected, reason));
        assert_eq!(
            serde_json::from_value::<Outcome>(json!(read)).unwrap(),
            read
        );
    }
}

#[test]
fn the_schema_refuses_what_the_format_forbids() {
    for (at, key, value) in [
        (0, "samples_s", json!([])),
        (0, "median_s", json!(0.0)),
        (0, "status", json!("fine")),
        (0, "undescribed", json!(1)),
        (1, "median_s", json!(1.0)),
        (1, "status", json!("ok")),
    ] {
        let mut document = json!(run("m", 1, [ok("a", 1.0), wrong("b")]));
        document["results"][at][key] = value;
        assert_ne!(faults(&document), NONE, "{key}");
    }
}
