//! Keeps a rayon worker from running other jobs while it records.
//!
//! A worker that waits inside rayon runs any job that it finds. That job's launches would go into the
//! thread's recording, and nothing tells them from the recorder's own. Rayon has no switch for this,
//! but a worker looks in its own queue first, then in its queue of broadcasts, and only then steals.
//! So each of the two gets a decoy job, which queues itself again when this thread runs it. Other
//! workers take jobs oldest first: if they take the first decoy, no older job is left behind it.
//! Broadcasts run oldest first too, so nothing holds back another thread's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::thread::{self, ThreadId};
use std::time::Duration;

/// The most that a decoy sleeps, and so delays the end of a wait.
const LONGEST_NAP: Duration = Duration::from_millis(1);
/// After this many decoys in a row, about 2 s, the thread may be waiting for a job that only it can
/// run, and is let go.
const PATIENCE: u32 = 2000;

struct State {
    owner: ThreadId,
    is_over: AtomicBool,
    /// The decoys that the owner has run since it last launched.
    turns: AtomicU32,
}

impl State {
    /// Whether a decoy that runs now should be queued again.
    fn holds(&self) -> bool {
        if thread::current().id() != self.owner || self.is_over.load(Relaxed) {
            return false;
        }
        let turns = self.turns.fetch_add(1, Relaxed);
        thread::sleep(Duration::from_micros(10 * u64::from(turns)).min(LONGEST_NAP));
        self.is_over.store(turns >= PATIENCE, Relaxed);
        turns < PATIENCE
    }

    fn queue_own(self: Arc<Self>) {
        rayon_core::spawn(move || {
            if self.holds() {
                self.queue_own();
            }
        });
    }

    fn queue_broadcast(self: Arc<Self>) {
        rayon_core::spawn_broadcast(move |_| {
            if self.holds() {
                Arc::clone(&self).queue_broadcast();
            }
        });
    }
}

/// Holds this thread back until it is dropped.
pub(super) struct NoStealing(Arc<State>);

impl NoStealing {
    /// `None` on a thread that is no rayon worker.
    pub fn begin() -> Option<Self> {
        rayon_core::current_thread_index()?;
        let state = Arc::new(State {
            owner: thread::current().id(),
            is_over: AtomicBool::new(false),
            turns: AtomicU32::new(0),
        });
        Arc::clone(&state).queue_broadcast();
        Arc::clone(&state).queue_own();
        Some(Self(state))
    }

    /// Whether the thread has been held all along, so that a launch now is the recorder's own.
    pub fn vouches(&self) -> bool {
        self.0.turns.store(0, Relaxed);
        !self.0.is_over.load(Relaxed)
    }
}

impl Drop for NoStealing {
    fn drop(&mut self) {
        self.0.is_over.store(true, Relaxed);
    }
}
