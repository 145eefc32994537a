//! Plans the probes of the peak arithmetic rates.

use crosskern_core::{
    DType, DeviceInfo, Grid, MatrixInstruction, Plan, Result, Slot, Source, Step, Window,
};
use crosskern_kernels::gpu::{Kernel, MatrixPeak, PEAK_CHAINS, PEAK_STEPS};

use super::machine::Machine;
use super::steps::{plain_variant, sampled};
use super::{cooperative, panel};
use crate::probe::PeakPlan;
use crate::{Settings, TensorCores};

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
    let probes = probes.filter(|_| machine.dtype == machine.dtype.accumulator());
    let mut sources = sampled(machine, probes);
    sources.extend(matrix_kernel(machine).map(MatrixPeak::source));
    if machine.dtype == DType::F64 {
        sources.extend(
            matrix_kernel(&Machine {
                dtype: DType::I8,
                ..*machine
            })
            .map(MatrixPeak::source),
        );
    }
    sources
}

pub(crate) fn peak(info: &DeviceInfo, dtype: DType, iterations: u32) -> Result<PeakPlan> {
    let machine = Machine::new(info, dtype, &Settings::default());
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

/// The probe of the newest tensor cores that multiply the machine's type.
fn matrix_kernel(machine: &Machine) -> Option<MatrixPeak> {
    let (dtype, capabilities) = (machine.dtype, &machine.info.capabilities);
    let generations = [
        (TensorCores::Wgmma, MatrixInstruction::Wgmma),
        (TensorCores::Mma, MatrixInstruction::Mma),
    ];
    let serves = |&(generation, instruction): &(TensorCores, _)| {
        generation <= machine.tensor_cores && capabilities.matrix_unit(instruction, dtype).is_some()
    };
    let is_hopper = generations.into_iter().find(serves)?.0 == TensorCores::Wgmma;
    Some(MatrixPeak { dtype, is_hopper })
}

/// The type of the fastest parts that `f32-split` has.
pub(crate) fn split_parts(info: &DeviceInfo, settings: &Settings) -> DType {
    let machine = Machine::new(info, DType::F32, settings);
    match machine.tensor_cores == TensorCores::Wgmma || cooperative::unit(&machine).is_some() {
        true => DType::F16,
        false => DType::F32,
    }
}

pub(crate) fn matrix_peak(
    info: &DeviceInfo,
    settings: &Settings,
    dtype: DType,
    iterations: u32,
) -> Option<PeakPlan> {
    let (machine, wide) = (
        Machine::new(info, dtype, settings),
        MatrixPeak::output(dtype),
    );
    let workgroups = ((machine.units() * WORKGROUPS) as u32).min(info.limits.groups[0]);
    // The terms that an iteration adds to each result, and the multiply-adds of a workgroup in it.
    let (source, threads, ones, [terms, all_terms]) = match cooperative::unit(&machine) {
        Some(unit) => {
            let kernel = cooperative::smallest(&machine, unit);
            (
                kernel.peak(),
                kernel.threads(),
                None,
                [kernel.side, kernel.peak_terms()],
            )
        }
        None => {
            let (kernel, threads) = (matrix_kernel(&machine)?, MatrixPeak::THREADS);
            (
                kernel.source(),
                threads,
                Some(kernel.ones()),
                [kernel.terms(), kernel.terms() * kernel.sums() * threads],
            )
        }
    };
    let iterations = iterations
        .min(machine.max_iterations() as u32)
        .clamp(1, (1 << 23) / terms);
    let outputs = (workgroups * threads) as usize;
    let mut args = vec![
        Slot::Operand(0, Window::first((outputs * wide.size()) as u64)),
        Slot::Value(wide.scalar(1.0).as_bytes().to_vec()),
    ];
    args.extend(
        ones.into_iter()
            .chain([iterations])
            .map(|it| Slot::Value(it.to_ne_bytes().to_vec())),
    );
    Some(PeakPlan {
        plan: Plan {
            steps: vec![Step::new(source, Grid::linear(workgroups, threads), args)],
            configuration: "peak of the tensor cores".into(),
            ..Plan::default()
        },
        outputs,
        flops: 2.0 * f64::from(iterations) * f64::from(all_terms) * f64::from(workgroups),
        expected: f64::from(iterations * terms),
    })
}
