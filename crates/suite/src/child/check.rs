//! The child's part in checking a user's kernel.

use crosskern_check::{Check, Findings, Progress};
use crosskern_core::Executor;
use crosskern_ops::Planner;

use crate::protocol::{CheckTask, Doing, Setback};

pub fn check(
    device: &dyn Executor,
    planner: &Planner,
    task: CheckTask,
    report: &mut dyn FnMut(Doing),
) -> Result<Findings, Setback> {
    let mut check = Check {
        left_out: task.left_out,
        brief: task.for_suite,
        free_sizes: task.free_sizes,
        verify_only: task.verify_only,
        one_size: task.round > 0,
        ..Check::default()
    };
    check.method.seed += u64::from(task.round);
    check.method.cache = task.cache;
    let mut progress = |progress: &Progress| {
        report(Doing {
            check: Some(progress.clone()),
            ..Doing::new(progress, Vec::new())
        });
    };
    // SAFETY: none can be given for a user's kernel. This process exists to take the damage, and
    // its parent expects it to die.
    Ok(unsafe { check.run(device, planner, &task.description, &mut progress) }?)
}
