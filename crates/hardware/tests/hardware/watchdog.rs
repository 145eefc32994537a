//! Users' kernels and very long sums under a watchdog.

use std::time::Duration;

use crosskern_core::{Arg, DeviceInfo, Executor, Grid, Launch, Result, Source};
use crosskern_hardware::{Api, cards};
use libtest_mimic::Trial;

use crate::simulated::{self, TIMELINE};
use crate::suites;

const MS: Duration = Duration::from_millis(1);

pub fn trials() -> Vec<Trial> {
    let cases: [(_, fn() -> _); 2] = [
        (
            "a_users_kernel_is_timed_and_batched",
            a_users_kernel_is_timed_and_batched,
        ),
        (
            "a_sum_too_long_for_one_workgroup_is_cut",
            a_sum_too_long_for_one_workgroup_is_cut,
        ),
    ];
    Vec::from(
        cases.map(|(name, case)| Trial::test(format!("watchdog::{name}"), move || Ok(case()?))),
    )
}

fn mac() -> DeviceInfo {
    let card = cards()
        .into_iter()
        .find(|it| it.name == "Apple M1")
        .unwrap();
    let (_, info) = card.listings().find(|it| it.0 == Api::Metal).unwrap();
    suites::opened(&card, info)
}

/// The kernel's time is in proportion to its one argument, which grows twenty-fold.
fn a_users_kernel_is_timed_and_batched() -> Result<()> {
    let info = mac();
    let device = simulated::open(&info, info.limits.watchdog);
    let kernel = device.compile(&Source::new(info.language, "", "churn"))?;
    for (steps, is_replayed) in [(1_u32, false), (20, true)] {
        TIMELINE.with_borrow_mut(|it| (it.times, it.is_real_time) = ([MS * steps].into(), true));
        let value = steps.to_ne_bytes();
        let launch = [Launch::new(
            &kernel,
            Grid::linear(1, 1),
            [Arg::Value(&value)],
        )];
        // SAFETY: the device runs nothing.
        let mut launch = || unsafe { device.launch(&launch) };
        match is_replayed {
            true => device.replay(&device.record(&mut launch)?, 300)?,
            false => (0..300).try_for_each(|_| launch())?,
        }
        TIMELINE.with_borrow_mut(|it| it.is_real_time = false);
        device.sync()?;
    }
    let timeline = TIMELINE.take();
    assert_eq!(timeline.submissions.iter().sum::<Duration>(), MS * 300 * 21);
    // Two trials at each size, with a wait before and after each.
    assert_eq!(timeline.waits, 2 * (2 * 2 + 1));
    Ok(())
}

fn a_sum_too_long_for_one_workgroup_is_cut() -> Result<()> {
    let mut info = mac();
    // One column of tiles, and no room for partial sums.
    let workload = "matmul/f32/32x32x8000000".parse()?;
    let mut planned = |watchdog| {
        info.limits.watchdog = watchdog;
        let device = simulated::open(&info, None);
        let job = suites::job_within(&device, &workload, 0);
        Vec::from_iter(job.plan().steps.iter().map(|step| step.predicted.unwrap()))
    };
    assert!(matches!(planned(None)[..], [whole] if whole > 200 * MS));
    let cut = planned(Some(200 * MS));
    assert!(cut.iter().all(|&time| time <= 25 * MS), "{cut:?}");
    Ok(())
}
