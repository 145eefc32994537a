//! Ends all processes that a command has started.

pub use system::Descendants;

#[cfg(unix)]
mod system {
    use std::collections::HashSet;
    use std::io;
    use std::os::unix::process::CommandExt;
    use std::process::{Child, Command, Stdio};

    use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

    use crate::process::group;

    /// It leads the command's process group, and kills that when its input closes, however this program ends.
    const WATCHDOG: &str = "trap '' HUP INT TERM; read -r line; kill -s KILL 0";

    /// Dropping it kills the command's process group, and on Linux also those that have left the group.
    pub struct Descendants {
        watchdog: Child,
        /// Children that are not the command's, such as the jobs of a shell that `exec` has replaced.
        strangers: HashSet<u32>,
    }

    impl Descendants {
        pub fn of(command: &mut Command) -> io::Result<Self> {
            // SAFETY: the call takes no pointer. Orphans then become our children, and not those of the first process.
            #[cfg(target_os = "linux")]
            let _ = unsafe { libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong) };
            let strangers = children();
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", WATCHDOG]).process_group(0);
            let watchdog = shell
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()?;
            command.process_group(watchdog.id() as i32);
            Ok(Self {
                watchdog,
                strangers,
            })
        }

        pub fn start_at(&mut self, _process: u32) {}
    }

    impl Drop for Descendants {
        fn drop(&mut self) {
            group::end(self.watchdog.id());
            self.watchdog.wait().ok();
            // The children of each one that is killed are ours in the next pass.
            while let orphans = &children() - &self.strangers
                && !orphans.is_empty()
            {
                for orphan in orphans {
                    let id = orphan as libc::pid_t;
                    // SAFETY: a child's number is not reused before it is waited for, and no status is asked for.
                    let is_gone = unsafe {
                        libc::kill(id, libc::SIGKILL) == 0
                            && libc::waitpid(id, std::ptr::null_mut(), 0) == id
                    };
                    // One that another user owns cannot be killed.
                    self.strangers.extend((!is_gone).then_some(orphan));
                }
            }
        }
    }

    fn children() -> HashSet<u32> {
        // SAFETY: zeros are a valid `siginfo_t`, and with these flags the call neither waits nor reaps.
        let has_any = unsafe {
            let mut info = std::mem::zeroed();
            libc::waitid(
                libc::P_ALL,
                0,
                &raw mut info,
                libc::WEXITED | libc::WNOHANG | libc::WNOWAIT,
            ) == 0
        };
        let Some(mut system) = has_any.then(System::new).and_then(Result::ok) else {
            return HashSet::new();
        };
        system.refresh_processes_specifics(
            ProcessesToUpdate::All,
            true,
            ProcessRefreshKind::nothing().without_tasks(),
        );
        let is_own = |it: &&sysinfo::Process| {
            it.parent()
                .is_some_and(|it| it.as_u32() == std::process::id())
        };
        system
            .processes()
            .values()
            .filter(is_own)
            .map(|it| it.pid().as_u32())
            .collect()
    }
}

#[cfg(not(unix))]
mod system {
    use std::io;
    use std::process::Command;

    /// Dropping it kills the command, if that still runs, with its tree of processes.
    pub struct Descendants(Option<u32>);

    impl Descendants {
        pub fn of(_command: &mut Command) -> io::Result<Self> {
            Ok(Self(None))
        }

        pub fn start_at(&mut self, process: u32) {
            self.0 = Some(process);
        }
    }

    impl Drop for Descendants {
        fn drop(&mut self) {
            if let Some(process) = self.0 {
                let mut taskkill = Command::new("taskkill");
                taskkill
                    .args([
                        "/f",
                        "/t",
                        "/fi",
                        "imagename eq cmd.exe",
                        "/pid",
                        &process.to_string(),
                    ])
                    .output()
                    .ok();
            }
        }
    }
}
