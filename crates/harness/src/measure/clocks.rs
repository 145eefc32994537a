//! Brings a GPU up to its working clock, and holds it there.
//!
//! An idle GPU may run at a fifth of its speed, steadily enough to look like a result. Under Vulkan
//! an H100 speeds up only after 0.3 s of nearly continuous work, and slows down again after a
//! second or two of light work such as sampling.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crosskern_core::{Executor, Job, Result};

use super::statistics::median;

/// The load comes in bursts of this length.
const BURST: Duration = Duration::from_millis(125);
/// The fewest and the most bursts that raise the clock.
const BURSTS: std::ops::RangeInclusive<u32> = 4..=16;
/// The clock is still rising if a burst's pace beats the one before by this factor.
const RISING: f64 = 1.03;
/// Launches between two waits, so that the device seldom idles.
const BATCH: usize = 32;
/// The longest sampling between two bursts.
const LONGEST_REST: Duration = Duration::from_millis(500);

/// A device at its working clock.
pub(super) struct Raised<'r> {
    device: &'r dyn Executor,
    load: &'r Job,
    last_burst: Instant,
}

impl<'r> Raised<'r> {
    /// Runs `load` back to back until it stops getting faster.
    ///
    /// `best` is the best pace at which that has ended so far. A device that starts at this pace has
    /// kept its clock, and one burst holds it there.
    pub fn new(
        device: &'r dyn Executor,
        load: &'r Job,
        best: &Cell<Option<Duration>>,
    ) -> Result<Self> {
        let mut raised = Self {
            device,
            load,
            last_burst: Instant::now(),
        };
        let mut before = Duration::MAX;
        for count in 1..=*BURSTS.end() {
            let pace = raised.burst()?;
            if count == 1
                && best
                    .get()
                    .is_some_and(|it| pace.div_duration_f64(it) < RISING)
            {
                break;
            }
            if BURSTS.contains(&count) && before.div_duration_f64(pace) < RISING {
                best.set(Some(best.get().map_or(pace, |it| it.min(pace))));
                break;
            }
            before = pace;
        }
        Ok(raised)
    }

    /// Runs a burst if one is due, and says whether it did.
    pub fn hold(&mut self) -> Result<bool> {
        let is_due = self.last_burst.elapsed() > LONGEST_REST;
        if is_due {
            self.burst()?;
        }
        Ok(is_due)
    }

    /// Returns the median time of a batch.
    fn burst(&mut self) -> Result<Duration> {
        let (began, mut batches) = (Instant::now(), Vec::new());
        while began.elapsed() < BURST {
            let began = Instant::now();
            (0..BATCH).try_for_each(|_| self.device.run(self.load))?;
            self.device.sync()?;
            batches.push(began.elapsed());
        }
        self.last_burst = Instant::now();
        Ok(median(batches))
    }
}
