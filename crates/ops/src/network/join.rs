//! Joins the plans of a network's steps into one.

use std::ops::Range;
use std::sync::Arc;

use crosskern_core::{DeviceInfo, Plan, Precision, Result, Slot};

use super::arrange::{Placed, analyse, arrange};
use super::buffers::{Buffers, Need};
use super::schedule::Schedule;
use crate::contraction::{ALPHA, Analysis, C};
use crate::planner::plan_kernels;
use crate::winners::MARK;
use crate::{Layout, Settings};

/// One step of a network, as it was planned.
#[derive(Debug)]
pub struct Stage {
    /// What it reads: of `n` operands, each has its position, and stage `i` makes number `n + i`.
    pub inputs: Vec<usize>,
    /// Its subscripts, with the axes of intermediates in their order in memory.
    pub spec: String,
    /// The shape of its result.
    pub shape: Vec<usize>,
    /// The product of the sizes of its labels.
    pub cost: u128,
    /// Its multiplications and additions.
    pub flops: u128,
    /// Its kernel configuration.
    pub configuration: String,
    /// Its part of the plan's launches.
    pub launches: Range<usize>,
}

/// The launches of a whole network, for operands of certain layouts.
#[derive(Debug)]
pub struct NetworkPlan {
    /// The launches. Their operands are the network's, then the output; where a sum is empty, they
    /// are those of a fill.
    pub plan: Arc<Plan>,
    /// The steps that the launches carry out.
    pub stages: Vec<Stage>,
    /// The part of the plan's temporaries that holds intermediates. The rest is workspace.
    pub intermediate_bytes: u64,
}

impl NetworkPlan {
    /// Describes `fill` as the one step of a schedule that has an empty axis.
    pub(super) fn of_fill(schedule: &Schedule, fill: Arc<Plan>) -> Self {
        let (operands, result) = schedule.values.split_at(schedule.operands);
        let stage = Stage {
            inputs: result[0].inputs.to_vec(),
            spec: schedule.spell(operands.iter().map(|it| &it.labels[..]), &result[0].labels),
            shape: result[0].shape.clone(),
            cost: 0,
            flops: 0,
            configuration: fill.configuration.clone(),
            launches: 0..fill.steps.len(),
        };
        Self {
            plan: fill,
            stages: vec![stage],
            intermediate_bytes: 0,
        }
    }

    /// Plans a schedule that has no empty axis.
    pub(super) fn new(
        (info, settings): (&DeviceInfo, &Settings),
        schedule: &Schedule,
        operands: &[&Layout],
        output: &Layout,
        shares_buffer: bool,
    ) -> Result<Self> {
        let placed = arrange(schedule, operands, output)?;
        let mut reduced = settings.clone();
        loop {
            let plan_step = |result: usize| {
                let Analysis::Work(mut work) = analyse(schedule, &placed, result)? else {
                    return Ok(Plan::default());
                };
                let inputs = &schedule.values[result].inputs;
                let values = [inputs[0], inputs[inputs.len() - 1], result];
                work.set_types(values.map(|value| schedule.type_of(value)));
                let reads_operand = inputs.iter().any(|&it| it < operands.len());
                work.shares_buffer = shares_buffer && reads_operand && result + 1 == placed.len();
                let mut settings = reduced.clone();
                // TF32 has the digits of `f16`, so steps that read a widened result keep the tensor cores.
                if work.dtype != schedule.dtype && info.offers(Precision::Tf32) {
                    settings.precision = Precision::Tf32;
                }
                plan_kernels(info, &settings, &work)
            };
            let plans: Vec<_> = schedule.results().map(plan_step).collect::<Result<_>>()?;
            let workspaces = share_workspaces(&plans);
            if workspaces.total() <= settings.workspace_bytes || reduced.workspace_bytes == 0 {
                return Ok(join(schedule, &placed, plans, workspaces));
            }
            // Steps that each keep to the limit can pass it together, by cutting it up differently.
            reduced.workspace_bytes /= 2;
        }
    }
}

fn share_workspaces(plans: &[Plan]) -> Buffers {
    let needs = plans.iter().enumerate().flat_map(|(step, plan)| {
        (plan.temporaries.iter()).map(move |&bytes| Need {
            bytes,
            steps: step..=step,
        })
    });
    Buffers::share(&needs.collect::<Vec<_>>())
}

fn join(
    schedule: &Schedule,
    placed: &[Placed],
    plans: Vec<Plan>,
    workspaces: Buffers,
) -> NetworkPlan {
    let (operands, last) = (schedule.operands, placed.len() - 1);
    let intermediates = &schedule.intermediates;
    let mut workspace_homes = &workspaces.homes[..];
    let (mut steps, mut stages) = (Vec::new(), Vec::new());
    for (result, plan) in schedule.results().zip(plans) {
        let inputs = &schedule.values[result].inputs;
        let homes;
        (homes, workspace_homes) = workspace_homes.split_at(plan.temporaries.len());
        let rebind = |slot: &Slot| match *slot {
            Slot::Operand(index, window) => {
                let input = inputs.get(index).filter(|_| index != C);
                match input.copied().unwrap_or(result) {
                    value if value < operands => Slot::Operand(value, window),
                    value if value == last => Slot::Operand(operands, window),
                    value => Slot::Temporary(intermediates.homes[value - operands], window),
                }
            }
            Slot::Temporary(index, window) => {
                Slot::Temporary(intermediates.bytes.len() + homes[index], window)
            }
            // Alpha and beta belong to the last step. The others overwrite their results.
            Slot::Scalar(index) if result != last => {
                let neutral = schedule.dtype.scalar(f64::from(index == ALPHA));
                Slot::Value(neutral.as_bytes().into())
            }
            Slot::Scalar(_) | Slot::Value(_) => slot.clone(),
        };
        let first = steps.len();
        for mut step in plan.steps {
            step.args = step.args.iter().map(rebind).collect();
            steps.push(step);
        }
        let terms = inputs.iter().map(|&input| &placed[input].labels[..]);
        let (cost, flops) = schedule.operations(result);
        stages.push(Stage {
            inputs: inputs.to_vec(),
            spec: schedule.spell(terms, &placed[result].labels),
            shape: placed[result].layout.shape().into(),
            cost,
            flops,
            configuration: plan.configuration,
            launches: first..steps.len(),
        });
    }
    let plan = Plan {
        steps,
        temporaries: [&intermediates.bytes[..], &workspaces.bytes].concat(),
        configuration: summary(&stages),
    };
    NetworkPlan {
        plan: Arc::new(plan),
        stages,
        intermediate_bytes: intermediates.total(),
    }
}

/// The configuration of the step that takes most work.
fn summary(stages: &[Stage]) -> String {
    let dearest = stages.iter().max_by_key(|stage| stage.cost);
    let configuration = dearest.map_or("", |stage| &stage.configuration);
    match stages.len() {
        1 => configuration.into(),
        steps => {
            let is_tuned = stages.iter().any(|it| it.configuration.ends_with(MARK));
            let mark = if is_tuned { MARK } else { "" };
            let configuration = configuration.trim_end_matches(MARK);
            format!("{configuration}, in the largest of {steps} steps{mark}")
        }
    }
}
