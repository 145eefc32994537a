//! `crosskern report`, and the schema of what `bench` writes.

#[path = "../../../report/tests/reports/conformance.rs"]
mod conformance;

use std::fs;

use libtest_mimic::Trial;
use serde_json::json;

use crate::sandbox::{CRUSHING, SAXPY, Sandbox, mentions};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_fresh_run_fits_the_schema_and_makes_a_report,
        bench_reports_a_failed_row,
        bench_reports_in_the_format_of_the_name,
        minimal_files_compare_and_report,
        bad_input_is_refused_and_destroys_nothing,
    ]
}

/// Writes a file with only the fields that every run file has.
pub fn minimal(sandbox: &Sandbox, name: &str, time_s: f64) -> String {
    let samples: Vec<_> = (-10..=10).map(|at| time_s + f64::from(at) * 1e-5).collect();
    let row = json!({
        "workload": SAXPY, "device": "cpu", "variant": "tuned", "status": "ok",
        "median_s": time_s, "samples_s": samples, "rel_error": 0.0,
    });
    let text = json!({"format": 1, "results": [row]}).to_string();
    fs::write(sandbox.path(name), &text).unwrap();
    text
}

fn a_fresh_run_fits_the_schema_and_makes_a_report() {
    let sandbox = Sandbox::new();
    let (_, run) = sandbox.bench(&format!("{SAXPY} -d cpu --rounds 1"), 0);
    assert_eq!(conformance::faults(&run), [""; 0]);
    for (name, part) in [("r.HTML", "<html"), ("r.md", "## "), ("r.csv", "workload,")] {
        sandbox.run(&format!("report run.json --out {name}"), 0);
        let text = fs::read_to_string(sandbox.path(name)).unwrap();
        mentions(&text, &[part, "saxpy"]);
    }
}

fn bench_reports_in_the_format_of_the_name() {
    let sandbox = Sandbox::new();
    let bench = format!("bench {SAXPY} -d cpu --hot --rounds 1");
    for name in ["r.json", "r.txt", "r"] {
        let printed = sandbox.run(&format!("{bench} --report {name}"), 2);
        mentions(&printed.stderr, &[name, ".html, .md or .csv"]);
        assert!(printed.stdout.is_empty() && sandbox.files(".").is_empty());
    }
    for (name, start) in [("r.md", "## "), ("r.csv", "workload,"), ("r.htm", "<!")] {
        sandbox.run(&format!("{bench} --report {name}"), 0);
        let text = fs::read_to_string(sandbox.path(name)).unwrap();
        assert!(text.starts_with(start), "{name}: {text}");
    }
    let printed = sandbox.run(&format!("{bench} --out r.html"), 0);
    mentions(&printed.stderr, &["which is JSON", "--report"]);
    assert_eq!(sandbox.json("r.html")["format"], 1);
}

fn bench_reports_a_failed_row() {
    let sandbox = Sandbox::new().set("CROSSKERN_HANDICAP", CRUSHING);
    let (printed, _) = sandbox.bench(&format!("{SAXPY} -d cpu --hot --report r.html"), 1);
    assert!(printed.stdout.trim_end().ends_with("r.html"));
    let page = fs::read_to_string(sandbox.path("r.html")).unwrap();
    mentions(&page, &["gave a wrong answer or none", "400000000000000"]);
}

fn minimal_files_compare_and_report() {
    let sandbox = Sandbox::new();
    minimal(&sandbox, "old.json", 0.25);
    minimal(&sandbox, "new.json", 0.5);
    mentions(
        &sandbox.run("compare old.json new.json", 1).stdout,
        &["slower"],
    );
    for arguments in ["old.json new.json", "new.json --baseline old.json"] {
        let printed = sandbox.run(&format!("report {arguments}"), 0);
        mentions(&printed.stdout, &["failing", "**slower**", "2.00x"]);
    }
    sandbox.run("report new.json --out r.html", 0);
    sandbox.run("report new.json --format GitHub --out r.json", 0);
    assert_eq!(sandbox.json("r.json")[0]["value"], 5e8);
}

fn bad_input_is_refused_and_destroys_nothing() {
    let sandbox = Sandbox::new();
    let text = minimal(&sandbox, "a.json", 0.25);
    minimal(&sandbox, "b.json", 0.25);
    fs::write(sandbox.path("cut.json"), &text[..40]).unwrap();
    fs::write(sandbox.path("none.json"), r#"{"format": 1, "results": []}"#).unwrap();
    for (arguments, cause) in [
        ("a.json --format csv --out ./a.json", "overwrite"),
        (
            "b.json --baseline a.json --format csv -o a.json",
            "overwrite",
        ),
        ("a.json --out r.json", "--format"),
        ("a.json --format html", "--out"),
        ("a.json cut.json --out r.md", "truncated"),
        ("a.json absent.json --out r.md", "absent.json"),
        ("none.json --out r.md", "no results"),
        ("a.json --baseline none.json --out r.md", "empty"),
        ("a.json --out absent/r.md", "cannot write"),
    ] {
        let printed = sandbox.run(&format!("report {arguments}"), 2);
        mentions(&printed.stderr, &[cause]);
    }
    assert_eq!(fs::read_to_string(sandbox.path("a.json")).unwrap(), text);
    assert_eq!(sandbox.files(".").len(), 4);
}
