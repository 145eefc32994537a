//! The launches of a sliced network, in runs that belong together.
//!
//! A step that reads a sliced operand finds it at another offset in each slice. A job can move its windows only by whole
//! multiples of an alignment, so such a step gets a plan for each remainder that occurs. All are made here, beforehand.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crosskern_core::{DeviceInfo, Plan, Result, Slot};

use super::arrange::arrange;
use super::join::{Circumstances, plain_factor, plan_step};
use super::rates::Rates;
use super::schedule::Schedule;
use crate::form::{C, Factor};
use crate::{Layout, Settings, placement, sequence};

/// A segment takes no more steps once it is predicted to run this long, so that progress shows within a slice.
const SEGMENT_SECONDS: f64 = 0.05;

/// What a segment's plan has as an operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Binding {
    /// The network's operand with this index.
    Operand(usize),
    /// The run's buffer with this index.
    Buffer(usize),
}

/// Consecutive steps of one level.
#[derive(Debug)]
pub(super) struct Segment {
    pub level: usize,
    pub bindings: Vec<Binding>,
    /// The sliced operands among them. A segment that has any is one step.
    pub moving: Vec<usize>,
    /// The plan for each set of remainders of those operands' offsets.
    pub plans: BTreeMap<Vec<usize>, Arc<Plan>>,
    /// The value that its last step makes.
    pub result: usize,
    /// The predicted time of one run.
    pub seconds: f64,
}

/// Where an operand lies in each slice.
#[derive(Debug)]
pub(super) struct Track {
    /// Its layout in the first slice.
    pub first: Layout,
    /// The digits that move it, each with the elements by which one count does.
    pub moves: Vec<(usize, isize)>,
}

impl Track {
    /// `layout` is that of all slices of the schedule's `value`.
    pub fn new(schedule: &Schedule, layout: &Layout, value: usize) -> Result<Self> {
        let value = &schedule.values[value];
        let moved = |(digit, cut): (usize, &crosskern_einsum::Cut)| {
            let axes = value
                .axes()
                .zip(layout.shape().iter().zip(layout.strides()));
            let own = axes.filter(|((label, _), (whole, _))| *label == cut.label && **whole > 1);
            let by: isize = own
                .map(|((_, size), (_, stride))| size as isize * stride)
                .sum();
            (by != 0).then_some((digit, by))
        };
        Ok(Self {
            first: Layout::strided(&value.shape, layout.strides(), layout.offset())?,
            moves: schedule
                .order
                .cuts
                .iter()
                .enumerate()
                .filter_map(moved)
                .collect(),
        })
    }

    /// The elements by which it has moved in the slice with these digits.
    pub fn moved(&self, digits: &[usize]) -> isize {
        self.moves
            .iter()
            .map(|&(digit, by)| digits[digit] as isize * by)
            .sum()
    }
}

/// The plans of a sliced network, for operands of certain strides and alignments.
#[derive(Debug)]
pub(crate) struct Segments {
    pub(super) all: Vec<Segment>,
    /// The bytes of each buffer: those of the schedule, then the workspace.
    pub(super) buffers: Vec<u64>,
}

/// The elements of which a shift of a window must be a multiple.
pub(super) fn period(info: &DeviceInfo, schedule: &Schedule) -> usize {
    placement::alignment(info) as usize / schedule.dtype.size()
}

/// The remainders that the lowest elements of `tracks` have together, in some slice.
fn remainders(schedule: &Schedule, tracks: &[&Track], period: usize) -> BTreeSet<Vec<usize>> {
    let first = tracks.iter().map(|track| track.first.span().start % period);
    let mut all = BTreeSet::from([first.collect::<Vec<_>>()]);
    for (digit, cut) in schedule.order.cuts.iter().enumerate() {
        let by = |track: &&Track| {
            track
                .moves
                .iter()
                .find(|it| it.0 == digit)
                .map_or(0, |it| it.1)
        };
        let by = Vec::from_iter(
            tracks
                .iter()
                .map(|it| by(it).rem_euclid(period as isize) as usize),
        );
        let moved = |from: &Vec<usize>, count: usize| {
            from.iter()
                .zip(&by)
                .map(|(from, by)| (from + count * by) % period)
                .collect()
        };
        let counts = 0..cut.parts.min(period);
        all = all
            .iter()
            .flat_map(|from| counts.clone().map(|count| moved(from, count)))
            .collect();
    }
    all
}

impl Segments {
    /// With `is_stepwise`, each step is a segment of its own.
    pub(super) fn new(
        (info, settings): (&DeviceInfo, &Settings),
        schedule: &Schedule,
        tracks: &[Track],
        conjugated: &[bool],
        is_stepwise: bool,
    ) -> Result<Self> {
        let (operands, period) = (schedule.operands, period(info, schedule));
        let at = |track: &Track, remainder: usize| {
            let layout = &track.first;
            layout.at(layout.offset() - layout.span().start + remainder)
        };
        let firsts = Vec::from_iter(
            tracks
                .iter()
                .map(|it| at(it, it.first.span().start % period)),
        );
        let tile = Layout::contiguous(&schedule.values[schedule.values.len() - 1].shape)?;
        let mut placed = arrange(schedule, &Vec::from_iter(&firsts), &tile)?;
        let circumstances = Circumstances {
            shares_buffer: false,
            conjugated,
            factors: [Factor::One, Factor::Zero],
        };
        let moving = |result: usize| {
            let inputs = schedule.values[result].inputs.iter().copied();
            Vec::from_iter(inputs.filter(|&it| it < operands && !tracks[it].moves.is_empty()))
        };
        // Each step in its sequence, once for each set of remainders.
        let mut variants = Vec::new();
        for result in schedule
            .residence
            .sequence
            .iter()
            .map(|step| operands + step)
        {
            let own = Vec::from_iter(moving(result).into_iter().map(|it| &tracks[it]));
            variants.extend(
                remainders(schedule, &own, period)
                    .into_iter()
                    .map(|it| (result, it)),
            );
        }
        let plans = sequence::within_workspace(&schedule.limited(settings), |settings| {
            let plan = |(result, remainders): &(usize, Vec<usize>)| {
                for (operand, &remainder) in moving(*result).into_iter().zip(remainders) {
                    placed[operand].layout = at(&tracks[operand], remainder);
                }
                plan_step((info, settings), schedule, &placed, *result, circumstances)
            };
            variants.iter().map(plan).collect()
        })?;

        let launches = Vec::from_iter(plans.iter().map(|plan| plan.steps.len()));
        let homes = &schedule.residence.buffers;
        let joined = sequence::join(plans, 0, &homes.bytes, |variant, slot| {
            let result = variants[variant].0;
            match *slot {
                Slot::Operand(index, window) => {
                    let input = schedule.values[result]
                        .inputs
                        .get(index)
                        .filter(|_| index != C);
                    match input.copied().unwrap_or(result) {
                        value if value < operands => Slot::Operand(value, window),
                        value => Slot::Temporary(homes.homes[value - operands], window),
                    }
                }
                Slot::Scalar(index) => plain_factor(schedule.dtype, index),
                _ => slot.clone(),
            }
        });

        let (mut steps, mut all) = (joined.steps.into_iter(), Vec::<Segment>::new());
        // The operand of the present segment's plans that each binding is.
        let mut numbers = BTreeMap::new();
        let seconds = Rates::new(info, schedule.dtype).of_steps(&schedule.network, &schedule.order);
        for ((result, remainders), launches) in variants.into_iter().zip(launches) {
            let (level, moving) = (schedule.residence.levels[result - operands], moving(result));
            let goes_on = |it: &Segment| {
                let has_room = it.moving.is_empty() && it.seconds < SEGMENT_SECONDS && !is_stepwise;
                it.result == result || (has_room && it.level == level && moving.is_empty())
            };
            if !all.last().is_some_and(goes_on) {
                numbers.clear();
                all.push(Segment {
                    level,
                    bindings: Vec::new(),
                    moving,
                    plans: BTreeMap::new(),
                    result: 0,
                    seconds: 0.0,
                });
            }
            let segment = all.last_mut().expect("one has just been made or found");
            if std::mem::replace(&mut segment.result, result) != result {
                segment.seconds += seconds[result - operands];
            }
            let plan = Arc::get_mut(segment.plans.entry(remainders).or_default())
                .expect("nothing shares it yet");
            for mut step in steps.by_ref().take(launches) {
                for slot in &mut step.args {
                    let (binding, window) = match *slot {
                        Slot::Operand(index, window) => (Binding::Operand(index), window),
                        Slot::Temporary(index, window) => (Binding::Buffer(index), window),
                        _ => continue,
                    };
                    let number = numbers.entry(binding).or_insert_with(|| {
                        segment.bindings.push(binding);
                        segment.bindings.len() - 1
                    });
                    *slot = Slot::Operand(*number, window);
                }
                plan.steps.push(step);
            }
        }
        Ok(Self {
            all,
            buffers: joined.temporaries,
        })
    }

    /// A plan with all the kernels, so that they can be compiled side by side. It must not be run.
    pub(super) fn kernels(&self) -> Plan {
        let steps = self
            .all
            .iter()
            .flat_map(|it| it.plans.values())
            .flat_map(|plan| &plan.steps);
        let steps = steps
            .map(|step| crosskern_core::Step::new(Arc::clone(&step.source), step.grid, Vec::new()));
        Plan {
            steps: steps.collect(),
            ..Plan::default()
        }
    }
}
