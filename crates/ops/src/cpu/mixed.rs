//! Plans for 16-bit work that uses each element about once, or that has no workspace, and for
//! formulas other than a sum of products.

use crosskern_core::{Plan, Slot, Step, Window};
use crosskern_kernels::Formula;
use crosskern_kernels::cpu::Mixed;

use super::builder::{FIRST_TEMPORARY, axes};
use super::machine::{Machine, is_brief};
use super::order::{in_strips, interleaved};
use crate::contraction::{A, ALPHA, Axis, B, BETA, C, Contraction, Group, extent, sorted_for};

pub(super) const NAME: &str = "mixed";

const TASKS_PER_THREAD: usize = 8;
/// A shorter run does not repay what the kernel spends on each.
const SHORT_RUN: usize = 16;
/// The fewest outputs that a task sweeps across, and the fewest terms in a part of a sum.
const GRAIN: usize = 512;

/// The steps for all of `work`. Few long sums are cut into parts, whose results are kept in the
/// accumulator's type.
pub(super) fn plan(machine: &Machine, workspace: u64, work: &Contraction) -> Plan {
    let (outputs, depth) = (work.outputs(), extent(&work.k));
    let name = match work.formula {
        Formula::SumOfProducts => NAME,
        Formula::Map(_) => "map",
        Formula::Largest => "largest",
    };
    let part_bytes = (outputs * machine.dtype.size()) as u64;
    let room = workspace.min(machine.max_buffer_bytes) / part_bytes;
    let wanted = machine.tasks(outputs * depth, TASKS_PER_THREAD) / outputs.div_ceil(grain(work));
    let parts = (wanted.min(depth / GRAIN) as u64).clamp(1, room.max(1));
    let part_len = depth.div_ceil(parts as usize);
    let parts = depth.div_ceil(part_len);
    if parts == 1 {
        return Plan {
            steps: vec![step(machine, work, depth)],
            temporaries: Vec::new(),
            configuration: name.into(),
        };
    }
    let mut partial = work.with_outputs_in_m();
    let (mut gathered, mut dense) = (Group::new(), 1);
    for axis in &mut partial.m {
        let strides = [dense, 0, axis.strides[C]];
        gathered.push(Axis { strides, ..*axis });
        axis.strides[C] = dense;
        dense *= axis.size as isize;
    }
    (partial.slots[C], partial.offsets[C]) = (FIRST_TEMPORARY, 0);
    let across_parts = Axis {
        size: parts,
        strides: [dense, 0, 0],
    };
    let total = Contraction {
        inputs: 1,
        m: gathered,
        k: [across_parts].into_iter().collect(),
        offsets: [0, 0, work.offsets[C]],
        slots: [FIRST_TEMPORARY, FIRST_TEMPORARY, work.slots[C]],
        ..partial.clone()
    };
    Plan {
        steps: vec![
            step(machine, &partial, part_len),
            step(machine, &total, parts),
        ],
        temporaries: vec![parts as u64 * part_bytes],
        configuration: format!("{name} split-k {parts}"),
    }
}

/// The input that takes most reading. Of two equal ones with no sum, that is the one which does not
/// follow the output's order.
fn larger_input(work: &Contraction) -> usize {
    let innermost = work.output_axes().first().copied();
    let is_gathered = |input: usize| {
        work.k.is_empty() && innermost.is_some_and(|axis| axis.strides[input].unsigned_abs() > 1)
    };
    let reading = |input: usize| (work.elements_of(input), is_gathered(input));
    match reading(B) > reading(A) {
        true => B,
        false => A,
    }
}

/// Whether blocks along the sum gather fewer inputs than blocks across the outputs.
fn along_sum(work: &Contraction) -> bool {
    if extent(&work.k) < SHORT_RUN || work.outputs() < SHORT_RUN {
        return extent(&work.k) >= SHORT_RUN;
    }
    let gathers = |axis: &Axis| {
        let strided = |input: usize| usize::from(!matches!(axis.strides[input], 0 | 1));
        strided(A) + strided(B) + usize::from(axis.size < SHORT_RUN)
    };
    gathers(&sorted_for(work.k.clone(), larger_input(work))[0]) <= gathers(&work.output_axes()[0])
}

/// The outputs of a task are a multiple of this.
fn grain(work: &Contraction) -> usize {
    if along_sum(work) { 1 } else { GRAIN }
}

/// One launch, with `part_len` terms in each part of the sum.
///
/// The job's operands have their own types, and temporaries the accumulator's. Alpha and beta belong to
/// the step that writes the job's output.
pub(super) fn step(machine: &Machine, work: &Contraction, part_len: usize) -> Step {
    let (input, line) = (larger_input(work), 2 * machine.line());
    let (outputs, depth) = (work.outputs(), extent(&work.k));
    let parts = depth.div_ceil(part_len);
    let tasks = machine.tasks(outputs * depth, TASKS_PER_THREAD);
    let dtypes = (work.slots).map(|slot| *work.operand_types.get(slot).unwrap_or(&machine.dtype));
    let ordered = interleaved(work.output_axes(), input, line);
    let kernel = Mixed {
        formula: work.formula,
        dtypes,
        inputs: work.inputs,
        offsets: work.offsets,
        outputs: in_strips(&ordered, input, line * line, line),
        depth: axes(&sorted_for(work.k.clone(), input)),
        along_sum: along_sum(work),
        chunk: (outputs.div_ceil(tasks.div_ceil(parts))).next_multiple_of(grain(work)),
        part_len,
        part_stride: outputs,
    };
    let buffer = |operand: usize| {
        let operand = if operand < work.inputs { operand } else { C };
        let later_parts = if operand == C { parts - 1 } else { 0 };
        let end = work.span(operand).end + later_parts * outputs;
        let window = Window::first((end * dtypes[operand].size()) as u64);
        match work.slots[operand].checked_sub(FIRST_TEMPORARY) {
            Some(index) => Slot::Temporary(index, window),
            None => Slot::Operand(work.slots[operand], window),
        }
    };
    let scalars = match work.slots[C] < FIRST_TEMPORARY {
        true => [ALPHA, BETA].map(Slot::Scalar),
        false => [1.0, 0.0].map(constant),
    };
    let args = [A, B, C].map(buffer).into_iter().chain(scalars);
    let (source, grid) = kernel.launch(machine.max_groups);
    let source = source.with_brief(is_brief(work, outputs * depth));
    Step::new(source, grid, args.collect())
}

pub(super) fn constant(value: f32) -> Slot {
    Slot::Value(value.to_ne_bytes().into())
}
