//! Kinds of fault that the users of other libraries have met.

use std::time::Duration;

use super::session::{Check, MATMUL, SAXPY, SEED, Session, each, ensure};
use crate::{Bench, Cache, Failure, Method, Outcome, Tuned, Verifier, Workload};

/// Just more than 65,535 workgroups of 64 elements, and far more.
pub(super) fn many_groups(s: &Session<'_>) -> Check {
    each([4_194_241, 1 << 25], |n| {
        let (x, y) = (s.array(&[n], |_| 1.0)?, s.array(&[n], |_| 1.0)?);
        s.expect_run(&s.planner.saxpy(2.0, &x, &y)?, &y, |_| 3.0)
    })
}

/// More batches than one axis of a grid holds.
pub(super) fn many_batches(s: &Session<'_>) -> Check {
    let shape = [65_536, 1, 1];
    let (a, c) = (s.array(&shape, |_| 2.0)?, s.array(&shape, |_| f64::NAN)?);
    s.expect_run(&s.planner.matmul(1.0, &a, &a, 0.0, &c)?, &c, |_| 4.0)?;
    s.verify_all([s.problem("dac,dcb->dab", &[3, 5, 3, 65_537])], MATMUL)
}

/// One element more than a binding of 128 MiB holds.
pub(super) fn beyond_one_binding(s: &Session<'_>) -> Check {
    s.verify_all([s.saxpy(33_554_433)], SAXPY)
}

/// An output full of NaN, edge tiles, a loop that a driver may cut short, and no work at all.
pub(super) fn matrices_of_ones(s: &Session<'_>) -> Check {
    each(
        [[17; 3], [100; 3], [1, 1, 100_000], [0, 5, 5]],
        |[m, n, k]| {
            let (a, b) = (s.array(&[m, k], |_| 1.0)?, s.array(&[k, n], |_| 1.0)?);
            let c = s.array(&[m, n], |_| f64::NAN)?;
            s.expect_run(&s.planner.matmul(1.0, &a, &b, 0.0, &c)?, &c, |_| k as f64)
        },
    )
}

/// No fixed tolerance both passes this sum and fails an answer of zero.
pub(super) fn very_long_sum(s: &Session<'_>) -> Check {
    let mut verifier = Verifier::new(s.device, &s.matmul([1, 1, 1 << 25]), SEED)?;
    let zero = s.planner.fill(0.0, &verifier.operands().output)?;
    let verdict = verifier.verify(&mut || s.device.run(&zero));
    ensure!(
        matches!(verdict, Err(Failure::Wrong(_))),
        "an answer of zero got the verdict {verdict:?}"
    );
    let job = MATMUL(verifier.operands(), &s.planner)?;
    verifier.verify(&mut || s.device.run(&job))?;
    Ok(())
}

/// The time of split sums, each of several kernels, agrees with the host's wait for them.
pub(super) fn every_kernel_is_timed(s: &Session<'_>) -> Check {
    /// Long enough for a driver's latency to be a small part.
    const LONG: Duration = Duration::from_millis(40);
    const ATTEMPTS: usize = 8;
    // A GPU needs more work for its kernels to outlast their submission.
    let (short, long) = ([64, 64, 16_384], [512, 512, 65_536]);
    let mut candidates = s.planner.candidates(s.dtype).into_iter();
    let split = candidates.rfind(|name| name.contains("split"));
    let s = s.with(|settings| settings.candidate = split)?;
    let job = s.verify(&s.matmul(s.afford([short, long, short])), MATMUL)?;
    ensure!(job.plan().steps.len() > 1, "the plan has only one kernel");
    let time = |runs| {
        (s.device).timed(false, &mut || {
            (0..runs).try_for_each(|_| s.device.run(&job))
        })
    };
    let mut runs = 1;
    while time(runs)?.wall < LONG {
        runs *= 2;
    }
    let mut timings = Vec::new();
    // Other work on the host can lengthen any one wait.
    for _ in 0..ATTEMPTS {
        let timing = time(runs)?;
        // A backend may submit nothing until all is enqueued.
        let waited = timing.wall.saturating_sub(timing.enqueue);
        if timing.elapsed >= waited.mul_f64(0.8).max(timing.wall / 4) {
            return Ok(());
        }
        timings.push(timing);
    }
    let configuration = &job.plan().configuration;
    Err(Failure::Wrong(format!("{runs} runs of {configuration} took {timings:?}")).into())
}

pub(super) fn memory_is_returned(s: &Session<'_>) -> Check {
    const BUDGET: u64 = 16 << 20;
    s.reopened(
        |info| info.limits.memory_bytes = BUDGET,
        |s| {
            let touch = |bytes: u64| {
                // SAFETY: it is never read.
                let buffer = unsafe { s.device.alloc(bytes) }?;
                s.device.upload(&buffer, bytes - 4, &[1; 4])
            };
            for round in 0..100 {
                // The small buffers are of a size that the pool keeps.
                touch(BUDGET / 2).and_then(|()| touch(BUDGET / 32 + 4096 * round))?;
                let usage = s.device.memory();
                let is_bounded = usage.in_use == 0 && usage.pooled <= BUDGET / 2;
                ensure!(is_bounded, "after {round} rounds: {usage:?}");
            }
            // This fits only if the pool yields.
            Ok(touch(BUDGET)?)
        },
    )
}

/// A measurement that fits in a cache says whether it was taken from there.
pub(super) fn cold_and_hot(s: &Session<'_>) -> Check {
    let workload = Workload::saxpy(s.dtype, (1 << 20) / s.dtype.size())?;
    let mut bench = Bench::new(s.device, &s.planner);
    each([Cache::Cold, Cache::Hot], |cache| {
        let method = Method {
            cache,
            min_samples: 2,
            max_samples: 2,
            ..Method::default()
        };
        let rows = bench.measure(&workload, &[&Tuned(&s.planner)], &method, &mut |_| ());
        let outcome = &rows[0].outcome;
        ensure!(
            matches!(outcome, Outcome::Ok(it) if it.cache == cache && !it.median.is_zero()),
            "{workload}, {cache}: {outcome:?}"
        );
        Ok(())
    })
}
