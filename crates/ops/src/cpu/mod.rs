//! Plans for the CPU.
//!
//! A plain form in `f32` or `f64` goes to the kernel whose vectors run along its contiguous axes, or
//! where those are short to the kernel for boxes. Work
//! is cut into tasks that threads take as they come free. Where the outputs are too few for that, the
//! sum is cut into parts as well, whose results a second step adds up in a fixed order. Plain
//! products of `bf16` have instructions of their own on some processors. Other products
//! that use each element many times reach those kernels through the workspace. The rest is interpreted.

mod blocking;
mod boxes;
mod builder;
mod candidate;
mod interpreted;
mod least;
mod machine;
mod order;
mod pairs;
mod product;
mod strips;
mod vector;
mod widened;

use crosskern_core::{DType, DeviceInfo, Grid, Plan, Result, Slot, Step, Window};
use crosskern_kernels::cpu::{PairUnit, Peak, TILE_ROWS};

use crate::Settings;
use crate::form::{A, Axis, Form, Obstacle};
use crate::probe::PeakPlan;
use boxes::Boxes;
use builder::{Builder, Configuration};
use candidate::Candidate;
pub(crate) use least::{has_least, plan_least};
use machine::Machine;
use product::Product;

/// The cycles for which an element of a sum waits for memory.
const STREAM_CYCLES: f64 = 0.6;
/// A copy in runs of this many elements needs no boxes.
const LONG_RUN: usize = 512;

pub(crate) fn plan(info: &DeviceInfo, settings: &Settings, work: &Form) -> Result<Plan, Obstacle> {
    let real = if work.dtype.is_float() {
        work.dtype.accumulator()
    } else {
        DType::F32
    };
    let machine = Machine::new(info, settings, real)?;
    if !work.is_plain || work.types() != [machine.dtype; 3] {
        if let Some(plan) = pairs::plan(&machine, settings, work) {
            return Ok(plan);
        }
        let widens = match settings.candidate.as_deref() {
            Some(interpreted::NAME) => false,
            Some(_) => true,
            None => widened::pays(work),
        };
        let inner = |settings: &Settings, wide: &Form| plan(info, settings, wide);
        if widens && let Some(plan) = widened::plan(settings, &machine, work, inner)? {
            return Ok(plan);
        }
        return interpreted::plan(&machine, settings.workspace_bytes, work);
    }
    let mut builder = Builder::new(&machine, settings.workspace_bytes);
    let forced = settings.candidate.as_deref().and_then(Candidate::named);
    let product = tiled(&builder, work, forced);
    if let Some((candidate, split, details)) = boxed(&mut builder, work, forced, product.as_ref()) {
        return Ok(builder.finish(candidate, split, &details));
    }
    let (candidate, split, details) = match product {
        Some(product) => product.plan(&mut builder, forced),
        None if work.k.is_empty() && !matches!(forced, Some(Candidate::Dot | Candidate::Sweep)) => {
            vector::elementwise(&mut builder, work, forced)
        }
        None => vector::sum(&mut builder, work, forced),
    };
    Ok(builder.finish(candidate, split, &details))
}

/// The work as a product on register tiles, if that is forced or should be fastest.
fn tiled(builder: &Builder, work: &Form, forced: Option<Candidate>) -> Option<Product> {
    match forced {
        Some(Candidate::Dot | Candidate::Sweep) => None,
        Some(Candidate::Packed | Candidate::Panel | Candidate::Shared | Candidate::Direct) => {
            Product::new(builder, work, forced).or_else(|| tiled(builder, work, None))
        }
        _ if work.k.is_empty() => None,
        _ => Product::new(builder, work, forced)
            .filter(|product| product.cycles < vector::sum_cycles(builder.machine, work)),
    }
}

/// Adds the steps for the work in boxes or strips, if that is forced or should beat both `product` and the other kernels.
fn boxed(
    builder: &mut Builder,
    work: &Form,
    forced: Option<Candidate>,
    product: Option<&Product>,
) -> Option<Configuration> {
    let (machine, is_forced) = (builder.machine, forced == Some(Candidate::Boxed));
    // What stays in the cache may be read in any order.
    let is_far = forced.is_none() && work.elements() > 4 * machine.near;
    if work.inputs == 1 && work.k.is_empty() {
        let wants_strips = forced == Some(Candidate::Strips);
        if (wants_strips || is_far && work.elements() > machine.far)
            && let Some(configuration) = strips::permutation(builder, work, wants_strips)
        {
            return Some(configuration);
        }
        let is_long =
            |axis: &Axis| axis.strides[A] == 1 && axis.size >= LONG_RUN || axis.strides[A] == 0;
        let pays = is_far
            && work.m.len() > 1
            && !is_long(&work.m[0])
            && work.m.iter().any(|it| it.strides[A] == 1);
        return (is_forced || pays).then(|| boxes::permutation(builder, work))?;
    }
    let rival = match product {
        _ if is_forced => f64::INFINITY,
        _ if !is_far || work.k.is_empty() => return None,
        Some(product) => product.cycles_from_memory(machine),
        None => vector::sum_cycles(machine, work) + STREAM_CYCLES * work.elements() as f64,
    };
    let boxes = Boxes::new(builder, work).filter(|boxes| boxes.cycles < rival)?;
    Some(boxes.plan(builder))
}

/// Refuses a SIMD path that is unknown or that this processor lacks.
pub(crate) fn check(settings: &Settings) -> Result<()> {
    machine::simd(settings).map(drop)
}

pub(crate) fn candidates(dtype: DType) -> Vec<String> {
    if !dtype.is_float() {
        return vec![interpreted::NAME.into()];
    }
    if dtype != dtype.accumulator() {
        let units = (dtype == DType::BF16).then(PairUnit::available);
        let others = [widened::NAME.into(), interpreted::NAME.into()];
        return others
            .into_iter()
            .chain(units.into_iter().flatten().map(pairs::name))
            .collect();
    }
    Candidate::ALL
        .map(|candidate| candidate.name().into())
        .into()
}

/// Enough that a thread which starts late or runs slowly holds the others up little.
fn peak_groups(machine: &Machine) -> usize {
    const GROUPS_PER_THREAD: usize = 32;
    (machine.threads * GROUPS_PER_THREAD).min(machine.max_groups as usize)
}

/// The probe of the instructions for products of `dtype`, if there are any.
pub(crate) fn matrix_peak(
    info: &DeviceInfo,
    settings: &Settings,
    dtype: DType,
    iterations: u32,
) -> Option<PeakPlan> {
    let machine = Machine::new(info, settings, DType::F32)
        .ok()
        .filter(|_| dtype == DType::BF16)?;
    pairs::peak(&machine, peak_groups(&machine), iterations)
}

pub(crate) fn peak(
    info: &DeviceInfo,
    settings: &Settings,
    dtype: DType,
    iterations: u32,
) -> Result<PeakPlan> {
    let machine = Machine::new(info, settings, dtype)?;
    let steps = iterations.min(Peak::MAX_STEPS);
    let groups = peak_groups(&machine);
    let outputs = groups * machine.target.tile_columns();
    let expected = f64::from(steps) * TILE_ROWS as f64;
    let output = Slot::Operand(0, Window::first((outputs * dtype.size()) as u64));
    let source = Peak { steps }.source(machine.target);
    let step = Step::new(source, Grid::linear(groups as u32, 1), vec![output]);
    Ok(PeakPlan {
        plan: Plan {
            steps: vec![step],
            configuration: format!("peak {}", machine.target.simd().name()),
            ..Plan::default()
        },
        outputs,
        flops: 2.0 * expected * outputs as f64,
        expected,
    })
}

/// The seconds of a multiply-add in `real`, of moving a byte, and of a launch, on a typical processor with these threads
/// and vectors.
pub(crate) fn seconds_per_unit(info: &DeviceInfo, real: DType) -> [f64; 3] {
    const HERTZ: f64 = 3e9;
    const BYTES_PER_THREAD: f64 = 1.5e10;
    const MOST_BYTES: f64 = 2e11;
    let threads = f64::from(info.compute_units.unwrap_or(1).max(1));
    let lanes = Machine::new(info, &Settings::default(), real).map_or(1, |it| it.target.lanes());
    let bytes = (BYTES_PER_THREAD * threads).min(MOST_BYTES);
    [
        1.0 / (2.0 * lanes as f64 * threads * HERTZ),
        1.0 / bytes,
        1e-6,
    ]
}
