//! Plans permutations in strips.

use crosskern_kernels::cpu::Strips;

use super::builder::{Builder, Configuration, Split};
use super::candidate::Candidate;
use super::order::axes;
use super::vector;
use crate::form::{A, C, Form, Group, extent, sorted_for};

/// The cache lines that the runs of the input and of the output need, for strips to beat boxes.
const LEAST_LINES: [usize; 2] = [16, 8];
/// Longer runs gain nothing.
const ENOUGH_LINES: usize = 128;
const TASKS_PER_THREAD: usize = 8;

/// Adds the step for `work`, which has one input and no sum, unless its runs are too short. With `is_forced`,
/// any two runs do.
pub(super) fn permutation(
    builder: &mut Builder,
    work: &Form,
    is_forced: bool,
) -> Option<Configuration> {
    let (machine, mut rest) = (builder.machine, work.output_axes());
    let mut runs = [Group::new(), Group::new()];
    // An empty run takes the axis that continues it first, and else the one that is further from enough.
    loop {
        let next = |side: usize| {
            let len = extent(&runs[side]);
            let position = rest
                .iter()
                .position(|it| it.strides[[A, C][side]] == len as isize)?;
            (len < ENOUGH_LINES * machine.line()).then_some((
                (len - 1) * LEAST_LINES[1 - side],
                side,
                position,
            ))
        };
        let Some((.., side, position)) = [0, 1].into_iter().filter_map(next).min() else {
            break;
        };
        runs[side].push(rest.remove(position));
    }
    let lens = runs.each_ref().map(|run| extent(run));
    let is_long = |side: usize| {
        lens[side]
            >= if is_forced {
                2
            } else {
                LEAST_LINES[side] * machine.line()
            }
    };
    if !(is_long(0) && is_long(1)) {
        return None;
    }
    let cycles = work.elements() / 2;
    let kernel = Strips {
        read: axes(&runs[0]),
        written: axes(&runs[1]),
        outer: axes(&sorted_for(rest, A)),
        tasks: machine.tasks(cycles, TASKS_PER_THREAD),
    };
    vector::push(builder, work, Split::NONE, cycles, |_, frame| {
        kernel.launch(frame)
    });
    Some((
        Candidate::Strips,
        Split::NONE,
        format!(" of runs {} and {}", lens[0], lens[1]),
    ))
}
