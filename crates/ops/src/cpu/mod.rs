//! Plans for the CPU.
//!
//! A contraction goes to the kernel whose vectors run along its contiguous axes. Work is cut into
//! tasks that threads take as they come free. Where the outputs are too few for that, the sum is cut
//! into parts as well, whose results a second step adds up in a fixed order.

mod builder;
mod machine;
mod vector;

use crosskern_core::{DType, DeviceInfo, Grid, Plan, Result, Slot, Step, Window};
use crosskern_kernels::cpu::{Peak, TILE_ROWS};

use crate::Settings;
use crate::contraction::Contraction;
use crate::probe::PeakPlan;
use builder::Builder;
use machine::Machine;

pub(crate) fn plan(info: &DeviceInfo, settings: &Settings, work: &Contraction) -> Result<Plan> {
    let machine = Machine::new(info, settings, work.dtype)?;
    let mut builder = Builder::new(&machine, settings.workspace_bytes);
    let configuration = match work.k.is_empty() {
        true => vector::stream(&mut builder, work),
        false => vector::sum(&mut builder, work, None, false),
    };
    Ok(builder.finish(configuration))
}

/// Refuses a SIMD path that is unknown or that this processor lacks.
pub(crate) fn check(settings: &Settings) -> Result<()> {
    machine::simd(settings).map(drop)
}

pub(crate) fn candidates(_: DType) -> Vec<String> {
    Vec::new()
}

pub(crate) fn peak(
    info: &DeviceInfo,
    settings: &Settings,
    dtype: DType,
    iterations: u32,
) -> Result<PeakPlan> {
    /// Enough that a thread which starts late or runs slowly holds the others up little.
    const GROUPS_PER_THREAD: usize = 32;
    let machine = Machine::new(info, settings, dtype)?;
    let steps = iterations.min(Peak::MAX_STEPS);
    let groups = (machine.threads * GROUPS_PER_THREAD).min(machine.max_groups as usize);
    let outputs = groups * machine.target.tile_columns();
    let expected = f64::from(steps) * TILE_ROWS as f64;
    let output = Slot::Operand(0, Window::first((outputs * dtype.size()) as u64));
    let source = Peak { steps }.source(machine.target);
    let step = Step::new(source, Grid::linear(groups as u32, 1), vec![output]);
    Ok(PeakPlan {
        plan: Plan {
            steps: vec![step],
            temporaries: Vec::new(),
            configuration: format!("peak {}", machine.target.simd().name()),
        },
        outputs,
        flops: 2.0 * expected * outputs as f64,
        expected,
    })
}
