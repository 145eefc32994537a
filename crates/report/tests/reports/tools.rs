//! The files of other benchmark tools. The tools wrote those in `tools/`, of benchmarks whose times are known.

use std::fs;
use std::path::{Path, PathBuf};

use crosskern_report::{
    Cache, Clock, CompareOptions, Comparison, Format, Measurement, Row, Run, table,
};

use crate::report;

const FILES: [&str; 4] = [
    "google.json",
    "hyperfine.json",
    "pytest.json",
    "nvbench.json",
];

fn path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/reports/tools")
        .join(name)
}

fn read(name: &str) -> Run {
    Run::read(&path(name)).unwrap()
}

fn statuses(run: &Run) -> Vec<(&str, &str)> {
    run.results
        .iter()
        .map(|it| (&*it.workload, it.outcome.status()))
        .collect()
}

/// A sleep is never shorter than asked for, and a mistaken unit would be far longer.
#[track_caller]
fn slept(row: &Row, seconds: f64, samples: usize) -> &Measurement {
    let times = row.measurement().unwrap();
    assert!(
        (0.999..4.0).contains(&(times.median_s / seconds)),
        "{row:?}"
    );
    assert_eq!(times.samples_s.len(), samples);
    times
}

#[test]
fn google_benchmark_gives_repetitions_and_no_aggregates_or_fits() {
    let run = read("google.json");
    let expected = [
        ("nap/2/iterations:3/repeats:2", "ok"),
        ("nap/4/iterations:3/repeats:2", "ok"),
        ("manual/iterations:4/repeats:3/manual_time", "ok"),
        ("broken", "error"),
        ("left_out", "skipped"),
    ];
    assert_eq!(statuses(&run), expected);
    slept(&run.results[1], 4e-3, 2);
    slept(&run.results[2], 250e-6, 1);
    assert_eq!(
        [run.results[1].work.bytes, run.results[2].work.items].map(f64::round),
        [4096.0, 100.0]
    );
    assert_eq!(run.results[3].outcome.reason(), Some("no such card"));
}

#[test]
fn hyperfine_gives_no_time_for_a_command_that_failed() {
    let run = read("hyperfine.json");
    assert_eq!(
        statuses(&run),
        [
            ("named \"nap\"", "ok"),
            ("sleep 0.04", "ok"),
            ("false", "error")
        ]
    );
    slept(&run.results[1], 0.04, 3);
}

#[test]
fn pytest_benchmark_and_criterion_give_the_time_of_one_iteration() {
    let run = read("pytest.json");
    assert_eq!(
        statuses(&run),
        [
            ("test_naps.py::test_nap[2]", "ok"),
            ("test_naps.py::test_nap[4]", "ok")
        ]
    );
    slept(&run.results[1], 4e-3, 3);
    let run = read("criterion");
    assert_eq!(statuses(&run), [("naps/a/b/250", "ok")]);
    assert!((slept(&run.results[0], 250e-6, 10).median_s - 250e-6).abs() < 1e-12);
    assert_eq!(run.results[0].work.bytes, 4096.0);
}

#[test]
fn nvbench_gives_cold_and_batch_rows_on_the_cards_clock() {
    let run = read("nvbench.json");
    let negate = "negate/Elements=16777216";
    assert_eq!(
        statuses(&run),
        [
            ("negate/Elements=0", "skipped"),
            (negate, "ok"),
            (negate, "ok"),
            ("broken", "error")
        ]
    );
    // 128 MiB take this long at 3.4 TB/s.
    let [cold, batch] = [1, 2].map(|at| slept(&run.results[at], 30e-6, 1));
    assert_eq!(
        (cold.clock, cold.cache, batch.cache),
        (Clock::Device, Cache::Cold, Cache::Hot)
    );
    assert!((run.results[1].work.bytes / f64::from(1 << 27) - 1.0).abs() < 1e-6);
    assert_eq!(
        (&*run.results[1].device, &*run.devices[0].name),
        ("cuda:0", "NVIDIA H100 80GB HBM3")
    );
}

#[test]
fn no_output_takes_their_rows_for_verified() {
    for name in FILES.into_iter().chain(["criterion"]) {
        let run = read(name);
        assert!(
            run.results
                .iter()
                .filter_map(Row::measurement)
                .all(|it| !it.is_verified()),
            "{name}"
        );
        let comparison = Comparison::new(&run, &run, &CompareOptions::default()).unwrap();
        let merged = report([run.clone()]);
        let reports = Format::ALL.map(|format| merged.render(format));
        for text in reports
            .into_iter()
            .chain([table(&run, 200), comparison.table(200)])
        {
            assert!(text.contains("unverified"), "{name}: {text}");
        }
        assert!(
            merged.render(Format::Html).contains("<b>0</b>verified"),
            "{name}"
        );

        let file = tempfile::NamedTempFile::new().unwrap();
        run.write_to(&mut file.as_file()).unwrap();
        assert!(
            Run::read(file.path())
                .unwrap()
                .results
                .iter()
                .any(Row::is_unverified),
            "{name}"
        );
    }
}

#[test]
fn a_file_that_was_cut_short_is_refused_and_one_among_chatter_is_found() {
    for name in FILES {
        let (text, file) = (
            fs::read_to_string(path(name)).unwrap(),
            tempfile::NamedTempFile::new().unwrap(),
        );
        fs::write(&file, &text[..text.len() * 9 / 10]).unwrap();
        let error = Run::read(file.path()).unwrap_err().to_string();
        assert!(error.contains("truncated"), "{name}: {error}");

        let printed = format!("Compiling {{\n{{\"level\": 1}}\n{text}\ndone\n");
        let found = Run::printed_in(&printed, Path::new("its output")).unwrap();
        assert_eq!(
            Vec::from_iter(found.iter().map(|it| &it.results)),
            [&read(name).results],
            "{name}"
        );
    }
}
