//! Lifts the elements that could underflow in their next step to their [floors](Bounds::floors).
//!
//! If the output stays the same, it does not depend on such elements.

use crosskern_core::{Executor, Job, Result};
use crosskern_kernels::program::Function;

use super::bits::{Bits, exact_copy};
use super::bounds::Bounds;
use super::limits::FloatLimits;
use super::{OPERATION, Schedule};
use crate::{Array, Expression, Layout, Planner};

/// The job that lifts those of `parts` that are below `2^floor`, but not 0, above it.
pub(super) fn lift(planner: &Planner, parts: &Array, floor: f64) -> Result<Job> {
    use Function::{Abs, Add, Floor, Greater, Less, Log2, Mul, Sub};
    let (real, floor) = (parts.dtype(), floor.exp2());
    let part = Expression::input(parts.clone());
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

/// The operands of a [lifted](super::Ranging::Lifted) run, from those of a plain one and their `leasts`. Those that change are copies.
pub fn lifted_operands(
    (device, planner): (&dyn Executor, &Planner),
    schedule: &Schedule,
    operands: &[Array],
    leasts: &[f64],
) -> Result<Vec<Array>> {
    let (dtype, mut all) = (schedule.dtype, operands.to_vec());
    let floors = Bounds::new(planner, schedule, leasts).floors();
    for ((operand, floor), least) in all.iter_mut().zip(floors).zip(leasts) {
        let Some(floor) = floor else { continue };
        let parts = Layout::contiguous(&[operand.layout().len() * dtype.parts()])?;
        let copy = exact_copy(device, planner, operand)?;
        // SAFETY: these are the copy's bytes.
        let parts = unsafe { Array::of_buffer(copy.buffer().clone(), dtype.real(), parts) }?;
        let has_subnormals = least.log2() < FloatLimits::of(dtype).normal;
        if let Some(bits) = Bits::of(&planner.info, dtype).filter(|_| has_subnormals) {
            device.run(&bits.make_normal(planner, &parts)?)?;
        }
        device.run(&lift(planner, &parts, floor)?)?;
        *operand = match operand.is_conjugated() {
            true => copy.conjugated(),
            false => copy,
        };
    }
    Ok(all)
}
