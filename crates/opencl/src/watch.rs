//! Finds kernels that failed after they were enqueued.
//!
//! OpenCL reports such a failure only through the kernel's event. `clFinish` and later commands may
//! succeed, and a download then gives what the buffer held before.

use std::collections::VecDeque;

use cl3::event::CL_COMPLETE;
use parking_lot::Mutex;

use crate::handle::{self, Handle, Status};

/// The finished launches are looked at whenever the list has grown by this many.
const STRIDE: usize = 64;

#[derive(Default)]
pub(crate) struct Watch(Mutex<State>);

#[derive(Default)]
struct State {
    /// The launches that are not known to have succeeded, oldest first.
    events: VecDeque<Handle>,
    /// It is kept, since any thread may go on to read what the kernel should have written.
    failure: Option<i32>,
}

impl Watch {
    /// Takes the event of the latest launch.
    pub fn add(&self, event: Handle) {
        let mut state = self.0.lock();
        state.events.push_back(event);
        if state.events.len().is_multiple_of(STRIDE) {
            state.reap();
        }
    }

    /// The status of the first launch that has failed so far. The queue is in order, so this covers
    /// all launches before any command that has ended.
    pub fn check(&self) -> Status {
        let mut state = self.0.lock();
        state.reap();
        state.failure.map_or(Ok(()), Err)
    }
}

impl State {
    fn reap(&mut self) {
        while let Some(oldest) = self.events.front() {
            match handle::state(oldest) {
                Ok(CL_COMPLETE) => {}
                Ok(_) => return,
                Err(code) => self.failure = self.failure.or(Some(code)),
            }
            self.events.pop_front();
        }
    }
}
