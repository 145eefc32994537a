//! Plans the probe of the peak arithmetic rate.

use crosskern_core::{DType, DeviceInfo, Grid, Plan, Result, Slot, Source, Step, Window};
use crosskern_kernels::gpu::{Kernel, PEAK_CHAINS, PEAK_STEPS};

use super::machine::Machine;
use super::panel;
use super::steps::{plain_variant, sampled};
use crate::probe::PeakPlan;

const THREADS: u32 = 256;
/// Workgroups per multiprocessor: several rounds, so that an unknown count of them matters little.
const WORKGROUPS: usize = 16;
/// More would take the sum of the chains past the integers that `f32` holds.
const MAX_ITERATIONS: usize = (1 << 23) / (PEAK_CHAINS * PEAK_STEPS) as usize;

pub(super) fn samples(machine: &Machine) -> Vec<Source> {
    let peak = Kernel::Peak {
        threads: machine.threads(THREADS),
    };
    let probes = [peak].into_iter().chain(panel::probe(machine, THREADS));
    sampled(
        machine,
        probes.filter(|_| machine.dtype == machine.dtype.accumulator()),
    )
}

pub(crate) fn peak(info: &DeviceInfo, dtype: DType, iterations: u32) -> Result<PeakPlan> {
    let machine = Machine::new(info, dtype, &crate::Settings::default());
    let iterations = (iterations as usize).min(machine.max_iterations());
    let iterations = iterations.clamp(1, MAX_ITERATIONS) as u32;
    let threads = machine.threads(THREADS);
    let fitting = machine.binding_bytes(dtype) as usize / (threads as usize * dtype.size());
    let workgroups = (machine.units() * WORKGROUPS).min(fitting.max(1)) as u32;
    let workgroups = workgroups.min(info.limits.groups[0]);
    let outputs = (workgroups * threads) as usize;

    let one = Slot::Value(dtype.scalar(1.0).as_bytes().to_vec());
    let args = vec![
        Slot::Operand(0, Window::first((outputs * dtype.size()) as u64)),
        one.clone(),
        one,
        Slot::Value(iterations.to_ne_bytes().to_vec()),
    ];
    let kernel = panel::probe(&machine, threads).unwrap_or(Kernel::Peak { threads });
    let source = kernel.source(&plain_variant(&machine));
    let grid = Grid::linear(workgroups, kernel.threads());
    let per_thread = PEAK_CHAINS * PEAK_STEPS * iterations;
    let mut step = Step::new(source, grid, args);
    let cycles = machine.arithmetic_cycles(f64::from(per_thread) * outputs as f64);
    step.predicted = Some(machine.time(cycles));
    Ok(PeakPlan {
        plan: Plan {
            steps: vec![step],
            configuration: "peak".into(),
            ..Plan::default()
        },
        outputs,
        flops: 2.0 * f64::from(per_thread) * outputs as f64,
        expected: f64::from(per_thread + (0..PEAK_CHAINS).sum::<u32>()),
    })
}
