//! The child's part in tuning.

use crosskern_core::Executor;
use crosskern_harness::tune::{Attempt, CandidateResult, Search};
use crosskern_ops::Planner;

use crate::protocol::{Doing, Halt, Standing, TuneTask, Tuned};

pub fn tune(
    device: &dyn Executor,
    planner: &Planner,
    task: &TuneTask,
    report: &mut dyn FnMut(Doing),
) -> Result<Tuned, Halt> {
    let mut progress = |attempt: Attempt<'_>| {
        let standing = match attempt.verdict {
            None => Standing::Running,
            Some(CandidateResult::Faster { .. }) => Standing::Faster,
            Some(CandidateResult::Slower) => Standing::Slower,
            Some(CandidateResult::Wrong(what)) => Standing::Rejected(format!("it is wrong {what}")),
            Some(CandidateResult::Failed(why)) => Standing::Rejected(why.clone()),
        };
        report(Doing {
            standing: Some(standing),
            ..Doing::new("tuning", vec![attempt.candidate.into()])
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
