//! The built-in suites on each described GPU: within its limits, and within its watchdog's time.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use crosskern_core::{DType, DeviceInfo, Executor, Plan, Result, Step};
use crosskern_hardware::{Api, Card, cards};
use crosskern_harness::{Mode, Workload};
use libtest_mimic::Trial;

use crate::simulated::{self, TIMELINE};
use crate::{require, suites};

/// The kernels are taken to reach only one part in this many of the maker's figures.
const SLOWDOWN: f64 = 4.0;
/// More than any backend puts in a batch by its count.
const RUNS: u64 = 70;
/// Once runs have filled this many watchdogs' times, more of them only repeat the same submissions.
const ENOUGH_WATCHDOGS: f64 = 2.0;

static LISTINGS: LazyLock<Vec<(Api, DeviceInfo)>> =
    LazyLock::new(|| cards().iter().flat_map(Card::listings).collect());

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for card in cards() {
        for (api, info) in card.listings() {
            let (name, card) = (format!("plans::{}::{api:?}", card.name), card.clone());
            trials.push(Trial::test(name, move || {
                the_profile_is_near_the_makers_figures(&card, &info);
                the_suites_keep_to_the_limits(&card, api, info);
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
        Trial::test("plans::boxes_take_what_the_tiles_do_badly", || {
            boxes_take_what_the_tiles_do_badly();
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
///
/// The pieces of a complex product differ in their tiles and in the length of their sums, so workgroups
/// do not measure them. There the planner's predictions give the shares, though still not the whole.
fn true_times(card: &Card, workload: &Workload, plan: &Plan) -> Vec<Duration> {
    let on_tensor_cores =
        plan.configuration.starts_with("mma") && workload.dtype().is_16_bit_float();
    let peak = card.gflops[usize::from(workload.dtype().real() == DType::F64)]
        << u8::from(on_tensor_cores);
    let moving = |bytes: u64| bytes as f64 / card.gb_per_s as f64;
    let main = moving(workload.bytes()).max(workload.flops() / peak as f64);
    let product = plan
        .steps
        .iter()
        .find(|step| suites::is_product(&step.source));
    // A plan in residues starts with a survey, and may end in any kernel on standby.
    let is_in_residues = plan.steps[0].source.entry().starts_with("residues");
    let longest = plan
        .steps
        .iter()
        .max_by_key(|it| it.predicted)
        .filter(|_| is_in_residues);
    let main_entry = product.or(longest).unwrap_or(&plan.steps[0]).source.entry();
    let share = |step: &Step| match step.predicted {
        Some(time) if workload.dtype().is_complex() => time.as_secs_f64(),
        _ => step.grid.groups.map(f64::from).iter().product(),
    };
    let mut totals = HashMap::<_, f64>::new();
    for step in &plan.steps {
        *totals.entry(step.source.entry()).or_default() += share(step);
    }
    let time = |step: &Step| {
        let entry = step.source.entry();
        let whole = if entry == main_entry {
            main
        } else {
            moving(plan.workspace_bytes())
        };
        Duration::from_secs_f64(SLOWDOWN * 1e-9 * whole * share(step) / totals[entry])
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
    let times = true_times(card, workload, job.plan());
    let enough = |it: Duration| ENOUGH_WATCHDOGS * it.div_duration_f64(times.iter().sum());
    let runs = watchdog.map_or(RUNS, |it| (enough(it).ceil() as u64).clamp(2, RUNS));
    TIMELINE.with_borrow_mut(|it| it.times = times.into());
    // The runtime refuses any launch or buffer that passes a limit.
    (0..runs).try_for_each(|_| device.run(&job))?;
    device.replay(&device.record(&mut || device.run(&job))?, runs)?;
    device.sync()?;
    Ok(TIMELINE.take().submissions)
}

/// The built-in workloads that a listing plans. Unless the tests are full, each row of a list and each
/// complex workload goes to just one of the listings that have its mode.
fn workloads(api: Api, info: &DeviceInfo) -> Vec<&'static Workload> {
    let mut all = Vec::new();
    for mode in Mode::ALL.into_iter().filter(|mode| mode.is_on(info)) {
        let able = Vec::from_iter(LISTINGS.iter().filter(|it| mode.is_on(&it.1)));
        let in_mode = suites::BUILT_IN.iter().filter(|it| it.0.mode() == mode);
        for ((workload, is_listed), turn) in in_mode.zip(able.iter().cycle()) {
            let is_dealt = (*is_listed || mode.dtype().is_complex()) && !require::is_full();
            let is_ours = (turn.0, &turn.1.name) == (api, &info.name);
            if (is_ours || !is_dealt) && (!is_listed || fits(info, workload)) {
                all.push(workload);
            }
        }
    }
    all
}

/// In `c64`, some rows of lists have an operand that is larger than a small card's largest buffer.
fn fits(info: &DeviceInfo, workload: &Workload) -> bool {
    let problem = workload.problem().unwrap();
    let mut operands = problem.inputs().iter().chain([problem.output()]);
    operands
        .all(|it| (it.layout.len() * workload.dtype().size()) as u64 <= info.limits.buffer_bytes)
}

fn the_suites_keep_to_the_limits(card: &Card, api: Api, listed: DeviceInfo) {
    let (watchdog, info) = (listed.limits.watchdog, suites::opened(card, listed.clone()));
    for workload in workloads(api, &info) {
        let run = |info| submissions(card, info, watchdog.map(|it| it / 2), workload);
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

fn boxes_take_what_the_tiles_do_badly() {
    for (api, workload, start) in [
        // Only the small operand is staged, although the parts join the sum and the rows are contiguous.
        (
            Api::Cuda,
            "einsum/c32/cab,dc->dab/a=700,b=900,c=30,d=6",
            "b in blocks: boxed",
        ),
        (
            Api::Vulkan,
            "einsum/f32/acb,dc->adb/a=91,b=53,c=11,d=2999",
            "boxed",
        ),
        (
            Api::Cuda,
            "einsum/f32/acb,dc->adb/a=256,b=256,c=384,d=384",
            "tiled",
        ),
    ] {
        let card = if api == Api::Cuda { "H100" } else { "4090" };
        let found = configuration(card, api, workload);
        assert!(found.starts_with(start), "{workload}: {found}");
    }
}
