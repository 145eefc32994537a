//! Kinds of fault that the users of other libraries have met.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use crosskern_core::{Error, Job, Plan};
use crosskern_ops::{Array, TuningPoint, Winners};

use super::Body;
use super::problems::View::Offset;
use super::session::{Check, MATMUL, SAXPY, Session, Stop, each, ensure};
use crate::tune::CandidateResult;
use crate::tune::arena::{Arena, heat};
use crate::{Bench, Cache, Call, Failure, Method, Operands, Outcome, Tuned, Workload};

/// They run on `f32`.
pub(super) const CASES: &[(&str, Body)] = &[
    ("faults::many_groups", many_groups),
    ("faults::many_batches", many_batches),
    ("faults::beyond_one_binding", beyond_one_binding),
    ("faults::product_too_large", product_too_large),
    ("faults::matrices_of_ones", matrices_of_ones),
    ("faults::empty_work", empty_work),
    ("faults::past_the_end", past_the_end),
    ("faults::very_long_sum", very_long_sum),
    ("faults::every_kernel_is_timed", every_kernel_is_timed),
    ("faults::half_written_candidates", half_written_candidates),
    ("faults::candidate_too_large", candidate_too_large),
    ("faults::winner_misaligned", winner_misaligned),
    ("faults::memory_is_returned", memory_is_returned),
    ("faults::cold_and_hot", cold_and_hot),
];

/// The time of a leader beside which no candidate is too slow to be judged.
const SLOW_LEADER: Duration = Duration::from_secs(3600);

/// Just more than 65,535 workgroups of 64 elements, and far more.
fn many_groups(s: &Session<'_>) -> Check {
    each([4_194_241, 1 << 25], |n| {
        let (x, y) = (s.array(&[n], |_| 1.0)?, s.array(&[n], |_| 1.0)?);
        s.expect_run(&s.planner.saxpy(2.0, &x, &y)?, &y, |_| 3.0)
    })
}

/// More batches than one axis of a grid holds.
fn many_batches(s: &Session<'_>) -> Check {
    let shape = [65_536, 1, 1];
    let (a, c) = (s.array(&shape, |_| 2.0)?, s.array(&shape, |_| f64::NAN)?);
    s.expect_run(&s.planner.matmul(1.0, &a, &a, 0.0, &c)?, &c, |_| 4.0)?;
    s.verify_all([s.problem("dac,dcb->dab", &[3, 5, 3, 65_537])], MATMUL)
}

/// One element more than a binding of 128 MiB holds.
fn beyond_one_binding(s: &Session<'_>) -> Check {
    let check = |s: &Session<'_>| s.verify_all([s.saxpy(33_554_433)], SAXPY);
    match s.is_native() {
        true => check(s),
        false => s.reopened(|info| info.limits.binding_bytes = 128 << 20, check),
    }
}

/// The size of a 32769x65536x16 product wraps to 256 KiB in 32 bits.
/// `limits::over_2_31_elements` computes it.
fn product_too_large(s: &Session<'_>) -> Check {
    const MEMORY: u64 = 64 << 20;
    let refuse = |s: &Session<'_>| {
        // SAFETY: nothing reads it.
        let product = unsafe { Array::uninit(s.device, s.dtype, &[32_769, 65_536]) };
        let most = match product {
            Err(Error::Limit { max, .. }) => max,
            _ => MEMORY,
        };
        s.expect_refusal(product, &["8590196736", &most.to_string()])
    };
    s.reopened(|info| info.limits.memory_bytes = MEMORY, refuse)
}

/// An output full of NaN, edge tiles, and a loop that a driver may cut short, which without a
/// workspace cannot be split.
fn matrices_of_ones(s: &Session<'_>) -> Check {
    let frugal = s.with(|settings| settings.workspace_bytes = 0)?;
    let (small, edges, long) = ([17; 3], [100; 3], [1, 1, 100_000]);
    let cases = [(s, small), (s, edges), (s, long), (&frugal, long)];
    each(cases, |(s, [m, n, k])| {
        let (a, b) = (s.array(&[m, k], |_| 1.0)?, s.array(&[k, n], |_| 1.0)?);
        let c = s.array(&[m, n], |_| f64::NAN)?;
        s.expect_run(&s.planner.matmul(1.0, &a, &b, 0.0, &c)?, &c, |_| k as f64)
    })
}

/// Some drivers refuse a launch of no workgroup.
fn empty_work(s: &Session<'_>) -> Check {
    let ones = |shape: [usize; 2]| s.array(&shape, |_| 1.0);
    let c = ones([0, 5])?;
    let job = (s.planner).matmul(1.0, &ones([0, 5])?, &ones([5, 5])?, 0.0, &c)?;
    let launches = s.device.record(&mut || s.device.run(&job))?.launches();
    ensure!(launches == 0, "a product of no row has {launches} launches");
    s.device.run(&job)?;
    ensure!(s.values(&c)?.count() == 0, "the result is not empty");
    Ok(())
}

/// 144 is a multiple of every vector, and of no workgroup.
fn past_the_end(s: &Session<'_>) -> Check {
    each(s.candidates()?, |s| s.verify_all([s.saxpy(144)], SAXPY))
}

/// No fixed tolerance both passes this sum and fails an answer of zero.
fn very_long_sum(s: &Session<'_>) -> Check {
    let mut verifier = s.verifier(&s.matmul([1, 1, 1 << 25]))?;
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
fn every_kernel_is_timed(s: &Session<'_>) -> Check {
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
    let (mut runs, mut timings) = (1, Vec::new());
    // Other work can lengthen any one wait, so no single wait settles the runs or fails the case.
    while timings.len() < ATTEMPTS {
        let timing = time(runs)?;
        if timing.wall < LONG {
            runs *= 2;
            timings.clear();
            continue;
        }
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

/// The second candidate would pass on what the first has left in the output.
fn half_written_candidates(s: &Session<'_>) -> Check {
    let (device, planner) = (s.device, &s.planner);
    let mut arena = Arena::new(device, planner, s.matmul([16; 3]));
    let whole = |operands: &Operands| Call::of_job(device, operands.job(planner)?);
    each([0..8, 8..16], |rows| {
        let half = |it: &Operands| {
            let part = |of: &Array| of.view(of.layout().slice(0, rows.clone(), 1)?);
            let (a, c) = (part(&it.inputs[0])?, part(&it.output)?);
            Call::of_job(device, planner.matmul(1.0, &a, &it.inputs[1], 0.0, &c)?)
        };
        // A leader has just filled all of the output.
        device.run(&arena.operands()?.job(planner)?)?;
        let verdict = arena.challenge([&whole, &half], SLOW_LEADER, &heat())?;
        let is_rejected = matches!(verdict, CandidateResult::Wrong(_));
        ensure!(is_rejected, "writing only rows {rows:?} got {verdict:?}");
        Ok(())
    })
}

/// A candidate whose workspace does not fit is skipped, and the search goes on.
fn candidate_too_large(s: &Session<'_>) -> Check {
    const MEMORY: u64 = 8 << 20;
    let search = |s: &Session<'_>| {
        let (device, planner) = (s.device, &s.planner);
        let mut arena = Arena::new(device, planner, s.matmul([16; 3]));
        let plain = |operands: &Operands| Call::of_job(device, operands.job(planner)?);
        let greedy = |_: &Operands| {
            let plan = Plan {
                temporaries: vec![MEMORY],
                ..Plan::default()
            };
            // SAFETY: it has no step.
            Call::of_job(device, unsafe { Job::new(Arc::new(plan), [], []) })
        };
        let first = arena.challenge([&plain, &greedy], SLOW_LEADER, &heat())?;
        let next = arena.challenge([&plain, &plain], SLOW_LEADER, &heat())?;
        let is_skipped =
            matches!(&first, CandidateResult::Failed(why) if why.contains("out of memory"));
        let goes_on = matches!(
            next,
            CandidateResult::Slower | CandidateResult::Faster { .. }
        );
        ensure!(is_skipped && goes_on, "it got {first:?}, the next {next:?}");
        Ok(())
    };
    s.reopened(|info| info.limits.memory_bytes = MEMORY, search)
}

/// What has won at 1024^3 spoils neither 1023^3 nor a view that starts one element in.
fn winner_misaligned(s: &Session<'_>) -> Check {
    let (tuned, winners) = (s.matmul([1024; 3]), Winners::trial(HashMap::new()));
    let planned = || -> Check<(Session<'_>, Job)> {
        let s = s.with(|settings| settings.winners = Some(winners.clone()))?;
        let job = s.plan(&tuned, MATMUL)?;
        Ok((s, job))
    };
    planned()?;
    let class = winners.asked().remove(0);
    for name in s.planner.candidates(s.dtype).into_iter().rev() {
        let choice = TuningPoint {
            candidate: Some(name),
            splits: None,
        };
        (winners.set(&class, &choice)).map_err(|error| Stop::Failed(error.to_string()))?;
        let (s, job) = planned()?;
        if job.plan().configuration.ends_with("autotuned") {
            let others = [s.matmul([1023; 3]), tuned.clone().viewed([Offset(1); 3])];
            return s.verify_all(others, MATMUL);
        }
    }
    Err(Stop::Failed("no winner changes the plan at 1024^3".into()))
}

fn memory_is_returned(s: &Session<'_>) -> Check {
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
fn cold_and_hot(s: &Session<'_>) -> Check {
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
            matches!(outcome, Outcome::Ok(it) if it.cache == cache && it.median_s > 0.0),
            "{workload}, {cache}: {outcome:?}"
        );
        Ok(())
    })
}
