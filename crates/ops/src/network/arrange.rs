//! Chooses the order of each intermediate's axes.
//!
//! An axis has a role in the step that writes the intermediate (batch, m or n) and another in the
//! step that reads it (batch, kept or summed). Both steps want the axes of each role side by side, in
//! the order of their other operands, so that they merge, and a long run of elements innermost. Where
//! the wishes conflict, each way to group the axes is tried on both steps, and the cheapest is kept.

use std::cmp::Reverse;

use crosskern_core::Result;

use super::schedule::{Schedule, Value};
use crate::form::{A, Analysis, Axis, B, C, Form, extent};
use crate::{Label, Layout};

/// Runs of this many elements use whole cache lines and memory transactions.
const LONG_RUN: f64 = 32.0;
/// What each axis that does not merge adds to the cost of an element, for its index arithmetic.
const AXIS_COST: f64 = 0.05;

const WRITER: usize = 0;
const READER: usize = 1;
/// The step whose roles stay together, whether the other's roles split them further, and the step
/// whose tensors give the order within each part.
const GROUPINGS: [(usize, bool, usize); 6] = [
    (WRITER, false, WRITER),
    (READER, false, READER),
    (WRITER, true, WRITER),
    (WRITER, true, READER),
    (READER, true, WRITER),
    (READER, true, READER),
];

/// An operand, an intermediate or the output, with its place in memory.
#[derive(Clone, Debug)]
pub(super) struct Placed {
    pub labels: Vec<Label>,
    pub layout: Layout,
}

impl Placed {
    /// A dense intermediate with `axes`, as labels and sizes, from the outermost on.
    fn dense(axes: impl IntoIterator<Item = (Label, usize)>) -> Result<Self> {
        let (labels, shape): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
        let layout = Layout::contiguous(&shape)?;
        Ok(Self { labels, layout })
    }

    /// `next`, with the axes that it shares with this value innermost and in the same order.
    fn followed_by(&self, next: &Value) -> Result<Self> {
        let mut axes: Vec<_> = next.axes().collect();
        axes.sort_by_key(|&(label, _)| Reverse(self.distance(label).unwrap_or(usize::MAX)));
        Self::dense(axes)
    }

    pub fn labelled(&self) -> (&Layout, &[Label]) {
        (&self.layout, &self.labels)
    }

    /// The distance between neighbours along `label`; `None` if the value stands still along it.
    fn distance(&self, label: Label) -> Option<usize> {
        let axes = self.layout.shape().iter().zip(self.layout.strides());
        let own =
            (self.labels.iter().zip(axes)).filter(|&(&it, (&size, _))| it == label && size > 1);
        let stride: isize = own.map(|(_, (_, stride))| stride).sum();
        (stride != 0).then_some(stride.unsigned_abs())
    }
}

/// Places all values of `schedule`, given the layouts of its operands and of its output.
pub(super) fn arrange(
    schedule: &Schedule,
    operands: &[&Layout],
    output: &Layout,
) -> Result<Vec<Placed>> {
    let (first, last) = (operands.len(), schedule.values.len() - 1);
    let place = |(index, value): (usize, &Value)| {
        let given = operands.get(index).or((index == last).then_some(&output));
        match given {
            Some(&layout) => Ok(Placed {
                labels: value.labels.clone(),
                layout: layout.clone(),
            }),
            None => Placed::dense(value.axes()),
        }
    };
    let mut placed: Vec<_> =
        (schedule.values.iter().enumerate().map(place)).collect::<Result<_>>()?;
    // The first sweep carries the operands' orders forwards, the second the output's order back.
    let forwards = (first..last).map(|value| (value, true));
    let backwards = (first..last).rev().map(|value| (value, false));
    for (value, is_first_sweep) in forwards.chain(backwards) {
        let reader = schedule.values[value].reader;
        let steps = [value, reader];
        let mut best = (f64::INFINITY, placed[value].clone());
        for candidate in candidates(schedule, &placed, steps)? {
            // An intermediate whose turn is still to come must not bias this one.
            if is_first_sweep && reader != last {
                placed[reader] = candidate.followed_by(&schedule.values[reader])?;
            }
            placed[value] = candidate;
            let costs = steps.map(|result| step_cost(schedule, &placed, result));
            let cost = costs.into_iter().sum::<Result<f64>>()?;
            if cost < best.0 {
                best = (cost, placed[value].clone());
            }
        }
        placed[value] = best.1;
    }
    Ok(placed)
}

/// What one step makes of an axis of the intermediate.
#[derive(Clone, Copy)]
struct Use {
    /// Which of the step's other two tensors move along the axis, as bits.
    role: u8,
    /// Its stride in the first of them that does.
    distance: usize,
}

/// The present order of the intermediate that the step to `value` writes and the step to `reader`
/// reads, and the orders worth trying in its place.
fn candidates(
    schedule: &Schedule,
    placed: &[Placed],
    [value, reader]: [usize; 2],
) -> Result<Vec<Placed>> {
    let beside = schedule.values[reader].inputs.iter().copied();
    let neighbours = [
        schedule.values[value].inputs.to_vec(),
        (beside.filter(|&input| input != value).chain([reader])).collect(),
    ];
    let usage = |label: Label, others: &[usize]| {
        let distances = || others.iter().map(|&other| placed[other].distance(label));
        Use {
            role: distances().fold(0, |bits, it| bits << 1 | u8::from(it.is_some())),
            distance: distances().flatten().next().unwrap_or(0),
        }
    };
    let uses = |axis: (Label, usize)| (axis, neighbours.each_ref().map(|it| usage(axis.0, it)));
    let mut axes: Vec<_> = schedule.values[value].axes().map(uses).collect();
    let mut classes: Vec<_> = axes.iter().map(|(_, it)| it.map(|it| it.role)).collect();
    classes.sort_unstable();
    classes.dedup();

    let mut all = vec![placed[value].clone()];
    for innermost in classes {
        for (whole, is_split, guide) in GROUPINGS {
            axes.sort_by_key(|(_, uses)| {
                let group = |step: usize| (uses[step].role != innermost[step], uses[step].role);
                let distances = [guide, 1 - guide].map(|step| uses[step].distance);
                (group(whole), is_split.then(|| group(1 - whole)), distances)
            });
            let candidate = Placed::dense(axes.iter().rev().map(|&(axis, _)| axis))?;
            if all.iter().all(|known| known.labels != candidate.labels) {
                all.push(candidate);
            }
        }
    }
    Ok(all)
}

/// The memory traffic of the step that makes `result`, in elements, with short runs counted dearer.
fn step_cost(schedule: &Schedule, placed: &[Placed], result: usize) -> Result<f64> {
    let Analysis::Work(work) = analyse(schedule, placed, result)? else {
        return Ok(0.0);
    };
    let outputs = work.output_axes();
    // Tiles lie along m, n and k. Without a sum or without tiles, threads run along the output.
    let is_tiled = [&work.m, &work.n, &work.k].map(|group| group.is_empty()) == [false; 3];
    let groups: &[&[Axis]] = match is_tiled {
        true => &[&work.m, &work.n, &work.k],
        false => &[&outputs, &work.k],
    };
    let traffic = |operand: usize| {
        let moving = || work.axes().filter(|axis| axis.strides[operand] != 0);
        let elements: f64 = moving().map(|axis| axis.size as f64).product();
        let longest = groups.iter().map(|group| run(group, operand)).max();
        let waste = (LONG_RUN / longest.unwrap_or(1) as f64).max(1.0).sqrt();
        elements * (waste + AXIS_COST * moving().count() as f64)
    };
    Ok([A, B, C].map(traffic).iter().sum())
}

/// How many consecutive elements of `operand` the leading axes of `group` cover.
fn run(group: &[Axis], operand: usize) -> usize {
    let continues =
        |&index: &usize| group[index].strides[operand].unsigned_abs() == extent(&group[..index]);
    extent(&group[..(0..group.len()).take_while(continues).count()])
}

/// The step that makes `result`, in the form that kernels are planned from.
pub(super) fn analyse(schedule: &Schedule, placed: &[Placed], result: usize) -> Result<Analysis> {
    let inputs = schedule.values[result].inputs.iter();
    let inputs: Vec<_> = inputs.map(|&input| placed[input].labelled()).collect();
    Form::analyse(
        super::OPERATION,
        schedule.dtype,
        &inputs,
        placed[result].labelled(),
    )
}
