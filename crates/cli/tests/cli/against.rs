//! `bench --against`, and the conversation with other builds that it rests on.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::check;
use crate::sandbox::{MATMUL, SAXPY, Sandbox, list, mentions, row};

const PROGRAM: &str = env!("CARGO_BIN_EXE_crosskern");

/// What the first release sends and expects. These lines never change.
const REQUESTS: [&str; 3] = [
    r#"{"Discover":{"backend":"cpu","selectors":[]}}"#,
    r#"{"Open":{"device":"cpu:0"}}"#,
    r#"{"Measure":{"workload":"saxpy/f32/1000","variants":["tuned"],"cache":"hot","time_cap":{"secs":9,"nanos":0},"round":2,"ceilings":{"bytes_per_s":null,"flops_per_s":{}},"brief":false}}"#,
];

/// A script for sed that makes every time in a reply tiny, so that no verdict depends on the machine.
const QUICK: &str = r#"s/"median_s":[^,]*/"median_s":1e-15/; s/"sample_rounds":\[\([0-9]*\)[^]]*/"sample_rounds":[\1/; s/"samples_s":[^]]*/"samples_s":[1e-15/"#;

pub fn trials() -> Vec<Trial> {
    let mut all = crate::trials![
        two_programs_take_turns_and_leave_a_pair,
        a_slower_program_fails_and_settled_rows_get_no_more_rounds,
        a_row_that_one_side_measures_is_measured_by_both,
        what_the_old_program_lacks_is_skipped_there,
        a_device_is_found_under_another_index,
        a_program_that_is_no_crosskern_is_refused,
        a_child_serves_earlier_and_later_parents,
    ];
    if *check::HAS_POCL {
        all.extend(crate::trials![
            a_kernel_is_held_against_its_version_in_the_old_tree,
            a_kernel_is_judged_whether_or_not_the_old_program_can_run_it,
        ]);
    }
    all
}

/// Writes a script that stands for the old program.
pub fn script(sandbox: &Sandbox, body: &str) {
    // Were it open here, another test's child could inherit it, and a file being written cannot run.
    let status = Command::new("sh")
        .args(["-c", r#"printf %s "$1" > "$0" && chmod +x "$0""#])
        .arg(sandbox.path("old.sh"))
        .arg(format!("#!/bin/sh\nck='{PROGRAM}'\n{body}\n"))
        .status();
    assert!(status.unwrap().success());
}

/// The rounds in which the `tuned` row of `workload` has samples.
pub fn rounds(run: &Value, workload: &str) -> Vec<u64> {
    let rounds = list(&row(run, workload, "tuned", "ok")["sample_rounds"]);
    let mut rounds: Vec<_> = rounds.iter().filter_map(Value::as_u64).collect();
    rounds.dedup();
    rounds
}

fn two_programs_take_turns_and_leave_a_pair() {
    let sandbox = (Sandbox::new().with_ceilings()).set("CROSSKERN_REPORTS", "reports");
    // It was built outside git, and has a field of a later build.
    let body = r#"tee -a asked | "$ck" "$@" | sed -u 's/"program":/"later":0,"program":/; s/"revision":"[^"]*"/"revision":null/'"#;
    script(&sandbox, body);
    let flags = "--against old.sh --against-revision v0 --rounds 2 --fail-on missing";
    let (printed, new) = sandbox.bench(&format!("{SAXPY} {MATMUL} -d cpu --hot {flags}"), 0);
    let old = sandbox.json("run.old.json");
    assert_eq!(new["paired_with"], old["id"]);
    assert_ne!(new["id"], old["id"]);
    assert_eq!(old["revision"], "v0");
    assert_eq!(old["devices"][0]["ceilings"], new["devices"][0]["ceilings"]);
    assert_eq!([rounds(&old, MATMUL), rounds(&new, SAXPY)], [[0, 1]; 2]);

    let lines = printed.stderr.lines().filter(|line| line.starts_with('['));
    let order: String = lines
        .map(|it| if it.contains("] old") { 'o' } else { 'n' })
        .collect();
    assert_eq!(order, "nonoonon");
    assert!(printed.stdout.trim_end().ends_with("reports/run.html"));
    assert_eq!(sandbox.files("reports"), ["run.html"]);

    let asked = fs::read_to_string(sandbox.path("asked")).unwrap();
    let asked: Vec<Value> = asked.lines().map(|it| it.parse().unwrap()).collect();
    assert_eq!(
        asked.len(),
        7,
        "a greeting, and twice a device and two workloads"
    );
    for (request, released) in asked.iter().zip(REQUESTS) {
        let released: Value = released.parse().unwrap();
        let (name, fields) = released.as_object().unwrap().iter().next().unwrap();
        for field in fields.as_object().unwrap().keys() {
            assert!(request[name].get(field).is_some(), "{field} in {request}");
        }
    }
}

fn what_the_old_program_lacks_is_skipped_there() {
    let (sandbox, gelu, complex) = (Sandbox::new(), "gelu/f32/1000", "saxpy/c64/1000");
    let body = r#"tee -a asked | "$ck" "$@" | sed -u 's/"formulas":/"unknown":/g; s/"c[36][24][^"]*":[^]]*],//g'"#;
    script(&sandbox, body);
    let flags = "-d cpu --hot --against old.sh --rounds 1 --fail-on missing";
    let (printed, new) = sandbox.bench(&format!("{gelu} {complex} {SAXPY} {flags}"), 0);
    let old = sandbox.json("run.old.json");
    row(&old, SAXPY, "tuned", "ok");
    for (workload, what) in [(gelu, "gelu"), (complex, "complex numbers")] {
        row(&new, workload, "tuned", "ok");
        let reason = &row(&old, workload, "tuned", "skipped")["reason"];
        assert_eq!(*reason, format!("this build has no {what}"));
        assert!(!sandbox.text("asked").contains(workload));
    }
    mentions(&printed.stdout, &["old run: skipped"]);
}

fn a_slower_program_fails_and_settled_rows_get_no_more_rounds() {
    let sandbox = Sandbox::new();
    script(&sandbox, &format!(r#""$ck" "$@" | sed -u '{QUICK}'"#));
    let arguments = format!("bench {SAXPY} -d cpu --hot --against ./old.sh -o run.json");
    let printed = sandbox.run(&format!("{arguments} --report r.html"), 1);
    mentions(
        &printed.stdout,
        &["slower", "run.old.json", "Report: r.html"],
    );
    let (old, new) = (sandbox.json("run.old.json"), sandbox.json("run.json"));
    assert_eq!(old["version"], new["version"]);
    assert!((3..30).contains(&rounds(&new, SAXPY).len()));
    sandbox.run("compare run.old.json run.json", 1);
}

/// A suite of one kernel, which is right if its header defines `SIGN` as 1.
fn with_kernel_in(sandbox: &Sandbox, tree: &str, sign: i32) {
    let source = "#include \"sign.h\"\n\
                  kernel void k(int n, float alpha, global const float* x, global float* y) {\n\
                  int i = get_global_id(0); y[i] += SIGN * alpha * x[i]; }";
    fs::create_dir_all(sandbox.path(tree)).unwrap();
    for (name, text) in [
        ("suite.toml", "kernels = 'k.toml@256'"),
        ("k.toml", "as = 'saxpy'\nargs = 'n,alpha,x,y'\nglobal = 'n'"),
        ("k.cl", source),
        ("sign.h", &format!("#define SIGN {sign}\n")),
    ] {
        fs::write(sandbox.path(tree).join(name), text).unwrap();
    }
}

const KERNEL: &str = "--suite suite.toml -d opencl:portable --hot --no-sanitize --against ./old.sh";

fn a_kernel_is_held_against_its_version_in_the_old_tree() {
    let sandbox = Sandbox::new();
    with_kernel_in(&sandbox, ".", -1);
    with_kernel_in(&sandbox, "earlier", 1);
    script(&sandbox, r#"exec "$ck" "$@""#);
    let (printed, new) = sandbox.bench(&format!("{KERNEL} --old-tree earlier"), 1);
    row(
        &sandbox.json("run.old.json"),
        "saxpy/f32/256",
        "user:k",
        "ok",
    );
    row(&new, "saxpy/f32/256", "user:k", "wrong");
    mentions(&printed.stdout, &["FAIL now wrong"]);
    let printed = sandbox.run(
        &format!("bench {KERNEL} --old-tree earlier -o earlier/k.cl"),
        2,
    );
    mentions(&printed.stderr, &["would overwrite"]);
}

fn a_kernel_is_judged_whether_or_not_the_old_program_can_run_it() {
    let sandbox = Sandbox::new();
    with_kernel_in(&sandbox, ".", 1);
    script(&sandbox, &format!(r#""$ck" "$@" | sed -u '{QUICK}'"#));
    let (printed, _) = sandbox.bench(KERNEL, 1);
    mentions(&printed.stdout, &["FAIL slower", "user:k"]);
    mentions(&printed.stderr, &["the same files", "--old-tree"]);

    script(
        &sandbox,
        r#"sed -u 's/"Check"/"Unknown"/;/"Unknown"/q' | "$ck" "$@""#,
    );
    let (printed, _) = sandbox.bench(&format!("{KERNEL} --rounds 2 --fail-on missing,new"), 0);
    mentions(&printed.stderr, &["runs it in its place"]);
    let old = sandbox.json("run.old.json");
    let rounds = list(&row(&old, "saxpy/f32/256", "user:k", "ok")["sample_rounds"]);
    assert_eq!(rounds.last().unwrap(), 1);
}

fn a_row_that_one_side_measures_is_measured_by_both() {
    let sandbox = Sandbox::new();
    script(&sandbox, r#"sed -u 's/"secs":0,/"secs":99,/' | "$ck" "$@""#);
    let workload = "matmul/f32/330x330x330";
    let flags = "--time-cap 0.000001 --against old.sh --rounds 2 --fail-on missing,new";
    let (printed, new) = sandbox.bench(&format!("{workload} -d cpu --hot {flags}"), 0);
    mentions(&printed.stderr, &["time cap"]);
    assert_eq!(rounds(&new, workload), [0, 1]);
}

fn a_device_is_found_under_another_index() {
    let sandbox = Sandbox::new();
    let body = r#"sed -u s/cpu:7/cpu:0/g | "$ck" "$@" | sed -u s/cpu:0/cpu:7/g"#;
    script(&sandbox, body);
    let flags = "--against old.sh --rounds 2 --fail-on missing,new --report r.html";
    sandbox.bench(&format!("{SAXPY} -d cpu --hot {flags}"), 0);
    let old = sandbox.json("run.old.json");
    assert_eq!(old["results"][0]["device"], "cpu:7");
    assert_eq!(rounds(&old, SAXPY), [0, 1]);
}

fn a_program_that_is_no_crosskern_is_refused() {
    let sandbox = Sandbox::new();
    script(&sandbox, "echo no such command; exit 2");
    for (program, cause) in [("old.sh", "no such command"), ("./absent", "did not start")] {
        let printed = sandbox.run(&format!("bench {SAXPY} -d cpu --against {program}"), 2);
        mentions(&printed.stderr, &["does not answer as crosskern", cause]);
    }
    assert_eq!(sandbox.files("."), ["old.sh"]);
}

fn a_child_serves_earlier_and_later_parents() {
    let replies = |requests: &[&str]| -> Vec<Value> {
        let sandbox = Sandbox::new();
        let mut command = sandbox.command("child");
        let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = child.unwrap();
        for request in requests {
            let later = request.replacen(":{", r#":{"later":[1],"#, 1);
            writeln!(child.stdin.as_ref().unwrap(), "{later}").unwrap();
        }
        drop(child.stdin.take());
        let printed = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        let reply = |line: &str| {
            let message: Value = line.strip_prefix("@crosskern ")?.parse().unwrap();
            message.get("Reply").cloned()
        };
        printed.lines().filter_map(reply).collect()
    };
    let found = &replies(&REQUESTS[..1])[0];
    let device = &found["devices"]["Ok"][0];
    assert_eq!(device["record"]["id"], "cpu:0");
    assert!(device["kernels"].is_object() && device["details"].is_object());
    assert_eq!(found["matches"], json!({}));
    assert_eq!(found["program"]["version"], env!("CARGO_PKG_VERSION"));

    let replies = replies(&REQUESTS[1..]);
    assert_eq!(replies[0], json!({ "Ok": null }));
    assert_eq!(replies[1]["inapplicable"], json!([]));
    assert_eq!(replies[1]["poisoned"], false);
    assert_eq!(
        rounds(&json!({ "results": replies[1]["rows"] }), SAXPY),
        [2]
    );
}
