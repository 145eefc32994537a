//! Runs work without the GIL, and lets Ctrl-C end the wait for it.

use std::cell::OnceCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::errors::{OrRaise, value_error};
use crate::interchange::owners;

/// Work is worth a thread of its own if it is predicted to take this many seconds.
pub const LONG: f64 = 0.1;
/// The time between two looks at the signals.
pub const PATIENCE: Duration = Duration::from_millis(50);

thread_local! {
    /// On a thread of [`interruptible`], this is set once nobody waits for its work.
    static ABANDONED: OnceCell<Arc<AtomicBool>> = const { OnceCell::new() };
}

/// Whether this thread's work should go on.
pub fn is_wanted() -> bool {
    ABANDONED.with(|it| it.get().is_none_or(|flag| !flag.load(Relaxed)))
}

/// No lock of ours is waited for with the GIL held, since its holder may be calling back into Python.
#[inline]
pub fn released<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> crosskern::Result<T> + Send,
) -> PyResult<T> {
    let outcome = py.detach(work);
    owners::release(py);
    outcome.or_raise()
}

/// Runs `work` on another thread. If a signal's handler raises meanwhile, the work goes on until it asks [`is_wanted`].
pub fn interruptible<T: Send + 'static>(
    py: Python<'_>,
    work: impl FnOnce() -> crosskern::Result<T> + Send + 'static,
) -> PyResult<T> {
    let (abandoned, (sender, mut receiver)) = (Arc::<AtomicBool>::default(), mpsc::channel());
    let flag = Arc::clone(&abandoned);
    thread::Builder::new().spawn(move || {
        ABANDONED.with(|it| drop(it.set(flag)));
        drop(sender.send(work()));
    })?;
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(PATIENCE)) {
            Ok(outcome) => {
                owners::release(py);
                return outcome.or_raise();
            }
            Err(RecvTimeoutError::Timeout) => py
                .check_signals()
                .inspect_err(|_| abandoned.store(true, Relaxed))?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err(
                    "crosskern has met a fault of its own; please report it",
                ));
            }
        }
    }
}

/// The argument `name`, in seconds.
pub fn duration(name: &str, seconds: Option<f64>) -> PyResult<Option<Duration>> {
    let refusal = |it| {
        value_error(format!(
            "{name} is a finite number of seconds from 0, not {it}"
        ))
    };
    let parse = |it| Duration::try_from_secs_f64(it).or_else(|_| refusal(it));
    seconds.map(parse).transpose()
}
