//! Tuning from the library.

use std::time::Duration;

use crosskern_core::{Error, Result};
use crosskern_harness::tune::{Attempt, Search};
pub use crosskern_harness::tune::{TuneRejection, TuneWinner, Tuning};

use crate::Device;

/// The candidate that [`Device::tune`] is about to verify and time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TuneProgress<'a> {
    /// Its name.
    pub candidate: &'a str,
    /// How many have run before it, apart from the default.
    pub tried: usize,
}

impl Device {
    /// Searches for the fastest kernel configuration of `workload`, which is written as for
    /// `crosskern tune`. It needs the feature `harness`.
    ///
    /// Each candidate is verified and timed on buffers of the search's own, and none starts once
    /// `budget` is spent. A winner serves all operations of its class: on this device at once, and
    /// through the disk cache on those opened later. An [`EinsumPlan`](crate::EinsumPlan) or a
    /// recording that exists keeps its kernels. Other threads' work on the device disturbs the times.
    ///
    /// ```
    /// # let dev = crosskern::Device::best()?;
    /// let budget = std::time::Duration::from_millis(200);
    /// let tuning = dev.tune("matmul/f32/64x64x64", budget, |at| println!("{}", at.candidate))?;
    /// if let Some(winner) = tuning.winner {
    ///     let (name, time) = (winner.configuration, winner.time);
    ///     println!("{name} takes {time:?} in place of {:?}", tuning.default_time);
    /// }
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] or [`Error::Shape`] for a bad workload, and the former inside a
    /// recording. A candidate that is wrong or fails is no error, unless it is the default.
    pub fn tune(
        &self,
        workload: &str,
        budget: Duration,
        mut progress: impl FnMut(TuneProgress<'_>),
    ) -> Result<Tuning> {
        if self.executor().is_recording() {
            return Err(Error::Invalid {
                operation: "tuning",
                problem: "nothing runs during a recording; tune before it".into(),
            });
        }
        let mut announce = |attempt: Attempt<'_>| {
            if attempt.verdict.is_none() {
                let (candidate, tried) = (attempt.candidate, attempt.tried);
                progress(TuneProgress { candidate, tried });
            }
        };
        let (search, workload) = (Search { budget, skip: &[] }, workload.parse()?);
        let tuning = search.run(self.executor(), &self.planner(), &workload, &mut announce)?;
        // A new planner remembers no plan from before the winner.
        self.configure(|_| ())?;
        Ok(tuning)
    }
}
