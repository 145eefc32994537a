//! Keeps each submission well within the time that the system's watchdog allows.
//!
//! A watchdog times all that a driver hands to the device in one go, and drivers batch. So the
//! predicted times of launches are added up, and the backend is flushed before they pass the budget.
//! Planners predict the built-in kernels' times, and cut launches that are too long by themselves.
//! A user's kernel has no model: it runs alone and is timed, until its arguments stop growing.

use std::time::{Duration, Instant};

use smallvec::SmallVec;

use super::Runtime;
use super::order::Order;
use crate::{Arg, Backend, Launch, RawLaunch, Result};

/// A size may grow by this factor before its kernel is timed again.
const GROWTH: u64 = 2;

/// All numbers of a launch that its time may grow with.
type Sizes = SmallVec<[u64; 16]>;

/// The work items, the bytes of each window, and each word of the values, since any of them can be
/// the length of a loop.
fn sizes(launch: &Launch<'_>) -> Sizes {
    let grid = launch.grid();
    let extents = grid.groups.into_iter().chain(grid.workgroup);
    let mut sizes = Sizes::from_slice(&[extents.map(u64::from).fold(1, u64::saturating_mul)]);
    for arg in launch.args() {
        match *arg {
            Arg::Buffer(_, window) => sizes.push(window.bytes),
            Arg::Local(bytes) => sizes.push(bytes),
            Arg::Null => sizes.push(0),
            Arg::Value(bytes) => sizes.extend(bytes.chunks(4).map(|chunk| {
                let mut word = [0; 4];
                word[..chunk.len()].copy_from_slice(chunk);
                u64::from(u32::from_ne_bytes(word))
            })),
        }
    }
    sizes
}

fn outgrows(sizes: &[u64], known: &[u64]) -> bool {
    let mut pairs = sizes.iter().zip(known);
    sizes.len() != known.len() || pairs.any(|(size, known)| *size > known.saturating_mul(GROWTH))
}

/// What the timed launches of one user's kernel have taken.
#[derive(Default)]
pub(crate) struct Trials {
    /// The largest of each size so far; empty before the first trial.
    largest: Sizes,
    /// The longest time of the trials before `latest`.
    longest: Duration,
    /// A first run pays for loading code and for mapping memory, so a second one may shorten it.
    latest: Option<(Sizes, Duration)>,
}

impl Trials {
    /// The time of a launch of `sizes`, or `None` if it should be timed. With `may_refine`, so
    /// should one that is like the latest trial.
    fn predict(&self, sizes: &Sizes, may_refine: bool) -> Option<Duration> {
        let latest = self.latest.as_ref().map_or(Duration::ZERO, |it| it.1);
        let is_wanted = outgrows(sizes, &self.largest) || may_refine && self.repeats(sizes);
        (!is_wanted).then_some(self.longest.max(latest))
    }

    fn repeats(&self, sizes: &Sizes) -> bool {
        let latest = self.latest.as_ref();
        latest.is_some_and(|(known, _)| !outgrows(sizes, known) && !outgrows(known, sizes))
    }

    fn note(&mut self, sizes: Sizes, time: Duration) {
        let is_repeat = self.repeats(&sizes);
        let earlier = self.latest.take().map_or(Duration::ZERO, |it| it.1);
        self.largest.resize(sizes.len(), 0);
        for (largest, size) in self.largest.iter_mut().zip(&sizes) {
            *largest = (*largest).max(*size);
        }
        if is_repeat {
            self.longest = self.longest.max(earlier.min(time));
        } else {
            (self.longest, self.latest) = (self.longest.max(earlier), Some((sizes, time)));
        }
    }
}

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
            // SAFETY: the caller answers for these launches.
            return unsafe { self.enqueue_whole(launches, lowered) };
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

#[cfg(test)]
mod tests {
    use super::*;

    const MS: Duration = Duration::from_millis(1);

    #[test]
    fn a_second_trial_corrects_the_first_only_at_the_same_sizes() {
        let [large, small] = [[1000, 8], [10, 8]].map(|it| Sizes::from_slice(&it));
        let mut trials = Trials::default();
        assert_eq!(trials.predict(&large, false), None);
        trials.note(large.clone(), 50 * MS);
        assert_eq!(trials.predict(&small, true), Some(50 * MS));
        assert_eq!(trials.predict(&large, false), Some(50 * MS));
        assert_eq!(trials.predict(&large, true), None);
        trials.note(large.clone(), 3 * MS);
        assert_eq!(trials.predict(&large, true), Some(3 * MS));
    }

    #[test]
    fn sizes_that_take_turns_are_timed_only_a_few_times() {
        let turns = [[1000, 1], [1, 1000]].map(|it| Sizes::from_slice(&it));
        let (mut trials, mut count) = (Trials::default(), 0);
        for sizes in turns.iter().cycle().take(100) {
            if trials.predict(sizes, true).is_none() {
                trials.note(sizes.clone(), MS);
                count += 1;
            }
        }
        assert_eq!(count, 3);
        assert_eq!(trials.predict(&Sizes::from_slice(&[2001, 1]), true), None);
    }
}
