//! The jobs of the built-in suites on a described device.

use std::collections::HashSet;
use std::sync::LazyLock;

use crosskern_core::{DeviceInfo, Executor, Job, Source, Speed};
use crosskern_hardware::Card;
use crosskern_harness::{Mode, Operands, Workload};
use crosskern_ops::{Array, Planner, Settings};
use crosskern_suite::built_in_workloads;

/// Each workload of the built-in suites in each mode, and whether it is the row of a list.
pub static BUILT_IN: LazyLock<Vec<(Workload, bool)>> = LazyLock::new(|| {
    let (mut all, mut seen) = (Vec::new(), HashSet::new());
    for (workload, is_listed) in built_in_workloads() {
        let typed = Mode::ALL
            .into_iter()
            .flat_map(|mode| workload.in_mode(mode));
        let fresh = typed.filter(|it| seen.insert(it.to_string()));
        all.extend(fresh.map(|it| (it, is_listed)));
    }
    all
});

/// Each workload that the built-in suites name, in each mode that the device has.
pub fn named(info: &DeviceInfo) -> impl Iterator<Item = &'static Workload> {
    let named = BUILT_IN.iter().filter(|it| !it.1).map(|it| &it.0);
    named.filter(|it| it.mode().is_on(info))
}

pub fn job(device: &dyn Executor, workload: &Workload) -> Job {
    job_within(device, workload, Settings::default().workspace_bytes)
}

pub fn job_within(device: &dyn Executor, workload: &Workload, workspace_bytes: u64) -> Job {
    let problem = workload.problem().unwrap();
    // SAFETY: the simulated device reads nothing.
    let array = |shape| unsafe { Array::uninit(device, problem.dtype(), shape) }.unwrap();
    let inputs = problem.inputs().iter().map(|it| array(it.layout.shape()));
    let operands = Operands::new(
        &problem,
        inputs.collect(),
        array(problem.output().layout.shape()),
    );
    let settings = Settings {
        workspace_bytes,
        precision: workload.mode().precision(),
        ..Settings::default()
    };
    (operands.job(&Planner::new(device.info(), settings).unwrap())).unwrap()
}

/// `info` as it is once opened: measured, if it does not tell its size. The probes reach the peaks.
pub fn opened(card: &Card, mut info: DeviceInfo) -> DeviceInfo {
    info.measured = info.compute_units.is_none().then_some(Speed {
        flops_per_s: card.gflops[0] * 1_000_000_000,
        bytes_per_s: card.gb_per_s * 1_000_000_000,
    });
    info
}

/// Whether `source` is one of the kernels that multiply in tiles.
pub fn is_product(source: &Source) -> bool {
    ["tiled", "boxed", "mma_product", "hopper"].contains(&source.entry())
}
