//! Plans for the interpreter, which computes any form, with or without a workspace.

use crosskern_core::{Plan, Step, Window};
use crosskern_kernels::cpu::{Axes, Interpreter, Strided};

use super::machine::{Machine, is_brief};
use super::order::{interleaved, strip};
use crate::form::{Axis, C, Form, Home, Obstacle, Operand, Partials, extent, sorted_for};

/// Suite files and tuning winners know it by this name.
pub(super) const NAME: &str = "mixed";

const TASKS_PER_THREAD: usize = 8;
/// A shorter run does not repay what the kernel spends on each.
const SHORT_RUN: usize = 16;
/// The fewest outputs that a task sweeps across, and the fewest terms in a part of a reduction.
const GRAIN: usize = 512;
/// The instructions of a program that take a core one cycle, in vectors and with their loads.
const INSTRUCTIONS_PER_CYCLE: usize = 6;

fn cycles(work: &Form) -> usize {
    work.terms().saturating_mul(work.program.cost() as usize) / INSTRUCTIONS_PER_CYCLE
}

/// The steps for all of `work`. Few long reductions are cut into parts, whose results a second step joins.
pub(super) fn plan(machine: &Machine, workspace: u64, work: &Form) -> Result<Plan, Obstacle> {
    let (outputs, depth) = (work.outputs(), extent(&work.k));
    let wanted = machine.tasks(cycles(work), TASKS_PER_THREAD) / outputs.div_ceil(grain(work));
    let wanted = wanted.min(depth / GRAIN);
    let room = match work.sole_reduction() {
        Some(_) => {
            workspace.min(machine.max_buffer_bytes) / (outputs * work.partial_bytes()) as u64
        }
        // Most threads would have no row.
        None if wanted >= 2 * TASKS_PER_THREAD => return Err(Obstacle::Fusion),
        None => 1,
    };
    let part_len = depth.div_ceil((wanted as u64).clamp(1, room.max(1)) as usize);
    let mut plan = Plan {
        configuration: NAME.into(),
        candidates: vec![NAME.into()],
        ..Plan::default()
    };
    let parts = depth.div_ceil(part_len);
    if parts == 1 {
        plan.steps.push(step(machine, work, depth));
        return Ok(plan);
    }
    let [partial, total] = work.separated(&Partials {
        order: work.output_axes(),
        temporaries: [0, 1],
        offset: 0,
        parts: (parts, outputs),
    });
    let bytes = |&(operand, _): &(usize, usize)| {
        (parts * outputs * partial.operands[operand].dtype.size()) as u64
    };
    plan.temporaries = partial.program.stores.iter().map(bytes).collect();
    plan.steps = vec![
        step(machine, &partial, part_len),
        step(machine, &total, parts),
    ];
    plan.configuration += &format!(" split-k {parts}");
    Ok(plan)
}

/// The walk of the operand that takes most reading. Of equal ones with no reduction, that is one which
/// does not follow the output's order.
fn largest_walk(work: &Form) -> usize {
    let innermost = work.output_axes().first().copied();
    let is_gathered = |input: usize| {
        work.k.is_empty()
            && innermost.is_some_and(|axis| work.stride(&axis, input).unsigned_abs() > 1)
    };
    let reading = |&input: &usize| {
        (
            work.elements_of(input),
            is_gathered(input),
            std::cmp::Reverse(input),
        )
    };
    work.loaded()
        .max_by_key(reading)
        .map_or(C, |input| work.operands[input].walk)
}

/// Whether tiles along the terms gather fewer operands than tiles across the rows.
fn along_terms(work: &Form) -> bool {
    if extent(&work.k) < SHORT_RUN || work.outputs() < SHORT_RUN {
        return extent(&work.k) >= SHORT_RUN;
    }
    let gathers = |axis: &Axis| {
        let streams = work
            .loaded()
            .chain([C])
            .filter(|&it| work.moves(&work.k, it));
        streams
            .filter(|&it| !matches!(work.stride(axis, it), 0 | 1))
            .count()
            + usize::from(axis.size < SHORT_RUN)
    };
    gathers(&sorted_for(work.k.clone(), largest_walk(work))[0]) <= gathers(&work.output_axes()[0])
}

/// The rows of a task are a multiple of this.
fn grain(work: &Form) -> usize {
    if along_terms(work) { 1 } else { GRAIN }
}

/// One launch, with `part_len` terms in each part of the reduction.
pub(super) fn step(machine: &Machine, work: &Form, part_len: usize) -> Step {
    let (walk, line) = (largest_walk(work), 2 * machine.line());
    let (outputs, depth) = (work.outputs(), extent(&work.k));
    let (parts, program) = (depth.div_ceil(part_len), work.kernel_program());
    let tasks = machine.tasks(cycles(work), TASKS_PER_THREAD);
    let (rows, terms) = (
        interleaved(work.output_axes(), walk, line),
        sorted_for(work.k.clone(), walk),
    );
    let strip = strip(&rows, walk, line * line, line);

    let (mut operands, mut args) = (vec![None; work.operands.len()], Vec::new());
    for operand in program.operands() {
        let own = work.operands[operand];
        let axes = |group: &[Axis]| {
            Axes::new(
                group
                    .iter()
                    .map(|axis| (axis.size, [axis.strides[own.walk], 0, 0])),
            )
        };
        operands[operand] = Some(Strided {
            argument: (own.home != Home::Nowhere).then_some(args.len()),
            dtype: own.dtype,
            origin: own.offset,
            rows: axes(&rows).in_strips(strip),
            terms: axes(&terms),
            has_terms: work.moves(&work.k, operand),
            leads_pair: program.stores.windows(2).any(|pair| {
                let behind = Operand {
                    offset: own.offset + 1,
                    ..own
                };
                pair[0].0 == operand && work.operands[pair[1].0] == behind
            }),
        });
        if own.home != Home::Nowhere {
            let later_parts = if program.writes(operand) {
                parts - 1
            } else {
                0
            };
            let end = work.span(operand).end + later_parts * outputs;
            args.push(
                own.home
                    .slot(Window::first((end * own.dtype.size()) as u64)),
            );
        }
    }
    let buffers = args.len();
    args.extend(program.scalars().map(|(number, _)| work.scalar(number)));
    let moved = work
        .in_memory()
        .map(|it| work.elements_of(it))
        .fold(0, usize::saturating_add);
    let is_large = moved > machine.far;
    // The line of an output that has been read is in the cache anyway.
    let reads_output = work.loaded().any(|it| work.is_in_written_buffer(it)) || work.is_plain;
    let kernel = Interpreter {
        sizes: [outputs, depth],
        along_terms: along_terms(work),
        chunk: (outputs.div_ceil(tasks.div_ceil(parts))).next_multiple_of(grain(work)),
        part_stride: outputs,
        uncached: is_large && work.elements_of(C) >= moved / 4 && !reads_output,
        is_large,
        program,
        operands,
        buffers,
        part_len,
    };
    let label = work.label.as_deref().unwrap_or(NAME);
    let (source, grid) = kernel.launch(label, machine.target, machine.max_groups);
    Step::new(source.with_brief(is_brief(work, cycles(work))), grid, args)
}
