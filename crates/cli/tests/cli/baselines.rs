//! `--save-baseline` and `--baseline`.

use std::fs;

use libtest_mimic::Trial;
use serde_json::json;

use crate::sandbox::{CRUSHING, MATMUL, SAXPY, Sandbox, list, mentions, row};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_baseline_is_saved_compared_and_replaced_in_part,
        the_baseline_decides_what_the_cap_skips_and_the_sizes_of_studies,
        another_card_of_the_same_model_is_compared,
        a_save_that_would_drop_a_row_is_refused_unless_that_is_asked,
        rows_that_were_asked_for_but_not_measured_stay,
        a_failed_row_does_not_replace_its_time,
        a_stored_baseline_is_measured_again_by_name_or_by_path,
        bad_names_are_refused_before_measuring,
    ]
}

const QUICK: &str = "-d cpu --fail-on missing,new";

fn a_baseline_is_saved_compared_and_replaced_in_part() {
    let sandbox = Sandbox::new();
    let file = "crosskern-baselines/fix%2Fx.json";
    sandbox.bench(
        &format!("{SAXPY} {MATMUL} {QUICK} --hot --save-baseline fix/x"),
        0,
    );
    let first = sandbox.json(file);

    let (_, run) = sandbox.bench(&format!("{QUICK} --baseline fix/x"), 0);
    assert_eq!(run["method"], first["method"]);
    assert_eq!(sandbox.json(file), first);
    sandbox.run(&format!("compare {file} run.json --fail-on missing,new"), 0);

    let (_, run) = sandbox.bench(&format!("{SAXPY} {QUICK} --hot --save-baseline fix/x"), 0);
    let second = sandbox.json(file);
    for (workload, source) in [(SAXPY, &run), (MATMUL, &first)] {
        let samples = |run| &row(run, workload, "tuned", "ok")["samples_s"];
        assert_eq!(samples(&second), samples(source));
    }
    let printed = sandbox.run("bench --baseline other", 2);
    mentions(&printed.stderr, &["no baseline `other`", "has fix/x"]);
    let printed = sandbox.run("bench saxpy/f32/7 -d cpu --baseline fix/x", 2);
    mentions(&printed.stderr, &["none of these workloads"]);
}

fn the_baseline_decides_what_the_cap_skips_and_the_sizes_of_studies() {
    let sandbox = Sandbox::new().set("CROSSKERN_BASELINES", "kept");
    let (kept, skipped) = ("matmul/f32/330x330x330", "matmul/f32/329x329x329");
    let work = format!("{kept} {skipped} sync-timing {QUICK} --hot");
    let (_, mut saved) = sandbox.bench(&format!("{work} --time-cap 0.000001"), 0);
    row(&saved, kept, "tuned", "skipped");
    saved["results"][0] = sandbox.bench(&format!("{kept} {QUICK} --hot"), 0).1["results"][0].take();
    saved["studies"][0]["sizes"][0] = 40.into();
    saved["method"]["time_cap_s"] = 1.into();
    fs::create_dir(sandbox.path("kept")).unwrap();
    fs::write(sandbox.path("kept/a.json"), saved.to_string()).unwrap();

    let flags = "-d cpu --hot --fail-on none --baseline a --time-cap";
    let (_, run) = sandbox.bench(&format!("{kept} sync-timing {flags} 0.000001"), 0);
    row(&run, kept, "tuned", "ok");
    assert_eq!(run["studies"][0]["sizes"], saved["studies"][0]["sizes"]);
    for (cap, status) in [(1, "skipped"), (99, "ok")] {
        let (_, run) = sandbox.bench(&format!("{kept} {skipped} {flags} {cap}"), 0);
        row(&run, skipped, "tuned", status);
    }
}

fn another_card_of_the_same_model_is_compared() {
    let sandbox = Sandbox::new().set("CROSSKERN_BASELINES", ".");
    let (_, mut saved) = sandbox.bench(&format!("{SAXPY} -d cpu --hot"), 0);
    saved["devices"][0]["identity"] = "another".into();
    saved["devices"][0]["id"] = "cpu:7".into();
    saved["results"][0]["device"] = "cpu:7".into();
    saved["results"][0]["samples_s"] = [1e-15].as_slice().into();
    saved["results"][0]["sample_rounds"] = [0].as_slice().into();
    fs::write(sandbox.path("a.json"), saved.to_string()).unwrap();
    for flag in ["--baseline", "--save-baseline"] {
        let (printed, _) = sandbox.bench(&format!("{SAXPY} -d cpu --hot {flag} a"), 1);
        mentions(&printed.stdout, &["slower"]);
    }
    assert_eq!(sandbox.json("a.json"), sandbox.json("run.json"));
}

fn a_save_that_would_drop_a_row_is_refused_unless_that_is_asked() {
    let sandbox = Sandbox::new().set("CROSSKERN_BASELINES", ".");
    let (_, first) = sandbox.bench(&format!("{MATMUL} -d cpu --hot --save-baseline a"), 0);
    let save = format!("{SAXPY} -d cpu --hot --save-baseline a");
    for (field, value, cause) in [
        ("/method/cache", json!("cold"), "cache state"),
        (
            "/method/debug_build",
            json!(!cfg!(debug_assertions)),
            "build",
        ),
        ("/method/environment", json!({ "A": "1" }), "variables"),
        ("/machine/hostname", json!("other"), "machine"),
        ("/devices/0/identity", json!("other"), "another device"),
        ("/devices/0/driver", json!("earlier"), "driver"),
    ] {
        let mut saved = first.clone();
        *saved.pointer_mut(field).unwrap() = value;
        fs::write(sandbox.path("a.json"), saved.to_string()).unwrap();
        let printed = sandbox.run(&format!("bench {save}"), 2);
        mentions(&printed.stderr, &[MATMUL, cause, "--replace-all"]);
        assert_eq!(sandbox.json("a.json"), saved);
        assert_eq!(sandbox.files("."), ["a.json", "a.lock", "run.json"]);
    }
    let (printed, run) = sandbox.bench(&format!("{save} --replace-all"), 0);
    mentions(&printed.stderr, &["nothing is compared"]);
    assert_eq!(sandbox.json("a.json"), run);
    // A run that measures every row again drops none, whatever its method.
    let (_, run) = sandbox.bench(&format!("{SAXPY} {QUICK} --save-baseline a"), 0);
    assert_eq!(sandbox.json("a.json"), run);
}

fn rows_that_were_asked_for_but_not_measured_stay() {
    const SKIPPED: &str = "matmul/tf32/8x8x8";
    let sandbox = Sandbox::without_drivers().set("CROSSKERN_BASELINES", ".");
    let sandbox = sandbox.set("CROSSKERN_OPENBLAS", "absent");
    let save = format!("{SAXPY} {SKIPPED} --peers --hot --fail-on none --save-baseline a");
    let (_, mut saved) = sandbox.bench(&save, 0);
    // The baseline gets times for a skipped row, for a peer that is absent, and for a device that
    // has gone and whose index is taken.
    let timed = row(&saved, SAXPY, "tuned", "ok").clone();
    let like = |workload: &str, device: &str, variant: &str| {
        let mut row = timed.clone();
        (row["workload"], row["device"]) = (workload.into(), device.into());
        row["variant"] = variant.into();
        row
    };
    saved["devices"][0]["id"] = "cpu:5".into();
    let gone = json!({ "id": "cpu:0", "backend": "cpu", "identity": "gone", "name": "Gone" });
    saved["devices"].as_array_mut().unwrap().push(gone);
    saved["results"] = json!([
        like(SAXPY, "cpu:5", "tuned"),
        like(SKIPPED, "cpu:5", "tuned"),
        like(SAXPY, "cpu:5", "peer:openblas"),
        like(SAXPY, "cpu:0", "tuned"),
    ]);
    fs::write(sandbox.path("a.json"), saved.to_string()).unwrap();
    let (printed, run) = sandbox.bench(&save, 0);
    mentions(&printed.stderr, &["did not measure (3)"]);
    let merged = sandbox.json("a.json");
    assert_eq!(merged["devices"][1]["name"], "Gone");
    for expected in [
        row(&run, SAXPY, "tuned", "ok").clone(),
        like(SKIPPED, "cpu:0", "tuned"),
        like(SAXPY, "cpu:0", "peer:openblas"),
        like(SAXPY, "cpu:1", "tuned"),
    ] {
        let fields = ["workload", "device", "variant", "samples_s"];
        let is_it = |row: &serde_json::Value| fields.iter().all(|it| row[it] == expected[it]);
        assert!(list(&merged["results"]).iter().any(is_it), "{expected}");
    }
}

fn a_failed_row_does_not_replace_its_time() {
    let sandbox = Sandbox::new().set("CROSSKERN_BASELINES", ".");
    let arguments = format!("{SAXPY} -d cpu --hot --save-baseline a");
    let (_, saved) = sandbox.bench(&arguments, 0);
    let sandbox = sandbox.set("CROSSKERN_HANDICAP", CRUSHING);
    let (printed, run) = sandbox.bench(&arguments, 1);
    row(&run, SAXPY, "tuned", "error");
    mentions(&printed.stderr, &["stays as it was"]);
    assert_eq!(sandbox.json("a.json"), saved);
}

fn a_stored_baseline_is_measured_again_by_name_or_by_path() {
    let text = include_str!("../../../report/tests/format-1-baseline.json");
    let mut stored: serde_json::Value = text.parse().unwrap();
    // It is made to come from this machine's processor, whichever that is.
    let sandbox = Sandbox::new().set("CROSSKERN_BASELINES", "kept");
    let (_, here) = sandbox.bench("sync-timing -d cpu --time-cap 0.001", 0);
    stored["devices"][0]["identity"] = here["devices"][0]["identity"].clone();
    fs::create_dir(sandbox.path("kept")).unwrap();
    fs::write(sandbox.path("kept/main.json"), stored.to_string()).unwrap();
    for baseline in ["main", "kept/main.json"] {
        let (printed, run) = sandbox.bench(&format!("{QUICK} --baseline {baseline}"), 0);
        mentions(&printed.stdout, &["Passed on 2 rows"]);
        for field in ["suite", "workloads", "cache", "time_cap_s"] {
            assert_eq!(run["method"][field], stored["method"][field], "{field}");
        }
        let dot = row(&run, "einsum/f32/i,i->/i=64", "tuned", "ok");
        assert_eq!([&dot["id"], &dot["family"]], ["dot", "small"]);
        let arguments = format!("report run.json --baseline {baseline} --format csv");
        let sheet = sandbox.run(&arguments, 0).stdout;
        let verdict = |line: &str| {
            ["same", "slower", "faster", "inconclusive"]
                .iter()
                .any(|it| line.contains(it))
        };
        assert_eq!(
            sheet.lines().filter(|line| verdict(line)).count(),
            2,
            "{sheet}"
        );
    }
}

fn bad_names_are_refused_before_measuring() {
    let sandbox = Sandbox::new();
    for name in ["../x", "/x", "a/../../x", "..", "a\\b"] {
        let printed = sandbox.run(&format!("bench --save-baseline {name}"), 2);
        mentions(&printed.stderr, &["cannot name a baseline"]);
    }
    sandbox.run("bench --save-baseline a --baseline b", 2);
    assert!(sandbox.files(".").is_empty());
}
