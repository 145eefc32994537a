//! The child's part in tuning.

use std::time::Duration;

use crosskern_core::Executor;
use crosskern_harness::tune::{Attempt, Search, Verdict};
use crosskern_ops::Planner;
use serde::{Deserialize, Serialize};

use super::Doing;
use crate::Tuned;

/// The stages of a candidate. Any other stage is the reason why it is rejected.
pub const TRYING: &str = "trying";
pub const FASTER: &str = "faster";
pub const SLOWER: &str = "slower";

#[derive(Debug, Serialize, Deserialize)]
pub struct TuneTask {
    pub workload: String,
    pub budget: Duration,
    pub skip: Vec<String>,
}

/// Why a search did not end.
#[derive(Debug, Serialize, Deserialize)]
pub struct Halt {
    pub reason: String,
    /// Whether the device lacks the workload's type or mode.
    pub is_unsupported: bool,
}

pub fn tune(
    device: &dyn Executor,
    planner: &Planner,
    task: &TuneTask,
    report: &mut dyn FnMut(Doing),
) -> Result<Tuned, Halt> {
    let mut progress = |attempt: Attempt<'_>| {
        report(Doing {
            stage: match attempt.verdict {
                None => TRYING.into(),
                Some(Verdict::Faster { .. }) => FASTER.into(),
                Some(Verdict::Slower) => SLOWER.into(),
                Some(Verdict::Wrong(what)) => format!("it is wrong {what}"),
                Some(Verdict::Failed(why)) => why.clone(),
            },
            variants: vec![attempt.candidate.into()],
            check: None,
        });
    };
    let (budget, skip) = (task.budget, &task.skip[..]);
    let run = |workload| Search { budget, skip }.run(device, planner, &workload, &mut progress);
    let tuning = task.workload.parse().and_then(run).map_err(|error| Halt {
        is_unsupported: matches!(error, crosskern_core::Error::Unsupported { .. }),
        reason: error.to_string(),
    })?;
    Ok(Tuned {
        default: (tuning.default, tuning.default_time),
        winner: tuning.winner.map(|it| (it.configuration, it.time)),
        tried: tuning.tried + skip.len(),
        is_complete: tuning.is_complete,
        cache_error: tuning.cache_error,
    })
}
