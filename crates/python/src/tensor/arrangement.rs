//! Views.

use crosskern_ops::{Expression, Layout, Side};
use pyo3::prelude::*;

use super::{Tensor, Value, axes};
use crate::Object;
use crate::errors::{OrRaise, value_error};
use crate::operands::Call;

/// A view of a tensor, and a formula of a formula.
fn rearranged(
    x: &Object<'_>,
    derive: impl FnOnce(Expression) -> PyResult<Expression>,
) -> PyResult<Tensor> {
    let (call, value) = Call::of_one(x)?;
    let derived = derive(value.expression)?;
    match derived.array() {
        Some(_) => Ok(Tensor::new(call.value(derived).fixed_if(value.is_fixed))),
        None => call.finish(x.py(), derived),
    }
}

pub fn permuted(x: &Object<'_>, order: Option<&Object<'_>>) -> PyResult<Tensor> {
    rearranged(x, |own| {
        let mut order_of_axes = axes::several(order, own.shape().len())?;
        if order.is_none() {
            order_of_axes.reverse();
        }
        own.permute(&order_of_axes).or_raise()
    })
}

/// A view whose axis `i` is axis `axes[i]`.
#[pyfunction]
#[pyo3(signature = (x, /, axes))]
fn permute_dims(x: &Object<'_>, axes: &Object<'_>) -> PyResult<Tensor> {
    permuted(x, Some(axes))
}

/// A view with the last two axes swapped.
#[pyfunction]
#[pyo3(signature = (x, /))]
pub fn matrix_transpose(x: &Object<'_>) -> PyResult<Tensor> {
    rearranged(x, |own| {
        let mut order = Vec::from_iter(0..own.shape().len());
        match order.last_chunk_mut::<2>() {
            Some(last) => last.reverse(),
            None => {
                return value_error(format!(
                    "shape {:?} has no matrix to transpose",
                    own.shape()
                ));
            }
        }
        own.permute(&order).or_raise()
    })
}

/// A view that repeats axes of size 1, and adds leading axes, to reach `shape`.
#[pyfunction]
#[pyo3(signature = (x, /, shape))]
fn broadcast_to(x: &Object<'_>, shape: &Object<'_>) -> PyResult<Tensor> {
    rearranged(x, |own| own.broadcast_to(&axes::shape(shape)?).or_raise())?.fixed()
}

/// A view with a new axis of size 1.
#[pyfunction]
#[pyo3(signature = (x, /, axis=0))]
fn expand_dims(x: &Object<'_>, axis: isize) -> PyResult<Tensor> {
    rearranged(x, |own| {
        axes::one(x.py(), axis, own.shape().len() + 1)
            .and_then(|axis| own.unsqueeze(axis).or_raise())
    })
}

/// A view without these axes of size 1, or without all of them.
#[pyfunction]
#[pyo3(signature = (x, /, axis=None))]
pub fn squeeze(x: &Object<'_>, axis: Option<&Object<'_>>) -> PyResult<Tensor> {
    rearranged(x, |own| {
        let mut dropped = axes::several(axis, own.shape().len())?;
        dropped.retain(|&it| axis.is_some() || own.shape()[it] == 1);
        dropped.sort_unstable();
        dropped
            .into_iter()
            .rev()
            .try_fold(own, Expression::squeeze)
            .or_raise()
    })
}

/// A view with these axes reversed, or all.
#[pyfunction]
#[pyo3(signature = (x, /, axis=None))]
fn flip(x: &Object<'_>, axis: Option<&Object<'_>>) -> PyResult<Tensor> {
    let (_, value) = Call::of_one(x)?;
    let mut flipped = axes::several(axis, value.shape().len())?.into_iter();
    value
        .view(x.py(), |layout| {
            flipped
                .try_fold(layout.clone(), |it, axis| it.flip(axis))
                .or_raise()
        })
        .map(Tensor::new)
}

/// The real parts, as a view.
#[pyfunction]
#[pyo3(signature = (x, /))]
pub fn real(x: &Object<'_>) -> PyResult<Tensor> {
    rearranged(x, |own| {
        if own.dtype().is_complex() {
            own.side(Side::Real).or_raise()
        } else {
            Ok(own)
        }
    })
}

/// The imaginary parts, as a view; zeros for real numbers.
#[pyfunction]
#[pyo3(signature = (x, /))]
pub fn imag(x: &Object<'_>) -> PyResult<Tensor> {
    let (call, value) = Call::of_one(x)?;
    if value.dtype().is_complex() {
        return rearranged(x, |own| own.side(Side::Imag).or_raise());
    }
    let zeros =
        Expression::scalar(value.dtype(), 0.into()).and_then(|it| it.broadcast_to(value.shape()));
    call.finish(x.py(), zeros.or_raise()?)?.fixed()
}

/// The same elements in `shape`, of which one size may be -1. It is a view if it can be, unless `copy` says otherwise.
#[pyfunction]
#[pyo3(signature = (x, /, shape, *, copy=None))]
pub fn reshape(x: &Object<'_>, shape: &Object<'_>, copy: Option<bool>) -> PyResult<Tensor> {
    let (py, (call, mut value), sizes) = (x.py(), Call::of_one(x)?, axes::integers(shape)?);
    let len: usize = value.shape().iter().product();
    let known = sizes
        .iter()
        .filter(|&&it| it != -1)
        .try_fold(1_usize, |all, &it| all.checked_mul(it.try_into().ok()?));
    let free = match (sizes.iter().filter(|&&it| it == -1).count(), known) {
        (0, Some(known)) if known == len => 0,
        (1, Some(known @ 1..)) if len.is_multiple_of(known) => len / known,
        _ => return value_error(format!("shape {:?} cannot become {sizes:?}", value.shape())),
    };
    let shape = Vec::from_iter(sizes.iter().map(|&it| it.try_into().unwrap_or(free)));
    let is_view = |array: &crosskern_ops::Array| array.layout().reshape(&shape).is_ok();
    match (value.expression.array().map(is_view), copy) {
        (Some(false), Some(false)) => {
            return value_error("these strides have no view in that shape; it needs a copy");
        }
        (Some(false), _) | (Some(true), Some(true)) => {
            value = Value::stored(value.device, call.evaluate(py, &value.expression)?)
        }
        _ => {}
    }
    value
        .view(py, |layout: &Layout| layout.reshape(&shape).or_raise())
        .map(Tensor::new)
}

/// A view whose axis `i` is axis `axes[i]`; by default they are reversed. One of a NumPy array is a NumPy array.
#[pyfunction]
#[pyo3(signature = (a, axes=None))]
fn transpose<'py>(a: &Object<'py>, axes: Option<&Object<'py>>) -> PyResult<Bound<'py, PyAny>> {
    match crate::interchange::numpy::is_array(a)? {
        true => a.call_method1("transpose", (axes,)),
        false => Ok(Bound::new(a.py(), permuted(a, axes)?)?.into_any()),
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module: permute_dims, matrix_transpose, broadcast_to, expand_dims, squeeze, flip, real, imag, reshape, transpose)
}
