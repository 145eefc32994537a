//! Ctrl-C and its kin leave whole files, the finished rows, and no process.

use std::fs;
use std::io::{BufRead, BufReader, Write};

use libc::{SIGHUP, SIGINT, SIGKILL, SIGTERM, c_int};
use libtest_mimic::Trial;

use crate::faults::{PEER, eventually, sandbox as with_fault};
use crate::outputs;
use crate::running::{Running, send};
use crate::sandbox::{MATMUL, SAXPY, Sandbox, list, mentions, row, text};

pub fn trials() -> Vec<Trial> {
    let mut all = crate::trials![
        ctrl_c_keeps_the_finished_rows_and_blames_none,
        a_signal_to_the_parent_alone_ends_its_children,
        a_large_run_saves_the_rows_since_its_last_write,
        older_files_outlast_a_run_without_a_row,
        a_child_that_is_terminated_costs_only_its_row,
        an_ignored_signal_stays_ignored,
        tune_prints_each_search_as_it_ends_and_ends_its_children,
        selftest_ends_its_children_and_blames_no_case,
        a_command_that_waits_for_input_ends,
        an_einsum_leaves_a_whole_file_and_no_other,
    ];
    #[cfg(target_os = "linux")]
    all.extend(crate::trials![a_disk_that_fills_during_a_run_costs_no_row]);
    all
}

/// Waits until the peer's library hangs in a product, and gives the id of its process.
fn hanging(sandbox: &Sandbox) -> c_int {
    let id = || {
        fs::read_to_string(sandbox.path("hanging"))
            .ok()?
            .parse()
            .ok()
    };
    assert!(eventually(|| id().is_some()));
    id().unwrap()
}

fn bench(workloads: &str) -> String {
    format!("bench {workloads} -d cpu --hot --peers --rounds 1 -o run.json")
}

/// Interrupts a run in its second workload.
fn interrupted(end: impl FnOnce(Running) -> String) -> Sandbox {
    let sandbox = with_fault("hang");
    let running = Running::new(&sandbox, &bench(&format!("{SAXPY} {MATMUL}")));
    hanging(&sandbox);
    let remarks = end(running);
    let run = sandbox.json("run.json");
    let rows = list(&run["results"]);
    let count = format!("rows ({})", rows.len());
    mentions(&remarks, &[&count, "bench --resume run.json"]);
    assert_eq!(run["complete"], false);
    assert!(rows.iter().all(|row| row["workload"] == SAXPY), "{run}");
    row(&run, SAXPY, "tuned", "ok");
    assert_eq!(sandbox.files("."), ["hanging", "run.json"]);
    sandbox
}

fn ctrl_c_keeps_the_finished_rows_and_blames_none() {
    let sandbox = interrupted(Running::ctrl_c).set("BLAS_FAULT", "wrong");
    let before = sandbox.json("run.json");
    sandbox.run("bench --resume run.json", 1);
    let after = sandbox.json("run.json");
    assert!(list(&after["results"]).starts_with(list(&before["results"])));
    row(&after, MATMUL, "tuned", "ok");
}

fn a_signal_to_the_parent_alone_ends_its_children() {
    for signal in [SIGTERM, SIGHUP] {
        interrupted(|running| running.end_by(signal));
    }
}

fn a_large_run_saves_the_rows_since_its_last_write() {
    // The CPU skips these at once, and so many rows are no longer written one by one.
    let skipped = Vec::from_iter((1..=250).map(|m| format!("matmul/tf32/{m}x1x1")));
    let sandbox = with_fault("hang");
    let mut running = Running::new(&sandbox, &bench(&format!("{} {MATMUL}", skipped.join(" "))));
    // More is printed than a pipe holds.
    let mut lines = BufReader::new(running.child().stderr.as_mut().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().starts_with("[250/")));
    hanging(&sandbox);
    running.ctrl_c();
    let run = sandbox.json("run.json");
    for workload in &skipped {
        row(&run, workload, "tuned", "skipped");
    }
}

fn older_files_outlast_a_run_without_a_row() {
    let sandbox = with_fault("hang").set("CROSSKERN_BASELINES", ".");
    let names = ["a.json", "r.html", "run.json", "t.json"];
    let older = names.map(|name| crate::report::minimal(&sandbox, name, 0.25));
    let flags = "--save-baseline a --replace-all --report r.html --trace t.json";
    let running = Running::new(&sandbox, &format!("{} {flags}", bench(MATMUL)));
    hanging(&sandbox);
    mentions(&running.ctrl_c(), &["no row was finished"]);
    fs::remove_file(sandbox.path("hanging")).unwrap();
    assert_eq!(sandbox.files("."), names);
    assert_eq!(names.map(|name| sandbox.text(name)), older);
}

fn a_child_that_is_terminated_costs_only_its_row() {
    let sandbox = with_fault("hang");
    let running = Running::new(&sandbox, &bench(&format!("{MATMUL} {SAXPY}")));
    assert!(send(hanging(&sandbox), SIGTERM));
    let output = running.output();
    assert_eq!(output.status.code(), Some(1));
    let run = sandbox.json("run.json");
    mentions(
        text(&row(&run, MATMUL, PEER, "error")["reason"]),
        &["SIGTERM"],
    );
    for (workload, variant) in [(MATMUL, "tuned"), (SAXPY, "tuned"), (SAXPY, PEER)] {
        row(&run, workload, variant, "ok");
    }
    assert_eq!(sandbox.files("."), ["hanging", "run.json"]);
}

#[cfg(target_os = "linux")]
fn a_disk_that_fills_during_a_run_costs_no_row() {
    const LAST: &str = "saxpy/f32/7";
    let sandbox = with_fault("hang");
    let running = Running::new(&sandbox, &bench(&format!("{SAXPY} {MATMUL} {LAST}")));
    let (child, before) = (hanging(&sandbox), sandbox.text("run.json"));
    let limit = libc::rlimit {
        rlim_cur: 100,
        rlim_max: 100,
    };
    // SAFETY: the new limit is valid, and the old one is not asked for.
    let failed = unsafe {
        libc::prlimit(
            running.id(),
            libc::RLIMIT_FSIZE,
            &raw const limit,
            std::ptr::null_mut(),
        )
    };
    assert!(failed == 0 && send(child, SIGKILL));
    let output = running.output();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert_eq!(output.status.code(), Some(2), "{stderr}");
    assert_eq!(stderr.matches("The run goes on").count(), 1, "{stderr}");
    mentions(&stderr, &["error: cannot write run.json", "1 failed"]);
    assert!(
        stdout.contains(LAST) && !stdout.contains("Run file"),
        "{stdout}"
    );
    assert_eq!(sandbox.text("run.json"), before);
    assert_eq!(sandbox.files("."), ["hanging", "run.json"]);

    let sandbox = sandbox.set("BLAS_FAULT", "wrong");
    sandbox.run("bench --resume run.json", 1);
    for workload in [SAXPY, MATMUL, LAST] {
        row(&sandbox.json("run.json"), workload, "tuned", "ok");
    }
}

/// Returns once the command reads its input, since no pipe holds this much.
fn feed(running: &mut Running) {
    let stdin = running.child().stdin.as_mut().unwrap();
    stdin.write_all(&vec![b' '; 2 << 20]).unwrap();
}

fn an_ignored_signal_stays_ignored() {
    let sandbox = Sandbox::new();
    let run = crate::report::minimal(&sandbox, "a.json", 0.25);
    let mut running = Running::ignoring(SIGHUP, &sandbox, "report /dev/stdin -o r.md");
    feed(&mut running);
    assert!(send(running.id(), SIGHUP));
    write!(running.child().stdin.take().unwrap(), "{run}").unwrap();
    assert!(running.output().status.success());
    mentions(&sandbox.text("r.md"), &[SAXPY]);
}

fn a_command_that_waits_for_input_ends() {
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("r.md"), "older").unwrap();
    for arguments in ["report /dev/stdin -o r.md", "compare /dev/stdin r.md"] {
        let mut running = Running::new(&sandbox, arguments);
        feed(&mut running);
        let _open = running.child().stdin.take();
        running.ctrl_c();
    }
    assert_eq!(sandbox.files("."), ["r.md"]);
    assert_eq!(sandbox.text("r.md"), "older");
}

fn tune_prints_each_search_as_it_ends_and_ends_its_children() {
    let sandbox = Sandbox::new().set("CROSSKERN_CACHE", "cache");
    // The CPU skips the first at once.
    let tune = "tune matmul/tf32/8x8x8 matmul/f64/2000x2000x2000 -d cpu";
    let endings: [fn(Running) -> String; 2] = [Running::ctrl_c, |it| it.end_by(SIGTERM)];
    for end in endings {
        let mut running = Running::new(&sandbox, tune);
        let mut lines = BufReader::new(running.child().stdout.take().unwrap()).lines();
        mentions(&lines.next().unwrap().unwrap(), &["8x8x8", "skipped"]);
        #[cfg(target_os = "linux")]
        assert!(eventually(|| sandbox.processes() > 1));
        end(running);
        assert_eq!(sandbox.files("cache/winners"), [""; 0]);
    }
}

fn selftest_ends_its_children_and_blames_no_case() {
    let sandbox = Sandbox::new().set("CROSSKERN_CACHE", "cache");
    // The first of these cases ends at once, and the others take about a second.
    let mut running = Running::new(&sandbox, "selftest saxpy -d cpu");
    let mut lines = BufReader::new(running.child().stdout.take().unwrap()).lines();
    lines.next().unwrap().unwrap();
    running.ctrl_c();
    assert!(!lines.any(|line| line.unwrap().contains("FAILED")));
}

fn an_einsum_leaves_a_whole_file_and_no_other() {
    const SIDE: usize = 2048;
    let sandbox = Sandbox::new();
    outputs::write_ones(&sandbox, "a.npy", SIDE);
    let size = |name: &str| fs::metadata(sandbox.path(name)).map_or(0, |file| file.len() as usize);
    // The file that tries the folder before the work has one byte.
    let is_partial = |name: &String| name.starts_with(".crosskern-") && size(name) > 1;
    let is_writing = || sandbox.files(".").iter().any(is_partial);
    // A command that ends its write before it can be stopped shows nothing, so it is run again.
    let stopped_in_write = |_| {
        fs::write(sandbox.path("c.npy"), "older").unwrap();
        let mut running = Running::new(&sandbox, "einsum i,j->ij a.npy a.npy -o c.npy -d cpu");
        while !is_writing() {
            if running.child().try_wait().unwrap().is_some() {
                assert!(running.output().status.success());
                return None;
            }
            std::thread::yield_now();
        }
        running.stop();
        is_writing().then_some(running)
    };
    let running = (0..100)
        .find_map(stopped_in_write)
        .expect("no write was seen");
    assert_eq!(sandbox.text("c.npy"), "older");
    assert!(send(running.id(), SIGINT) && send(running.id(), libc::SIGCONT));
    running.has_died_of(SIGINT);
    assert_eq!(sandbox.files("."), ["a.npy", "c.npy"]);
    let bytes = fs::read(sandbox.path("c.npy")).unwrap();
    assert!(bytes[128..] == 1_f32.to_le_bytes().repeat(SIDE * SIDE));
}
