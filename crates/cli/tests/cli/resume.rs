//! `bench --resume` after a kill.

use std::fs;

use libtest_mimic::Trial;
use serde_json::Value;

use crate::against::{rounds, script};
use crate::faults::{self, eventually};
use crate::running::Running;
use crate::sandbox::{MATMUL, SAXPY, Sandbox, mentions, row};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_killed_run_goes_on_and_only_then_saves_its_baseline,
        a_killed_pair_goes_on_with_the_same_old_program,
    ]
}

/// Kills a run of three rounds while it hangs in the second workload of its first round.
fn interrupt(sandbox: &Sandbox, flags: &str) -> Value {
    let work = format!("{SAXPY} {MATMUL} -d cpu --hot --rounds 3 --fail-on missing,new");
    let running = Running::new(sandbox, &format!("bench {work} -o run.json {flags}"));
    assert!(eventually(|| sandbox.path("hanging").exists()));
    drop(running);
    let run = sandbox.json("run.json");
    assert_eq!(run["complete"], false);
    run
}

/// Checks that `after` has all rounds, and in the first only the samples that `before` had.
fn check_rest(before: &Value, after: &Value) {
    assert_eq!(
        [rounds(after, SAXPY), rounds(after, MATMUL)],
        [[0, 1, 2]; 2]
    );
    let first_round = |run| {
        let row = row(run, SAXPY, "tuned", "ok");
        let rounds = row["sample_rounds"].as_array().unwrap().iter();
        rounds.filter(|round| **round == 0).count()
    };
    assert_eq!(first_round(before), first_round(after));
    assert_eq!((&after["id"], after.get("resume")), (&before["id"], None));
    assert_eq!(after["complete"], true);
}

fn a_killed_run_goes_on_and_only_then_saves_its_baseline() {
    let sandbox = faults::sandbox("hang");
    let before = interrupt(&sandbox, "--peers --save-baseline a");
    let sandbox = sandbox.set("BLAS_FAULT", "load");
    assert!(sandbox.files("crosskern-baselines").is_empty());
    for (field, complaint) in [
        ("/machine/hostname", "another machine"),
        ("/devices/0/identity", "no longer the device"),
        ("/resume/binary/fingerprint", "another binary"),
    ] {
        let mut other = before.clone();
        *other.pointer_mut(field).unwrap() = "other".into();
        fs::write(sandbox.path("other.json"), other.to_string()).unwrap();
        let printed = sandbox.run("bench --resume other.json", 2);
        mentions(&printed.stderr, &[complaint]);
    }
    sandbox.run("bench --resume run.json --hot", 2);
    sandbox.run("bench --resume run.json", 0);
    check_rest(&before, &sandbox.json("crosskern-baselines/a.json"));
    let printed = sandbox.run("bench --resume run.json", 2);
    mentions(&printed.stderr, &["is complete"]);
}

fn a_killed_pair_goes_on_with_the_same_old_program() {
    let sandbox = Sandbox::new();
    // The first request for the product never reaches the old program.
    let body = r#"while read -r line; do
        case $line in *matmul*) [ -e hanging ] || { : > hanging; continue; };; esac
        printf '%s\n' "$line"
    done | "$ck" "$@""#;
    script(&sandbox, body);
    let new = interrupt(&sandbox, "--against old.sh");
    let old = sandbox.json("run.old.json");
    script(&sandbox, &format!("{body} # edited"));
    let printed = sandbox.run("bench --resume run.json", 2);
    mentions(&printed.stderr, &["old.sh has changed"]);
    script(&sandbox, body);
    sandbox.run("bench --resume run.json", 0);
    check_rest(&new, &sandbox.json("run.json"));
    check_rest(&old, &sandbox.json("run.old.json"));
}
