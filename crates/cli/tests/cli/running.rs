//! A command that a test signals while it runs.
//!
//! Each command leads a process group of its own, so a signal reaches only what a test has started.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Output, Stdio};

use libc::{SIGHUP, SIGINT, SIGKILL, SIGTERM, c_int};

use crate::sandbox::Sandbox;

/// A running command. If a test fails, dropping it ends all of its processes.
pub struct Running(Option<Child>);

impl Running {
    pub fn new(sandbox: &Sandbox, arguments: &str) -> Self {
        Self::ignoring(0, sandbox, arguments)
    }

    /// The tests themselves may run with signals ignored, so each one's action is set.
    pub fn ignoring(ignored: c_int, sandbox: &Sandbox, arguments: &str) -> Self {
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

    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    pub fn id(&self) -> c_int {
        self.0.as_ref().unwrap().id() as c_int
    }

    /// Returns once the command has stopped or ended. `SIGCONT` lets it go on.
    pub fn stop(&self) {
        assert!(send(self.id(), libc::SIGSTOP));
        let flags = libc::WSTOPPED | libc::WEXITED | libc::WNOWAIT;
        // SAFETY: zeros are a valid `siginfo_t`, and the call only fills it in.
        let failed = unsafe {
            let mut info = std::mem::zeroed();
            libc::waitid(libc::P_PID, self.id() as _, &raw mut info, flags)
        };
        assert_eq!(failed, 0);
    }

    /// Signals the command alone, as `kill` does, and gives its remarks.
    pub fn end_by(self, signal: c_int) -> String {
        assert!(send(self.id(), signal));
        self.has_died_of(signal)
    }

    /// Signals the command and its children, as a terminal does.
    pub fn ctrl_c(self) -> String {
        assert!(send(-self.id(), SIGINT));
        self.has_died_of(SIGINT)
    }

    /// Waits for the command to end, with its input closed.
    pub fn output(mut self) -> Output {
        self.0.take().unwrap().wait_with_output().unwrap()
    }

    pub fn has_died_of(self, signal: c_int) -> String {
        let id = self.id();
        let output = self.output();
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
pub fn send(process: c_int, signal: c_int) -> bool {
    // SAFETY: the call takes no pointer.
    unsafe { libc::kill(process, signal) == 0 }
}
