//! Runs a user's command line so that none of its processes outlives it, or this program.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use crosskern_report::Outcome;

use super::descendants::Descendants;
use crate::interrupt;

/// How often a running command is looked at.
const POLL: Duration = Duration::from_millis(100);
/// Beyond this, what a command has printed is dropped, so that it cannot fill the disk.
const MOST_PRINTED: u64 = 256 << 20;
/// The wait for a writer that was not killed.
pub(super) const PATIENCE: Duration = Duration::from_secs(10);
/// How much of a failed command's output is quoted.
const QUOTED_BYTES: u64 = 4096;
const QUOTED_LINES: usize = 20;

/// A command line, and where it runs.
#[derive(Clone, Debug)]
pub struct Shell {
    pub line: String,
    pub folder: PathBuf,
    /// The variables that are set for it, and those that it does not inherit.
    pub variables: Vec<(&'static str, OsString)>,
    pub removed: Vec<String>,
}

/// A command that has ended.
pub struct Ended {
    pub elapsed: Duration,
    /// Why it failed, if it did.
    pub failure: Option<Outcome>,
    /// Its standard output and its standard error.
    streams: [File; 2],
}

fn scratch() -> io::Result<File> {
    let file = tempfile::NamedTempFile::new()?;
    File::options().read(true).append(true).open(file.path())
}

fn text(mut file: &File, most: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(most)))?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

impl Ended {
    pub fn printed(&self) -> io::Result<String> {
        text(&self.streams[0], MOST_PRINTED)
    }

    /// The last lines of both streams, each indented on a line of its own.
    pub fn last_words(&self) -> String {
        let last = |stream| {
            let text = text(stream, QUOTED_BYTES).unwrap_or_default();
            let lines = Vec::from_iter(text.lines().map(|it| format!("\n  {it}")));
            lines[lines.len().saturating_sub(QUOTED_LINES)..].concat()
        };
        self.streams.iter().map(last).collect()
    }
}

impl Shell {
    #[cfg(unix)]
    fn command(&self) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "--", &self.line]);
        command
    }

    #[cfg(not(unix))]
    fn command(&self) -> Command {
        use std::os::windows::process::CommandExt;

        let mut command = Command::new("cmd");
        command.raw_arg(format!("/d /s /c \"{}\"", self.line));
        command
    }

    /// Runs it with further `variables`. Unless it `is_read`, its standard output goes nowhere. A signal unwinds from here.
    pub fn run(
        &self,
        variables: &[(&str, PathBuf)],
        is_read: bool,
        timeout: Duration,
    ) -> io::Result<Ended> {
        let streams = [scratch()?, scratch()?];
        let mut command = self.command();
        command
            .current_dir(&self.folder)
            .envs(self.variables.iter().cloned())
            .envs(variables.iter().cloned());
        self.removed
            .iter()
            .for_each(|name| _ = command.env_remove(name));
        command.stdin(Stdio::null()).stderr(streams[1].try_clone()?);
        let (copier, copied) = mpsc::channel();
        if is_read {
            // A file would lose its contents to each program that opens /dev/stdout.
            let ((mut reader, writer), mut file) = (io::pipe()?, streams[0].try_clone()?);
            thread::Builder::new().spawn(move || copier.send(io::copy(&mut reader, &mut file)))?;
            command.stdout(writer);
        } else {
            command.stdout(Stdio::null());
        }
        let mut descendants = Descendants::of(&mut command)?;
        let began = Instant::now();
        let mut child = command.spawn()?;
        descendants.start_at(child.id());
        // A thread of its own notes the very moment of the end.
        let (sender, ending) = mpsc::channel();
        let waiter = thread::Builder::new()
            .spawn(move || drop(sender.send(child.wait().map(|it| (it, began.elapsed())))))?;
        let ended = loop {
            match ending.recv_timeout(POLL.min(timeout)) {
                Ok(ended) => break Some(ended?),
                Err(RecvTimeoutError::Timeout)
                    if began.elapsed() < timeout && !interrupt::has_come() => {}
                Err(_) => break None,
            }
            for stream in streams
                .iter()
                .filter(|it| it.metadata().is_ok_and(|it| it.len() > MOST_PRINTED))
            {
                stream.set_len(0).ok();
            }
        };
        drop((descendants, command));
        waiter.join().ok();
        if is_read && let Ok(copied) = copied.recv_timeout(PATIENCE) {
            copied?;
        }
        interrupt::check();
        let failure = match ended {
            Some((status, _)) if status.success() => None,
            Some((status, _)) => Some(Outcome::Error {
                reason: ending_of(status),
            }),
            None => Some(Outcome::Timeout {
                reason: format!("it was stopped after {timeout:?}; --timeout allows more"),
            }),
        };
        Ok(Ended {
            elapsed: ended.map_or(timeout, |it| it.1),
            failure,
            streams,
        })
    }
}

fn ending_of(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("it exited with {code}"),
        None => format!("it was ended by {status}"),
    }
}
