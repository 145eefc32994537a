//! Joins the plans of a network's steps into one.

use std::ops::Range;
use std::sync::Arc;

use crosskern_core::{DType, DeviceInfo, Plan, Precision, Result, Slot};

use super::arrange::{Placed, analyse, arrange};
use super::schedule::Schedule;
use super::track::Track;
use crate::form::{ALPHA, Analysis, C, Factor, Form};
use crate::select::plan_plain;
use crate::{Layout, Settings, sequence};

/// One step of a network, as it was planned.
#[derive(Debug)]
pub struct Stage {
    /// What it reads: of `n` operands, each has its position, and stage `i` makes number `n + i`.
    pub inputs: Vec<usize>,
    /// Its subscripts, with the axes of intermediates in their order in memory.
    pub spec: String,
    /// The shape of its result.
    pub shape: Vec<usize>,
    /// How often it runs in all slices.
    pub runs: u64,
    /// The product of the sizes of its labels, times its runs.
    pub cost: u128,
    /// Its multiplications and additions.
    pub flops: u128,
    /// Its kernel configuration.
    pub configuration: String,
    /// Its part of the plan's launches.
    pub launches: Range<usize>,
}

/// What the plan of a network depends on beside its layouts.
#[derive(Clone, Copy)]
pub(crate) struct Circumstances<'a> {
    /// Whether the output lies in the buffer of an operand.
    pub shares_buffer: bool,
    /// Whether each operand is conjugated, and then the output.
    pub conjugated: &'a [bool],
    /// The kinds of `alpha` and `beta`.
    pub factors: [Factor; 2],
}

/// The launches of a whole network, for operands of certain layouts. Those of a sliced one serve only to be shown.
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
    pub(crate) fn of_fill(schedule: &Schedule, fill: Arc<Plan>) -> Self {
        let (operands, result) = schedule.values.split_at(schedule.operands);
        let stage = Stage {
            inputs: result[0].inputs.to_vec(),
            spec: schedule.spell(operands.iter().map(|it| &it.labels[..]), &result[0].labels),
            shape: result[0].shape.clone(),
            runs: 1,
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
    pub(crate) fn new(
        (info, settings): (&DeviceInfo, &Settings),
        schedule: &Schedule,
        operands: &[&Layout],
        output: &Layout,
        circumstances: Circumstances<'_>,
    ) -> Result<Self> {
        let placed = arrange(schedule, operands, output)?;
        let whole = |at| {
            Track::new(
                schedule,
                &Layout::contiguous(schedule.network.shape(at))?,
                at,
            )
        };
        let tracks = (0..schedule.operands)
            .filter(|_| schedule.is_sliced())
            .map(whole);
        let (tables, settings) =
            schedule.tables(info, settings, &tracks.collect::<Result<Vec<_>>>()?)?;
        let plans = sequence::within_workspace(&settings, |settings| {
            let plan =
                |result| plan_step((info, settings), schedule, &placed, result, circumstances);
            schedule.results().map(plan).collect()
        })?;
        let of_tables = tables.iter().flat_map(|it| it.bytes(schedule.dtype));
        Ok(join(schedule, &placed, plans, of_tables))
    }
}

impl Schedule {
    /// `settings` with no more workspace than the memory limit leaves.
    pub(super) fn limited(&self, settings: &Settings) -> Settings {
        Settings {
            workspace_bytes: settings.workspace_bytes.min(self.workspace_bytes),
            ..settings.clone()
        }
    }
}

/// The launches of the step that makes `result`.
pub(super) fn plan_step(
    (info, settings): (&DeviceInfo, &Settings),
    schedule: &Schedule,
    placed: &[Placed],
    result: usize,
    circumstances: Circumstances<'_>,
) -> Result<Plan> {
    let Analysis::Work(mut work) = analyse(schedule, placed, result)? else {
        return Ok(Plan::default());
    };
    let inputs = &schedule.values[result].inputs;
    let values = [inputs[0], inputs[inputs.len() - 1], result];
    work.set_types(values.map(|value| schedule.type_of(value)));
    let reads_operand = inputs.iter().any(|&it| it < schedule.operands);
    let is_last = result + 1 == placed.len();
    work.shares_buffer = circumstances.shares_buffer && reads_operand && is_last;
    let (of_operands, of_output) = circumstances.conjugated.split_at(schedule.operands);
    let [a, b, _] = values.map(|value| of_operands.get(value) == Some(&true));
    work.set_conjugated([a, b, is_last && of_output[0]]);
    if is_last {
        work.factors = circumstances.factors;
    }
    let settings = step_settings(info, settings.clone(), schedule.dtype, &work);
    plan_plain(info, &settings, &work)
}

/// An argument of the step that makes `result`, as one of the network's operands or of the schedule's buffers.
/// The step overwrites its result.
pub(super) fn rebind(schedule: &Schedule, result: usize, slot: &Slot) -> Slot {
    match *slot {
        Slot::Operand(index, window) => {
            let input = schedule.values[result]
                .inputs
                .get(index)
                .filter(|_| index != C);
            match input.copied().unwrap_or(result) {
                value if value < schedule.operands => Slot::Operand(value, window),
                value => Slot::Temporary(
                    schedule.residence.buffers.homes[value - schedule.operands],
                    window,
                ),
            }
        }
        Slot::Scalar(index) => Slot::Value(
            schedule
                .dtype
                .scalar(i64::from(index == ALPHA))
                .as_bytes()
                .into(),
        ),
        _ => slot.clone(),
    }
}

/// `settings` for the step `work` of a product in `dtype`. TF32 has the digits of `f16`, so a step that
/// reads a widened result keeps the tensor cores.
pub(crate) fn step_settings(
    info: &DeviceInfo,
    mut settings: Settings,
    dtype: DType,
    work: &Form,
) -> Settings {
    if dtype == DType::F16 && work.dtype == DType::F32 && info.offers(Precision::Tf32) {
        settings.precision = Precision::Tf32;
    }
    settings
}

/// `further` has the bytes of other buffers that a run takes.
fn join(
    schedule: &Schedule,
    placed: &[Placed],
    plans: Vec<Plan>,
    further: impl Iterator<Item = u64>,
) -> NetworkPlan {
    let (operands, last) = (schedule.operands, placed.len() - 1);
    let intermediates = &schedule.residence.buffers;
    let mut stages = Vec::<Stage>::new();
    for (result, plan) in schedule.results().zip(&plans) {
        let inputs = &schedule.values[result].inputs;
        let terms = inputs.iter().map(|&input| &placed[input].labels[..]);
        let (cost, flops) = schedule.operations(result);
        let first = stages.last().map_or(0, |stage| stage.launches.end);
        stages.push(Stage {
            inputs: inputs.to_vec(),
            spec: schedule.spell(terms, &placed[result].labels),
            shape: placed[result].layout.shape().into(),
            runs: schedule.runs(result),
            cost,
            flops,
            configuration: plan.configuration.clone(),
            launches: first..first + plan.steps.len(),
        });
    }
    let dearest = (0..stages.len()).max_by_key(|&stage| stages[stage].cost);
    let mut plan = sequence::join(
        plans,
        dearest.unwrap_or(0),
        &intermediates.bytes,
        |step, slot| match *slot {
            _ if operands + step != last => rebind(schedule, operands + step, slot),
            // The last step writes the job's output, with the job's alpha and beta.
            Slot::Operand(index, window) if index == C || index >= stages[step].inputs.len() => {
                Slot::Operand(operands, window)
            }
            Slot::Scalar(_) => slot.clone(),
            _ => rebind(schedule, last, slot),
        },
    );
    plan.temporaries.extend(further);
    NetworkPlan {
        plan: Arc::new(plan),
        stages,
        intermediate_bytes: intermediates.total(),
    }
}
