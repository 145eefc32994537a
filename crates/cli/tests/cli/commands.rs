//! `crosskern compare --run`, on scripts that report made-up times.

use std::fs;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use assert_cmd::prelude::OutputAssertExt;
use libtest_mimic::Trial;
use serde_json::Value;

use crate::running::{Running, send};
use crate::sandbox::{Sandbox, list, mentions};

pub fn trials() -> Vec<Trial> {
    crate::trials![
        rounds_alternate_until_the_verdicts_are_settled,
        results_come_by_any_way,
        a_silent_command_is_timed_whole,
        a_command_that_fails_or_drops_a_row_fails_the_gate,
        no_process_outlives_a_command,
        a_revision_runs_its_own_files_and_leaves_the_repository_alone,
    ]
}

/// `sh rows NAME TIME ...` prints hyperfine's JSON.
const ROWS: &str = r#"printf '{"results":['
while [ $# -gt 0 ]; do
    printf '{"command":"%s","times":[%s,%s,%s]}%s' "$1" $2 $2 $2 "${3:+,}"; shift 2
done
echo ']}'"#;

fn with_rows() -> Sandbox {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("rows"), ROWS).unwrap();
    sandbox
}

/// The JSON and the remarks of a comparison that ends with `status`.
#[track_caller]
fn compare(sandbox: &Sandbox, flags: &str, commands: &[&str], status: i32) -> (Value, String) {
    let ended = sandbox
        .command(&format!("compare --json {flags} --run"))
        .args(commands)
        .assert()
        .code(status);
    let output = ended.get_output();
    let document: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(document["fails"], status == 1);
    (document, String::from_utf8_lossy(&output.stderr).into())
}

fn verdicts(document: &Value) -> Vec<[&str; 2]> {
    list(&document["changes"])
        .iter()
        .map(|it| ["workload", "verdict"].map(|key| it[key].as_str().unwrap()))
        .collect()
}

fn rounds_alternate_until_the_verdicts_are_settled() {
    let sandbox = with_rows();
    let commands = [
        "echo old >>log; sh rows '<b>$(x)' 1 b 2",
        "echo new >>log; sh rows '<b>$(x)' 1.5 b 2",
    ];
    let (document, _) = compare(&sandbox, "-o run.json --report report.html", &commands, 1);
    assert_eq!(verdicts(&document), [["<b>$(x)", "slower"], ["b", "same"]]);
    assert_eq!(document["changes"][0]["unverified"], true);
    assert!((document["changes"][0]["ratio"].as_f64().unwrap() - 1.5).abs() < 1e-9);
    let log = sandbox.text("log");
    assert!(
        log.starts_with("old\nnew\nnew\nold\nold\nnew\n") && log.lines().count() < 40,
        "{log}"
    );
    mentions(
        &sandbox.run("compare run.old.json run.json", 1).stdout,
        &["slower", "alternated", "unverified"],
    );
    assert!(!sandbox.text("report.html").contains("<b>$(x)"));

    // A change of just the threshold is never settled.
    let (document, remarks) = compare(
        &sandbox,
        "--time-cap 0.001",
        &["sh rows a 1", "sh rows a 1.05"],
        0,
    );
    assert_eq!(verdicts(&document), [["a", "inconclusive"]]);
    mentions(&remarks, &["time cap"]);
}

fn results_come_by_any_way() {
    let sandbox = with_rows();
    let google = |name| {
        format!(
            r#"echo '{{"context":{{}},"benchmarks":[{{"name":"{name}","real_time":1,"time_unit":"s"}}]}}' >"$BENCHMARK_OUT""#
        )
    };
    let own = r#"echo '{"name":"own","samples_s":[1],"verdict":{"right":{}}}' >"$CROSSKERN_RESULTS/a.row.json""#;
    let all = format!(
        r#"sh rows printed 1; sh rows named 1 >r.json; sh rows left 1 >"$CROSSKERN_RESULTS/x.json"; {own}; {}; {}"#,
        google("g"),
        google("h")
    );
    let (document, _) = compare(&sandbox, "--rounds 2 --results r.json", &[&all, &all], 0);
    let mut found = Vec::from_iter(
        list(&document["changes"])
            .iter()
            .map(|it| (it["workload"].as_str().unwrap(), it["unverified"] == true)),
    );
    found.sort_unstable();
    assert_eq!(
        found,
        [
            ("g", true),
            ("h", true),
            ("left", true),
            ("named", true),
            ("own", false),
            ("printed", true)
        ]
    );

    // The file of an earlier run is no result, and stays as it was.
    let modified = || {
        fs::metadata(sandbox.path("r.json"))
            .unwrap()
            .modified()
            .unwrap()
    };
    let before = modified();
    mentions(
        &compare(&sandbox, "--results r.json", &["true", "true"], 1).1,
        &["did not write"],
    );
    assert_eq!(modified(), before);
}

fn a_silent_command_is_timed_whole() {
    let sandbox = Sandbox::new();
    let (document, remarks) = compare(
        &sandbox,
        "--rounds 1 --fail-on none",
        &["sleep 0.09", "echo {; sleep 0.1"],
        0,
    );
    let row = &document["changes"][0];
    assert!(
        row["workload"] == "command"
            && row["unverified"] == true
            && row["new_median_s"].as_f64() >= Some(0.1),
        "{row}"
    );
    mentions(&remarks, &["whole processes"]);
}

fn a_command_that_fails_or_drops_a_row_fails_the_gate() {
    let (both, later) = ("sh rows a 1 b 1", |then| {
        format!("if [ -e ran ]; then {then}; else touch ran; sh rows a 1 b 1; fi")
    });
    let wrong = r#"echo '{"name":"a","verdict":{"wrong":{"reason":"3 is not 4"}}}' >"$CROSSKERN_RESULTS/a.row.json"; sh rows b 1"#;
    for (old, new, said) in [
        (
            both,
            "sh rows a 1 b 1; echo last words >&2; exit 3",
            "exited with 3\n  {",
        ),
        ("no-such-program", both, "the old command failed"),
        (both, "sh rows a 1", "fails on 1 of 2"),
        (
            both,
            "sh rows a 9 >/dev/stdout; sh rows b 1 >/dev/stdout; exit 3",
            "exited with 3\n  {\"results\":[{\"command\":\"a\"",
        ),
        (both, "sh rows c 1", "empty"),
        (both, &later("sh rows a 1"), "such as `b`"),
        (&later("true"), both, "other rows in round 2"),
        (both, "true", "gave no results"),
        (both, "sh rows a 1 b 1 | head -c 60", "truncated"),
        (both, wrong, "fails on 1 of 2"),
    ] {
        mentions(
            &compare(&with_rows(), "--rounds 2", &[old, new], 1).1,
            &[said],
        );
    }
    for arguments in [
        "--run true",
        "--against HEAD --run true true",
        "a.json --run true true",
        "--rounds 0 --run true true",
    ] {
        Sandbox::new().run(&format!("compare {arguments}"), 2);
    }
}

fn no_process_outlives_a_command() {
    let sandbox = with_rows();
    let leaving = "sleep 600 & setsid sleep 600 & sh rows a 1";
    compare(&sandbox, "--rounds 1", &[leaving, leaving], 0);
    let hanging = "setsid sh -c 'sleep 600 & sleep 600' & trap '' TERM; sleep 600";
    mentions(
        &compare(&sandbox, "--timeout 0.3", &[hanging, "true"], 1).1,
        &["--timeout"],
    );
    assert_eq!(sandbox.processes(), 0);

    fs::write(sandbox.path("hang"), "sleep 600 & touch started; sleep 600").unwrap();
    fs::set_permissions(
        sandbox.path("hang"),
        std::os::unix::fs::PermissionsExt::from_mode(0o755),
    )
    .unwrap();
    let eventually = |holds: &dyn Fn() -> bool| {
        assert!((0..3000).any(|_| holds() || (sleep(Duration::from_millis(20)), false).1))
    };
    for signal in [libc::SIGTERM, libc::SIGKILL] {
        let running = Running::new(&sandbox, "compare --run ./hang ./hang");
        eventually(&|| fs::remove_file(sandbox.path("started")).is_ok());
        assert!(send(running.id(), signal));
        running.output();
        eventually(&|| sandbox.processes() == 0);
    }
}

fn a_revision_runs_its_own_files_and_leaves_the_repository_alone() {
    let sandbox = with_rows();
    let git = |arguments: &str| {
        let mut git = Command::new("git");
        git.args([
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            "-c",
            "commit.gpgsign=false",
        ])
        .args(arguments.split(' '));
        git.current_dir(sandbox.path(""))
            .assert()
            .success()
            .get_output()
            .stdout
            .clone()
    };
    let write = |time: &str| {
        let _ = ["time", "lib/time"].map(|name| fs::write(sandbox.path(name), time).unwrap());
        fs::write(sandbox.path("src/edited.py"), format!("print({time})")).unwrap();
    };
    let _ = ["lib", "src"].map(|it| fs::create_dir(sandbox.path(it)).unwrap());
    std::os::unix::fs::symlink(sandbox.path("lib"), sandbox.path("link")).unwrap();
    write("1");
    let _ = ["init --quiet", "add .", "commit --quiet -m first"].map(git);
    write("2");
    // An editable install, in an environment that only the command knows.
    let base = tempfile::tempdir().unwrap();
    Command::new("python3")
        .args(["-m", "venv", "--without-pip"])
        .arg(base.path())
        .assert()
        .success();
    let python = base.path().join("bin/python");
    let install =
        "import site, sys; open(site.getsitepackages()[0] + '/edited.pth', 'w').write(sys.argv[1])";
    Command::new(&python)
        .args(["-c", install])
        .arg(sandbox.path("src"))
        .assert()
        .success();
    let state = || {
        [
            "status --porcelain",
            "worktree list",
            "for-each-ref",
            "count-objects",
        ]
        .map(git)
    };
    let before = state();
    let command = r#"sh rows here $(cat time) searched $(cat "${LD_LIBRARY_PATH%%:*}/time") linked $(cat link/time) installed $("$OWN" -B -m edited)"#;
    let mut compare = sandbox.command("compare --json --rounds 3 --against HEAD --run");
    let ended = compare
        .arg(command)
        .env("LD_LIBRARY_PATH", sandbox.path("lib"))
        .env("OWN", python)
        .assert()
        .code(1);
    assert_eq!(
        verdicts(&serde_json::from_slice(&ended.get_output().stdout).unwrap()),
        ["here", "searched", "linked", "installed"].map(|it| [it, "slower"])
    );
    assert_eq!(state(), before);
    mentions(
        &sandbox
            .run("compare --against nowhere --run true", 2)
            .stderr,
        &["no commit `nowhere`"],
    );
}
