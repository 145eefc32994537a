//! Ends a child together with the compilers and tools that it started.
//!
//! Such a child leads a process group. A terminal's Ctrl-C does not reach that group, so there is one
//! way out for every end of the parent: the child sees its input close, and kills the group.

use std::process::Command;
use std::time::Duration;
use std::{env, thread};

/// Tells a child that its group holds nothing but its own processes.
const VARIABLE: &str = "CROSSKERN_CHILD_GROUP";
/// The time for an orderly exit.
pub const GRACE: Duration = Duration::from_secs(1);

/// Makes the process of `command` the leader of a new group.
pub fn lead(command: &mut Command) {
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(command, 0);
    command.env(VARIABLE, "1");
}

/// Kills the group that `leader` began, or with 0 the caller's.
#[cfg(unix)]
pub fn end(leader: u32) {
    if let Ok(leader) = libc::pid_t::try_from(leader) {
        // SAFETY: the call takes no pointer, and a group that has gone is only an error code.
        unsafe { libc::kill(-leader, libc::SIGKILL) };
    }
}

/// Other systems have no process groups, so only the child itself is ended.
#[cfg(not(unix))]
pub fn end(_leader: u32) {}

/// Kills this process and its group after `delay`, if it was started by [`lead`].
pub fn end_own(delay: Duration) {
    if env::var_os(VARIABLE).is_some() {
        thread::sleep(delay);
        end(0);
    }
}
