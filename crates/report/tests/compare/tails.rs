//! Slowdowns of only some samples or some rounds.

use crosskern_report::ChangeKind::{self, *};
use crosskern_report::{CompareOptions, Comparison, Measurement, Outcome, Run};

use crate::runs::*;

/// A row on the host's clock, whose sample `at` of `round` takes `factor(round, at)` milliseconds.
fn series(rounds: u32, samples: usize, factor: impl Fn(u32, usize) -> f64) -> Run {
    let mut run = run([]);
    for round in 0..rounds {
        let time = |at| 1e-3 * factor(round, at) * (1.0 + 1e-3 * (at % 3) as f64);
        let times = Measurement::from_samples((0..samples).map(time).collect(), round);
        run.record(row("w", GPU, Outcome::Ok(times)));
    }
    run
}

fn steady(rounds: u32) -> Run {
    series(rounds, 12, |_, _| 1.0)
}

/// Every `period`-th sample is slow.
fn slow_samples(rounds: u32, period: usize, factor: f64) -> Run {
    series(
        rounds,
        12,
        |_, at| if at % period == 0 { factor } else { 1.0 },
    )
}

/// The first `slow` rounds are slow throughout.
fn slow_rounds(rounds: u32, slow: u32, factor: f64) -> Run {
    series(
        rounds,
        12,
        |round, _| if round < slow { factor } else { 1.0 },
    )
}

/// Holds whether or not the runs alternated.
#[track_caller]
fn assert_verdict(mut old: Run, mut new: Run, verdict: ChangeKind) {
    old.id = "old".into();
    for paired_with in [None, Some("old".into())] {
        new.paired_with = paired_with;
        let comparison = compare(&old, &new);
        let change = &comparison.changes[0];
        assert_eq!(change.verdict, verdict, "{change:?}");
        assert_eq!(comparison.fails(), verdict == Slower);
        let (low, high) = change.interval.unwrap();
        assert!((low..=high).contains(&change.ratio.unwrap()), "{change:?}");
    }
}

#[test]
fn slow_samples_count_by_the_time_that_they_take() {
    for rounds in [1, 2, 3, 10] {
        for (period, factor) in [(2, 100.0), (2, 10.0), (3, 100.0), (4, 100.0)] {
            assert_verdict(steady(rounds), slow_samples(rounds, period, factor), Slower);
        }
    }
    assert_verdict(steady(10), slow_samples(10, 12, 100.0), Slower);
    assert_verdict(steady(10), slow_samples(10, 4, 2.0), Inconclusive);
    assert_verdict(slow_samples(10, 2, 100.0), steady(10), Faster);
    let comparison = compare(&steady(10), &slow_samples(10, 2, 100.0));
    assert!((comparison.changes[0].ratio.unwrap() - 50.5).abs() < 0.1);
    shows(&comparison, &["some samples are far slower"]);
}

#[test]
fn a_gross_round_fails_and_a_doubtful_one_is_never_the_same() {
    for (rounds, slow) in [(1, 1), (2, 1), (3, 1), (10, 1), (10, 2), (10, 5), (30, 1)] {
        for factor in [5.0, 10.0, 1000.0] {
            assert_verdict(steady(rounds), slow_rounds(rounds, slow, factor), Slower);
        }
    }
    assert_verdict(steady(10), slow_rounds(10, 2, 3.0), Inconclusive);
    assert_verdict(steady(10), slow_rounds(10, 3, 3.0), Slower);
    assert_verdict(steady(10), slow_rounds(10, 5, 3.0), Slower);
    assert_verdict(steady(10), slow_rounds(10, 1, 1.7), Same);
    let scattered = series(3, 12, |round, _| [5.0, 50.0, 500.0][round as usize]);
    assert_verdict(steady(3), scattered, Slower);
    let comparison = compare(&steady(10), &slow_rounds(10, 2, 10.0));
    shows(
        &comparison,
        &["2 of 10 rounds took up to 10.0 times", "2.800"],
    );
    assert!(!comparison.table(120).contains("neither shown"));
}

#[test]
fn a_few_slow_samples_in_every_round_or_many_in_a_few_rounds_fail() {
    assert_verdict(steady(5), slow_samples(5, 12, 1000.0), Slower);
    let one_of_five = series(3, 5, |_, at| if at == 2 { 100.0 } else { 1.0 });
    assert_verdict(steady(3), one_of_five, Slower);
    for (rounds, slow) in [(3, 2), (10, 4)] {
        let partly = series(
            rounds,
            12,
            |round, at| if round < slow && at < 5 { 100.0 } else { 1.0 },
        );
        assert_verdict(steady(rounds), partly, Slower);
    }
    assert_verdict(slow_rounds(10, 1, 4.0), slow_rounds(10, 4, 10.0), Slower);
}

#[test]
fn a_stall_of_another_row_excuses_one_slow_round_and_not_two() {
    let beside = |mut run: Run, other: Run| {
        for mut row in other.results.iter().cloned() {
            row.workload = "x".into();
            run.record(row);
        }
        run
    };
    for (slow, fails) in [(1, false), (2, true)] {
        let old = beside(steady(10), slow_rounds(10, 1, 3.5));
        let new = beside(slow_rounds(10, slow, 10.0), steady(10));
        assert_eq!(compare(&old, &new).fails(), fails);
    }
}

#[test]
fn what_the_machine_does_to_both_runs_or_to_one_sample_passes() {
    assert_verdict(slow_rounds(10, 1, 8.0), slow_rounds(10, 2, 10.0), Same);
    let interrupted = |rounds, samples| {
        series(rounds, samples, |round, at| {
            if round == 0 && at == 3 { 1e3 } else { 1.0 }
        })
    };
    assert_verdict(steady(10), interrupted(10, 100), Same);
    for rounds in [1, 3, 10] {
        assert!(!compare(&steady(rounds), &interrupted(rounds, 5)).fails());
        let stalling = slow_samples(rounds, 2, 100.0);
        assert!(!compare(&stalling, &stalling).fails());
    }
    // The old run's stall in one row shows that this device stalls.
    let (mut old, mut new) = (steady(10), slow_rounds(10, 1, 10.0));
    for (run, mut other) in [(&mut old, slow_rounds(10, 1, 6.0)), (&mut new, steady(10))] {
        other.results[0].workload = "other".into();
        run.results.append(&mut other.results);
    }
    assert_eq!(verdicts(&compare(&old, &new)), [Inconclusive, Same]);
}

#[test]
fn a_threshold_above_the_slowdown_allows_it() {
    let options = CompareOptions {
        threshold: Some(19.0),
        ..CompareOptions::default()
    };
    for new in [slow_samples(10, 2, 10.0), slow_rounds(10, 2, 10.0)] {
        assert_eq!(
            verdicts(&Comparison::new(&steady(10), &new, &options).unwrap()),
            [Same]
        );
    }
}
