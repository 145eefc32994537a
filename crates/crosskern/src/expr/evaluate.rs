//! Runs an expression.

use crosskern_core::{Error, Result, Storable};

use super::{Built, Expr, IntoExpr};
use crate::{Device, Tensor, listing, raw};

impl Built {
    pub(super) fn device(&self) -> Result<&Device> {
        self.device.as_ref().ok_or_else(|| Error::Invalid {
            operation: "eval",
            problem: "an expression of plain numbers has no device; assign it to a tensor".into(),
        })
    }
}

impl<T: Storable> Expr<T> {
    /// Computes a new contiguous tensor.
    ///
    /// # Errors
    ///
    /// The first mistake in the expression: [`Error::Shape`] for shapes or axes, [`Error::Unsupported`]
    /// for a function that the type lacks, and [`Error::Invalid`] for a number that the type cannot hold,
    /// for an index of [`take`](Self::take) that is out of range, or for an expression that is too large.
    pub fn eval(&self) -> Result<Tensor<T>> {
        let built = self.built()?;
        let device = built.device()?;
        Ok(Tensor::new(
            device,
            raw::evaluate(device, &built.expression)?,
        ))
    }

    /// The text of each kernel that [`eval`](Self::eval) launches. The CPU's kernels are part of the
    /// program, so for them this gives the name.
    ///
    /// # Errors
    ///
    /// As for [`eval`](Self::eval), but no index is looked at.
    pub fn kernel_source(&self) -> Result<String> {
        let built = self.built()?;
        let plan = built.device()?.planner().explain(&built.expression)?;
        let steps = plan
            .steps
            .iter()
            .map(|step| (step.source.label().to_owned(), &*step.source));
        Ok(listing::of_kernels(steps))
    }
}

impl<T: Storable> Tensor<T> {
    /// Overwrites the elements with `value`, which broadcasts to this shape once any further leading axes
    /// of size 1 are dropped.
    ///
    /// `value` may read this tensor, through any views: the result is as if all of it were computed
    /// first. That takes a temporary, unless each element reads only its own old value and reductions
    /// of its own row.
    ///
    /// ```
    /// # let dev = crosskern::Device::best()?;
    /// let mut x = dev.upload(&[1.0_f32, 2.0, 3.0], [3])?;
    /// x.assign(&x * &x)?;
    /// x.slice(0, 1..)?.assign(&x.slice(0, 1..)? - x.slice(0, ..2)?)?;
    /// assert_eq!(x.to_vec()?, [1.0, 3.0, 5.0]);
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`Expr::eval`], with nothing written. [`Error::Shape`] if `value` does not broadcast to
    /// this shape, and [`Error::Overlap`] if the view repeats an element.
    pub fn assign(&mut self, value: impl IntoExpr<T>) -> Result<()> {
        let mut value = value.into_expr();
        while matches!(value.shape()?, shape @ [1, ..] if shape.len() > self.shape().len()) {
            value = value.squeeze(0);
        }
        raw::assign(self.device(), &value.built()?.expression, self.array())
    }
}
