//! Lets the caller run brief launches alone while the helpers sleep.
//!
//! Waking a helper costs the caller a system call, and the helper then starts late and with cold
//! caches. That is repaid by a launch that proves longer than expected, or by a burst of brief ones.

use std::time::{Duration, Instant};

use crate::affinity::CALLER;
use crate::task::{Scratch, Task};

/// How long a thread spins before it parks: some ten times what waking it would cost.
pub(crate) const PATIENCE: Duration = Duration::from_micros(500);
/// The work that repays waking the helpers. Two cores of a virtual machine break even near 170 µs,
/// and the first workgroups, which find the caches cold, overstate what is left.
const REPAYING: Duration = Duration::from_micros(200);

/// The caller's latest burst of launches without helpers.
#[derive(Default)]
pub(crate) struct Solo {
    worked: Duration,
    ended: Option<Instant>,
}

impl Solo {
    /// Runs workgroups of `task` until none is left or waking the helpers is repaid.
    #[inline]
    pub fn start(&mut self, task: &Task<'_>, scratch: &mut Scratch) {
        let began = Instant::now();
        if !self.admits(began) {
            return;
        }
        let mut now = began;
        let mut goes_on = |done| {
            now = Instant::now();
            ends_soon(now - began, done, task.groups())
        };
        task.work_while(CALLER, scratch, Some(&mut goes_on));
        self.note(began, now);
    }

    /// Whether a launch at `now` may start alone. A pause in which helpers would fall asleep ends a burst.
    fn admits(&mut self, now: Instant) -> bool {
        if self.ended.is_none_or(|ended| now - ended > PATIENCE) {
            self.worked = Duration::ZERO;
        }
        self.worked < REPAYING
    }

    fn note(&mut self, began: Instant, ended: Instant) {
        self.worked += ended - began;
        self.ended = Some(ended);
    }
}

/// Whether the rest of `groups` is too little to share, at the pace of the `done` ones.
fn ends_soon(elapsed: Duration, done: u64, groups: u64) -> bool {
    elapsed.as_secs_f64() * ((groups - done) as f64) < REPAYING.as_secs_f64() * done as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of ten launches start alone, where each takes `work` and `pause` follows it.
    fn admitted(work: Duration, pause: Duration) -> usize {
        let (mut solo, first) = (Solo::default(), Instant::now());
        let starts_alone = |&launch: &u32| {
            let began = first + (work + pause) * launch;
            let is_admitted = solo.admits(began);
            solo.note(began, began + work);
            is_admitted
        };
        (0..10).filter(starts_alone).count()
    }

    #[test]
    fn a_burst_wakes_the_helpers_once_it_repays_them() {
        assert_eq!(admitted(REPAYING / 4, Duration::ZERO), 4);
        assert_eq!(admitted(REPAYING / 4, PATIENCE), 4);
    }

    #[test]
    fn launches_far_apart_never_do() {
        assert_eq!(admitted(REPAYING, 2 * PATIENCE), 10);
    }

    #[test]
    fn only_the_work_that_is_left_counts() {
        assert!(ends_soon(REPAYING / 4, 1, 4));
        assert!(!ends_soon(REPAYING / 4, 1, 6));
        assert!(ends_soon(REPAYING * 4, 7, 8));
    }
}
