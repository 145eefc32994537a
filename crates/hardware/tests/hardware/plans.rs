//! The built-in suites on each described GPU: within its limits, and within its watchdog's time.

use std::time::Duration;

use crosskern_core::{DType, DeviceInfo, Executor, Plan, Result, Step};
use crosskern_hardware::{Api, Card, cards};
use crosskern_harness::Workload;
use libtest_mimic::Trial;

use crate::simulated::{self, TIMELINE};
use crate::suites;

/// The kernels are taken to reach only one part in this many of the maker's figures.
const SLOWDOWN: f64 = 4.0;
/// More than any backend puts in a batch by its count.
const RUNS: u64 = 70;

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for card in cards() {
        for (api, info) in card.listings() {
            let (name, card) = (format!("plans::{}::{api:?}", card.name), card.clone());
            trials.push(Trial::test(name, move || {
                the_profile_is_near_the_makers_figures(&card, &info);
                the_suites_keep_to_the_limits(&card, info);
                Ok(())
            }));
        }
    }
    trials.extend([
        Trial::test("plans::an_untold_watchdog_ends_the_work", || {
            an_untold_watchdog_ends_the_work();
            Ok(())
        }),
        Trial::test("plans::sums_stay_in_registers", || {
            sums_stay_in_registers();
            Ok(())
        }),
        Trial::test("plans::a_geforce_spares_its_slow_units", || {
            a_geforce_spares_its_slow_units();
            Ok(())
        }),
    ]);
    trials
}

/// A profile must not promise more than the card has, nor be so low as to cut work needlessly.
fn the_profile_is_near_the_makers_figures(card: &Card, info: &DeviceInfo) {
    let it = &info.capabilities;
    let gigacycles = f64::from(card.units * it.megahertz.unwrap()) / 1e3;
    let arithmetic = [it.f32_rate, it.f64_rate].into_iter().zip(&card.gflops);
    let rates = arithmetic.map(|(rate, &peak)| (2 * rate, peak));
    for (rate, published) in rates.chain([(it.memory_rate, card.gb_per_s)]) {
        let share = f64::from(rate) * gigacycles / published as f64;
        assert!((0.25..=1.05).contains(&share), "{share} of {published}");
    }
}

/// The time of each launch by the maker's figures, which owes nothing to the planner's model. The
/// launches of a kernel share its time by their workgroups. That of the main kernel is the workload's,
/// and any other, such as the sum of a split, moves the workspace. In 16 bits, the slowest tensor cores
/// have twice the rate of `f32`.
fn true_times(card: &Card, workload: &Workload, plan: &Plan) -> Vec<Duration> {
    let on_tensor_cores =
        plan.configuration.starts_with("mma") && workload.dtype().is_16_bit_float();
    let peak =
        card.gflops[usize::from(workload.dtype() == DType::F64)] << u8::from(on_tensor_cores);
    let moving = |bytes: u64| bytes as f64 / card.gb_per_s as f64;
    let main = moving(workload.bytes()).max(workload.flops() / peak as f64);
    let product = plan
        .steps
        .iter()
        .find(|step| suites::is_product(&step.source));
    let main_entry = product.unwrap_or(&plan.steps[0]).source.entry();
    let groups = |step: &Step| step.grid.groups.map(f64::from).iter().product::<f64>();
    let time = |step: &Step| {
        let entry = step.source.entry();
        let all = plan.steps.iter().filter(|it| it.source.entry() == entry);
        let whole = if entry == main_entry {
            main
        } else {
            moving(plan.workspace_bytes())
        };
        Duration::from_secs_f64(
            SLOWDOWN * 1e-9 * whole * groups(step) / all.map(groups).sum::<f64>(),
        )
    };
    plan.steps.iter().map(time).collect()
}

/// Runs `workload` many times, and then replays it as often. Returns the submissions' times.
fn submissions(
    card: &Card,
    info: &DeviceInfo,
    watchdog: Option<Duration>,
    workload: &Workload,
) -> Result<Vec<Duration>> {
    let device = simulated::open(info, watchdog);
    let job = suites::job(&device, workload);
    TIMELINE.with_borrow_mut(|it| it.times = true_times(card, workload, job.plan()).into());
    // The runtime refuses any launch or buffer that passes a limit.
    (0..RUNS).try_for_each(|_| device.run(&job))?;
    device.replay(&device.record(&mut || device.run(&job))?, RUNS)?;
    device.sync()?;
    Ok(TIMELINE.take().submissions)
}

fn the_suites_keep_to_the_limits(card: &Card, listed: DeviceInfo) {
    let (watchdog, info) = (listed.limits.watchdog, suites::opened(card, listed.clone()));
    for workload in suites::workloads(&info) {
        let run = |info| submissions(card, info, watchdog.map(|it| it / 2), &workload);
        let times = run(&info).unwrap_or_else(|error| panic!("{workload}: {error}"));
        // Submissions cost time, so there must not be far more than are needed.
        let total: Duration = times.iter().sum();
        let most = watchdog.map_or(0.0, |it| 64.0 * total.div_duration_f64(it));
        assert!(
            times.len() as f64 <= most + 8.0,
            "{workload}: {} in {total:?}",
            times.len()
        );
        // A measurement can fail.
        if info.measured.is_some() {
            run(&listed).unwrap_or_else(|error| panic!("{workload}, unmeasured: {error}"));
        }
    }
}

fn listing(name: &str, api: Api) -> (Card, DeviceInfo) {
    let card = cards()
        .into_iter()
        .find(|it| it.name.contains(name))
        .unwrap();
    let (_, info) = card.listings().find(|it| it.0 == api).unwrap();
    (card.clone(), suites::opened(&card, info))
}

fn configuration(name: &str, api: Api, workload: &str) -> String {
    let device = simulated::open(&listing(name, api).1, None);
    let job = suites::job(&device, &workload.parse().unwrap());
    job.plan().configuration.clone()
}

fn an_untold_watchdog_ends_the_work() {
    let (card, mut info) = listing("M1", Api::Metal);
    let (watchdog, workload) = (info.limits.watchdog.take(), "matmul/f32/4096x4096x4096");
    let ended = submissions(&card, &info, watchdog, &workload.parse().unwrap());
    assert!(ended.unwrap_err().to_string().contains("watchdog ended"));
}

fn sums_stay_in_registers() {
    let sums = |name, api| {
        let name = configuration(name, api, "matmul/f32/4096x4096x4096");
        let thread = name.split([',', '-']).nth(2).unwrap().split('x');
        thread
            .map(|side| side.parse::<u32>().unwrap())
            .product::<u32>()
    };
    for (name, api) in [
        ("M1", Api::Metal),
        ("M1", Api::OpenCl),
        ("Arc", Api::Vulkan),
    ] {
        assert!(sums(name, api) <= 32, "{name}");
    }
    assert_eq!(sums("H100", Api::Cuda), 128);
}

fn a_geforce_spares_its_slow_units() {
    for (name, workload, kernel) in [
        ("4090", "matmul/f64/4096x4096x4096", "tiled"),
        ("A100", "matmul/f64/4096x4096x4096", "mma"),
        // Three products in TF32 take it longer than one in `f32`.
        ("4090", "matmul/f32-split/4096x4096x4096", "tiled"),
        ("A100", "matmul/f32-split/4096x4096x4096", "mma"),
        ("4090", "matmul/bf16/4096x4096x4096", "mma"),
        // A tile with rows past the edge would waste arithmetic that it does not have.
        ("3060", "matmul/f64/4x4096x4096", "direct"),
    ] {
        let found = configuration(name, Api::Cuda, workload);
        assert!(found.starts_with(kernel), "{workload} on {name}: {found}");
    }
}
