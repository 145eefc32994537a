//! Adds the results of slices to their sums, and those to the output.

use crosskern_core::{Job, Number, Result};
use crosskern_kernels::program::Function;

use super::OPERATION;
use crate::factors::vanishes;
use crate::planner::own_labels;
use crate::{Array, Expression, Planner};

/// The job for `to = alpha * from + beta * to`, where `to` may be of 16 bits.
pub fn addition(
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
