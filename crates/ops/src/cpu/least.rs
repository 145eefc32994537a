//! Plans the probes of a network, for which the interpreter would take as long as for the steps.

use std::ops::Range;

use crosskern_core::{DType, DeviceInfo, Grid, Language, Plan, Result, Slot, Step};
use crosskern_kernels::cpu::Least;

use super::machine::{Machine, WAKING_BYTES};
use crate::Settings;

const TASKS_PER_THREAD: usize = 4;
const BYTES_PER_CYCLE: usize = 16;

/// Whether [`plan_least`] serves `dtype` on this device.
pub(crate) fn has_least(info: &DeviceInfo, dtype: DType) -> bool {
    info.language == Language::Rust && matches!(dtype.real(), DType::F32 | DType::F64)
}

/// The launch of [`Least`] on `args`.
pub(crate) fn plan_least(
    (info, settings): (&DeviceInfo, &Settings),
    dtype: DType,
    (first, runs): (usize, Vec<(usize, Range<usize>)>),
    args: Vec<Slot>,
) -> Result<Plan> {
    let machine = Machine::new(info, settings, dtype.real())?;
    let bytes = runs
        .iter()
        .map(|it| it.1.len() * dtype.size())
        .sum::<usize>();
    let tasks = machine.tasks(bytes / BYTES_PER_CYCLE, TASKS_PER_THREAD);
    let grid = Grid::linear(
        tasks.min(runs.len()).min(machine.max_groups as usize) as u32,
        1,
    );
    let kernel = Least {
        is_complex: dtype.is_complex(),
        first,
        runs,
    };
    let source = kernel
        .source(machine.target)
        .with_brief(bytes < WAKING_BYTES);
    Ok(Plan {
        steps: vec![Step::new(source, grid, args)],
        ..Plan::default()
    })
}
