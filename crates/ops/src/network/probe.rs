//! The launches that find the least magnitude but 0 in a network's operands, and in the results of its steps.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use crosskern_core::{DType, Executor, Job, Plan, Result, Slot, Window};
use crosskern_kernels::program::{Function, Op, Program, Reducer};
use parking_lot::Mutex;

use super::residence::slice_type;
use super::scaling::range;
use super::track::period;
use super::{OPERATION, Schedule};
use crate::cpu::{has_least, plan_least};
use crate::form::{Axis, C, Form, Home, Operand};
use crate::select::{plan_kernels, plan_plain};
use crate::{Array, Expression, Layout, Planner, Reduction, Settings};

/// A probe reads its elements in runs, each for one workgroup.
const SHORTEST_RUN: usize = 4096;
const MOST_RUNS: usize = 1 << 14;
/// Small operands of one size share a launch. Every device binds this many beside an output.
const OPERANDS_PER_LAUNCH: usize = 7;
/// The operand of a probe's plan that holds what it finds. A step's result is [`C`], and a network's operands count from 1.
pub(super) const FOUND: usize = 0;

/// The slots that the probe of so many elements lowers.
pub(super) fn count_runs(elements: usize) -> usize {
    elements.div_ceil(SHORTEST_RUN).min(MOST_RUNS)
}

/// Contiguous elements of a job's operand, and the elements of [`FOUND`] that their runs lower.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Stretch {
    operand: usize,
    elements: Range<usize>,
    slots: Range<usize>,
}

impl Stretch {
    /// Its slots start at `end`, which moves behind them.
    fn new(operand: usize, elements: Range<usize>, end: &mut usize) -> Self {
        let start = *end;
        *end += count_runs(elements.len());
        Self {
            operand,
            elements,
            slots: start..*end,
        }
    }

    /// They have one length. Where that does not divide the elements, they overlap.
    fn runs(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let (Range { start, end }, count) = (self.elements.clone(), self.slots.len());
        let pitch = (end - start) / count;
        (0..count).map(move |nth| start + nth * pitch..end - (count - 1 - nth) * pitch)
    }
}

/// The probes of a network, each of which is planned when a run first needs it.
#[derive(Debug, Default)]
pub(super) struct Probes {
    /// For results of each type and size. They all lower the same slots.
    of_results: Mutex<HashMap<(DType, usize), Arc<Plan>>>,
    /// The plan for the latest operands.
    of_operands: Mutex<(Vec<Stretch>, Arc<Plan>)>,
}

impl Probes {
    /// The plan that follows the step which makes `result`.
    pub fn plan(&self, planner: &Planner, schedule: &Schedule, result: usize) -> Result<Arc<Plan>> {
        let (dtype, elements) = (schedule.type_of(result), schedule.values[result].elements());
        let mut known = self.of_results.lock();
        if let Some(known) = known.get(&(dtype, elements)) {
            return Ok(Arc::clone(known));
        }
        let (types, stretch) = (
            [dtype, slice_type(schedule.dtype).real()],
            Stretch::new(C, 0..elements, &mut 0),
        );
        let made = Arc::new(plan(planner, types, &[stretch])?);
        known.insert((dtype, elements), Arc::clone(&made));
        Ok(made)
    }

    /// The least magnitude but 0 of each operand, or the type's largest number. This waits for the device.
    pub fn read_operands(
        &self,
        (device, planner): (&dyn Executor, &Planner),
        schedule: &Schedule,
        operands: &[&Array],
    ) -> Result<Vec<f64>> {
        let (dtype, period) = (schedule.dtype, period(&planner.info, schedule));
        let (real, mut end) = (slice_type(dtype).real(), 0);
        let (mut stretches, mut scattered, mut shifts) = (Vec::new(), Vec::new(), vec![0]);
        for (at, array) in operands.iter().enumerate() {
            let span = array.layout().span();
            let shift = span.start / period * period;
            shifts.push((shift * dtype.size()) as u64);
            // Only a broadcast view can pass with gaps, whose elements at worst lower the answer.
            match span.len() <= array.layout().len() {
                true => stretches.push(Stretch::new(
                    1 + at,
                    span.start - shift..span.end - shift,
                    &mut end,
                )),
                false => scattered.push(at),
            }
        }
        // SAFETY: it is filled before anything reads it.
        let found = unsafe { Array::uninit(device, real, &[end + scattered.len()]) }?;
        device.run(&planner.fill(range(real).0, &found)?)?;
        let mut latest = self.of_operands.lock();
        if latest.0 != stretches {
            *latest = (
                stretches.clone(),
                Arc::new(plan(planner, [dtype, real], &stretches)?),
            );
        }
        let buffers = [&found].into_iter().chain(operands.iter().copied());
        // SAFETY: the shifted stretches are the operands' spans, and only `found` is written.
        let job = unsafe {
            Job::new(
                Arc::clone(&latest.1),
                buffers.map(|it| it.buffer().clone()),
                [],
            )
            .shifted(shifts)
        };
        drop(latest);
        device.run(&job)?;
        for (&at, slot) in scattered.iter().zip(end..) {
            let least = least_of(operands[at], real)?;
            let place = found.view(Layout::contiguous(least.shape())?.at(slot))?;
            device.run(&planner.evaluate(OPERATION, &least, &place)?)?;
        }

        let (found, mut leasts) = (
            download(device, planner, &found)?,
            vec![0.0; operands.len()],
        );
        for Stretch { operand, slots, .. } in stretches {
            leasts[operand - 1] = found[slots].iter().copied().fold(f64::INFINITY, f64::min);
        }
        (scattered.iter().zip(&found[end..])).for_each(|(&at, &least)| leasts[at] = least);
        Ok(leasts)
    }
}

/// The launches for `stretches` of the first type, whose slots are consecutive and of the second.
fn plan(planner: &Planner, types: [DType; 2], stretches: &[Stretch]) -> Result<Plan> {
    let (info, mut all) = (&planner.info, Plan::default());
    let settings = Settings {
        workspace_bytes: 0,
        simd: planner.settings().simd.clone(),
        ..Settings::default()
    };
    if let (true, Some(first), Some(last)) = (
        has_least(info, types[0]),
        stretches.first(),
        stretches.last(),
    ) {
        let slot = |operand, end: usize, dtype: DType| {
            Slot::Operand(operand, Window::first((end * dtype.size()) as u64))
        };
        let (mut args, mut runs) = (vec![slot(FOUND, last.slots.end, types[1])], Vec::new());
        for stretch in stretches {
            runs.extend(stretch.runs().map(|run| (args.len(), run)));
            args.push(slot(stretch.operand, stretch.elements.end, types[0]));
        }
        return plan_least((info, &settings), types[0], (first.slots.start, runs), args);
    }
    let mut by_size = BTreeMap::<_, Vec<_>>::new();
    for stretch in stretches {
        by_size
            .entry(stretch.elements.len())
            .or_default()
            .push(stretch);
    }
    for (size, alike) in by_size {
        let shares = size <= SHORTEST_RUN && alike.len() >= OPERANDS_PER_LAUNCH;
        let count = if shares { OPERANDS_PER_LAUNCH } else { 1 };
        for start in (0..alike.len()).step_by(count) {
            // The last group overlaps the one before, so that all have one kernel.
            let group = &alike[start.min(alike.len() - count)..][..count];
            match plan_kernels(info, &settings, &form(types, group)) {
                Ok(together) => all.steps.extend(together.steps),
                Err(_) => {
                    for &alone in group {
                        all.steps
                            .extend(plan_plain(info, &settings, &form(types, &[alone]))?.steps);
                    }
                }
            }
        }
    }
    Ok(all)
}

/// The probe of stretches of one size, for any device. A complex element counts as its larger part.
fn form([dtype, real]: [DType; 2], stretches: &[&Stretch]) -> Form {
    const WALK: usize = C + 1;
    let (elements, runs, parts) = (
        stretches[0].elements.len(),
        stretches[0].slots.len(),
        dtype.parts(),
    );
    let (mut form, pitch) = (Form::of_axes(real, 0, []), elements / runs);
    form.m.push(Axis::new(runs, [0, 0, 1]));
    (form.k).push(Axis::new(elements - pitch * (runs - 1), [0; 3]));
    form.m[0].strides[WALK] = (pitch * parts) as isize;
    form.k[0].strides[WALK] = parts as isize;
    form.tidy();

    let (mut program, compute) = (Program::default(), real.compute());
    let [zero, end] = [0.0, range(real).0].map(|it| program.constant(compute, it));
    for stretch in stretches {
        let (home, mut magnitude) = (Home::Operand(stretch.operand), None);
        for part in 0..parts {
            let own = program.push(Op::Load(form.operands.len()), compute);
            let own = program.apply(Function::Abs, &[own]);
            magnitude =
                Some(magnitude.map_or(own, |it| program.apply(Function::Maximum, &[it, own])));
            (form.operands).push(Operand::new(
                WALK,
                home,
                dtype.real(),
                stretch.elements.start * parts + part,
            ));
        }
        let magnitude = magnitude.expect("an element has a part");
        let is_positive = program.apply(Function::Greater, &[magnitude, zero]);
        let mut least = program.select(is_positive, magnitude, end);
        if !form.k.is_empty() {
            least = program.push(Op::Reduce(Reducer::Min, least), compute);
        }
        let found = Operand::new(C, Home::Operand(FOUND), real, stretch.slots.start);
        let output = if program.stores.is_empty() {
            form.operands[C] = found;
            C
        } else {
            form.operands.push(found);
            form.operands.len() - 1
        };
        let before = program.push(Op::Load(output), compute);
        let least = program.apply(Function::Minimum, &[least, before]);
        program.stores.push((output, least));
    }
    Form {
        program: Arc::new(program),
        scalars: Arc::default(),
        label: Some("probe".into()),
        is_plain: false,
        ..form
    }
}

/// The probe of an array with gaps.
fn least_of(array: &Array, real: DType) -> Result<Expression> {
    let number = |value: f64| Expression::scalar(real, value.into());
    let own = Expression::apply(Function::Abs, [Expression::input(array.clone())])?.cast(real)?;
    let is_positive = Expression::apply(Function::Greater, [own.clone(), number(0.0)?])?;
    Expression::select(is_positive, own, number(range(real).0)?)?
        .reduce(Reduction::Min, 0..array.shape().len())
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
