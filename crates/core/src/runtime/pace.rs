//! Keeps each submission well within the time that the system's watchdog allows.
//!
//! A watchdog times all that a driver hands to the device in one go, and drivers batch. So the
//! predicted times of launches are added up, and the backend is flushed before they pass the budget.
//! Planners predict the built-in kernels' times, and cut launches that are too long by themselves.
//! A user's kernel has no model: it runs alone and is timed, until its arguments stop growing.

use std::time::{Duration, Instant};

use super::Runtime;
use super::order::Order;
use crate::trials::{Sizes, push_value};
use crate::{Arg, Backend, Launch, RawLaunch, Result};

impl<B: Backend> Runtime<B> {
    /// The time of all `launches`, or `None` if one of them should be timed.
    pub(super) fn predict(&self, launches: &[Launch<'_>]) -> Option<Duration> {
        let of_user = |launch: &Launch<'_>| {
            // Waiting would disturb a timing.
            let may_refine = !self.timer.is_locked();
            (launch.kernel().0.trials.lock()).predict(&sizes(launch), may_refine)
        };
        let launches = launches.iter().filter(|launch| !launch.grid().is_empty());
        let mut times = launches.map(|launch| launch.predicted.or_else(|| of_user(launch)));
        times.try_fold(Duration::ZERO, |sum, time| Some(sum.saturating_add(time?)))
    }

    /// Ends the open submission if `time` more would take it past `budget`.
    pub(super) fn make_room(
        &self,
        order: &mut Order,
        budget: Duration,
        time: Duration,
    ) -> Result<()> {
        if !order.unflushed.is_zero() && order.unflushed.saturating_add(time) > budget {
            self.backend.flush()?;
            order.unflushed = Duration::ZERO;
        }
        order.unflushed = order.unflushed.saturating_add(time);
        Ok(())
    }

    /// Enqueues `lowered`, the translation of `launches`, in submissions of up to `budget`.
    ///
    /// # Safety
    ///
    /// As for [`Backend::launch`].
    pub(super) unsafe fn enqueue_paced(
        &self,
        order: &mut Order,
        budget: Duration,
        launches: &[Launch<'_>],
        lowered: &[RawLaunch<'_, B>],
    ) -> Result<()> {
        if let Some(time) = self.predict(launches).filter(|&time| time <= budget) {
            self.make_room(order, budget, time)?;
            // SAFETY: the caller vouches that the kernels end, stay in their windows and have no race.
            return unsafe { self.enqueue_whole(launches, lowered) };
        }
        if lowered.len() > 1 && launches.iter().any(|launch| launch.predicted.is_none()) {
            // A backend refuses a list whole, also to record it, and no part must have run by then.
            // SAFETY: the caller answers for these launches, and the recording is never replayed.
            drop(unsafe { self.backend.record(lowered) }?);
        }
        let launches = launches.chunks(1).filter(|it| !it[0].grid().is_empty());
        for (launch, lowered) in launches.zip(lowered.chunks(1)) {
            // SAFETY: this is one of the launches that the caller answers for, with its translation.
            let enqueue = || unsafe { self.enqueue_whole(launch, lowered) };
            if let Some(time) = self.predict(launch) {
                self.make_room(order, budget, time)?;
                enqueue()?;
                continue;
            }
            self.backend.sync()?;
            order.unflushed = Duration::ZERO;
            let start = Instant::now();
            enqueue()?;
            self.backend.sync()?;
            let mut trials = launch[0].kernel().0.trials.lock();
            trials.note(sizes(&launch[0]), start.elapsed());
        }
        Ok(())
    }
}

/// The work items, the bytes of each window, and the values, since any of them can be the length of a
/// loop. A value has no type here, so it counts both as integers and as floats.
fn sizes(launch: &Launch<'_>) -> Sizes {
    let grid = launch.grid();
    let extents = grid.groups.into_iter().chain(grid.workgroup);
    let mut sizes = Sizes::from_slice(&[extents.map(f64::from).product()]);
    for arg in launch.args() {
        match *arg {
            Arg::Buffer(_, window) => sizes.push(window.bytes as f64),
            Arg::Local(bytes) => sizes.push(bytes as f64),
            Arg::Null => sizes.push(0.0),
            Arg::Value(bytes) => push_value(&mut sizes, bytes),
        }
    }
    sizes
}
