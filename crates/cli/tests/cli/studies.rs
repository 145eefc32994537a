//! The studies, shrunk by a small time cap, and `--trace`.

use std::fs;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::require::absent;
use crate::sandbox::{MATMUL, Sandbox, list, mentions, text};

/// Each study, and the variants that every backend must verify.
const STUDIES: [(&str, &str); 5] = [
    (
        "matmul-ladder",
        "global-accumulator register coalesced local-tiles register-blocks tuned",
    ),
    ("saxpy-transfers", "allocate-and-copy resident"),
    (
        "launch-loop",
        "sync-each enqueue-all overlapped-batches replay fused-substeps",
    ),
    ("einsum-codegen", "one-work-item one-per-output tuned"),
    ("sync-timing", "after-sync"),
];

pub fn trials() -> Vec<Trial> {
    let mut trials = crate::trials![
        rounds_share_their_sizes_and_workloads_keep_their_table,
        bench_writes_one_trace_of_all_children,
        einsum_writes_a_trace,
        a_bad_name_or_trace_path_is_refused,
    ];
    let mut devices = vec!["cpu"];
    match Sandbox::new().run("devices", 0).stdout.contains("opencl:0") {
        true => devices.push("opencl"),
        false => trials.push(absent("opencl", "install an OpenCL driver")),
    }
    for device in devices {
        trials.push(Trial::test(
            format!("studies::all_verify_on_{device}"),
            move || {
                all_verify_on(device);
                Ok(())
            },
        ));
    }
    trials
}

fn all_verify_on(device: &str) {
    let sandbox = Sandbox::new();
    let (printed, run) = sandbox.bench(
        &format!("--suite studies -d {device} --hot --time-cap 0.001"),
        0,
    );
    assert_eq!(list(&run["studies"]).len(), STUDIES.len());
    let words = printed
        .stdout
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    for ((name, variants), study) in STUDIES.into_iter().zip(list(&run["studies"])) {
        assert_eq!(study["name"], name);
        mentions(text(&study["setting"]), &["reduced"]);
        mentions(&words, &[name, text(&study["conclusions"][0])]);
        for variant in variants.split(' ') {
            let rows = rows(&run, name, variant);
            assert!(!rows.is_empty(), "no {variant} in {run}");
            rows.iter()
                .for_each(|row| assert_eq!(row["status"], "ok", "{row}"));
        }
    }

    let copying = rows(&run, "saxpy-transfers", "allocate-and-copy")[0];
    let parts = ["allocation_s", "upload_s", "kernel_s", "download_s"];
    let sum: f64 = parts
        .map(|it| copying["phases"][it].as_f64().unwrap())
        .iter()
        .sum();
    assert!((sum / copying["median_s"].as_f64().unwrap() - 1.0).abs() < 1e-6);
    let launch = rows(&run, "sync-timing", "launch-cost")[0];
    assert_eq!(
        launch["status"],
        if device == "cpu" { "skipped" } else { "ok" }
    );
    assert_eq!(
        [&launch["work"]["flops"], &launch["work"]["bytes"]],
        [0.0; 2]
    );
}

fn rows<'a>(run: &'a Value, study: &str, variant: &str) -> Vec<&'a Value> {
    let wanted = |row: &&Value| row["study"] == study && row["variant"] == variant;
    list(&run["results"]).iter().filter(wanted).collect()
}

fn rounds_share_their_sizes_and_workloads_keep_their_table() {
    let arguments = format!("{MATMUL} Sync-Timing -d cpu --rounds 2 --time-cap 0.01");
    let (printed, run) = Sandbox::new().bench(&arguments, 0);
    mentions(&printed.stdout, &[MATMUL, "FLOP/s", "deviation"]);
    let rows = rows(&run, "sync-timing", "after-sync");
    assert_eq!((rows.len(), list(&run["studies"]).len()), (2, 1));
    for row in rows {
        let rounds = list(&row["sample_rounds"]);
        assert_eq!([&rounds[0], &rounds[rounds.len() - 1]], [0, 1]);
    }
}

/// The number of spans with this category and name.
fn spans(trace: &Value, category: &str, name: &str) -> usize {
    let wanted = |event: &&Value| event["cat"] == category && event["name"] == name;
    list(&trace["traceEvents"]).iter().filter(wanted).count()
}

fn bench_writes_one_trace_of_all_children() {
    let sandbox = Sandbox::new();
    let arguments =
        format!("{MATMUL} launch-loop -d cpu --hot --rounds 2 --time-cap 0.001 --trace t.json");
    let (printed, run) = sandbox.bench(&arguments, 0);
    mentions(&printed.stdout, &["jacobi", "Trace: t.json"]);
    assert_eq!(run["method"]["traced"], true);
    // Each round's child compiles anew, for the harness and for the study.
    let trace = sandbox.json("t.json");
    assert_eq!(spans(&trace, "compile", "jacobi"), 2);
    assert!(spans(&trace, "compile", "matmul") >= 2);
}

fn einsum_writes_a_trace() {
    let sandbox = Sandbox::new();
    let header = "{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }\n";
    let length = (header.len() as u16).to_le_bytes();
    let data = [1.0_f32, 2.0].map(f32::to_le_bytes).concat();
    let file = [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), &data];
    fs::write(sandbox.path("a.npy"), file.concat()).unwrap();
    let printed = sandbox.run(
        "einsum i,j->ij a.npy a.npy -o b.npy -d cpu --trace t.json",
        0,
    );
    mentions(&printed.stdout, &["Trace: t.json"]);
    let trace = sandbox.json("t.json");
    assert!(spans(&trace, "copy", "upload") >= 2 && spans(&trace, "copy", "download") >= 1);
}

fn a_bad_name_or_trace_path_is_refused() {
    let sandbox = Sandbox::new();
    let printed = sandbox.run("bench --suite launch-lop -d cpu", 2);
    mentions(&printed.stderr, &["studies", "launch-loop"]);
    let printed = sandbox.run("bench launch-loop -d cpu --trace missing/t.json", 2);
    mentions(&printed.stderr, &["missing/t.json", "--trace"]);
    assert_eq!(sandbox.files("."), [""; 0]);
}
