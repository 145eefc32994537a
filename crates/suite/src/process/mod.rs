//! The parent's end: starts a child, asks it, and notices when it dies or hangs.

pub(crate) mod group;

use std::collections::VecDeque;
use std::ffi::OsString;
use std::fmt;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::thread;
use std::time::{Duration, Instant};

use crosskern_check::Stage;
use serde::de::DeserializeOwned;

use crate::event::Observer;
use crate::interrupt::{self, Hold, Waiter};
use crate::protocol::{Doing, MARKER, Message, Request};
use crate::{Event, Failure};

/// How long a device may take to open, and a process to end once it should.
const OPENING: Duration = Duration::from_secs(120);
const ENDING: Duration = Duration::from_secs(3);
/// How many of a dead child's last lines go into the reason.
const LAST_WORDS: usize = 3;
/// A kernel may print without end, so a line is cut to this many characters, it is read in pieces of
/// this many bytes, and this many lines may wait.
const LONGEST_CHATTER: usize = 1000;
const PIECE: u64 = 1 << 16;
const BACKLOG: usize = 4096;

/// Variables that would make a peer use other kernels or less precision. Children do not get them.
const OVERRIDES: [&str; 6] = [
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
    "NVIDIA_TF32_OVERRIDE",
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE",
    "CUBLAS_EMULATE_SINGLE_PRECISION",
    "CUBLAS_EMULATE_DOUBLE_PRECISION",
];

/// The command that makes a process call [`serve`](crate::serve).
#[derive(Clone, Debug)]
pub struct Launcher {
    program: PathBuf,
    /// The words that start a program which is a library.
    host: Vec<OsString>,
    pub(crate) arguments: Vec<OsString>,
    pub(crate) variables: Vec<(&'static str, String)>,
    /// Whether each child leads a process group, which ends with it.
    is_grouped: bool,
}

/// A running child. Dropping it ends the process.
pub(crate) struct Child {
    process: process::Child,
    lines: Receiver<Line>,
    is_grouped: bool,
    _hold: Hold,
}

enum Line {
    Message(Message),
    Chatter(String),
    /// The standard output has ended, and with it all hope of a reply.
    Closed,
    /// This process has got a signal.
    Interrupt,
}

/// What a child says before its reply.
pub(crate) enum Heard<'a> {
    Progress(&'a Doing),
    /// A line that a driver, a library or a panic printed.
    Chatter(&'a str),
}

/// Why a child gave no reply.
#[derive(Debug)]
pub(crate) enum Death {
    /// How the process ended, as the end of a sentence about it.
    Ended(String),
    Hung(Duration),
}

impl fmt::Display for Death {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ended(how) => write!(f, "the child process {how}"),
            Self::Hung(patience) => write!(
                f,
                "the child process was stopped after {} s without progress",
                patience.as_secs_f64()
            ),
        }
    }
}

impl Heard<'_> {
    /// A listener that passes chatter on as notices.
    pub fn relay(device: &str, observer: &mut Observer<'_>) -> impl FnMut(Heard<'_>) {
        move |heard| {
            if let Heard::Chatter(line) = heard {
                observer(Event::Notice(&format!("{device} printed: {line}")));
            }
        }
    }
}

impl Launcher {
    /// Children are `program argument`.
    pub fn new(program: PathBuf, argument: impl Into<OsString>) -> Self {
        Self {
            program,
            host: Vec::new(),
            arguments: vec![argument.into()],
            variables: Vec::new(),
            is_grouped: false,
        }
    }

    /// The same for a program that is a library, which the command `host` loads and runs. With no word, it is none.
    #[must_use]
    pub fn hosted_by(self, host: Vec<OsString>) -> Self {
        Self { host, ..self }
    }

    /// The whole command.
    fn words(&self) -> Vec<OsString> {
        let own = self.host.is_empty().then(|| self.program.clone().into());
        Vec::from_iter(
            own.into_iter()
                .chain([&self.host[..], &self.arguments].concat()),
        )
    }

    /// The same command for another build. A bare name that is no file here is left to `PATH`.
    pub(crate) fn with_program(&self, program: &Path) -> Self {
        let file = std::path::absolute(program).ok().filter(|it| it.exists());
        Self {
            program: file.unwrap_or_else(|| program.into()),
            host: Vec::new(),
            ..self.clone()
        }
    }

    /// The same command for children that start processes of their own, which must not outlive them.
    pub(crate) fn grouped(&self) -> Self {
        Self {
            is_grouped: true,
            ..self.clone()
        }
    }

    /// The same command as the last arguments of `tool`.
    pub(crate) fn under(&self, tool: &Path, mut arguments: Vec<OsString>) -> Self {
        arguments.extend(self.words());
        Self {
            program: tool.into(),
            host: Vec::new(),
            arguments,
            ..self.clone()
        }
    }

    pub(crate) fn program(&self) -> &Path {
        &self.program
    }

    pub(crate) fn start(&self) -> Result<Child, Death> {
        let hold = Hold::new();
        interrupt::check();
        let words = self.words();
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).envs(self.variables.clone());
        command.stdin(Stdio::piped());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        for variable in OVERRIDES {
            command.env_remove(variable);
        }
        if self.is_grouped {
            group::lead(&mut command);
        }
        let mut process = command.spawn().map_err(|error| {
            let program = self.program.display();
            Death::Ended(format!("{program} did not start: {error}"))
        })?;
        let (sender, lines) = mpsc::sync_channel(BACKLOG);
        let sender = Arc::new(sender);
        interrupt::wake_on_signal(&sender);
        if let (Some(stdout), Some(stderr)) = (process.stdout.take(), process.stderr.take()) {
            let errors = sender.clone();
            thread::spawn(move || forward(stderr, &errors));
            thread::spawn(move || {
                forward(stdout, &sender);
                sender.send(Line::Closed).ok();
            });
        }
        Ok(Child {
            process,
            lines,
            is_grouped: self.is_grouped,
            _hold: hold,
        })
    }

    /// A fresh child with the device of this id open.
    pub(crate) fn open(&self, id: &str, observer: &mut Observer<'_>) -> Result<Child, Failure> {
        let died = |death| Failure::Unavailable(format!("{id} did not open: {death}"));
        let mut child = self.start().map_err(died)?;
        let request = Request::Open { device: id.into() };
        let reply = child.ask(&request, OPENING, &mut Heard::relay(id, observer));
        let opened: Result<(), Failure> = reply.map_err(died)?;
        opened.map(|()| child)
    }
}

impl Waiter for SyncSender<Line> {
    /// One whose channel is full is awake already.
    fn wake(&self) {
        self.try_send(Line::Interrupt).ok();
    }
}

fn forward(pipe: impl Read, lines: &SyncSender<Line>) {
    let mut pipe = BufReader::new(pipe);
    while let Some(bytes) = next_line(&mut pipe) {
        let text = String::from_utf8_lossy(&bytes);
        // A driver's text may lack its newline, and so share a line with a message.
        let parts = text.split_once(MARKER);
        let parts = parts.and_then(|(text, json)| Some((text, serde_json::from_str(json).ok()?)));
        let (text, message) = parts.map_or((&*text, None), |(text, json)| (text, Some(json)));
        let text: String = text.chars().take(LONGEST_CHATTER).collect();
        let text = text.replace(char::is_control, " ").trim().to_owned();
        let chatter = (!text.is_empty()).then_some(Line::Chatter(text));
        for line in chatter.into_iter().chain(message.map(Line::Message)) {
            lines.send(line).ok();
        }
    }
}

/// A line, less the middle of whatever precedes a marker.
fn next_line(pipe: &mut impl BufRead) -> Option<Vec<u8>> {
    let (mut line, mut is_message) = (Vec::new(), false);
    while pipe.take(PIECE).read_until(b'\n', &mut line).ok()? > 0 && !line.ends_with(b"\n") {
        is_message = is_message || String::from_utf8_lossy(&line).contains(MARKER);
        let middle = LONGEST_CHATTER..line.len().saturating_sub(MARKER.len());
        if !is_message && !middle.is_empty() {
            line.drain(middle);
        }
    }
    (!line.is_empty()).then_some(line)
}

impl Child {
    /// Sends `request` and waits for the reply, for `patience` after each sign of progress.
    ///
    /// It unwinds if the command is [interrupted](interrupt).
    pub fn ask<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        patience: Duration,
        listener: &mut dyn FnMut(Heard<'_>),
    ) -> Result<T, Death> {
        self.ask_while(request, patience, &mut |heard| {
            listener(heard);
            true
        })
    }

    /// The same, but the child is killed once `listener` answers its progress with `false`.
    pub fn ask_while<T: DeserializeOwned>(
        &mut self,
        request: &Request,
        patience: Duration,
        listener: &mut dyn FnMut(Heard<'_>) -> bool,
    ) -> Result<T, Death> {
        interrupt::check();
        let garbled = |error| Death::Ended(format!("is of another version: {error}"));
        let line = serde_json::to_string(request).map_err(garbled)? + "\n";
        if let Some(stdin) = &mut self.process.stdin {
            // If the pipe is broken the child is dead, and the loop finds out how.
            stdin.write_all(line.as_bytes()).ok();
        }
        let mut last_words = VecDeque::new();
        let mut since = Instant::now();
        let mut wait = patience;
        let mut closed = false;
        loop {
            let left = wait.saturating_sub(since.elapsed());
            let line = match left.is_zero() {
                true => Err(RecvTimeoutError::Timeout),
                false => self.lines.recv_timeout(left),
            };
            interrupt::check();
            match line {
                Ok(Line::Interrupt) => {}
                Ok(Line::Message(Message::Reply(reply))) => {
                    return serde_json::from_value(reply).map_err(garbled);
                }
                Ok(Line::Message(Message::Progress(doing))) => {
                    // A short patience for a user's kernel is not meant for ours beside it.
                    let is_ours = doing
                        .check
                        .as_ref()
                        .is_some_and(|it| it.stage == Stage::Reference);
                    wait = if is_ours {
                        patience.max(OPENING)
                    } else {
                        patience
                    };
                    since = Instant::now();
                    if !listener(Heard::Progress(&doing)) {
                        self.kill();
                        return Err(Death::Ended("was stopped".into()));
                    }
                }
                Ok(Line::Chatter(text)) => {
                    listener(Heard::Chatter(&text));
                    last_words.push_back(text);
                    last_words.drain(..last_words.len().saturating_sub(LAST_WORDS));
                }
                // The standard error may still hold the cause.
                Ok(Line::Closed) => (closed, since, wait) = (true, Instant::now(), ENDING),
                Err(RecvTimeoutError::Timeout) if !closed => {
                    self.kill();
                    return Err(Death::Hung(wait));
                }
                Err(_) => return Err(self.obituary(last_words.into())),
            }
        }
    }

    /// Whether a child that has died was killed outright. No fault of a kernel does that, but the
    /// system does when memory runs out.
    pub fn was_killed(&mut self) -> bool {
        let status = self.process.try_wait().ok().flatten();
        cfg_select! {
            unix => {
                use std::os::unix::process::ExitStatusExt;
                status.is_some_and(|it| it.signal() == Some(libc::SIGKILL))
            }
            _ => {
                const STATUS_NO_MEMORY: u32 = 0xC000_0017;
                status.is_some_and(|it| it.code() == Some(STATUS_NO_MEMORY.cast_signed()))
            }
        }
    }

    fn kill(&mut self) {
        if self.is_grouped {
            group::end(self.process.id());
        }
        self.process.kill().ok();
    }

    fn obituary(&mut self, last_words: Vec<String>) -> Death {
        let status = self.ended().inspect(|&it| interrupt::await_own_signal(it));
        interrupt::check();
        let mut how = match status {
            Some(status) => format!("ended with {status}"),
            None => "closed its output".into(),
        };
        if !last_words.is_empty() {
            how += &format!(" after printing \"{}\"", last_words.join(" "));
        }
        Death::Ended(how)
    }

    /// Waits a short while only: a process stuck in a driver may not even die when killed.
    fn ended(&mut self) -> Option<ExitStatus> {
        let start = Instant::now();
        loop {
            match self.process.try_wait() {
                Ok(None) if start.elapsed() < ENDING => thread::sleep(Duration::from_millis(2)),
                other => return other.ok().flatten(),
            }
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // The end of its input asks it to leave, which lets drivers and profilers write their files.
        drop(self.process.stdin.take());
        if interrupt::has_come() || self.ended().is_none() || self.is_grouped {
            self.kill();
            self.ended();
        }
    }
}
