//! Views, and the functions that pick and join elements.

use crosskern::raw;
use crosskern_ops::{Expression, Function, Layout, Side};
use pyo3::prelude::*;

use super::{Tensor, Value, axes};
use crate::errors::{OrRaise, type_error, value_error};
use crate::operands::{Call, common_type};

type Object<'a, 'py> = &'a Bound<'py, PyAny>;

/// A view of a tensor, and a formula of a formula.
fn rearranged(
    x: Object<'_, '_>,
    derive: impl FnOnce(Expression) -> PyResult<Expression>,
) -> PyResult<Tensor> {
    let (call, value) = Call::of_one(x)?;
    let derived = derive(value.expression)?;
    match derived.array() {
        Some(_) => Ok(Tensor::new(call.value(derived).fixed_if(value.is_fixed))),
        None => call.finish(x.py(), derived),
    }
}

pub fn permuted(x: Object<'_, '_>, order: Option<Object<'_, '_>>) -> PyResult<Tensor> {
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
fn permute_dims(x: Object<'_, '_>, axes: Object<'_, '_>) -> PyResult<Tensor> {
    permuted(x, Some(axes))
}

/// A view with the last two axes swapped.
#[pyfunction]
#[pyo3(signature = (x, /))]
pub fn matrix_transpose(x: Object<'_, '_>) -> PyResult<Tensor> {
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
fn broadcast_to(x: Object<'_, '_>, shape: Object<'_, '_>) -> PyResult<Tensor> {
    rearranged(x, |own| own.broadcast_to(&axes::shape(shape)?).or_raise())?.fixed()
}

/// A view with a new axis of size 1.
#[pyfunction]
#[pyo3(signature = (x, /, axis=0))]
fn expand_dims(x: Object<'_, '_>, axis: isize) -> PyResult<Tensor> {
    rearranged(x, |own| {
        axes::one(x.py(), axis, own.shape().len() + 1)
            .and_then(|axis| own.unsqueeze(axis).or_raise())
    })
}

/// A view without these axes of size 1, or without all of them.
#[pyfunction]
#[pyo3(signature = (x, /, axis=None))]
pub fn squeeze(x: Object<'_, '_>, axis: Option<Object<'_, '_>>) -> PyResult<Tensor> {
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
fn flip(x: Object<'_, '_>, axis: Option<Object<'_, '_>>) -> PyResult<Tensor> {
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
pub fn real(x: Object<'_, '_>) -> PyResult<Tensor> {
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
pub fn imag(x: Object<'_, '_>) -> PyResult<Tensor> {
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
pub fn reshape(x: Object<'_, '_>, shape: Object<'_, '_>, copy: Option<bool>) -> PyResult<Tensor> {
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

/// Applies `take` to `x` and `indices`, of which negative ones count from the end.
fn picked(
    [x, indices]: [Object<'_, '_>; 2],
    axis: isize,
    take: fn(Expression, usize, Expression) -> crosskern::Result<Expression>,
) -> PyResult<Tensor> {
    let (call, operands) = Call::gather(x.py(), [x, indices], None)?;
    let (table, own) = (operands[0].typed(operands[0].dtype())?, operands[1].dtype());
    let (axis, mut indices) = (
        axes::one(x.py(), axis, table.shape().len())?,
        operands[1].typed(own)?,
    );
    if own.range().is_none() || own == crosskern::DType::Bool {
        return type_error(format!("indices are integers, not {}", own.numpy_name()));
    }
    if own.range().is_some_and(|it| *it.start() < 0) {
        let wrapped = || {
            let size = table.shape()[axis] as i64;
            let beside = |function, number: i64| {
                Expression::apply(
                    function,
                    [indices.clone(), Expression::scalar(own, number.into())?],
                )
            };
            // One that is out of range stays as it is, for the error's sake.
            let is_from_end = [
                beside(Function::Less, 0)?,
                beside(Function::GreaterOrEqual, -size)?,
            ];
            Expression::select(
                Expression::apply(Function::And, is_from_end)?,
                beside(Function::Add, size)?,
                indices.clone(),
            )
        };
        indices = wrapped().or_raise()?;
    }
    call.finish(x.py(), take(table, axis, indices).or_raise()?)
}

/// The elements at `indices` along `axis`, which only a vector may leave out. It waits for the device to check them.
#[pyfunction]
#[pyo3(signature = (x, indices, /, axis=None))]
fn take(x: Object<'_, '_>, indices: Object<'_, '_>, axis: Option<isize>) -> PyResult<Tensor> {
    let of_vector = |table: Expression, axis, indices| match table.shape().len() {
        1 => table.take(axis, indices),
        rank => Err(crosskern::Error::Invalid {
            operation: "take",
            problem: format!("a tensor of {rank} axes needs `axis`"),
        }),
    };
    picked(
        [x, indices],
        axis.unwrap_or(0),
        if axis.is_some() {
            Expression::take
        } else {
            of_vector
        },
    )
}

/// The same where `indices` has as many axes as `x`, and its other axes line up with those.
#[pyfunction]
#[pyo3(signature = (x, indices, /, axis=-1))]
fn take_along_axis(x: Object<'_, '_>, indices: Object<'_, '_>, axis: isize) -> PyResult<Tensor> {
    picked([x, indices], axis, Expression::take_along_axis)
}

fn joined(arrays: Object<'_, '_>, axis: isize, is_new: bool) -> PyResult<Tensor> {
    let (py, objects) = (
        arrays.py(),
        arrays.try_iter()?.collect::<PyResult<Vec<_>>>()?,
    );
    let (call, operands) = Call::gather(py, &objects, None)?;
    let Some(first) = operands.first() else {
        return value_error("there is no array to join");
    };
    let (axis, dtype) = (
        axes::one(py, axis, first.shape().len() + usize::from(is_new))?,
        common_type(&operands),
    );
    let parts: Vec<_> = operands
        .iter()
        .map(|it| call.value(it.typed(dtype)?).array(py))
        .collect::<PyResult<_>>()?;
    let whole = call.run(py, |device| {
        with_type!(dtype, T => {
            let parts = parts.into_iter().map(|it| crosskern::Tensor::<T>::try_from(raw::tensor(device, it)));
            let parts: Vec<_> = parts.collect::<Result<_, _>>()?;
            let join = if is_new { crosskern::stack } else { crosskern::concat };
            join(&Vec::from_iter(&parts), axis).map(raw::array)
        })
    })?;
    Ok(call.tensor(whole))
}

/// Joins arrays along an axis that they have.
#[pyfunction]
#[pyo3(signature = (arrays, /, axis=0))]
fn concat(arrays: Object<'_, '_>, axis: isize) -> PyResult<Tensor> {
    joined(arrays, axis, false)
}

/// Joins arrays of one shape along a new axis.
#[pyfunction]
#[pyo3(signature = (arrays, /, axis=0))]
fn stack(arrays: Object<'_, '_>, axis: isize) -> PyResult<Tensor> {
    joined(arrays, axis, true)
}

/// A view whose axis `i` is axis `axes[i]`; by default they are reversed. One of a NumPy array is a NumPy array.
#[pyfunction]
#[pyo3(signature = (a, axes=None))]
fn transpose<'py>(
    a: Object<'_, 'py>,
    axes: Option<Object<'_, 'py>>,
) -> PyResult<Bound<'py, PyAny>> {
    match crate::interchange::numpy::is_array(a)? {
        true => a.call_method1("transpose", (axes,)),
        false => Ok(Bound::new(a.py(), permuted(a, axes)?)?.into_any()),
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module: permute_dims, matrix_transpose, broadcast_to, expand_dims, squeeze, flip, real, imag, reshape, take,
        take_along_axis, concat, stack, transpose)
}
