//! A peer library that gives wrong results, dies or hangs costs its own row and no other.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use assert_cmd::prelude::OutputAssertExt;
use libtest_mimic::Trial;

use crate::sandbox::{MATMUL, SAXPY, Sandbox, mentions, row, text};

pub const PEER: &str = "peer:openblas";

pub fn trials() -> Vec<Trial> {
    crate::trials![
        a_wrong_result_has_no_speed,
        a_library_without_complex_routines_skips_their_rows,
        a_killed_child_costs_one_row,
        a_hung_child_costs_one_row,
        a_library_that_dies_while_loading_is_a_notice,
        an_interrupted_run_keeps_its_rows_and_leaves_no_child,
    ]
}

static LIBRARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cli/faulty_blas.rs");
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("faulty_blas.so");
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-o"]);
    rustc.args([&library, &source]).assert().success();
    library
});

pub fn sandbox(fault: &str) -> Sandbox {
    (Sandbox::new().set("BLAS_FAULT", fault))
        .set("CROSSKERN_OPENBLAS", &*LIBRARY)
        .set("OPENBLAS_CORETYPE", "Prescott")
}

/// Runs a product, in which the library has `fault`, and then a saxpy. Gives the one bad row's reason.
fn reason_of(fault: &str, options: &str, status: &str) -> String {
    let arguments = format!("{MATMUL} {SAXPY} -d cpu --hot --peers {options}");
    let (printed, run) = sandbox(fault).bench(&arguments, 1);
    row(&run, MATMUL, "tuned", "ok");
    row(&run, SAXPY, "tuned", "ok");
    row(&run, SAXPY, PEER, "ok");
    assert_eq!(run["complete"], true);
    mentions(
        text(&run["devices"][0]["peers"][0]["configuration"]),
        &["Unforced"],
    );

    let marked = |line: &&str| line.contains(&status.to_uppercase());
    let line = printed.stdout.lines().find(marked).expect(&printed.stdout);
    assert!(!line.contains(|c: char| c.is_ascii_digit()), "{line}");
    text(&row(&run, MATMUL, PEER, status)["reason"]).to_owned()
}

fn a_wrong_result_has_no_speed() {
    assert!(!reason_of("wrong", "--rounds 2", "wrong").is_empty());
}

fn a_library_without_complex_routines_skips_their_rows() {
    let complex = "saxpy/c32/1000";
    let (_, run) = sandbox("wrong").bench(&format!("{complex} {SAXPY} -d cpu --hot --peers"), 0);
    row(&run, SAXPY, PEER, "ok");
    let reason = &row(&run, complex, PEER, "skipped")["reason"];
    mentions(text(reason), &["c32 in OpenBLAS"]);
}

fn a_killed_child_costs_one_row() {
    mentions(&reason_of("kill", "", "error"), &["SIGKILL", "last words"]);
}

fn a_hung_child_costs_one_row() {
    mentions(
        &reason_of("hang", "--timeout 5", "timeout"),
        &["5 s", "--timeout"],
    );
}

fn a_library_that_dies_while_loading_is_a_notice() {
    let (printed, run) = sandbox("load").bench(&format!("{SAXPY} -d cpu --peers"), 0);
    mentions(&printed.stderr, &["no OpenBLAS", "SIGKILL"]);
    row(&run, SAXPY, "tuned", "ok");
}

fn an_interrupted_run_keeps_its_rows_and_leaves_no_child() {
    let sandbox = sandbox("hang");
    let mut command = sandbox.command(&format!(
        "bench {SAXPY} {MATMUL} -d cpu --hot --peers -o run.json"
    ));
    let mut parent = command.stderr(Stdio::null()).spawn().unwrap();
    // The library holds a lock on this file for as long as it hangs.
    let lock = || std::fs::File::open(sandbox.path("hanging")).map(|file| file.try_lock().is_ok());
    let hung = eventually(|| lock().is_ok_and(|free| !free));
    parent.kill().unwrap();
    parent.wait().unwrap();
    assert!(hung);

    let run = sandbox.json("run.json");
    assert_eq!(run["complete"], false);
    row(&run, SAXPY, "tuned", "ok");
    assert!(
        eventually(|| lock().unwrap()),
        "the child outlived its parent"
    );
}

pub fn eventually(condition: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > Duration::from_secs(120) {
            return false;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    true
}
