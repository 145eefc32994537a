//! Adds the results of slices to their sums, and those to the output.

use crosskern_core::{Executor, Job, Number, Result};
use crosskern_kernels::program::Function;

use super::{OPERATION, Tiling};
use crate::factors::vanishes;
use crate::planner::own_labels;
use crate::{Array, Expression, Planner};

/// The job for `to = alpha * from + beta * to`, where `to` may be of 16 bits.
pub(super) fn addition(
    planner: &Planner,
    [alpha, beta]: [Number; 2],
    from: &Array,
    to: &Array,
) -> Result<Job> {
    let (wide, labels) = (from.dtype(), own_labels(to.layout()));
    if wide == to.dtype() {
        return planner.contract(OPERATION, alpha, &[(from, &labels)], beta, (to, &labels));
    }
    let term = |factor, array: &Array| {
        let widened = Expression::input(array.clone()).cast(wide)?;
        Expression::apply(Function::Mul, [Expression::scalar(wide, factor)?, widened])
    };
    let sum = match vanishes(wide, beta) {
        true => term(alpha, from)?,
        false => Expression::apply(Function::Add, [term(alpha, from)?, term(beta, to)?])?,
    };
    planner.evaluate(OPERATION, &sum.cast(to.dtype())?, to)
}

/// Enqueues `alpha * sum + beta * output` on the tile of `output` with this number.
pub fn add_to_tile(
    (device, planner): (&dyn Executor, &Planner),
    factors: [Number; 2],
    sum: &Array,
    (output, tiling, tile): (&Array, &Tiling, u64),
) -> Result<()> {
    let tile = output.view(tiling.tile(output.layout(), tile)?)?;
    device.run(&addition(planner, factors, sum, &tile)?)
}
