//! Which rows a report shows, and which runs it compares.

use crosskern_report::{ChangeKind, CompareOptions, Outcome, Report, Run};

use crate::{ok, report, row, run, wrong};

fn verdicts(report: &Report) -> Vec<(&str, &str, ChangeKind)> {
    let changes = report.comparisons().iter().flat_map(|it| &it.changes);
    let mut all: Vec<_> = (changes.map(|it| (it.device(), &*it.workload, it.verdict))).collect();
    all.sort();
    all
}

fn statuses(report: &Report) -> Vec<(&str, &str, &str)> {
    let rows = report.latest().results.iter();
    (rows.map(|it| (&*it.device, &*it.workload, it.outcome.status()))).collect()
}

fn on_index(mut run: Run, id: &str) -> Run {
    run.devices[0].id = id.into();
    (run.results.iter_mut()).for_each(|row| row.device = id.into());
    run
}

#[test]
fn machines_with_one_model_stay_apart_and_a_repeated_file_counts_once() {
    let (left, right) = (run("l", 1, [wrong("a")]), run("r", 2, [ok("a", 1.0)]));
    let report = report([left.clone(), right, left]);
    assert_eq!(report.runs().len(), 2);
    let expected = [("cuda:0@l", "a", "wrong"), ("cuda:0@r", "a", "ok")];
    assert_eq!(statuses(&report), expected);
    assert_eq!(verdicts(&report), []);
}

#[test]
fn a_device_is_followed_by_its_identity_and_not_its_index() {
    let mut other = run("m", 1, [ok("a", 9.0)]);
    other.devices[0].identity = "Another".into();
    let moved = on_index(run("m", 2, [ok("a", 1.0)]), "cuda:1");
    let report = report([run("m", 3, [ok("a", 2.0)]), other, moved]);
    let own = "cuda:0 (Card 0000:3b)";
    assert_eq!(report.history(own).count(), 2);
    assert_eq!(report.history("cuda:0 (Another)").count(), 1);
    assert_eq!(verdicts(&report), [(own, "a", ChangeKind::Slower)]);
}

#[test]
fn only_rows_that_the_latest_run_asked_for_can_be_missing() {
    let old = run("m", 1, [ok("a", 1.0), ok("b", 1.0), ok("c", 1.0)]);
    let mut new = run("m", 2, [ok("a", 1.0)]);
    new.method.workloads.push("b".into());
    let report = report([new, old]);
    let expected = [
        ("cuda:0", "a", ChangeKind::Same),
        ("cuda:0", "b", ChangeKind::Missing),
    ];
    assert_eq!(verdicts(&report), expected);
    let started = |at: usize| &report.source(&report.latest().results[at]).started[..10];
    assert_eq!([started(0), started(2)], ["2026-01-02", "2026-01-01"]);
}

#[test]
fn a_wrong_row_gives_way_only_to_one_that_was_run_later() {
    let skipped = row(
        "a",
        Outcome::skipped(crosskern_report::SkipCause::TimeCap, "too slow"),
    );
    for (day, other, status) in [
        (1, ok("a", 1.0), "wrong"),
        (2, ok("a", 1.0), "wrong"),
        (3, skipped, "wrong"),
        (3, ok("a", 1.0), "ok"),
    ] {
        let mut runs = [run("m", 2, [wrong("a")]), run("m", day, [other])];
        for _ in 0..2 {
            assert_eq!(statuses(&report(runs.clone())), [("cuda:0", "a", status)]);
            runs.reverse();
        }
    }
}

#[test]
fn runs_are_ordered_by_the_instant_of_their_start() {
    let starts = [
        "2026-01-02T05:00:00+05:30",
        "2026-01-01 23:45:00.5Z",
        "2026-01-01T19:00:00-0500",
    ];
    let runs = [2, 0, 1].map(|at| Run {
        started: starts[at].into(),
        ..run("m", 1, [ok("a", 1.0)])
    });
    assert!(report(runs).runs().iter().map(|it| &it.started).eq(starts));
}

#[test]
fn a_paired_run_is_held_against_its_pair_in_either_order() {
    let (mut old, mut new) = (run("m", 3, [ok("a", 1.0)]), run("m", 1, [ok("a", 2.0)]));
    (old.id, new.id, new.paired_with) = ("old".into(), "new".into(), Some("old".into()));
    let between = run("m", 2, [ok("a", 2.0)]);
    let report = report([new, between, old]);
    assert_eq!(verdicts(&report), [("cuda:0", "a", ChangeKind::Slower)]);
}

#[test]
fn a_baseline_meets_all_files_of_its_machine_and_hides_no_missing_row() {
    let old = run("m", 1, [ok("a", 1.0), ok("b", 1.0), ok("c", 1.0)]);
    let runs = vec![
        old.clone(),
        run("m", 2, [ok("a", 1.0)]),
        run("m", 3, [ok("b", 0.5)]),
        run("n", 3, [ok("b", 9.0)]),
    ];
    let report = Report::new(runs, Some(old), &CompareOptions::default()).unwrap();
    let found: Vec<_> = verdicts(&report).iter().map(|it| it.2).collect();
    assert_eq!(
        found,
        [ChangeKind::Same, ChangeKind::Faster, ChangeKind::Missing]
    );
}

#[test]
fn the_old_side_of_a_pair_lends_no_time_to_the_new() {
    let mut old = run("m", 1, [ok("a", 1.0), ok("b", 1.0)]);
    let mut new = run("m", 1, [ok("a", 1.0)]);
    (old.id, new.id, new.paired_with) = ("old".into(), "new".into(), Some("old".into()));
    new.complete = false;
    assert_eq!(statuses(&report([old, new])), [("cuda:0", "a", "ok")]);
}
