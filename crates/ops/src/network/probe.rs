//! The launches that find the least magnitude but 0 in a network's operands, and in the results of its steps.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crosskern_core::{DType, Executor, Job, Plan, Result, Slot, Window};
use crosskern_kernels::program::{Function, Op, Program, Reducer};

use super::residence::slice_type;
use super::scaling::range;
use super::{OPERATION, Schedule};
use crate::cpu::{has_least, plan_least};
use crate::form::{Axis, C, Form, Home, Operand};
use crate::select::plan_plain;
use crate::{Array, Expression, Layout, Planner, Reduction, Settings};

/// A probe reads its result in runs of elements, each for one workgroup.
const SHORTEST_RUN: usize = 4096;
const MOST_RUNS: usize = 1024;
/// Small operands of one shape share a launch and its answer. Every device binds this many beside an output.
const OPERANDS_PER_LAUNCH: usize = 7;
/// The operand of a probe's plan that holds what the probes have found. The result is [`C`].
pub(super) const FOUND: usize = C + 1;

/// A probe for each step's result, which is planned when a run first needs it.
#[derive(Debug)]
pub(super) struct Probes {
    /// For each value the end of its slots. An operand has none.
    ends: Vec<usize>,
    plans: Vec<OnceLock<Plan>>,
}

impl Probes {
    pub fn new(schedule: &Schedule) -> Self {
        let (mut ends, mut end) = (vec![0; schedule.operands], 0);
        for value in &schedule.values[schedule.operands..] {
            end += count_runs(value.elements());
            ends.push(end);
        }
        let plans = ends.iter().map(|_| OnceLock::new()).collect();
        Self { ends, plans }
    }

    /// The elements of [`FOUND`] that the probe of `result` lowers, one for each run.
    pub fn slots(&self, result: usize) -> Range<usize> {
        self.ends[result - 1]..self.ends[result]
    }

    pub fn plan(&self, planner: &Planner, schedule: &Schedule, result: usize) -> Result<&Plan> {
        if let Some(known) = self.plans[result].get() {
            return Ok(known);
        }
        let (dtype, real) = (schedule.type_of(result), slice_type(schedule.dtype).real());
        let (elements, slots) = (schedule.values[result].elements(), self.slots(result));
        let settings = Settings {
            workspace_bytes: 0,
            simd: planner.settings().simd.clone(),
            ..Settings::default()
        };
        let made = if has_least(&planner.info, dtype) {
            let runs = runs(0..elements, slots.len()).map(|run| (1, run)).collect();
            let args = vec![whole(FOUND, slots.end, real), whole(C, elements, dtype)];
            plan_least((&planner.info, &settings), dtype, (slots.start, runs), args)?
        } else {
            plan_plain(
                &planner.info,
                &settings,
                &form([dtype, real], elements, slots),
            )?
        };
        Ok(self.plans[result].get_or_init(|| made))
    }
}

fn count_runs(elements: usize) -> usize {
    elements.div_ceil(SHORTEST_RUN).min(MOST_RUNS)
}

/// `count` runs of one length that cover `all`. Where that does not divide, they overlap.
fn runs(all: Range<usize>, count: usize) -> impl Iterator<Item = Range<usize>> {
    let pitch = all.len() / count;
    (0..count).map(move |nth| all.start + nth * pitch..all.end - (count - 1 - nth) * pitch)
}

/// The argument for the first `elements` of a job's operand.
fn whole(operand: usize, elements: usize, dtype: DType) -> Slot {
    Slot::Operand(operand, Window::first((elements * dtype.size()) as u64))
}

/// The probe of a result, with the same runs, for any device and type.
fn form([dtype, real]: [DType; 2], elements: usize, slots: Range<usize>) -> Form {
    let (runs, pitch) = (slots.len(), elements / slots.len());
    let mut form = Form::of_axes(real, 0, []);
    form.operands[C] = Operand::new(C, Home::Operand(FOUND), real, slots.start);
    form.m.push(Axis::new(runs, [0, 0, 1]));
    (form.k).push(Axis::new(elements - pitch * (runs - 1), [0; 3]));

    let (mut program, compute) = (Program::default(), real.compute());
    let (walk, mut magnitude) = (form.operands.len(), None);
    form.m[0].strides[walk] = (pitch * dtype.parts()) as isize;
    form.k[0].strides[walk] = dtype.parts() as isize;
    for part in 0..dtype.parts() {
        let own = program.push(Op::Load(form.operands.len()), compute);
        let own = program.apply(Function::Abs, &[own]);
        magnitude = Some(magnitude.map_or(own, |it| program.apply(Function::Maximum, &[it, own])));
        (form.operands).push(Operand::new(walk, Home::Operand(C), dtype.real(), part));
    }
    form.tidy();
    let magnitude = magnitude.expect("an element has a part");
    let [zero, end] = [0.0, range(real).0].map(|it| program.constant(compute, it));
    let is_positive = program.apply(Function::Greater, &[magnitude, zero]);
    let mut least = program.select(is_positive, magnitude, end);
    if !form.k.is_empty() {
        least = program.push(Op::Reduce(Reducer::Min, least), compute);
    }
    let before = program.push(Op::Load(C), compute);
    let least = program.apply(Function::Minimum, &[least, before]);
    program.stores.push((C, least));
    Form {
        program: Arc::new(program),
        scalars: Arc::default(),
        label: Some("probe".into()),
        is_plain: false,
        ..form
    }
}

/// The elements of a row of `f32` or `f64`. This waits for the device.
pub(super) fn download(device: &dyn Executor, planner: &Planner, row: &Array) -> Result<Vec<f64>> {
    match row.dtype() {
        DType::F64 => row.to_vec(device, planner),
        _ => Ok(Vec::from_iter(
            (row.to_vec::<f32>(device, planner)?.into_iter()).map(f64::from),
        )),
    }
}

/// For each operand a number of the type `real` that none of its magnitudes but 0 is below. This waits for the device.
pub(super) fn leasts_of_operands(
    (device, planner): (&dyn Executor, &Planner),
    operands: &[&Array],
    real: DType,
) -> Result<Vec<f64>> {
    // Only a broadcast view can pass with gaps, whose elements at worst lower the answer.
    let is_dense = |it: &&Array| it.layout().span().len() <= it.layout().len();
    match has_least(&planner.info, operands[0].dtype()) && operands.iter().all(is_dense) {
        true => in_one_launch((device, planner), operands, real),
        false => in_groups((device, planner), operands, real),
    }
}

fn in_one_launch(
    (device, planner): (&dyn Executor, &Planner),
    operands: &[&Array],
    real: DType,
) -> Result<Vec<f64>> {
    let (dtype, mut all) = (operands[0].dtype(), Vec::new());
    let spans = (1..).zip(operands.iter().map(|it| it.layout().span()));
    for (argument, span) in spans.clone() {
        all.extend(runs(span.clone(), count_runs(span.len())).map(|run| (argument, run)));
    }
    let args = [whole(0, all.len(), real)].into_iter();
    let args = args.chain(spans.map(|(argument, span)| whole(argument, span.end, dtype)));
    // SAFETY: it is filled before the launch.
    let found = unsafe { Array::uninit(device, real, &[all.len()]) }?;
    device.run(&planner.fill(range(real).0, &found)?)?;
    let plan = plan_least(
        (&planner.info, planner.settings()),
        dtype,
        (0, all),
        args.collect(),
    )?;
    let buffers = [&found].into_iter().chain(operands.iter().copied());
    // SAFETY: the runs lie within the operands, and only `found` is written.
    device.run(&unsafe { Job::new(Arc::new(plan), buffers.map(|it| it.buffer().clone()), []) })?;
    let mut leasts = download(device, planner, &found)?.into_iter();
    let own = |array: &&Array| {
        let runs = leasts
            .by_ref()
            .take(count_runs(array.layout().span().len()));
        runs.fold(f64::INFINITY, f64::min)
    };
    Ok(operands.iter().map(own).collect())
}

fn in_groups(
    (device, planner): (&dyn Executor, &Planner),
    operands: &[&Array],
    real: DType,
) -> Result<Vec<f64>> {
    let mut by_shape = BTreeMap::<_, Vec<usize>>::new();
    for (at, array) in operands.iter().enumerate() {
        by_shape.entry(array.shape()).or_default().push(at);
    }
    let groups = Vec::from_iter(by_shape.values().flat_map(|all| {
        let is_small = operands[all[0]].layout().len() <= SHORTEST_RUN;
        all.chunks(if is_small { OPERANDS_PER_LAUNCH } else { 1 })
    }));
    // SAFETY: each group's job writes its element.
    let found = unsafe { Array::uninit(device, real, &[groups.len()]) }?;
    let zero = Expression::scalar(real, 0.into())?;
    let end = Expression::scalar(real, range(real).0.into())?;
    let magnitudes = |&operand: &usize| {
        let mut own = Expression::apply(
            Function::Abs,
            [Expression::input(operands[operand].clone())],
        )?;
        if own.dtype() != real {
            own = own.cast(real)?;
        }
        let is_positive = Expression::apply(Function::Greater, [own.clone(), zero.clone()])?;
        Expression::select(is_positive, own, end.clone())
    };
    for (nth, group) in groups.iter().enumerate() {
        let mut all = magnitudes(&group[0])?;
        for other in &group[1..] {
            all = Expression::apply(Function::Minimum, [all, magnitudes(other)?])?;
        }
        let rank = all.shape().len();
        let place = found.view(Layout::contiguous(&vec![1; rank])?.at(nth))?;
        device.run(&planner.evaluate(
            OPERATION,
            &all.reduce(Reduction::Min, 0..rank)?,
            &place,
        )?)?;
    }
    let mut leasts = vec![0.0; operands.len()];
    for (group, least) in groups.iter().zip(download(device, planner, &found)?) {
        group.iter().for_each(|&operand| leasts[operand] = least);
    }
    Ok(leasts)
}
