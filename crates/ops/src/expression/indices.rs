//! Finds indices of `take` that are out of range.

use crosskern_core::{DType, Error, Result};
use crosskern_kernels::program::Function;

use super::graph::Graph;
use super::node::{Expression, Kind, Reduction};
use crate::layout::Shape;

/// The check of one `take`.
///
/// With their top bits flipped, negative indices rank above all others, so one maximum finds the worst
/// index. An array with no axis keeps that maximum over any number of evaluations.
#[derive(Clone, Debug)]
pub struct IndexCheck {
    indices: Expression,
    axis: usize,
    size: usize,
}

impl Expression {
    /// The checks that its indices need, those of inner `take`s first.
    pub fn index_checks(&self) -> Result<Vec<IndexCheck>> {
        if !self.0.has_takes {
            return Ok(Vec::new());
        }
        let mut checks = Vec::new();
        for item in &Graph::new(self)?.items {
            if let (&Kind::Take(axis), [table, indices]) = (&item.node.kind, item.node.args())
                && !indices.shape().contains(&0)
            {
                checks.push(IndexCheck {
                    indices: indices.clone(),
                    axis,
                    size: table.shape()[axis],
                });
            }
        }
        Ok(checks)
    }
}

impl IndexCheck {
    /// The type of the maximum: `i32` or `i64`.
    pub fn dtype(&self) -> DType {
        self.indices.dtype().accumulator()
    }

    /// The maximum before any index has been seen.
    pub fn start(&self) -> i64 {
        -1 << (8 * self.dtype().size() - 1)
    }

    /// The maximum over the indices and `so_far`, with no axis.
    pub fn maximum(&self, so_far: Expression) -> Result<Expression> {
        let top = Expression::scalar(self.dtype(), self.start().into())?;
        let flipped = Expression::apply(
            Function::Xor,
            [self.indices.clone().cast(self.dtype())?, top],
        )?;
        let most = flipped.reduce(Reduction::Max, 0..self.indices.shape().len())?;
        Expression::apply(Function::Maximum, [so_far, most.along(0.., Shape::new())?])
    }

    /// The error that `maximum` stands for, if any.
    pub fn judge(&self, maximum: i64) -> Result<()> {
        let (index, Self { axis, size, .. }) = (maximum ^ self.start(), self);
        if usize::try_from(index).is_ok_and(|index| index < *size) {
            return Ok(());
        }
        let problem = format!("index {index} is not within axis {axis}, which has size {size}");
        Err(Error::Invalid {
            operation: "take",
            problem,
        })
    }
}
