//! Work that is recorded in a `with` block, and replayed.

use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use crosskern::raw::OpenRecording;
use parking_lot::Mutex;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;

use crate::fuse;
use crate::opened::Opened;
use crate::waiting::LONG;

/// A long replay looks at the signals about this often.
const PATIENCE: Duration = Duration::from_millis(20);

enum State {
    Empty,
    Open(ThreadId, OpenRecording),
    Done(Arc<crosskern::Recording>),
}

/// The launches of a `with device.record()` block. It keeps their tensors alive.
///
/// A replay repeats the launches on the same memory, and none of the Python code. So a step passes its result on in
/// place, as in `x[...] = a @ x`. A tensor that the block makes holds zeros until the first replay.
#[pyclass(module = "crosskern", frozen)]
pub struct Recording {
    device: &'static Opened,
    /// It is locked only briefly, under the GIL.
    state: Mutex<State>,
}

fn misuse<T>(message: &'static str) -> PyResult<T> {
    Err(PyRuntimeError::new_err(message))
}

impl Recording {
    pub fn new(device: &'static Opened) -> Self {
        Self {
            device,
            state: Mutex::new(State::Empty),
        }
    }

    fn done(&self) -> PyResult<Arc<crosskern::Recording>> {
        match &*self.state.lock() {
            State::Done(recording) => Ok(Arc::clone(recording)),
            _ => misuse(
                "the recording is not complete before its `with` block has ended without an error",
            ),
        }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        // On another thread, it would end that thread's recording.
        let state = std::mem::replace(self.state.get_mut(), State::Empty);
        if self.device.is_stale()
            || matches!(state, State::Open(own, _) if own != thread::current().id())
        {
            std::mem::forget(state);
        }
    }
}

#[pymethods]
impl Recording {
    fn __enter__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        let (device, mut state) = (slf.get().device.get()?, slf.get().state.lock());
        if !matches!(*state, State::Empty) || slf.get().device.is_recording() {
            return misuse("a recording is made once, and not inside another of its device");
        }
        *state = State::Open(thread::current().id(), OpenRecording::new(device));
        Ok(slf.clone())
    }

    #[pyo3(signature = (error, *_details))]
    fn __exit__(&self, error: &Bound<'_, PyAny>, _details: &Bound<'_, PyAny>) -> PyResult<()> {
        let mut state = self.state.lock();
        let open = match std::mem::replace(&mut *state, State::Empty) {
            State::Open(own, open) if own == thread::current().id() => open,
            other => {
                *state = other;
                return misuse("a recording ends on the thread that began it");
            }
        };
        drop(state);
        if error.is_none() {
            let recording = self.device.run(error.py(), |_| open.finish())?;
            *self.state.lock() = State::Done(Arc::new(recording));
        }
        Ok(())
    }

    /// Enqueues the launches `times` times.
    #[pyo3(signature = (times=1))]
    fn replay(&self, py: Python<'_>, mut times: u64) -> PyResult<()> {
        let (recording, mut turns) = (self.done()?, if self.device.is_cpu() { 1 } else { 1024 });
        fuse::note_write();
        self.device.add_backlog(LONG);
        while times > 0 {
            let (began, now) = (Instant::now(), turns.min(times));
            self.device.run(py, |_| recording.replay(now))?;
            py.check_signals()?;
            times -= now;
            turns = if began.elapsed() < PATIENCE {
                turns.saturating_mul(2)
            } else {
                turns.div_ceil(2)
            };
        }
        Ok(())
    }

    /// The number of launches in one replay.
    #[getter]
    fn launches(&self) -> PyResult<usize> {
        Ok(self.done()?.launches())
    }

    fn __repr__(&self) -> String {
        self.done().map_or_else(
            |_| "<Recording, not complete>".into(),
            |it| format!("{it:?}"),
        )
    }
}
