//! Notices when elements of a long network's results sink towards underflow.
//!
//! An overflow shows in the output. An element that loses its digits does not, if later factors raise it again. No term of a
//! step is below the product of its inputs' least magnitudes, so the operands give a bound for every result. Before that bound
//! would allow an underflow, a [probe](super::probe) checks that the result is still safe, and the bound starts anew from there.
//! A sum may cancel down to the last digit of its terms, so it lowers the bound by the type's digits.

use crosskern_core::{DType, Executor, Job, Result};
use crosskern_einsum::Network;
use crosskern_kernels::program::Function;

use super::probe::{Probes, count_runs, download};
use super::residence::slice_type;
use super::scaling::{may_flush, range};
use super::schedule::Value;
use super::{Demands, OPERATION, Schedule};
use crate::{Array, Expression, Layout, Planner, Reduction};

/// A shorter einsum is one launch list that nobody waits for, and has the range of any short product.
pub const MOST_UNGUARDED_OPERANDS: usize = 32;
/// A device that flushes subnormals loses the lesser part of a complex term, or what is left of a difference. Its terms keep this many
/// octaves from underflow where they can.
const MARGIN: f64 = f32::MANTISSA_DIGITS as f64;

/// Whether `network` gets probes in `dtype`.
pub(super) fn is_guarded(demands: &Demands<'_>, network: &Network, dtype: DType) -> bool {
    let has_drift = network.operand_count() > MOST_UNGUARDED_OPERANDS && !demands.is_unguarded;
    has_drift && dtype.real().is_float() && !network.has_empty_label()
}

/// The least magnitude of which two still have a normal product in `real`.
fn safe_magnitude(real: DType) -> f64 {
    (range(real).1 / 2.0).exp2()
}

/// The power of two that terms should keep to.
fn lowest_term(planner: &Planner, dtype: DType) -> f64 {
    range(dtype.real()).1
        + if may_flush(planner, dtype) {
            MARGIN
        } else {
            0.0
        }
}

/// Which values need a probe, for operands with these `leasts`. `None` if no probes could exclude an underflow.
fn place_probes(planner: &Planner, schedule: &Schedule, leasts: &[f64]) -> Option<Vec<bool>> {
    let (real, lowest) = (schedule.dtype.real(), lowest_term(planner, schedule.dtype));
    let (normal, safe) = (range(real).1, safe_magnitude(real).log2());
    let mut bounds = Vec::from_iter(leasts.iter().map(|it| it.log2()));
    let mut is_probed = vec![false; schedule.values.len()];
    for result in schedule.results() {
        let mut inputs = schedule.values[result].inputs.clone();
        inputs.sort_by_key(|&it| schedule.values[it].elements());
        for &input in inputs.iter().filter(|&&it| it >= schedule.operands) {
            if bounds[input] < safe && terms(&bounds, &inputs) < lowest {
                (bounds[input], is_probed[input]) = (safe, true);
            }
        }
        let terms = Some(terms(&bounds, &inputs)).filter(|&it| it >= normal)?;
        bounds.push(terms - cancellation(schedule, result));
    }
    Some(is_probed)
}

fn terms(bounds: &[f64], inputs: &[usize]) -> f64 {
    inputs.iter().map(|&it| bounds[it]).sum()
}

/// The octaves by which `result` can lie below its terms.
fn cancellation(schedule: &Schedule, result: usize) -> f64 {
    let Value { labels, inputs, .. } = &schedule.values[result];
    let mut axes = inputs.iter().flat_map(|&it| schedule.values[it].axes());
    let has_sum = axes.any(|(label, size)| size > 1 && !labels.contains(&label));
    let digits = match schedule.dtype.real() {
        DType::F64 => f64::MANTISSA_DIGITS,
        _ => f32::MANTISSA_DIGITS,
    };
    f64::from(digits * u32::from(has_sum))
}

/// For each value that could make its reader's terms underflow, the least magnitude with which it cannot.
pub(super) fn floors(planner: &Planner, schedule: &Schedule, leasts: &[f64]) -> Vec<Option<f64>> {
    let (real, lowest) = (schedule.dtype.real(), lowest_term(planner, schedule.dtype));
    let (normal, safe) = (range(real).1, safe_magnitude(real).log2());
    let mut bounds = Vec::from_iter(leasts.iter().map(|it| it.log2()));
    let mut floors = vec![None; schedule.values.len()];
    for result in schedule.results() {
        let inputs = &schedule.values[result].inputs;
        for &input in inputs {
            let other = terms(&bounds, inputs) - bounds[input];
            let floor = (lowest - other).ceil().clamp(normal, safe);
            if bounds[input] < floor && terms(&bounds, inputs) < lowest {
                (bounds[input], floors[input]) = (floor, Some(floor.exp2()));
            }
        }
        bounds.push(terms(&bounds, inputs) - cancellation(schedule, result));
    }
    floors
}

/// The job that lifts those of `parts` that are below their [`floor`](floors), but not 0, above it.
///
/// If the output stays the same, it does not depend on such elements.
pub(super) fn lift(planner: &Planner, parts: &Array, floor: f64) -> Result<Job> {
    use Function::{Abs, Add, Floor, Greater, Less, Log2, Mul, Sub};
    let (real, part) = (parts.dtype(), Expression::input(parts.clone()));
    let number = |value: f64| Expression::scalar(real, value.into());
    let with = |function, left: &Expression, right| {
        Expression::apply(function, [left.clone(), number(right)?])
    };
    let magnitude = Expression::apply(Abs, [part.clone()])?;
    // The weight scatters the magnitudes between 1 and 2. Were they all made equal, terms could cancel that in truth do not.
    let turns = Expression::apply(Log2, [with(Mul, &magnitude, 1.0 / floor)?])?;
    let turns = with(Mul, &turns, std::f64::consts::PI)?;
    let fraction = Expression::apply(Sub, [turns.clone(), Expression::apply(Floor, [turns])?])?;
    let signed = Expression::select(with(Less, &part, 0.0)?, number(-floor)?, number(floor)?)?;
    let raised = Expression::apply(Mul, [signed, with(Add, &fraction, 1.0)?])?;
    let raised = Expression::select(with(Greater, &magnitude, 0.0)?, raised, part.clone())?;
    let lifted = Expression::select(with(Less, &magnitude, floor)?, raised, part)?;
    planner.evaluate(OPERATION, &lifted, parts)
}

/// A copy of an operand with its least elements lifted, as a [lifted](super::Ranging::Lifted) run needs it.
pub fn lifted_copy(
    device: &dyn Executor,
    planner: &Planner,
    operand: &Array,
    floor: f64,
) -> Result<Array> {
    let dtype = operand.dtype();
    let parts = Layout::contiguous(&[operand.layout().len() * dtype.parts()])?;
    // SAFETY: the first job writes every element, and `parts` are the same bytes.
    let (copy, parts) = unsafe {
        let copy = Array::uninit(device, dtype, operand.shape())?;
        let parts = Array::of_buffer(copy.buffer().clone(), dtype.real(), parts)?;
        (copy, parts)
    };
    device.run(&planner.copy(operand, &copy)?)?;
    device.run(&lift(planner, &parts, floor)?)?;
    Ok(copy)
}

/// The probes of one run.
pub(super) struct Guard {
    /// What they find. Its last element is the largest magnitude in a sum of slices.
    pub found: Array,
    /// `None` if an operand is too near underflow for probes to help.
    is_probed: Option<Vec<bool>>,
    sunk_operands: Vec<(usize, f64)>,
}

impl Guard {
    /// Compiles the probes that operands with these `leasts` call for.
    pub fn new(
        (device, planner): (&dyn Executor, &Planner),
        schedule: &Schedule,
        probes: &Probes,
        leasts: &[f64],
    ) -> Result<Self> {
        let real = slice_type(schedule.dtype).real();
        let floors = floors(planner, schedule, leasts);
        let sizes = schedule.results().map(|it| schedule.values[it].elements());
        let slots = count_runs(sizes.max().unwrap_or(0));
        let guard = Self {
            // SAFETY: it is filled below.
            found: unsafe { Array::uninit(device, real, &[slots + 1]) }?,
            is_probed: place_probes(planner, schedule, leasts),
            sunk_operands: (0..leasts.len())
                .filter_map(|it| Some((it, floors[it]?)))
                .collect(),
        };
        let probed = schedule.results().filter(|&it| guard.probes(it));
        let plans = probed.map(|it| probes.plan(planner, schedule, it));
        let plans: Vec<_> = plans.collect::<Result<_>>()?;
        plans.iter().try_for_each(|plan| device.prepare(plan))?;
        device.run(&planner.fill(range(real).0, &guard.found)?)?;
        Ok(guard)
    }

    /// Whether a probe follows the step that makes `result`.
    pub fn probes(&self, result: usize) -> bool {
        self.is_probed.as_ref().is_some_and(|it| it[result])
    }

    /// What the probes have found so far, beside the sum whose real numbers are `parts`. This waits for the device.
    pub fn read(
        &self,
        (device, planner): (&dyn Executor, &Planner),
        parts: Array,
    ) -> Result<Findings> {
        let (layout, safe) = (self.found.layout(), safe_magnitude(self.found.dtype()));
        let sizes = Expression::apply(Function::Abs, [Expression::input(parts)])?;
        let place = self.found.view(layout.slice(0, layout.len() - 1.., 1)?)?;
        device.run(&planner.evaluate(OPERATION, &sizes.reduce(Reduction::Max, [0])?, &place)?)?;
        let mut leasts = download(device, planner, &self.found)?;
        let largest = leasts.pop().expect("it has that element");
        Ok(Findings {
            has_sunk: self.is_probed.is_none() || leasts.iter().any(|&it| it < safe),
            sunk_operands: self.sunk_operands.clone(),
            largest,
        })
    }
}

/// What the guard knows about a sum of slices.
#[derive(Debug)]
pub struct Findings {
    /// Whether some element has come near underflow. If not, no term of any step has underflowed.
    pub has_sunk: bool,
    /// The operands that need a [`lifted_copy`], each with its floor.
    pub sunk_operands: Vec<(usize, f64)>,
    /// The largest magnitude among the parts of the sum; NaN if one is.
    pub largest: f64,
}
