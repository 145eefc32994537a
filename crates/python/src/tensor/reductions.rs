//! Reductions along axes.

use crosskern::DType;
use crosskern_ops::{Expression, Reduction};
use pyo3::prelude::*;

use super::{Tensor, axes};
use crate::dtype::{Kind, parse_optional};
use crate::errors::OrRaise;
use crate::operands::{Call, Operand};

type Axes<'a, 'py> = Option<&'a Bound<'py, PyAny>>;

/// `build` gets the elements in the type that `type_of` chooses, and the axes.
fn reduce(
    (x, axis, keepdims): (&Bound<'_, PyAny>, Axes<'_, '_>, bool),
    type_of: impl FnOnce(DType) -> DType,
    build: impl FnOnce(Expression, Vec<usize>) -> crosskern::Result<Expression>,
) -> PyResult<Tensor> {
    let (call, value) = Call::of_one(x)?;
    let (mut axes, dtype) = (
        axes::several(axis, value.shape().len())?,
        type_of(value.dtype()),
    );
    axes.sort_unstable();
    let reduced = build(Operand::Value(value).typed(dtype)?, axes.clone()).or_raise()?;
    let mut dropped = axes.into_iter().rev().filter(|_| !keepdims);
    call.finish(
        x.py(),
        dropped.try_fold(reduced, Expression::squeeze).or_raise()?,
    )
}

fn if_whole(other: DType) -> impl FnOnce(DType) -> DType {
    move |own| {
        if Kind::of(own) <= Kind::Integer {
            other
        } else {
            own
        }
    }
}

/// The sum. Unless `dtype` says otherwise, that of integers and booleans is an `int64`.
#[pyfunction]
#[pyo3(signature = (x, /, axis=None, *, dtype=None, keepdims=false))]
pub fn sum(
    x: &Bound<'_, PyAny>,
    axis: Axes<'_, '_>,
    dtype: Option<&Bound<'_, PyAny>>,
    keepdims: bool,
) -> PyResult<Tensor> {
    let dtype = parse_optional(dtype)?;
    let type_of = |own| dtype.unwrap_or(if_whole(DType::I64)(own));
    reduce((x, axis, keepdims), type_of, |it, axes| match it.dtype() {
        DType::Bool => count(it, axes)?.cast(DType::Bool),
        _ => it.reduce(Reduction::Sum, axes),
    })
}

fn count(truths: Expression, axes: Vec<usize>) -> crosskern::Result<Expression> {
    truths.cast(DType::I64)?.reduce(Reduction::Sum, axes)
}

/// Whether any is true. Unlike a maximum, that has an answer for no elements.
fn any_of(truths: Expression, axes: Vec<usize>) -> crosskern::Result<Expression> {
    match truths.shape().contains(&0) {
        true => count(truths, axes)?.cast(DType::Bool),
        false => truths.reduce(Reduction::Max, axes),
    }
}

macro_rules! reductions {
    ($($name:ident $doc:literal, $type_of:expr, $build:expr;)*) => {
        $(#[doc = $doc]
        #[pyfunction]
        #[pyo3(signature = (x, /, axis=None, *, keepdims=false))]
        pub fn $name(x: &Bound<'_, PyAny>, axis: Axes<'_, '_>, keepdims: bool) -> PyResult<Tensor> {
            reduce((x, axis, keepdims), $type_of, $build)
        })*

        pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
            $(module.add_function(wrap_pyfunction!($name, module)?)?;)*
            module.add_function(wrap_pyfunction!(sum, module)?)
        }
    };
}

reductions! {
    mean "The mean. That of integers and booleans is a `float64`.", if_whole(DType::F64), |it, axes| it.reduce(Reduction::Mean, axes);
    max "The largest element; NaN if any is.", |own| own, |it, axes| it.reduce(Reduction::Max, axes);
    min "The smallest element; NaN if any is.", |own| own, |it, axes| it.reduce(Reduction::Min, axes);
    argmax "The index of the first largest element.", |own| own, |it, axes| it.reduce(Reduction::ArgMax, axes)?.cast(DType::I64);
    argmin "The index of the first smallest element.", |own| own, |it, axes| it.reduce(Reduction::ArgMin, axes)?.cast(DType::I64);
    any "Whether any element is not 0.", |_| DType::Bool, any_of;
    all "Whether no element is 0.", |_| DType::Bool, |it, axes| any_of(it.inverted()?, axes)?.inverted();
}
