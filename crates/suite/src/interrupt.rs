//! Ends a command in good order on Ctrl-C, `SIGTERM` or `SIGHUP`.
//!
//! A signal ends the process as soon as no [`Hold`] is left. Whatever must not be cut short has one:
//! a child, a file that is being written, a run with rows to save. A thread that waits for a child
//! unwinds at the signal, so its destructors end the children, and no row is blamed for their death.
//!
//! During an [`Absorb`], the first Ctrl-C only cuts that part of the command short.
//!
//! Other systems than Unix end the process at once. Files are replaced in one step there too, and
//! children leave when their input closes.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;

/// The number of a signal that has come, or 0. The handler itself sets it, so it is set before the
/// death of a child that got the same signal is seen.
static SIGNAL: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);
static HOLDS: Mutex<usize> = Mutex::new(0);
static RELEASED: Condvar = Condvar::new();
/// They are weak, so a waiter's channel still closes with its pipes.
static WAITERS: Mutex<Vec<Weak<dyn Waiter>>> = Mutex::new(Vec::new());

/// What an interrupted thread unwinds with.
struct Interrupted;

/// Keeps a signal from ending the process while it lives.
#[derive(Debug)]
pub(crate) struct Hold(());

impl Hold {
    pub fn new() -> Self {
        *holds() += 1;
        Self(())
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        *holds() -= 1;
        RELEASED.notify_all();
    }
}

fn holds() -> MutexGuard<'static, usize> {
    HOLDS.lock().unwrap_or_else(PoisonError::into_inner)
}

static ABSORBING: AtomicU8 = AtomicU8::new(Absorb::OFF);
/// The number of Ctrl-C's signal on every Unix.
const CTRL_C: usize = 2;

/// While it lives, one Ctrl-C does not end the process.
#[derive(Debug)]
pub(crate) struct Absorb(());

impl Absorb {
    const OFF: u8 = 0;
    const READY: u8 = 1;
    const TAKEN: u8 = 2;

    pub fn new() -> Self {
        ABSORBING.store(Self::READY, SeqCst);
        Self(())
    }

    /// Whether Ctrl-C or another signal has come.
    pub fn is_cut_short(&self) -> bool {
        ABSORBING.load(SeqCst) == Self::TAKEN || ![0, CTRL_C].contains(&SIGNAL.load(SeqCst))
    }

    /// Whether `signal` is absorbed.
    #[cfg_attr(not(unix), allow(dead_code, reason = "only Unix has the signals"))]
    fn takes(signal: usize) -> bool {
        signal == CTRL_C
            && ABSORBING
                .compare_exchange(Self::READY, Self::TAKEN, SeqCst, SeqCst)
                .is_ok()
    }
}

impl Drop for Absorb {
    fn drop(&mut self) {
        if ABSORBING.swap(Self::OFF, SeqCst) == Self::TAKEN {
            SIGNAL.compare_exchange(CTRL_C, 0, SeqCst, SeqCst).ok();
        }
    }
}

/// The way to a thread that waits for a child.
pub(crate) trait Waiter: Send + Sync + 'static {
    /// Makes the thread look for a signal.
    #[cfg_attr(not(unix), allow(dead_code, reason = "only Unix has the signals"))]
    fn wake(&self);
}

/// Has a signal wake `waiter`, for as long as it lives.
pub(crate) fn wake_on_signal(waiter: &Arc<impl Waiter>) {
    let mut waiters = waiters();
    waiters.retain(|it| it.strong_count() > 0);
    waiters.push(Arc::downgrade(waiter) as _);
}

fn waiters() -> MutexGuard<'static, Vec<Weak<dyn Waiter>>> {
    WAITERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a program's `command`. After a signal it does not return: once the children have ended and
/// the files are whole, `farewell` gets the signal's name, and the process ends by that signal.
///
/// From here on, a write beyond the limit on a file's size is an error, as on a full disk.
pub fn interruptible<T>(farewell: fn(&str), command: impl FnOnce() -> T) -> T {
    system::watch(farewell);
    match catch(command) {
        Some(outcome) if !has_come() => outcome,
        _ => loop {
            thread::park();
        },
    }
}

pub(crate) fn has_come() -> bool {
    SIGNAL.load(SeqCst) != 0
}

/// Unwinds to the nearest [`catch`] if a signal has come.
pub(crate) fn check() {
    if has_come() {
        panic::resume_unwind(Box::new(Interrupted));
    }
}

/// The result of `work`, unless it was interrupted.
pub(crate) fn catch<T>(work: impl FnOnce() -> T) -> Option<T> {
    match panic::catch_unwind(AssertUnwindSafe(work)) {
        Ok(outcome) => Some(outcome),
        Err(payload) if payload.is::<Interrupted>() => None,
        Err(payload) => panic::resume_unwind(payload),
    }
}

pub(crate) use system::await_own_signal;

#[cfg(unix)]
mod system {
    use std::ffi::c_int;
    use std::os::unix::process::ExitStatusExt;
    use std::process::{self, ExitStatus};
    use std::sync::atomic::Ordering::SeqCst;
    use std::sync::{PoisonError, Weak};
    use std::time::Duration;
    use std::{mem, ptr, thread};

    use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
    use signal_hook::iterator::Signals;
    use signal_hook::{flag, low_level};

    use super::{Absorb, RELEASED, SIGNAL, holds, waiters};

    const ENDING: [c_int; 3] = [SIGINT, SIGTERM, SIGHUP];
    /// A disk or a reader of the standard error that is stuck delays the end by no more than this.
    const DEADLINE: Duration = Duration::from_secs(30);
    /// The time between a child's signal and ours, where a supervisor sends them one by one.
    const LAG: Duration = Duration::from_millis(200);

    pub fn watch(farewell: fn(&str)) {
        // SAFETY: ignoring a signal installs no code. Children inherit it.
        unsafe { libc::signal(SIGXFSZ, libc::SIG_IGN) };
        // Without the watcher, the signals keep their default and end the process at once.
        let Ok(mut signals) = Signals::new([0; 0]) else {
            return;
        };
        let handle = signals.handle();
        let watcher = thread::Builder::new().spawn(move || {
            if let Some(signal) = signals.forever().find(|&it| !Absorb::takes(it as usize)) {
                wind_up(signal, farewell);
            }
        });
        for signal in ENDING {
            if watcher.is_ok() && !is_ignored(signal) && handle.add_signal(signal).is_ok() {
                flag::register_usize(signal, SIGNAL.clone(), signal as usize).ok();
            }
        }
    }

    /// `nohup`, and a shell for its background jobs, start a program with some signals ignored.
    fn is_ignored(signal: c_int) -> bool {
        // SAFETY: zeros are a valid `sigaction`, and without a new action the call only fills it in.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &raw mut action);
            action.sa_sigaction == libc::SIG_IGN
        }
    }

    fn wind_up(signal: c_int, farewell: fn(&str)) -> ! {
        SIGNAL.store(signal as usize, SeqCst);
        let deadline = thread::Builder::new().spawn(move || {
            thread::sleep(DEADLINE);
            end_by(signal)
        });
        drop(deadline);
        for waiter in waiters().iter().filter_map(Weak::upgrade) {
            waiter.wake();
        }
        // The lock stays taken, so nothing new begins.
        let idle = RELEASED.wait_while(holds(), |holds| *holds > 0);
        let _idle = idle.unwrap_or_else(PoisonError::into_inner);
        farewell(low_level::signal_name(signal).unwrap_or("a signal"));
        end_by(signal)
    }

    /// A shell ends its script only if the command died of the signal, so an exit status does not do.
    fn end_by(signal: c_int) -> ! {
        // SAFETY: restoring the default installs no code.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
        low_level::raise(signal).ok();
        // The first process of a container cannot die of its own signal.
        process::exit(128 + signal)
    }

    /// Waits a moment if a child ended by a signal that this process may be about to get too.
    pub fn await_own_signal(child: ExitStatus) {
        if child.signal().is_some_and(|it| ENDING.contains(&it)) && !super::has_come() {
            thread::sleep(LAG);
        }
    }
}

#[cfg(not(unix))]
mod system {
    pub fn watch(_farewell: fn(&str)) {}

    pub fn await_own_signal(_child: std::process::ExitStatus) {}
}
