//! Plans for work that uses each element about once, and so runs at the speed of memory.

use crosskern_kernels::cpu::{Dot, Stream, Sweep};

use super::builder::{Builder, Split, axes};
use super::machine::Machine;
use crate::contraction::{A, Axis, B, Contraction, Group, extent};

/// These tasks cost nothing to set up, so there can be enough to even out the threads.
const TASKS_PER_THREAD: usize = 16;
/// About what a core moves in a cycle from beyond its own caches.
const BYTES_PER_CYCLE: usize = 16;
/// A row of this many bytes is long enough for the hardware to prefetch.
const STREAM_BYTES: usize = 4096;

/// The direction of a sum's vectors.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    AlongSum,
    AcrossOutputs,
}

/// The number of tasks for reading or writing `elements`.
fn tasks(machine: &Machine, elements: usize) -> usize {
    let cycles = elements / (BYTES_PER_CYCLE / machine.dtype.size());
    machine.tasks(cycles, TASKS_PER_THREAD)
}

/// Work with no sum.
pub(super) fn stream(builder: &mut Builder, work: &Contraction) -> String {
    let machine = builder.machine;
    let outputs = work.output_axes();
    let len = extent(&outputs);
    let moved = len.saturating_mul(work.inputs + 1);
    let kernel = Stream {
        outputs: axes(&outputs),
        chunk: len
            .div_ceil(tasks(machine, moved))
            .next_multiple_of(machine.line()),
        uncached: moved > machine.far,
    };
    builder.push(work, Split::NONE, |_, frame| kernel.launch(frame));
    "stream".into()
}

/// The rough cycles for a term, when vectors run along `axis` and each run costs `per_run` more.
fn term_cost(machine: &Machine, axis: &Axis, per_run: f64) -> f64 {
    let vectors = axis.size.div_ceil(machine.target.lanes()) as f64;
    let size = axis.size as f64;
    let read = |operand: usize| match axis.strides[operand].unsigned_abs() {
        _ if matches!(axis.strides[operand], 0 | 1) => vectors,
        // The further apart the elements, the more of each cache line is wasted.
        stride => size * (1.0 + 3.0 * stride.min(machine.line()) as f64 / machine.line() as f64),
    };
    (read(A) + read(B) + per_run) / size
}

/// The position of the axis of `group` that vectors are cheapest along, and that cost.
fn cheapest(machine: &Machine, group: &[Axis], per_run: f64) -> (usize, f64) {
    let costs = group.iter().map(|axis| term_cost(machine, axis, per_run));
    let best = costs
        .enumerate()
        .min_by(|left, right| left.1.total_cmp(&right.1));
    best.unwrap_or((0, f64::INFINITY))
}

/// The better direction for a sum, and the rough cycles for a term.
pub(super) fn direction(machine: &Machine, work: &Contraction) -> (Direction, f64) {
    let along = cheapest(machine, &work.k, 20.0).1;
    let across = cheapest(machine, &work.output_axes(), 2.0).1;
    match along <= across {
        true => (Direction::AlongSum, along),
        false => (Direction::AcrossOutputs, across),
    }
}

/// `group` with the axis at `position` innermost.
fn led_by(mut group: Group, position: usize) -> Group {
    if position > 0 {
        group[..=position].rotate_right(1);
    }
    group
}

/// Any work, as a sum for each output. With `always_split`, the sum is cut wherever it can be.
pub(super) fn sum(
    builder: &mut Builder,
    work: &Contraction,
    forced: Option<Direction>,
    always_split: bool,
) -> String {
    let machine = builder.machine;
    let (direction, term_cycles) = match direction(machine, work) {
        (best, cycles) => (forced.unwrap_or(best), cycles),
    };
    let (outputs, depth) = (extent(&work.output_axes()), extent(&work.k));
    let terms = outputs * depth;
    let computing = machine.tasks(
        (terms as f64 * term_cycles.min(16.0)) as usize,
        TASKS_PER_THREAD,
    );
    let tasks = tasks(machine, terms).max(computing);

    // Cutting the outputs needs no second step, but must leave a sweep its long rows.
    let (unit, narrowest) = match direction {
        Direction::AlongSum => (1, 1),
        Direction::AcrossOutputs => (machine.line(), STREAM_BYTES / machine.dtype.size()),
    };
    let parts = tasks.div_ceil(outputs.div_ceil(narrowest)).min(depth / 64);
    let split = match always_split {
        true => builder.split(work, parts.max(3), 1),
        false => builder.split(work, parts, machine.line()),
    };
    let chunk = outputs
        .div_ceil(tasks.div_ceil(split.parts))
        .next_multiple_of(unit);

    let lead_sum = cheapest(machine, &work.k, 20.0).0;
    let lead_output = cheapest(machine, &work.output_axes(), 2.0).0;
    builder.push(work, split, |work, frame| match direction {
        Direction::AlongSum => Dot {
            outputs: axes(&work.output_axes()),
            depth: axes(&led_by(work.k.clone(), lead_sum)),
            chunk,
        }
        .launch(frame),
        Direction::AcrossOutputs => Sweep {
            outputs: axes(&led_by(work.output_axes(), lead_output)),
            depth: axes(&work.k),
            chunk,
        }
        .launch(frame),
    });
    let name = match direction {
        Direction::AlongSum => "dot",
        Direction::AcrossOutputs => "sweep",
    };
    format!("{name}{}", split.describe())
}
