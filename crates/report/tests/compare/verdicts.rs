//! Each verdict, what fails, and the table.

use crosskern_report::ChangeKind::*;
use crosskern_report::{CompareError, CompareOptions, Comparison, Measurement, Outcome, Run};

use crate::runs::*;

fn edited(mut outcome: Outcome, edit: impl FnOnce(&mut Measurement)) -> Run {
    if let Outcome::Ok(measurement) = &mut outcome {
        edit(measurement);
    }
    single(outcome)
}

fn with_status(status: &str) -> Option<Outcome> {
    let reason = "why".to_owned();
    match status {
        "ok" => Some(about(1.0)),
        "wrong" => Some(Outcome::Wrong { reason }),
        "error" => Some(Outcome::Error { reason }),
        "timeout" => Some(Outcome::Timeout { reason }),
        "skipped" => Some(Outcome::skipped(crosskern_report::SkipCause::Other, reason)),
        _ => None,
    }
}

#[test]
fn the_interval_decides_against_the_threshold() {
    let cases = [
        (0.9, Faster),
        (0.952, Inconclusive),
        (1.0, Same),
        (1.03, Same),
        (1.052, Inconclusive),
        (1.1, Slower),
    ];
    for (ratio, verdict) in cases {
        let comparison = compare(&single(about(1e-3)), &single(about(ratio * 1e-3)));
        let change = &comparison.changes[0];
        let (low, high) = change.interval.unwrap();
        assert_eq!(change.verdict, verdict, "{change:?}");
        assert!((change.ratio.unwrap() - ratio).abs() < 1e-9 && low < ratio && ratio < high);
        assert_eq!(comparison.fails(), verdict == Slower);
        assert_eq!(change.is_open(), ratio == 1.052);
    }
}

#[test]
fn every_pair_of_statuses_has_its_verdict() {
    let statuses = ["ok", "wrong", "error", "timeout", "skipped", "absent"];
    let with = |status| {
        let subject = with_status(status).map(|outcome| row("w", GPU, outcome));
        run(subject.into_iter().chain([row("other", GPU, about(1.0))]))
    };
    for (old, new) in statuses.iter().flat_map(|a| statuses.map(|b| (*a, b))) {
        let expected = match (old, new) {
            ("ok", "ok") => Some(Same),
            (_, "ok") => Some(New),
            (_, "wrong") => Some(NowWrong),
            ("skipped" | "absent", "skipped" | "absent") => None,
            _ => Some(Missing),
        };
        let comparison = compare(&with(old), &with(new));
        let change = comparison.changes.iter().find(|it| it.workload == "w");
        assert_eq!(change.map(|it| it.verdict), expected, "{old} -> {new}");
        let fails = matches!(expected, Some(NowWrong | Missing));
        assert_eq!(comparison.fails(), fails, "{old} -> {new}");
    }
}

#[test]
fn an_empty_comparison_is_an_error() {
    let skipped = single(with_status("skipped").unwrap());
    let good = single(about(1.0));
    let other_work = run([row("x", GPU, about(1.0))]);
    let other_card = run_on(vec![card(GPU, "b", "Other")], [row("w", GPU, about(1.0))]);
    let cases = [
        (&run([]), &good),
        (&good, &run([])),
        (&skipped, &skipped),
        (&skipped, &good),
        (&good, &other_work),
        (&good, &other_card),
    ];
    for (old, new) in cases {
        let result = Comparison::new(old, new, &CompareOptions::default());
        assert!(matches!(result, Err(CompareError::Empty(_))), "{result:?}");
    }
}

#[test]
fn impossible_numbers_are_errors() {
    let faults: [fn(&mut Measurement); 3] = [
        |it| it.samples_s[0] = -1.0,
        |it| it.rel_error = Some(f64::NAN),
        |it| it.sample_rounds.truncate(2),
    ];
    for fault in faults {
        let new = edited(about(1.0), fault);
        let result = Comparison::new(&single(about(1.0)), &new, &CompareOptions::default());
        assert!(matches!(result, Err(CompareError::Row { .. })));
    }
    let zero = compare(&single(about(1.0)), &single(about(0.0)));
    assert_eq!(verdicts(&zero), [Inconclusive]);
}

#[test]
fn accuracy_is_lost_only_beyond_the_scatter_of_seeds() {
    let with = |time, error| edited(about(time), |it| it.rel_error = Some(error));
    let cases = [
        (1e-7, 3e-7, Same),
        (0.0, 1e-7, Same),
        (1e-7, 1e-6, LessAccurate),
    ];
    for (old, new, verdict) in cases {
        let comparison = compare(&with(1.0, old), &with(1.0, new));
        assert_eq!(verdicts(&comparison), [verdict]);
        assert!(!comparison.fails());
    }
    let options = CompareOptions {
        fail_on: vec![LessAccurate],
        ..CompareOptions::default()
    };
    let both = Comparison::new(&with(1.0, 1e-7), &with(2.0, 1e-5), &options).unwrap();
    assert_eq!(verdicts(&both), [Slower]);
    assert!(both.fails());
}

#[test]
fn a_rows_threshold_yields_to_the_option() {
    let mut lenient = row("w", GPU, about(1.1));
    lenient.tags.threshold = Some(0.2);
    let (old, new) = (single(about(1.0)), run([lenient]));
    assert_eq!(verdicts(&compare(&old, &new)), [Same]);
    let options = CompareOptions {
        threshold: Some(0.05),
        ..CompareOptions::default()
    };
    assert!(Comparison::new(&old, &new, &options).unwrap().fails());
}

#[test]
fn one_round_catches_a_gross_slowdown_and_says_what_it_assumes() {
    let minimal = |time| {
        let mut run = single(Outcome::Ok(Measurement {
            sample_rounds: Vec::new(),
            ..Measurement::from_samples(vec![time, time * 1.001, time * 0.999], 0)
        }));
        run.devices.clear();
        run
    };
    let gross = compare(&minimal(1.0), &minimal(1.5));
    assert_eq!(verdicts(&gross), [Slower]);
    shows(&gross, &["assumed, not measured"]);
    let slight = compare(&minimal(1.0), &minimal(1.12));
    assert_eq!(verdicts(&slight), [Inconclusive]);
}

#[test]
fn the_table_leads_with_failures_and_folds_the_rest() {
    let with = |last| {
        let steady = (0..50).map(|at| row(&format!("w{at}"), GPU, about(1.0)));
        run(steady.chain([row("bad\x1b[2J\nname", GPU, about(last))]))
    };
    let comparison = compare(&with(1.0), &with(2.0));
    let text = comparison.table(120);
    assert!(text.lines().nth(1).unwrap().starts_with("FAIL slower"));
    assert!(text.lines().count() < 20 && !text.contains('\x1b'));
    shows(&comparison, &["38 more same", "1 slower, 50 same"]);
    shows(&comparison, &["FAILED on 1 of 51 rows"]);
    assert!(!comparison.table(40).contains("2.00 s") && text.contains("2.00 s"));
}
