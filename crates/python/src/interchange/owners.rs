//! Gives borrowed arrays back to their libraries.
//!
//! A device may let go of one on any thread, also while the interpreter shuts down. The library's deleter takes the GIL,
//! which would then deadlock or crash. So it waits in a list for a thread that has the GIL anyway.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;

/// A managed tensor of DLPack's, and the function that calls its deleter.
#[derive(Clone, Copy)]
struct Deletion(*mut c_void, unsafe fn(*mut c_void));

// SAFETY: DLPack lets any thread call a deleter.
unsafe impl Send for Deletion {}

struct Waiting {
    deletions: Vec<Deletion>,
    /// Whether the main thread has been asked to release them, or can no longer be.
    is_asked: bool,
    has_ended: bool,
}

static WAITING: Mutex<Waiting> = Mutex::new(Waiting {
    deletions: Vec::new(),
    is_asked: false,
    has_ended: false,
});
static HAS_ANY: AtomicBool = AtomicBool::new(false);

fn waiting() -> std::sync::MutexGuard<'static, Waiting> {
    WAITING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Keeps another library's array alive.
pub struct Owner(Deletion);

impl Owner {
    /// # Safety
    ///
    /// `delete(managed)` must be sound once, on any thread.
    pub unsafe fn new(managed: *mut c_void, delete: unsafe fn(*mut c_void)) -> Self {
        Self(Deletion(managed, delete))
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        extern "C" fn on_main_thread(_: *mut c_void) -> c_int {
            waiting().is_asked = false;
            Python::try_attach(release);
            0
        }

        let mut waiting = waiting();
        waiting.deletions.push(self.0);
        HAS_ANY.store(true, Relaxed);
        if !waiting.is_asked && !waiting.has_ended {
            // SAFETY: this needs no GIL, and the lock keeps the interpreter from passing `stop_releasing` meanwhile.
            waiting.is_asked =
                unsafe { pyo3::ffi::Py_AddPendingCall(Some(on_main_thread), std::ptr::null_mut()) }
                    == 0;
        }
    }
}

/// Calls the deleters that wait.
#[inline]
pub fn release(_: Python<'_>) {
    if HAS_ANY.load(Relaxed) {
        HAS_ANY.store(false, Relaxed);
        let deletions = std::mem::take(&mut waiting().deletions);
        for Deletion(managed, delete) in deletions {
            // SAFETY: its owner has been dropped, and has put it in the list once.
            unsafe { delete(managed) };
        }
    }
}

/// As the last field of a Python object, this releases what the other fields held.
pub struct Release;

impl Drop for Release {
    fn drop(&mut self) {
        if HAS_ANY.load(Relaxed) {
            Python::try_attach(release);
        }
    }
}

#[pyfunction]
pub fn stop_releasing() {
    waiting().has_ended = true;
}
