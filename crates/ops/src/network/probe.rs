//! The launches that find the least magnitude but 0 in a network's operands, and in the results of its steps.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use crosskern_core::{DType, Executor, Job, Number, Plan, Result, Slot, Window};
use crosskern_kernels::program::{Function, Op, Program, Reducer};
use parking_lot::Mutex;

use super::bits::{Bits, LARGEST_KEY};
use super::limits::FloatLimits;
use super::residence::slice_type;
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

/// How a probe reads elements of one type.
#[derive(Clone, Copy)]
struct Reading {
    dtype: DType,
    /// With these, it finds the least key in place of the least magnitude.
    bits: Option<&'static Bits>,
}

impl Reading {
    /// The type of what it finds.
    fn found(self) -> DType {
        (self.bits).map_or(slice_type(self.dtype).real(), |_| DType::I32)
    }

    /// What it finds among zeros.
    fn nothing(self) -> Number {
        let largest = FloatLimits::of(self.dtype).largest;
        self.bits.map_or(largest.into(), |_| LARGEST_KEY.into())
    }

    /// The least of the magnitudes that `found` stands for.
    fn least(self, found: &[f64]) -> f64 {
        let magnitude = |&it: &f64| self.bits.map_or(it, |bits| (bits.magnitude)(it as i32));
        (found.iter().map(magnitude)).fold(FloatLimits::of(self.dtype).largest, f64::min)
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
        // A result has subnormal elements only where the device keeps them.
        let (reading, stretch) = (
            Reading { dtype, bits: None },
            Stretch::new(C, 0..elements, &mut 0),
        );
        let made = Arc::new(plan(planner, reading, &[stretch])?);
        known.insert((dtype, elements), Arc::clone(&made));
        Ok(made)
    }

    /// The least magnitude but 0 of each operand, or the type's largest number. This waits for the device.
    pub fn read_operands(
        &self,
        (device, planner): (&dyn Executor, &Planner),
        schedule: &Schedule,
        operands: &[Array],
    ) -> Result<Vec<f64>> {
        let (dtype, period) = (schedule.dtype, period(&planner.info, schedule));
        let (bits, mut end) = (Bits::of(&planner.info, dtype), 0);
        let reading = Reading { dtype, bits };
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
        let found = unsafe { Array::uninit(device, reading.found(), &[end + scattered.len()]) }?;
        device.run(&planner.fill(reading.nothing(), &found)?)?;
        let mut latest = self.of_operands.lock();
        if latest.0 != stretches {
            *latest = (
                stretches.clone(),
                Arc::new(plan(planner, reading, &stretches)?),
            );
        }
        let buffers = [&found].into_iter().chain(operands);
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
            let least = least_of(&operands[at], reading)?;
            let place = found.view(Layout::contiguous(least.shape())?.at(slot))?;
            device.run(&planner.evaluate(OPERATION, &least, &place)?)?;
        }

        let (found, mut leasts) = (
            download(device, planner, &found)?,
            vec![0.0; operands.len()],
        );
        for Stretch { operand, slots, .. } in stretches {
            leasts[operand - 1] = reading.least(&found[slots]);
        }
        (scattered.iter().zip(&found[end..]))
            .for_each(|(&at, &least)| leasts[at] = reading.least(&[least]));
        Ok(leasts)
    }
}

/// The launches for `stretches`, whose slots are consecutive.
fn plan(planner: &Planner, reading: Reading, stretches: &[Stretch]) -> Result<Plan> {
    let (info, mut all) = (&planner.info, Plan::default());
    let settings = Settings {
        workspace_bytes: 0,
        simd: planner.settings().simd.clone(),
        ..Settings::default()
    };
    if let (true, Some(first), Some(last)) = (
        has_least(info, reading.dtype),
        stretches.first(),
        stretches.last(),
    ) {
        let slot = |operand, end: usize, dtype: DType| {
            Slot::Operand(operand, Window::first((end * dtype.size()) as u64))
        };
        let (mut args, mut runs) = (
            vec![slot(FOUND, last.slots.end, reading.found())],
            Vec::new(),
        );
        for stretch in stretches {
            runs.extend(stretch.runs().map(|run| (args.len(), run)));
            args.push(slot(stretch.operand, stretch.elements.end, reading.dtype));
        }
        return plan_least(
            (info, &settings),
            reading.dtype,
            (first.slots.start, runs),
            args,
        );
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
            match plan_kernels(info, &settings, &form(reading, group)) {
                Ok(together) => all.steps.extend(together.steps),
                Err(_) => {
                    for &alone in group {
                        all.steps
                            .extend(plan_plain(info, &settings, &form(reading, &[alone]))?.steps);
                    }
                }
            }
        }
    }
    Ok(all)
}

/// The probe of stretches of one size, for any device. A complex element counts as its larger part.
fn form(reading: Reading, stretches: &[&Stretch]) -> Form {
    const WALK: usize = C + 1;
    let (Reading { dtype, bits }, found) = (reading, reading.found());
    let (word, words) = bits.map_or((dtype.real(), 1), |it| (it.word, it.words()));
    let (elements, runs, width) = (
        stretches[0].elements.len(),
        stretches[0].slots.len(),
        dtype.parts() * words,
    );
    let (mut form, pitch) = (Form::of_axes(found, 0, []), elements / runs);
    form.m.push(Axis::new(runs, [0, 0, 1]));
    (form.k).push(Axis::new(elements - pitch * (runs - 1), [0; 3]));
    form.m[0].strides[WALK] = (pitch * width) as isize;
    form.k[0].strides[WALK] = width as isize;
    form.tidy();

    let (mut program, compute) = (Program::default(), found.compute());
    let [zero, end] = [0.into(), reading.nothing()].map(|it| program.constant(compute, it));
    for stretch in stretches {
        let (home, mut magnitude) = (Home::Operand(stretch.operand), None);
        let loads = Vec::from_iter((0..width).map(|nth| {
            let offset = stretch.elements.start * width + nth;
            form.operands.push(Operand::new(WALK, home, word, offset));
            program.push(Op::Load(form.operands.len() - 1), compute)
        }));
        for part in loads.chunks(words) {
            let own = match bits {
                Some(bits) => bits.push_key(&mut program, part),
                None => program.apply(Function::Abs, part),
            };
            magnitude =
                Some(magnitude.map_or(own, |it| program.apply(Function::Maximum, &[it, own])));
        }
        let magnitude = magnitude.expect("an element has a part");
        let is_positive = program.apply(Function::Greater, &[magnitude, zero]);
        let mut least = program.select(is_positive, magnitude, end);
        if !form.k.is_empty() {
            least = program.push(Op::Reduce(Reducer::Min, least), compute);
        }
        let found = Operand::new(C, Home::Operand(FOUND), found, stretch.slots.start);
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
fn least_of(array: &Array, reading: Reading) -> Result<Expression> {
    let own = match reading.bits {
        Some(bits) if array.dtype().is_complex() => Expression::apply(
            Function::Maximum,
            [bits.keys(&array.part(0))?, bits.keys(&array.part(1))?],
        )?,
        Some(bits) => bits.keys(array)?,
        None => Expression::apply(Function::Abs, [Expression::input(array.clone())])?
            .cast(reading.found())?,
    };
    let number = |value| Expression::scalar(reading.found(), value);
    let is_positive = Expression::apply(Function::Greater, [own.clone(), number(0.into())?])?;
    Expression::select(is_positive, own, number(reading.nothing())?)?
        .reduce(Reduction::Min, 0..array.shape().len())
}

/// The elements of a row of `f32`, `f64` or `i32`. This waits for the device.
pub(super) fn download(device: &dyn Executor, planner: &Planner, row: &Array) -> Result<Vec<f64>> {
    fn widened<T: Into<f64>>(all: Vec<T>) -> Vec<f64> {
        all.into_iter().map(T::into).collect()
    }
    match row.dtype() {
        DType::F64 => row.to_vec(device, planner),
        DType::I32 => row.to_vec::<i32>(device, planner).map(widened),
        _ => row.to_vec::<f32>(device, planner).map(widened),
    }
}
