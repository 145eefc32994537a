//! Plans for work that uses each element about once, and so runs at the speed of memory.

use crosskern_core::{Grid, Source};
use crosskern_kernels::cpu::{Dot, Frame, Permute, Stream, Sweep};

use super::builder::{Builder, Configuration, Split};
use super::candidate::Candidate;
use super::machine::Machine;
use super::order::{axes, contiguous};
use crate::form::{A, Axis, B, Form, Group, extent, led_by, sorted_for};

/// These tasks cost nothing to set up, so there can be enough to even out the threads.
const TASKS_PER_THREAD: usize = 16;
/// About what a core moves in a cycle from its second-level cache.
const BYTES_PER_CYCLE: usize = 32;
/// A row of this many bytes is long enough for the hardware to prefetch.
const STREAM_BYTES: usize = 4096;
/// A part of a sum is at least this long, since its results are written and read once more.
const SHORTEST_PART: usize = 64;
/// The cycles that a run costs beyond its terms. A dot product ends with a sum across lanes.
const DOT_RUN_CYCLES: f64 = 20.0;
const SWEEP_RUN_CYCLES: f64 = 2.0;

/// The cycles for reading or writing `elements`.
fn moving(machine: &Machine, elements: usize) -> usize {
    elements / (BYTES_PER_CYCLE / machine.dtype.size())
}

/// Adds the step for work with no sum, and returns the configuration.
pub(super) fn elementwise(
    builder: &mut Builder,
    work: &Form,
    forced: Option<Candidate>,
) -> Configuration {
    let machine = builder.machine;
    let outputs = work.output_axes();
    let len = extent(&outputs);
    let moved = len.saturating_mul(work.inputs + 1);
    let cycles = moving(machine, moved);
    let tasks = machine.tasks(cycles, TASKS_PER_THREAD);
    let uncached = moved > machine.far;
    let transposes = match forced {
        Some(Candidate::Stream) => false,
        Some(Candidate::Permute) => true,
        _ => contiguous(&outputs, A).is_some_and(|at| at > 0 && outputs[0].strides[A] != 0),
    };
    if transposes && work.inputs == 1 {
        let (rows, columns) = sides(outputs);
        let mut kernel = Permute {
            rows: axes(&rows),
            columns: axes(&columns),
            chunk: 1,
            uncached,
        };
        kernel.chunk = kernel.patches().div_ceil(tasks);
        push(builder, work, Split::NONE, cycles, |_, frame| {
            kernel.launch(frame)
        });
        return (Candidate::Permute, Split::NONE, String::new());
    }
    let kernel = Stream {
        outputs: axes(&outputs),
        chunk: len.div_ceil(tasks).next_multiple_of(machine.line()),
        uncached,
    };
    push(builder, work, Split::NONE, cycles, |_, frame| {
        kernel.launch(frame)
    });
    (Candidate::Stream, Split::NONE, String::new())
}

/// The rows and columns of a transposition. The columns are the output's innermost axes, as many as
/// fill a patch, and the rows follow the input.
fn sides(mut outputs: Group) -> (Group, Group) {
    let mut columns = Group::new();
    // The axes that make up a stretch of the input stay with the rows.
    let near = |axis: &Axis| (1..Permute::ROWS / 2).contains(&axis.strides[A].unsigned_abs());
    while extent(&columns) < Permute::COLUMNS {
        let next = outputs
            .iter()
            .position(|axis| columns.is_empty() || !near(axis));
        let Some(next) = next else { break };
        columns.push(outputs.remove(next));
    }
    (sorted_for(outputs, A), columns)
}

/// An axis for vectors to run along.
#[derive(Clone, Copy)]
struct Lead {
    /// Its position in its group.
    position: usize,
    /// The rough cycles for a term.
    cycles: f64,
}

impl Lead {
    /// The cheapest of `group`.
    fn of(machine: &Machine, group: &[Axis], run_cycles: f64) -> Self {
        let line = machine.line();
        let lead = |(position, axis): (usize, &Axis)| {
            let size = axis.size as f64;
            let read = |operand: usize| match axis.strides[operand] {
                0 | 1 => axis.size.div_ceil(machine.target.lanes()) as f64,
                // The further apart the elements, the more of each cache line is wasted.
                stride => size * (1.0 + 3.0 * stride.unsigned_abs().min(line) as f64 / line as f64),
            };
            let cycles = (read(A) + read(B) + run_cycles) / size;
            Self { position, cycles }
        };
        let none = Self {
            position: 0,
            cycles: DOT_RUN_CYCLES,
        };
        let leads = group.iter().enumerate().map(lead);
        let best = leads.min_by(|left, right| left.cycles.total_cmp(&right.cycles));
        best.unwrap_or(none)
    }
}

/// The best axes for a dot product and for a sweep.
fn leads(machine: &Machine, work: &Form) -> (Lead, Lead) {
    (
        Lead::of(machine, &work.k, DOT_RUN_CYCLES),
        Lead::of(machine, &work.output_axes(), SWEEP_RUN_CYCLES),
    )
}

/// The estimate for [`sum`] on one thread.
pub(super) fn sum_cycles(machine: &Machine, work: &Form) -> f64 {
    let (along, across) = leads(machine, work);
    let terms: usize = work.axes().map(|axis| axis.size).product();
    terms as f64 * along.cycles.min(across.cycles)
}

/// Adds the steps of [`Builder::push_parts`], and then those that add the parts up.
pub(super) fn push(
    builder: &mut Builder,
    work: &Form,
    split: Split,
    cycles: usize,
    make: impl FnOnce(&Form, Frame) -> (Source, Grid),
) {
    if let Some(total) = builder.push_parts(work, split, cycles, make) {
        sum(builder, &total, None);
    }
}

/// Adds the steps for any work as a sum for each output, and returns the configuration.
pub(super) fn sum(builder: &mut Builder, work: &Form, forced: Option<Candidate>) -> Configuration {
    let machine = builder.machine;
    let (along, across) = leads(machine, work);
    let dot = match forced {
        Some(Candidate::Dot) => true,
        Some(Candidate::Sweep) => false,
        _ => along.cycles <= across.cycles,
    };
    let (outputs, depth) = (extent(&work.output_axes()), extent(&work.k));
    let cycles = moving(machine, outputs * depth).max(sum_cycles(machine, work) as usize);
    let tasks = machine.tasks(cycles, TASKS_PER_THREAD);

    // Cutting the outputs needs no second step, but must leave a sweep its long rows.
    let (unit, narrowest) = match dot {
        true => (1, 1),
        false => (machine.line(), STREAM_BYTES / machine.dtype.size()),
    };
    let parts = (tasks / outputs.div_ceil(narrowest)).min(depth / SHORTEST_PART);
    let split = builder.split(work, parts, forced);
    let chunk = outputs
        .div_ceil(tasks.div_ceil(split.parts))
        .next_multiple_of(unit);

    push(builder, work, split, cycles, |work, frame| match dot {
        true => Dot {
            outputs: axes(&work.output_axes()),
            depth: axes(&led_by(work.k.clone(), along.position)),
            chunk,
        }
        .launch(frame),
        false => Sweep {
            outputs: axes(&led_by(work.output_axes(), across.position)),
            depth: axes(&work.k),
            chunk,
        }
        .launch(frame),
    });
    let kernel = if dot {
        Candidate::Dot
    } else {
        Candidate::Sweep
    };
    (kernel, split, String::new())
}
