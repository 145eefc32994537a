//! `check` as a command: its files, its exit status, and kernels that kill or never end.

use std::fs;
use std::sync::LazyLock;

use libtest_mimic::Trial;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, mentions, row};
use crate::{require, trials};

pub const FLAGS: &str = "--as saxpy --args n,alpha,x,y --global n --size 256";
const TOML: &str = "as = 'saxpy'\nargs = 'n,alpha,x,y'\nglobal = 'n'\nsize = 256\n";
const WORKLOAD: &str = "saxpy/f32/256";
pub const RIGHT: &str = "y[i] += alpha * x[i];";
const CRASH: &str = "((global volatile float*)(size_t)n)[i] = 1;";
pub const ENDLESS: &str = "while (((global volatile float*)x)[0] != 1234.5f) {}";

pub static HAS_POCL: LazyLock<bool> = LazyLock::new(|| {
    let listing = Sandbox::new().command("devices").output().unwrap();
    String::from_utf8_lossy(&listing.stdout).contains("Portable Computing")
});

pub fn trials() -> Vec<Trial> {
    let mut all = trials![a_language_without_a_device_is_status_3];
    if !*HAS_POCL {
        all.push(require::absent("opencl", "PoCL is not installed"));
        return all;
    }
    all.extend(trials![
        flags_override_the_file_beside_the_kernel,
        the_json_keeps_its_fields,
        a_compile_error_names_the_line,
        a_crash_and_a_hang_are_reported_as_such,
        a_deadly_candidate_costs_only_itself,
        printing_does_not_disturb_the_verdict,
        a_suite_gives_kernels_rounds_and_baselines,
    ]);
    #[cfg(target_os = "linux")]
    all.extend(trials![
        a_killed_command_leaves_no_process,
        a_lost_run_file_hides_no_verdict
    ]);
    let oclgrind = std::process::Command::new("oclgrind")
        .arg("--version")
        .output();
    match oclgrind {
        Ok(_) => all.extend(trials![the_sanitizer_finds_what_the_result_hides]),
        Err(error) => all.push(require::absent("oclgrind", error)),
    }
    all
}

/// A saxpy in `k.cl` with `body` from its third line on. It runs on PoCL, where a hang harms nothing.
pub fn with_kernel(body: &str) -> Sandbox {
    let sandbox = Sandbox::new().set("CROSSKERN_DEVICE", "opencl:portable");
    write_kernel(&sandbox, body);
    sandbox
}

fn write_kernel(sandbox: &Sandbox, body: &str) {
    let head = "kernel void k(int n, float alpha, global const float* x, global float* y) {";
    let text = format!("{head}\nint i = get_global_id(0);\n{body}\n}}\n");
    fs::write(sandbox.path("k.cl"), text).unwrap();
}

fn a_language_without_a_device_is_status_3() {
    let sandbox = Sandbox::without_drivers();
    write_kernel(&sandbox, RIGHT);
    let printed = sandbox.run(&format!("check k.cl {FLAGS}"), 3);
    mentions(&printed.stderr, &["opencl"]);
    let printed = sandbox.run(&format!("check k.cl {FLAGS} -d cpu"), 3);
    mentions(&printed.stderr, &["--device opencl"]);
    sandbox.run(&format!("check k.cl {FLAGS} --out k.cl"), 2);
}

fn flags_override_the_file_beside_the_kernel() {
    let sandbox = with_kernel("y[i] = alpha * x[i];");
    fs::write(sandbox.path("k.toml"), TOML).unwrap();
    sandbox.run("check k.cl --size 64 --out run.json", 1);
    row(&sandbox.json("run.json"), "saxpy/f32/64", "user:k", "wrong");
    let printed = sandbox.run("check k.toml --sizes n=64", 1);
    mentions(&printed.stdout, &["k in k.cl as saxpy/f32/64"]);
}

fn the_json_keeps_its_fields() {
    let check = |body, status| {
        let sandbox = with_kernel(body);
        let printed = sandbox.run(&format!("check k.cl {FLAGS} --json -o run.json"), status);
        let document: Value = printed.stdout.parse().unwrap();
        assert_eq!(document["format"], 1);
        let (result, run) = (document["results"][0].clone(), sandbox.json("run.json"));
        for key in [
            "workload", "device", "variant", "status", "reason", "median_s",
        ] {
            assert_eq!(result.get(key), Some(&run["results"][0][key]), "{key}");
        }
        result
    };
    let right = check(RIGHT, 0);
    assert_eq!(right.get("cause"), Some(&Value::Null));
    assert!(right["median_s"].as_f64() > Some(0.0), "{right}");
    assert!(right["tuned_median_s"].as_f64() > Some(0.0), "{right}");
    let limits = "launch transfer memory compute too-few-groups spills unknown";
    assert!(limits.split(' ').any(|it| right["limit"] == it), "{right}");

    for (body, cause) in [
        ("y[i] += x[i];", json!("alpha-ignored")),
        (CRASH, Value::Null),
    ] {
        let result = check(body, 1);
        assert_eq!(result.get("cause"), Some(&cause), "{result}");
        for key in ["limit", "median_s", "tuned_median_s", "sanitizer"] {
            assert_eq!(result.get(key), Some(&Value::Null), "{key} in {result}");
        }
    }
}

fn a_compile_error_names_the_line() {
    let printed = with_kernel("y[i] = nothing;").run(&format!("check k.cl {FLAGS}"), 2);
    mentions(&printed.stderr, &["k.cl:3", "nothing"]);
}

fn a_crash_and_a_hang_are_reported_as_such() {
    for (body, word, status) in [
        (CRASH, "CRASHED", "error"),
        (ENDLESS, "TIMED OUT", "timeout"),
    ] {
        let sandbox = with_kernel(body);
        let timeout = if body == ENDLESS { 15 } else { 60 };
        let command = format!("check k.cl {FLAGS} --timeout {timeout} --out run.json");
        mentions(&sandbox.run(&command, 1).stdout, &[word, "while verifying"]);
        row(&sandbox.json("run.json"), WORKLOAD, "user:k", status);
    }
}

fn a_deadly_candidate_costs_only_itself() {
    let sandbox = with_kernel(&format!("if (WAY == 1) {CRASH}\n{RIGHT}"));
    fs::write(sandbox.path("k.toml"), format!("{TOML}tune.WAY = [1, 2]")).unwrap();
    fs::write(sandbox.path("suite.toml"), "kernels = 'k.toml'").unwrap();
    let (printed, run) = sandbox.bench("--suite suite.toml --rounds 2", 0);
    mentions(&printed.stderr, &["WAY=1 is left out"]);
    assert_eq!(
        row(&run, WORKLOAD, "user:k", "ok")["configuration"],
        "WAY=2"
    );
}

fn printing_does_not_disturb_the_verdict() {
    let sandbox = with_kernel(r#"printf("%300d%s", i, i % 999 == 5 ? "\n" : ""); y[i] = 0;"#);
    let printed = sandbox.run(&format!("check k.cl {FLAGS}0 --out run.json"), 1);
    row(
        &sandbox.json("run.json"),
        "saxpy/f32/2560",
        "user:k",
        "wrong",
    );
    assert!(printed.stderr.len() < 20_000, "{}", printed.stderr.len());
}

fn a_suite_gives_kernels_rounds_and_baselines() {
    let sandbox = with_kernel(RIGHT);
    fs::write(sandbox.path("k.toml"), TOML).unwrap();
    let suite = "[[bench]]\nkernels = 'k.toml@{n}'\nsweep.n = [512]";
    fs::write(sandbox.path("suite.toml"), suite).unwrap();
    let (_, run) = sandbox.bench("--suite suite.toml --rounds 2 --save-baseline main", 0);
    let rounds = &row(&run, "saxpy/f32/512", "user:k", "ok")["sample_rounds"];
    assert_eq!(rounds.as_array().unwrap().last().unwrap(), 1);

    write_kernel(&sandbox, "y[i] -= alpha * x[i];");
    let (_, run) = sandbox.bench("--baseline main", 1);
    row(&run, "saxpy/f32/512", "user:k", "wrong");
}

#[cfg(target_os = "linux")]
fn a_killed_command_leaves_no_process() {
    use std::thread::sleep;
    use std::time::Duration;

    let sandbox = with_kernel(ENDLESS);
    let mut parent = sandbox
        .command(&format!("check k.cl {FLAGS}"))
        .spawn()
        .unwrap();
    sleep(Duration::from_secs(3));
    let before = sandbox.processes();
    parent.kill().unwrap();
    parent.wait().unwrap();
    assert!(before >= 2, "no child was running");
    let has_ended = |_| {
        sleep(Duration::from_millis(100));
        sandbox.processes() == 0
    };
    assert!((0..100).any(has_ended));
}

#[cfg(target_os = "linux")]
fn a_lost_run_file_hides_no_verdict() {
    use std::process::Stdio;

    let sandbox = with_kernel(ENDLESS);
    fs::create_dir(sandbox.path("out")).unwrap();
    let mut command = sandbox.command(&format!("check k.cl {FLAGS} --timeout 3s -o out/run.json"));
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    let parent = command.spawn().unwrap();
    // The first child starts once the path has been tried.
    let has_child = crate::faults::eventually(|| sandbox.processes() >= 2);
    fs::remove_dir(sandbox.path("out")).unwrap();
    let output = parent.wait_with_output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert!(has_child && output.status.code() == Some(1), "{stderr}");
    assert!(stdout.contains("TIMED OUT") && !stdout.contains("Run file"));
    mentions(&stderr, &["cannot write out/run.json", "did not end"]);
}

fn the_sanitizer_finds_what_the_result_hides() {
    let body = "local volatile float t[1]; t[0] = i;\ny[i] += alpha * x[i] + 0 * t[0];\n\
                ((global volatile const float*)x)[i + 1];";
    let sandbox = with_kernel(body);
    let command = format!("check k.cl {FLAGS} --local 8 --sanitize --out run.json");
    let printed = sandbox.run(&command, 1);
    mentions(
        &printed.stdout,
        &["k.cl:3", "data race", "k.cl:5: invalid read"],
    );
    assert_eq!(printed.stdout.matches("invalid read").count(), 1);
    row(&sandbox.json("run.json"), WORKLOAD, "user:k", "wrong");
}
