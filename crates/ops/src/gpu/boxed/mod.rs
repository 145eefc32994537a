//! Plans products through the kernel that is printed for their sizes.
//!
//! [`search`] picks a box by the times that [`model`] predicts. A new shape costs that search and a
//! compilation, so the family bids only for work that is long, and that it would shorten.

mod costs;
mod model;
mod search;
#[cfg(test)]
mod tests;
mod traffic;

use std::sync::Arc;

use crosskern_core::{DType, DeviceInfo, Language, Precision, Slot, Source, Step};
use crosskern_kernels::gpu::{BoxAxis, Boxed, BoxedArguments, Loading};

use super::access::has_vectors;
use super::direct::split_steps;
use super::family::{Family, Offer};
use super::limits::{Excess, grid};
use super::machine::Machine;
use super::steps::{Builder, Recent, windows};
use super::watchdog;
use super::workspace::Order;
use crate::form::{A, ALPHA, Axis, B, BETA, C, Form, K, extent};
use crate::{Settings, TensorCores};
use costs::Costs;
use model::Hardware;
use search::Found;

/// The box that the model ranks first, and the best one with another tile.
const NAMES: [&str; 2] = ["boxed", "boxed-runner-up"];
/// Work that another kernel does in fewer cycles is not worth a compilation.
const LEAST_CYCLES: f64 = 16_000.0;
/// Nor is a product of matrices with fewer elements.
const LEAST_MATMUL_ELEMENTS: usize = 1 << 22;
/// Another kernel that reaches this share of the arithmetic rate is seldom beaten. It is lower where all
/// operands have aligned vectors, which suit the tiled kernel.
const PEAK_SHARES: [f64; 2] = [0.7, 0.52];
/// Nor is one that takes this share of one pass over memory.
const MEMORY_SHARE: f64 = 0.9;
/// The further handicap of a split sum under Vulkan, where the tiled kernel has vectors.
const SPLIT_UNDER_VULKAN: f64 = 1.5;
/// The model describes multiprocessors like NVIDIA's, whose threads have this many registers.
const MODELLED_REGISTERS: u32 = 255;
/// With this many boxes along an axis, and this many rounds of workgroups, one more makes little difference.
const MANY_BOXES: usize = 16;
const MANY_ROUNDS: usize = 4;
/// Left to a driver that counts local memory of its own against the limit, as NVIDIA's OpenCL does.
const DRIVER_BYTES: u64 = 128;
const MOST_THREADS: u32 = 512;
const MOST_SPLITS: usize = 2048;

pub(super) struct Boxes;

impl Family for Boxes {
    fn candidates(&self, machine: &Machine) -> Vec<String> {
        let is_offered = machine.specializes && matches!(machine.dtype, DType::F32 | DType::F64);
        NAMES
            .into_iter()
            .filter(|_| is_offered)
            .map(Into::into)
            .collect()
    }

    fn offer(
        &self,
        machine: &Machine,
        work: &Form,
        demand: Option<&str>,
    ) -> Option<Box<dyn Offer>> {
        Some(Box::new(BoxedChoice::new(
            machine,
            work,
            usize::from(demand == Some(NAMES[1])),
        )?))
    }

    fn bid(&self, machine: &Machine, work: &Form, to_beat: f64) -> Option<Box<dyn Offer>> {
        let peak_share = PEAK_SHARES[usize::from(is_aligned(work))];
        let arithmetic = machine.arithmetic_cycles(work.terms() as f64) / peak_share;
        let least = arithmetic.max(machine.memory_cycles(work.elements()) * MEMORY_SHARE);
        let is_large = !is_matmul(work) || work.elements() >= LEAST_MATMUL_ELEMENTS;
        let is_promising = bids_on(machine)
            && is_large
            && to_beat > LEAST_CYCLES.max(handicap(machine, work) * least);
        self.offer(machine, is_promising.then_some(work)?, None)
    }

    fn samples(&self, machine: &Machine) -> Vec<Source> {
        // A long sum into a small output, and odd matrices whose batch is innermost.
        let problems = [
            [(45, [70_001, 0, 19]), (19, [0, 1, 1]), (70_001, [1, 19, 0])].to_vec(),
            [
                (52, [1, 1, 1]),
                (21, [52, 0, 52]),
                (23, [0, 52, 1092]),
                (18, [1092, 1196, 0]),
            ]
            .to_vec(),
        ];
        let source = |axes: Vec<(usize, [isize; 3])>| {
            let axes = axes
                .into_iter()
                .map(|(size, strides)| Axis::new(size, strides));
            let choice = BoxedChoice::new(machine, &Form::of_axes(machine.dtype, 2, axes), 0)?;
            Some(choice.source(machine, &choice.found.boxed, false))
        };
        problems.into_iter().filter_map(source).collect()
    }
}

fn bids_on(machine: &Machine) -> bool {
    let info = machine.info;
    let is_modelled = machine.subgroup() == 32 && info.capabilities.registers == MODELLED_REGISTERS;
    machine.specializes && info.kind.is_gpu() && is_modelled
}

/// Whether a product with this many real `elements` is about as fast in any order of its axes.
pub(crate) fn takes_any_layout(info: &DeviceInfo, settings: &Settings, elements: usize) -> bool {
    elements >= LEAST_MATMUL_ELEMENTS && bids_on(&Machine::new(info, DType::F32, settings))
}

/// Whether `work` is a product of matrices, which the other kernels are tuned for and whose sizes often vary.
fn is_matmul(work: &Form) -> bool {
    work.groups().iter().all(|it| it.len() < 2)
}

/// Whether all operands have aligned vectors.
fn is_aligned(work: &Form) -> bool {
    let has_them = |operand| {
        work.groups()
            .iter()
            .any(|group| has_vectors(work, group, operand))
    };
    [A, B, C].into_iter().all(has_them)
}

/// Whether they have in some order of the axes, which the tiled kernel would find.
fn has_whole_vectors(work: &Form) -> bool {
    [A, B, C].into_iter().all(|operand| {
        (work.axes()).any(|axis| has_vectors(work, std::slice::from_ref(axis), operand))
    })
}

/// The factor on the predicted time, for the comparison with other kernels.
///
/// Their models are too hopeful where memory counts, most of all under Vulkan with unaligned operands. That of the boxes is
/// too hopeful where arithmetic counts and operands are aligned: in long sums of matrices, and without asynchronous copies,
/// there most of all for matrices. And a product of matrices must gain enough to pay for its compilation, and more
/// to beat the tensor cores in a long sum, whose model is less hopeful.
fn handicap(machine: &Machine, work: &Form) -> f64 {
    const GAIN_OVER_UNITS: f64 = 0.35;
    const LONG_SUM: usize = 128;
    let memory = machine.memory_cycles(work.elements());
    let share = memory / (memory + machine.arithmetic_cycles(work.terms() as f64));
    let is_deep = is_matmul(work) && extent(&work.k) > work.outputs();
    let has_copies = machine.info.capabilities.has_async_copies;
    let factor = match (machine.info.language, is_aligned(work)) {
        (Language::Wgsl, false) => (1.45 - 2.0 * share).clamp(0.55, 1.05),
        (Language::Wgsl, true) => (1.05 - 0.55 * share).max(0.7),
        (_, true) if is_deep => (1.35 - share).clamp(0.8, 1.05),
        (_, true) if !has_copies && is_matmul(work) => (1.35 - share).clamp(0.85, 1.05),
        (_, true) if !has_copies => (1.2 - share).max(0.8),
        _ => (1.05 - 0.55 * share).max(0.8),
    };
    let has_units = machine.tensor_cores > TensorCores::Off
        && (machine.dtype == DType::F64 || machine.precision == Precision::Tf32);
    let gain = if has_units && extent(&work.k) >= LONG_SUM {
        GAIN_OVER_UNITS
    } else {
        0.08
    };
    (1.0 + gain * f64::from(is_matmul(work))) * factor
}

fn hardware(machine: &Machine, work: &Form) -> Hardware {
    let (info, capabilities) = (machine.info, &machine.info.capabilities);
    // CUDA's local memory is dynamic, which lifts the limit on what a kernel can declare.
    let local_bytes = match info.language {
        Language::CudaC => info.limits.local_bytes,
        _ => machine.local_bytes().saturating_sub(DRIVER_BYTES),
    };
    let slots = f64::from(capabilities.f32_rate.max(1));
    Hardware {
        units: machine.units(),
        threads: machine.max_threads().min(MOST_THREADS) as usize,
        registers: capabilities.registers as usize,
        local_bytes: local_bytes as usize,
        unit_local_bytes: capabilities.unit_local_bytes.unwrap_or(local_bytes) as usize,
        has_async_copies: capabilities.has_async_copies,
        slots_per_product: slots / machine.arithmetic_rate(),
        cycles_per_slot: 32.0 / slots,
        memory_rate: machine.memory_rate(),
        turns: machine.max_iterations(),
        // A power of two, so that similar sizes share a search.
        most_splits: MOST_SPLITS.min(1 << machine.max_splits(0, work.outputs(), 1).ilog2()),
        splits: machine.splits,
        costs: Costs::of(info.language),
    }
}

/// `work` with boxes of one element.
fn problem(machine: &Machine, work: &Form) -> Boxed {
    let groups = work.groups().into_iter().enumerate();
    let axes = groups.flat_map(|(group, axes)| {
        axes.iter().map(move |axis| BoxAxis {
            group,
            size: axis.size,
            extent: 1,
            strides: axis.main_strides(),
        })
    });
    let widest = 16 / work.dtype.size();
    Boxed {
        axes: axes.collect(),
        element_bytes: work.dtype.size(),
        alignment: work
            .offsets()
            .map(|offset| 1 << (offset | widest).trailing_zeros()),
        tile: [1; 2],
        k_lanes: 1,
        along_k: [false; 2],
        loading: Loading {
            is_async: false,
            stages: 1,
        },
        splits: 1,
        subgroup: machine.threads(machine.subgroup() as u32) as usize,
    }
}

/// The best boxes for `problem`. The pieces of cut work are alike, and so are the steps of many networks.
fn ranking(hardware: &Hardware, problem: Boxed) -> Arc<Vec<Found>> {
    static RANKINGS: Recent<(Boxed, String), Vec<Found>> = Recent::new();
    let key = (problem, format!("{hardware:?}"));
    RANKINGS.get(key, |(problem, _)| search::ranking(hardware, problem))
}

/// The axis along which the largest operand has its longest stride, if no layout in local memory depends on its size.
fn outermost_axis(problem: &Boxed) -> Option<usize> {
    let largest = [A, B, C]
        .into_iter()
        .max_by_key(|&it| problem.elements(it))?;
    let distance = |&it: &usize| problem.axes[it].strides[largest].unsigned_abs();
    let outermost = (0..problem.axes.len()).max_by_key(distance)?;
    // The size of a contiguous axis decides on vectors. And after the search, only its strides tell an axis.
    let strides = problem.axes[outermost].strides;
    let alike = problem.axes.iter().filter(|it| it.strides == strides);
    (!strides.contains(&1) && alike.count() == 1).then_some(outermost)
}

/// The box for the next lower power of two along that axis, if the exact size hardly matters. Sizes that differ
/// only there then share a search and a kernel.
fn for_any_length(hardware: &Hardware, problem: &Boxed, rank: usize) -> Option<Found> {
    let outermost = outermost_axis(problem)?;
    let (axis, mut rounded) = (problem.axes[outermost], problem.clone());
    let size = Some(1 << axis.size.ilog2()).filter(|&it| it >= MANY_BOXES)?;
    rounded.axes[outermost].size = size;
    let mut found = ranking(hardware, rounded).get(rank)?.clone();
    let (boxed, free) = (&found.boxed, found.boxed.free_axis()?);
    let rounds = boxed.boxes()[0] / (hardware.units * found.prediction.resident);
    let is_steady =
        boxed.axes[free].boxes() >= MANY_BOXES && (boxed.splits > 1 || rounds >= MANY_ROUNDS);
    if !is_steady || boxed.axes[free].strides != axis.strides {
        return None;
    }
    found.boxed.axes[free].size = axis.size;
    found.prediction.cycles *= axis.size as f64 / size as f64;
    Some(found)
}

/// A way to run the kernel.
struct BoxedChoice {
    work: Form,
    found: Found,
    /// Its position in the search's ranking.
    rank: usize,
    handicap: f64,
}

impl BoxedChoice {
    fn new(machine: &Machine, work: &Form, rank: usize) -> Option<Self> {
        let is_real =
            matches!(work.dtype, DType::F32 | DType::F64) && work.types() == [work.dtype; 3];
        if !(is_real && work.is_plain && work.inputs == 2) || work.k.is_empty() {
            return None;
        }
        let (hardware, problem) = (hardware(machine, work), problem(machine, work));
        let shared = for_any_length(&hardware, &problem, rank);
        let found = shared.or_else(|| ranking(&hardware, problem).get(rank).cloned())?;
        let is_slow = machine.info.language == Language::Wgsl
            && found.boxed.splits > 1
            && has_whole_vectors(work);
        Some(Self {
            found,
            work: work.clone(),
            handicap: handicap(machine, work) * if is_slow { SPLIT_UNDER_VULKAN } else { 1.0 },
            rank,
        })
    }

    fn source(&self, machine: &Machine, boxed: &Boxed, shares_buffer: bool) -> Source {
        let Found {
            staging,
            prediction,
            ..
        } = &self.found;
        boxed.source(
            staging,
            machine.info.language,
            prediction.resident,
            shares_buffer,
        )
    }

    /// The launch on `work`, whose output may be the partial results. Those lie in the order of the
    /// true output and are at least as well aligned, so the layout in local memory holds for them.
    fn step(&self, machine: &Machine, work: &Form) -> Result<Step, Excess> {
        let (found, mut boxed) = (&self.found, self.found.boxed.clone());
        // Both forms list their axes in one order.
        for axis in &mut boxed.axes {
            let mut pairs = self.work.axes().zip(work.axes());
            let own = pairs.find(|(old, _)| old.strides[C] == axis.strides[C]);
            axis.strides[C] = own.expect("each axis is the form's").1.strides[C];
        }
        let (workgroups, cycles) = (boxed.boxes()[0] * boxed.splits, found.prediction.cycles);
        // No round of its loops takes fewer than one term for each lane.
        let turns = boxed.boxes()[1].div_ceil(boxed.splits);
        if turns * boxed.extents()[K].div_ceil(boxed.k_lanes) > machine.max_iterations() {
            return Err(Excess::Terms);
        }
        watchdog::check(machine, work, workgroups, cycles)?;
        let mut grid = grid(machine, workgroups, boxed.threads() as u32)?;
        if machine.info.language == Language::CudaC {
            grid.local_bytes = found.staging.local_bytes(&boxed) as u64;
        }
        let (mut args, origins) = windows(machine, work, boxed.splits);
        let arguments = BoxedArguments {
            workgroups: [0, workgroups as u32],
            length: [
                boxed.free_axis().map_or(0, |it| boxed.axes[it].size as u32),
                0,
            ],
            origins,
        };
        args.push(Slot::Value(bytemuck::bytes_of(&arguments).into()));
        args.extend([ALPHA, BETA].map(|number| work.scalar(number)));
        let shares_buffer = [A, B].iter().any(|&input| work.is_in_written_buffer(input));
        let mut step = Step::new(
            Arc::new(self.source(machine, &boxed, shares_buffer)),
            grid,
            args,
        );
        step.predicted = Some(machine.time(cycles));
        Ok(step)
    }
}

impl Offer for BoxedChoice {
    fn cycles(&self) -> f64 {
        self.handicap * self.found.prediction.cycles
    }

    fn emit(&self, builder: &mut Builder) -> Result<(), Excess> {
        let (machine, boxed) = (builder.machine(), &self.found.boxed);
        let steps = split_steps(machine, &self.work, boxed.splits, Order::AsOutput, |work| {
            self.step(machine, work)
        })?;
        let ([batch, m, n, k], [rows, columns]) = (boxed.extents(), boxed.tile);
        let mut words = vec![
            NAMES[self.rank].into(),
            format!("{m}x{n}x{k}-{rows}x{columns}"),
        ];
        words.extend((batch > 1).then(|| format!("{batch} matrices")));
        words.extend((boxed.splits > 1).then(|| format!("{} splits", boxed.splits)));
        builder.add(vec![NAMES[self.rank].into()], words.join(", "), steps);
        Ok(())
    }
}
