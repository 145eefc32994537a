//! Runs test programs side by side. Many of them wait for a driver or use one core.

use std::io::{self, Read};
use std::num::NonZero;
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Instant;

/// A program with tests.
pub struct Program {
    pub name: String,
    pub command: Command,
}

/// How the programs fared.
#[derive(Debug, Default, PartialEq)]
pub struct Summary {
    /// The programs that failed.
    pub failed: Vec<String>,
    /// The tests that were skipped.
    pub skipped: Vec<String>,
}

/// Whether the program passed, and all that it printed.
fn finish(mut command: Command) -> io::Result<(bool, String)> {
    let (mut reader, writer) = io::pipe()?;
    let mut child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // It holds the pipe open.
    drop(command);
    let mut printed = Vec::new();
    reader.read_to_end(&mut printed)?;
    Ok((
        child.wait()?.success(),
        String::from_utf8_lossy(&printed).into(),
    ))
}

/// The names of the tests that `printed` tells of as ignored.
fn ignored(printed: &str) -> impl Iterator<Item = String> {
    printed.lines().filter_map(|line| {
        let (name, verdict) = line.strip_prefix("test ")?.split_once(" ... ")?;
        verdict.starts_with("ignored").then(|| name.trim().into())
    })
}

/// Starts the programs in their order, and `show`s the output of each when it ends.
pub fn run(programs: Vec<Program>, show: impl Fn(&str) + Sync) -> Summary {
    let (queue, summary) = (
        Mutex::new(programs.into_iter()),
        Mutex::new(Summary::default()),
    );
    let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
    let work = || {
        while let Some(Program { name, command }) = next() {
            let began = Instant::now();
            let (has_passed, printed) =
                finish(command).unwrap_or_else(|it| (false, it.to_string()));
            let mut summary = summary.lock().unwrap_or_else(PoisonError::into_inner);
            let seconds = began.elapsed().as_secs_f64();
            show(&format!("== {name} ({seconds:.1} s)\n{}\n", printed.trim()));
            summary.skipped.extend(ignored(&printed));
            summary.failed.extend((!has_passed).then_some(name));
        }
    };
    // Each program has threads of its own, so a few are enough to keep many cores busy.
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    thread::scope(|scope| (0..cores.clamp(2, 4)).for_each(|_| drop(scope.spawn(work))));
    let mut summary = summary.into_inner().unwrap_or_else(PoisonError::into_inner);
    summary.skipped.sort_unstable();
    summary.skipped.dedup();
    summary
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn failures_and_skipped_tests_are_collected_from_all_programs() {
        let program = |name: &str, script: &str| {
            let mut command = Command::new("sh");
            command.args(["-c", script]);
            let name = name.into();
            Program { name, command }
        };
        let absent = Program {
            name: "absent".into(),
            command: Command::new("/no/such/program"),
        };
        let programs = vec![
            program("first", "echo 'test a   ... ignored'; echo 'test b ... ok'"),
            program("second", "echo 'test a ... ignored, why' >&2; exit 3"),
            absent,
        ];
        let shown = Mutex::new(String::new());
        let mut summary = run(programs, |text| *shown.lock().unwrap() += text);
        assert!(shown.lock().unwrap().contains("test b ... ok"));
        summary.failed.sort();
        assert_eq!(summary.failed, ["absent", "second"]);
        assert_eq!(summary.skipped, ["a"]);
    }
}
