//! The launches of a sliced network, in runs that belong together.
//!
//! A step that reads a sliced operand finds it at another offset in each slice. A job can move its windows only by whole
//! multiples of an alignment, so such a step gets a plan for each remainder that occurs. They are made beforehand,
//! but for some of the many that a step of two such operands can need.

use std::collections::BTreeMap;
use std::sync::Arc;

use crosskern_core::{DeviceInfo, Plan, Result, Slot, Step};

use super::arrange::{Placed, arrange};
use super::join::{Circumstances, plan_step, rebind};
use super::probe::{FOUND, Probes};
use super::rates::Rates;
use super::schedule::Schedule;
use super::tables::Table;
use super::track::{Track, period, remainders};
use crate::form::Factor;
use crate::{Layout, Planner, Settings, sequence};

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
    /// The operands of its plans, and the number of each.
    pub bindings: Vec<Binding>,
    numbers: BTreeMap<Binding, usize>,
    /// The sliced operands among them. A segment that has any is one step.
    pub moving: Vec<usize>,
    /// The plan for each set of remainders of those operands' offsets.
    pub plans: BTreeMap<Vec<usize>, Arc<Plan>>,
    /// The value that its last step makes.
    pub result: usize,
    /// Each earlier step's value, with the number of launches up to its end.
    earlier: Vec<(usize, usize)>,
    /// The predicted time of one run.
    pub seconds: f64,
}

/// The plans of a sliced network, for operands of certain strides and alignments.
#[derive(Debug)]
pub(crate) struct Segments {
    pub(super) all: Vec<Segment>,
    /// The bytes of each buffer: those of the schedule, then the workspace, then two for each table.
    pub(super) buffers: Vec<u64>,
    pub(super) tables: Vec<Table>,
    /// What the steps were planned for.
    pub(super) placed: Vec<Placed>,
    pub(super) probes: Probes,
    conjugated: Vec<bool>,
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
        let (tables, settings) = schedule.tables(info, settings, tracks)?;
        let mut firsts = Vec::from_iter(
            tracks
                .iter()
                .map(|it| it.at(it.first.span().start % period)),
        );
        let (mut conjugated, mut table_of) = (conjugated.to_vec(), vec![None; operands]);
        for (nth, table) in tables.iter().enumerate() {
            for (operand, place) in &table.members {
                (firsts[*operand], conjugated[*operand], table_of[*operand]) =
                    (place.clone(), false, Some(nth));
            }
        }
        let tile = Layout::contiguous(&schedule.values[schedule.values.len() - 1].shape)?;
        let mut placed = arrange(schedule, &Vec::from_iter(&firsts), &tile)?;
        let moving = |result: usize| {
            let inputs = schedule.values[result].inputs.iter().copied();
            Vec::from_iter(inputs.filter(|&it| {
                it < operands && !tracks[it].moves.is_empty() && table_of[it].is_none()
            }))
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
        let plans = sequence::within_workspace(&settings, |settings| {
            let plan = |(result, remainders): &(usize, Vec<usize>)| {
                for (operand, &remainder) in moving(*result).into_iter().zip(remainders) {
                    placed[operand].layout = tracks[operand].at(remainder);
                }
                let circumstances = circumstances(&conjugated);
                plan_step((info, settings), schedule, &placed, *result, circumstances)
            };
            variants.iter().map(plan).collect()
        })?;

        let launches = Vec::from_iter(plans.iter().map(|plan| plan.steps.len()));
        let homes = &schedule.residence.buffers;
        let joined = sequence::join(plans, 0, &homes.bytes, |variant, slot| {
            rebind(schedule, variants[variant].0, slot)
        });

        let (mut steps, mut all) = (joined.steps.into_iter(), Vec::<Segment>::new());
        let seconds = Rates::new(info, schedule.dtype).of_steps(&schedule.network, &schedule.order);
        for ((result, remainders), launches) in variants.into_iter().zip(launches) {
            let (level, moving) = (schedule.residence.levels[result - operands], moving(result));
            let goes_on = |it: &Segment| {
                let has_room = it.moving.is_empty() && it.seconds < SEGMENT_SECONDS && !is_stepwise;
                it.result == result || (has_room && it.level == level && moving.is_empty())
            };
            if !all.last().is_some_and(goes_on) {
                all.push(Segment {
                    level,
                    bindings: Vec::new(),
                    numbers: BTreeMap::new(),
                    moving,
                    plans: BTreeMap::new(),
                    result,
                    earlier: Vec::new(),
                    seconds: seconds[result - operands],
                });
            }
            let segment = all.last_mut().expect("one has just been made or found");
            let plan = Arc::get_mut(segment.plans.entry(remainders).or_default())
                .expect("nothing shares it yet");
            if segment.result != result {
                segment.earlier.push((segment.result, plan.steps.len()));
                segment.result = result;
                segment.seconds += seconds[result - operands];
            }
            for mut step in steps.by_ref().take(launches) {
                for slot in &mut step.args {
                    let (binding, window) = match *slot {
                        Slot::Operand(index, window) => match table_of[index] {
                            Some(table) => (
                                Binding::Buffer(joined.temporaries.len() + 2 * table),
                                window,
                            ),
                            None => (Binding::Operand(index), window),
                        },
                        Slot::Temporary(index, window) => (Binding::Buffer(index), window),
                        _ => continue,
                    };
                    let number = segment.numbers.entry(binding).or_insert_with(|| {
                        segment.bindings.push(binding);
                        segment.bindings.len() - 1
                    });
                    *slot = Slot::Operand(*number, window);
                }
                plan.steps.push(step);
            }
        }
        let of_tables = tables.iter().flat_map(|it| it.bytes(schedule.dtype));
        Ok(Self {
            all,
            buffers: joined.temporaries.into_iter().chain(of_tables).collect(),
            tables,
            placed,
            probes: Probes::default(),
            conjugated,
        })
    }

    /// A plan that `segment` lacks, for its two moving operands as `placed` has them. The workspace is the other plans'.
    pub(super) fn further_plan(
        &self,
        planner: &Planner,
        schedule: &Schedule,
        segment: &Segment,
        placed: &[Placed],
    ) -> Result<Plan> {
        let settings = Settings {
            workspace_bytes: 0,
            ..planner.settings().clone()
        };
        let mut plan = plan_step(
            (&planner.info, &settings),
            schedule,
            placed,
            segment.result,
            circumstances(&self.conjugated),
        )?;
        let slots = plan.steps.iter_mut().flat_map(|step| &mut step.args);
        for slot in slots.filter(|slot| !matches!(slot, Slot::Temporary(..))) {
            *slot = segment.rebind(schedule, segment.result, slot);
        }
        Ok(plan)
    }

    /// One of the plans of `segment`, with a probe after each step whose result `is_probed`. What they find is a last operand.
    pub(super) fn with_probes(
        &self,
        (planner, schedule): (&Planner, &Schedule),
        segment: &Segment,
        plan: Arc<Plan>,
        is_probed: impl Fn(usize) -> bool,
    ) -> Result<Arc<Plan>> {
        let ends = segment.earlier.iter().copied();
        let ends = ends.chain([(segment.result, plan.steps.len())]);
        let (mut steps, mut start) = (Vec::new(), 0);
        for (result, end) in ends.filter(|it| is_probed(it.0)) {
            steps.extend_from_slice(&plan.steps[std::mem::replace(&mut start, end)..end]);
            for mut step in self.probes.plan(planner, schedule, result)?.steps.clone() {
                for slot in &mut step.args {
                    *slot = match *slot {
                        Slot::Operand(FOUND, it) => Slot::Operand(segment.bindings.len(), it),
                        _ => segment.rebind(schedule, result, slot),
                    };
                }
                steps.push(step);
            }
        }
        if steps.is_empty() {
            return Ok(plan);
        }
        steps.extend_from_slice(&plan.steps[start..]);
        Ok(Arc::new(Plan {
            steps,
            ..Plan::default()
        }))
    }
}

impl Segment {
    /// The argument in its plans for one in the plan of the step that makes `result`.
    fn rebind(&self, schedule: &Schedule, result: usize, slot: &Slot) -> Slot {
        let (binding, window) = match rebind(schedule, result, slot) {
            Slot::Operand(index, window) => (Binding::Operand(index), window),
            Slot::Temporary(index, window) => (Binding::Buffer(index), window),
            other => return other,
        };
        Slot::Operand(self.numbers[&binding], window)
    }
}

fn circumstances(conjugated: &[bool]) -> Circumstances<'_> {
    Circumstances {
        shares_buffer: false,
        conjugated,
        factors: [Factor::One, Factor::Zero],
    }
}

/// A plan with the kernels of all `plans`, so that they can be compiled side by side. It must not be run.
pub(super) fn kernels<'a>(plans: impl Iterator<Item = &'a Plan>) -> Plan {
    let steps = plans.flat_map(|plan| &plan.steps);
    let steps = steps.map(|step| Step::new(Arc::clone(&step.source), step.grid, Vec::new()));
    Plan {
        steps: steps.collect(),
        ..Plan::default()
    }
}
