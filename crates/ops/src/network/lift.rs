//! Lifts the elements that could underflow in their next step to their [floors](Bounds::floors).
//!
//! If the output stays the same, it does not depend on such elements. A lifted magnitude is the floor times a weight between 1 and 2,
//! which is scattered by the true one. Were they all made equal, terms could cancel that in truth do not.

use std::f64::consts::PI;

use crosskern_core::{Executor, Job, Result};
use crosskern_kernels::program::Function;

use super::bits::Bits;
use super::bounds::Bounds;
use super::limits::lowest_term;
use super::{OPERATION, Schedule};
use crate::{Array, Expression, Layout, Planner};

/// What takes the place of `part`, which is not 0, above `2^floor`.
pub fn lifted_part(part: f64, floor: f64) -> f64 {
    let weight = 1.0 + (PI * part.abs().log2()).rem_euclid(1.0);
    (weight * floor.exp2()).copysign(part)
}

/// `function` of `left` and a number in its type.
pub(super) fn with(function: Function, left: &Expression, right: f64) -> Result<Expression> {
    Expression::apply(
        function,
        [
            left.clone(),
            Expression::scalar(left.dtype(), right.into())?,
        ],
    )
}

/// `value`, but lifted where it is below `2^floor` and `source` is not 0. `value` is `source`, or a positive multiple of it.
pub(super) fn lifted(source: &Expression, value: Expression, floor: f64) -> Result<Expression> {
    use Function::{Abs, Add, Floor, Greater, Less, Log2, Mul, Sub};
    let (real, floor) = (value.dtype(), floor.exp2());
    let number = |value: f64| Expression::scalar(real, value.into());
    let magnitude = Expression::apply(Abs, [source.clone()])?;
    let turns = Expression::apply(Log2, [with(Mul, &magnitude, 1.0 / floor)?])?;
    let turns = with(Mul, &turns, PI)?;
    let fraction = Expression::apply(Sub, [turns.clone(), Expression::apply(Floor, [turns])?])?;
    let signed = Expression::select(with(Less, source, 0.0)?, number(-floor)?, number(floor)?)?;
    let raised = Expression::apply(Mul, [signed, with(Add, &fraction, 1.0)?])?;
    let raised = Expression::select(with(Greater, &magnitude, 0.0)?, raised, value.clone())?;
    let is_low = with(Less, &Expression::apply(Abs, [value.clone()])?, floor)?;
    Expression::select(is_low, raised, value)
}

/// The job that lifts those of `parts` that are below `2^floor`, but not 0, above it.
pub(super) fn lift(planner: &Planner, parts: &Array, floor: f64) -> Result<Job> {
    let own = Expression::input(parts.clone());
    planner.evaluate(OPERATION, &lifted(&own, own.clone(), floor)?, parts)
}

/// How an operand changes for a [lifted](super::Ranging::Lifted) run.
#[derive(Clone, Copy, Debug)]
pub struct Lift {
    /// The power of two above which its parts must lie.
    pub floor: f64,
    /// Whether the device might not see all its parts.
    pub needs_host: bool,
}

/// The lift of each operand that needs one, from their least magnitudes.
pub fn operand_lifts(planner: &Planner, schedule: &Schedule, leasts: &[f64]) -> Vec<Option<Lift>> {
    let (dtype, floors) = (
        schedule.dtype,
        Bounds::new(planner, schedule, leasts).floors(),
    );
    let may_miss = Bits::of(&planner.info, dtype).is_some();
    let lift = |(floor, least): (Option<f64>, &f64)| {
        let needs_host = may_miss && least.log2() < lowest_term(planner, dtype);
        floor.map(|floor| Lift { floor, needs_host })
    };
    floors.into_iter().zip(leasts).map(lift).collect()
}

/// A copy of `operand` whose parts below `2^floor`, but not 0, are lifted above it.
pub fn lifted_copy(
    (device, planner): (&dyn Executor, &Planner),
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
    device.run(&lift(planner, &parts, floor)?).map(|()| copy)
}
