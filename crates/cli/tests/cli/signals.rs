//! Ctrl-C and its kin leave whole files, the finished rows, and no process.
//!
//! Each command leads a process group of its own, so a signal reaches only what a test has started.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Stdio};

use libc::{SIGHUP, SIGINT, SIGKILL, SIGTERM, c_int};
use libtest_mimic::Trial;

use crate::faults::{PEER, eventually, sandbox as with_fault};
use crate::sandbox::{MATMUL, SAXPY, Sandbox, list, mentions, row, text};
use crate::{check, outputs};

pub fn trials() -> Vec<Trial> {
    let mut all = crate::trials![
        ctrl_c_keeps_the_finished_rows_and_blames_none,
        a_signal_to_the_parent_alone_ends_its_children,
        a_large_run_saves_the_rows_since_its_last_write,
        older_files_outlast_a_run_without_a_row,
        a_child_that_is_terminated_costs_only_its_row,
        an_ignored_signal_stays_ignored,
        tune_and_selftest_end_their_children,
        tune_prints_each_search_as_it_ends,
        a_command_that_waits_for_input_ends,
        an_einsum_leaves_a_whole_file_and_no_other,
    ];
    #[cfg(target_os = "linux")]
    all.extend(crate::trials![a_disk_that_fills_during_a_run_costs_no_row]);
    if *check::HAS_POCL {
        all.extend(crate::trials![a_check_ends_its_endless_kernel]);
    }
    all
}

/// A running command. If a test fails, dropping it ends all of its processes.
struct Running(Option<Child>);

impl Running {
    fn new(sandbox: &Sandbox, arguments: &str) -> Self {
        Self::ignoring(0, sandbox, arguments)
    }

    /// The tests themselves may run with signals ignored, so each one's action is set.
    fn ignoring(ignored: c_int, sandbox: &Sandbox, arguments: &str) -> Self {
        let mut command = sandbox.command(arguments);
        command.process_group(0).stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let set_actions = move || {
            for signal in [SIGINT, SIGTERM, SIGHUP] {
                let action = [libc::SIG_DFL, libc::SIG_IGN][usize::from(signal == ignored)];
                // SAFETY: neither action is code.
                unsafe { libc::signal(signal, action) };
            }
            Ok(())
        };
        // SAFETY: `signal` may be called between fork and exec.
        unsafe { command.pre_exec(set_actions) };
        Self(Some(command.spawn().unwrap()))
    }

    fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    fn id(&self) -> c_int {
        self.0.as_ref().unwrap().id() as c_int
    }

    /// Signals the command alone, as `kill` does, and gives its remarks.
    fn end_by(self, signal: c_int) -> String {
        assert!(send(self.id(), signal));
        self.has_died_of(signal)
    }

    /// Signals the command and its children, as a terminal does.
    fn ctrl_c(self) -> String {
        assert!(send(-self.id(), SIGINT));
        self.has_died_of(SIGINT)
    }

    fn has_died_of(mut self, signal: c_int) -> String {
        let id = self.id();
        let output = self.0.take().unwrap().wait_with_output().unwrap();
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(!send(-id, 0), "a child outlived the command: {stderr}");
        assert_eq!(output.status.signal(), Some(signal), "{stderr}");
        let last = stderr.lines().last().unwrap_or_default();
        assert!(last.starts_with("error: interrupted by SIG"), "{stderr}");
        assert!(!stderr.contains("panicked"), "{stderr}");
        stderr
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            send(-(child.id() as c_int), SIGKILL);
            child.wait().ok();
        }
    }
}

/// Says whether there is such a process, or with a negative number such a group.
fn send(process: c_int, signal: c_int) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(process, signal) == 0 }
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
    let flags = "--save-baseline a --report r.html --trace t.json";
    let running = Running::new(&sandbox, &format!("{} {flags}", bench(MATMUL)));
    hanging(&sandbox);
    mentions(&running.ctrl_c(), &["no row was finished"]);
    fs::remove_file(sandbox.path("hanging")).unwrap();
    assert_eq!(sandbox.files("."), names);
    assert_eq!(names.map(|name| sandbox.text(name)), older);
}

fn a_child_that_is_terminated_costs_only_its_row() {
    let sandbox = with_fault("hang");
    let mut running = Running::new(&sandbox, &bench(&format!("{MATMUL} {SAXPY}")));
    assert!(send(hanging(&sandbox), SIGTERM));
    let output = running.0.take().unwrap().wait_with_output().unwrap();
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
    let mut running = Running::new(&sandbox, &bench(&format!("{SAXPY} {MATMUL} {LAST}")));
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
    let output = running.0.take().unwrap().wait_with_output().unwrap();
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
    let mut child = running.0.take().unwrap();
    write!(child.stdin.take().unwrap(), "{run}").unwrap();
    assert!(child.wait().unwrap().success());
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

fn tune_and_selftest_end_their_children() {
    let sandbox = Sandbox::new().set("CROSSKERN_CACHE", "cache");
    let running = Running::new(&sandbox, "tune matmul/f64/2000x2000x2000 -d cpu");
    assert!(eventually(|| sandbox.path("cache/winners").is_dir()));
    std::thread::sleep(std::time::Duration::from_millis(500));
    running.end_by(SIGTERM);
    assert_eq!(sandbox.files("cache/winners"), [""; 0]);

    let mut running = Running::new(&sandbox, "selftest -d cpu");
    let mut lines = BufReader::new(running.child().stdout.take().unwrap()).lines();
    lines.next().unwrap().unwrap();
    running.ctrl_c();
    assert!(!lines.any(|line| line.unwrap().contains("FAILED")));
}

fn tune_prints_each_search_as_it_ends() {
    let sandbox = Sandbox::new().set("CROSSKERN_CACHE", "cache");
    // The CPU skips the first at once.
    let tune = "tune matmul/tf32/8x8x8 matmul/f64/2000x2000x2000 -d cpu";
    let mut running = Running::new(&sandbox, tune);
    let mut lines = BufReader::new(running.child().stdout.take().unwrap()).lines();
    mentions(&lines.next().unwrap().unwrap(), &["8x8x8", "skipped"]);
    running.ctrl_c();
}

fn an_einsum_leaves_a_whole_file_and_no_other() {
    const SIDE: usize = 4096;
    let sandbox = Sandbox::new();
    outputs::write_ones(&sandbox, "a.npy", SIDE);
    fs::write(sandbox.path("c.npy"), "older").unwrap();
    let mut running = Running::new(&sandbox, "einsum i,j->ij a.npy a.npy -o c.npy -d cpu");
    let size = |name: &str| fs::metadata(sandbox.path(name)).map_or(0, |file| file.len() as usize);
    // The signal comes during the write, unless this thread is kept from running for that long.
    while !sandbox.files(".").iter().any(|name| size(name) > 1 << 20) {
        assert!(running.child().try_wait().unwrap().is_none() || size("c.npy") > 1 << 20);
    }
    if running.child().try_wait().unwrap().is_none() {
        send(running.id(), SIGINT);
    }
    running.0.take().unwrap().wait().unwrap();
    assert_eq!(sandbox.files("."), ["a.npy", "c.npy"]);
    assert_eq!(size("c.npy"), 128 + 4 * SIDE * SIDE);
}

fn a_check_ends_its_endless_kernel() {
    let sandbox = check::with_kernel(check::ENDLESS);
    fs::write(sandbox.path("run.json"), "older").unwrap();
    let arguments = format!("check k.cl {} --out run.json", check::FLAGS);
    let running = Running::new(&sandbox, &arguments);
    std::thread::sleep(std::time::Duration::from_secs(3));
    running.ctrl_c();
    #[cfg(target_os = "linux")]
    assert!(eventually(|| sandbox.processes() == 0));
    assert_eq!(sandbox.files("."), ["k.cl", "run.json"]);
    assert_eq!(sandbox.text("run.json"), "older");
}
