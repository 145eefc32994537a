//! Which devices and rows are held against each other, and what is said of them.

use crosskern_report::ChangeKind::*;
use crosskern_report::{Cache, CompareOptions, Comparison, Row, Run, Study};

use crate::runs::*;

/// Cards of one model, each with its identity and its time.
fn cards(cards: &[(&str, f64)]) -> Run {
    let ids = (0..cards.len()).map(|index| format!("cuda:{index}"));
    let each = ids
        .zip(cards)
        .map(|(id, &(identity, time))| (card(&id, identity, "Card"), row("w", &id, about(time))));
    let (devices, rows): (_, Vec<_>) = each.unzip();
    run_on(devices, rows)
}

#[test]
fn identity_outranks_the_index() {
    let old = cards(&[("a", 1.0), ("b", 2.0)]);
    let swapped = compare(&old, &cards(&[("b", 2.0), ("a", 1.0)]));
    assert_eq!(verdicts(&swapped), [Same, Same]);
    shows(&swapped, &["cuda:0 (Card) was cuda:1"]);

    let gone = compare(&old, &cards(&[("b", 2.0)]));
    assert_eq!(verdicts(&gone), [Missing, Same]);
    shows(&gone, &["cuda:0 (Card) is not in the new run"]);

    let twins = cards(&[("Card", 1.0), ("Card", 2.0)]);
    assert_eq!(verdicts(&compare(&twins, &twins)), [Same, Same]);
}

#[test]
fn another_card_of_the_model_is_matched_and_all_changes_are_stated() {
    let (old, mut new) = (cards(&[("a", 1.0)]), cards(&[("z", 1.1)]));
    new.devices[0].driver = "600".into();
    new.machine.hostname = "runner".into();
    new.method.cache = Cache::Hot;
    new.method.environment.insert("THREADS".into(), "2".into());
    new.complete = false;
    let comparison = compare(&old, &new);
    assert_eq!(verdicts(&comparison), [Slower]);
    let stated = [
        "matched by its model",
        "driver (none) -> 600",
        "host (none) -> runner",
        "caches cold -> hot",
        "THREADS (none) -> 2",
        "new run is incomplete",
    ];
    shows(&comparison, &stated);
}

#[test]
fn peers_count_unless_they_are_ignored_or_belong_to_another_device() {
    let mut both = cards(&[("a", 1.0), ("b", 2.0)]);
    let without = both.clone();
    both.record(Row {
        variant: "peer:cublas".into(),
        ..row("w", GPU, about(1.0))
    });
    assert_eq!(verdicts(&compare(&both, &without)), [Missing, Same, Same]);
    let mut options = CompareOptions {
        ignore_peers: true,
        ..CompareOptions::default()
    };
    assert!(!Comparison::new(&both, &without, &options).unwrap().fails());

    options.ignore_peers = false;
    options.devices = Some(("cuda:0".into(), "CUDA:1".into()));
    let chosen = Comparison::new(&both, &both, &options).unwrap();
    assert_eq!(verdicts(&chosen), [Slower]);
    options.devices = Some(("cuda:card".into(), "cuda:1".into()));
    let ambiguous = Comparison::new(&both, &both, &options).unwrap_err();
    assert!(ambiguous.to_string().contains("cuda:1 (Card)"));
}

#[test]
fn a_study_that_chose_other_sizes_loses_no_row() {
    let study = |sizes: &[usize], variants: &[&str]| {
        let mut run = run([]);
        for size in sizes {
            for &variant in variants {
                let mut row = row(&format!("loop/f32/{size}"), GPU, about(*size as f64));
                (row.variant, row.tags.study) = (variant.into(), Some("loop".into()));
                run.record(row);
            }
        }
        run.studies.push(Study {
            name: "loop".into(),
            device: GPU.into(),
            sizes: sizes.into(),
            ..Study::default()
        });
        run
    };
    let old = study(&[10, 100, 1000], &["a"]);
    let resized = compare(&old, &study(&[10, 70], &["a"]));
    assert_eq!(verdicts(&resized), [Inconclusive, Same]);
    assert_eq!(resized.changes[0].ratio, None);
    let dropped = compare(&study(&[10], &["a", "b"]), &study(&[20], &["a"]));
    assert_eq!(verdicts(&dropped), [Missing, Inconclusive]);
}
