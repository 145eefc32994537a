//! Tells of long work before it starts, and while it runs.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crosskern_core::{Error, Result};
use crosskern_einsum::SearchProgress;
use crosskern_ops::{LONGEST_RUN, rough_time};

use super::{OPERATION, invalid};

/// A run without slices is watched if it is predicted to take this long.
pub(super) const LONG_RUN: Duration = INTERVAL;
/// The time between two reports.
pub(super) const INTERVAL: Duration = Duration::from_millis(100);

/// How far a search or a run has come; see [`PlanOptions::on_progress`](crate::PlanOptions::on_progress).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum EinsumProgress {
    /// The best order so far.
    #[non_exhaustive]
    Searching {
        /// The time since the search began.
        elapsed: Duration,
        /// Its cost, if every step ran in every slice.
        cost: f64,
        /// Its number of slices.
        slices: u64,
    },
    /// The slices so far.
    #[non_exhaustive]
    Running {
        /// The time since this run began.
        elapsed: Duration,
        /// The time that is left: predicted at first, and then from the speed so far.
        remaining: Duration,
        /// The slices that are done, with the fraction of the present one.
        done: f64,
        /// All slices of the run, or of its share.
        slices: u64,
    },
}

impl From<SearchProgress> for EinsumProgress {
    fn from(
        SearchProgress {
            elapsed,
            cost,
            slices,
            ..
        }: SearchProgress,
    ) -> Self {
        Self::Searching {
            elapsed,
            cost,
            slices,
        }
    }
}

/// One line for people, such as `slice 12 of 256, about 40 s left`.
impl fmt::Display for EinsumProgress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Searching {
                cost, slices: 1, ..
            } => write!(f, "the best order costs 10^{:.2}", cost.log10()),
            Self::Searching { cost, slices, .. } => {
                write!(
                    f,
                    "the best order costs 10^{:.2} in {slices} slices",
                    cost.log10()
                )
            }
            Self::Running {
                remaining,
                done,
                slices,
                ..
            } => {
                let (slice, left) = (
                    slices.min(done as u64 + 1),
                    rough_time(remaining.as_secs_f64()),
                );
                write!(f, "slice {slice} of {slices}, about {left} left")
            }
        }
    }
}

#[derive(Clone)]
pub(super) struct Watcher(pub Arc<dyn Fn(EinsumProgress) -> bool + Send + Sync>);

impl PartialEq for Watcher {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Watcher {}

impl fmt::Debug for Watcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Watcher")
    }
}

pub(super) fn duration(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
}

/// Refuses work that nobody would see the end of.
pub(super) fn check_time(seconds: f64, slices: u64) -> Result<()> {
    match seconds <= LONGEST_RUN.as_secs_f64() {
        true => Ok(()),
        false => Err(invalid(format!(
            "its {slices} slices would take about {}, over the limit of a year; search longer for an order, allow more \
             memory, or divide it into more shares",
            rough_time(seconds)
        ))),
    }
}

/// Paces the reports of one run. Its methods take the number of a slice, with the fraction of it that is done.
pub(super) struct Reporter<'a> {
    watcher: Option<&'a Watcher>,
    slices: Range<u64>,
    /// The slice at which this run began, and when.
    first: (f64, Instant),
    setup: Duration,
    latest: (f64, Instant),
    seconds_per_slice: f64,
}

impl<'a> Reporter<'a> {
    /// Those of `slices` from `first` on are predicted to take `seconds`.
    pub fn new(watcher: Option<&'a Watcher>, slices: Range<u64>, first: u64, seconds: f64) -> Self {
        let seconds_per_slice = seconds / (slices.end - first).max(1) as f64;
        let first = (first as f64, Instant::now());
        Self {
            watcher,
            slices,
            first,
            setup: Duration::ZERO,
            latest: first,
            seconds_per_slice,
        }
    }

    /// Leaves the time so far, which went into compiling, out of the estimates.
    pub fn start_pace(&mut self) {
        self.setup = self.first.1.elapsed();
    }

    pub fn is_watched(&self) -> bool {
        self.watcher.is_some()
    }

    /// Work is enqueued ahead of a GPU, so its predicted time counts as well as the clock.
    pub fn is_due(&self, at: f64) -> bool {
        (at - self.latest.0) * self.seconds_per_slice >= INTERVAL.as_secs_f64()
            || self.latest.1.elapsed() >= INTERVAL
    }

    pub fn report(&mut self, at: f64) -> Result<()> {
        let (made, elapsed) = (at - self.first.0, self.first.1.elapsed());
        // The speed so far takes over from the prediction within the first second.
        let worked = (elapsed - self.setup).as_secs_f64();
        let weight = if made > 0.0 { worked.min(1.0) } else { 0.0 };
        let pace =
            weight * worked / made.max(f64::MIN_POSITIVE) + (1.0 - weight) * self.seconds_per_slice;
        let progress = EinsumProgress::Running {
            elapsed,
            remaining: duration((self.slices.end as f64 - at).max(0.0) * pace),
            done: at - self.slices.start as f64,
            slices: self.slices.end - self.slices.start,
        };
        let goes_on = self.watcher.is_none_or(|watcher| watcher.0(progress));
        // A slow watcher must leave time for the work.
        self.latest = (at, Instant::now());
        match goes_on {
            true => Ok(()),
            false => Err(Error::Stopped {
                operation: OPERATION,
            }),
        }
    }
}
