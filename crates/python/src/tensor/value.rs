//! What a tensor holds: an array, or inside a fused function a formula.

use crosskern::DType;
use crosskern_ops::{Array, Expression, Layout};
use pyo3::prelude::*;

use crate::errors::{OrRaise, type_error, value_error};
use crate::fuse::{self, Turn};
use crate::opened::Opened;
use crate::operands::Call;

#[derive(Clone)]
pub struct Value {
    pub device: &'static Opened,
    pub expression: Expression,
    turn: Turn,
    /// Whether writes are refused, since they would be lost or would land in many elements.
    pub is_fixed: bool,
}

impl Value {
    pub fn new(device: &'static Opened, expression: Expression) -> Self {
        Self {
            device,
            expression,
            turn: fuse::turn(),
            is_fixed: false,
        }
    }

    pub fn stored(device: &'static Opened, array: Array) -> Self {
        Self::new(device, Expression::input(array))
    }

    pub fn fixed_if(self, is_fixed: bool) -> Self {
        Self { is_fixed, ..self }
    }

    pub fn dtype(&self) -> DType {
        self.expression.dtype()
    }

    pub fn shape(&self) -> &[usize] {
        self.expression.shape()
    }

    /// Whether it is a formula whose tensors may have changed since it was built.
    pub fn is_outdated(&self) -> bool {
        self.expression.array().is_none() && self.turn != fuse::turn()
    }

    /// Its elements in memory. A formula is evaluated.
    pub fn array(&self, py: Python<'_>) -> PyResult<Array> {
        match self.expression.array() {
            Some(array) => Ok(array.clone()),
            None => Call::on(self.device).evaluate(py, &self.expression),
        }
    }

    /// The memory that a write to it goes to.
    pub fn target(&self) -> PyResult<&Array> {
        if self.is_fixed {
            return value_error(
                "the tensor is read-only: it is broadcast, or stands for an array elsewhere; write to its `copy()`",
            );
        }
        let refusal = || {
            type_error(
                "a result inside a fused function has no memory to write to; write `x = x + y`, or use `where`",
            )
        };
        self.expression.array().map_or_else(refusal, Ok)
    }

    /// The same elements under another layout. That of a formula is a formula again, so that writes to it are refused.
    pub fn view(
        &self,
        py: Python<'_>,
        derive: impl FnOnce(&Layout) -> PyResult<Layout>,
    ) -> PyResult<Self> {
        let array = self.array(py)?;
        let view = Expression::input(array.view(derive(array.layout())?).or_raise()?);
        Ok(Self::new(
            self.device,
            match self.expression.array() {
                Some(_) => view,
                None => view.cast(self.dtype()).or_raise()?,
            },
        )
        .fixed_if(self.is_fixed))
    }
}
