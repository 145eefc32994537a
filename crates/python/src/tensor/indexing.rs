//! NumPy's basic indexing.

use crosskern_ops::{Expression, Layout};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyInt, PySlice, PyTuple};

use super::{Tensor, Value};
use crate::dtype::Kind;
use crate::errors::{OrRaise, class_of};
use crate::interchange::{is_array, numpy};
use crate::operands::Call;

enum Item<'py> {
    Index(isize),
    Slice(Bound<'py, PySlice>),
    NewAxis,
    Ellipsis,
}

fn index_error<T>(message: String) -> PyResult<T> {
    Err(PyIndexError::new_err(message))
}

fn item<'py>(object: Bound<'py, PyAny>) -> PyResult<Item<'py>> {
    if object.is_none() {
        return Ok(Item::NewAxis);
    } else if object.is(object.py().Ellipsis()) {
        return Ok(Item::Ellipsis);
    } else if let Ok(slice) = object.cast::<PySlice>() {
        return Ok(Item::Slice(slice.clone()));
    }
    let has_axes = is_array(&object) && object.getattr("ndim")?.is_truthy()?;
    let is_advanced = object.is_instance_of::<PyBool>() || has_axes;
    match (!is_advanced)
        .then(|| object.extract::<isize>().ok())
        .flatten()
    {
        Some(index) => Ok(Item::Index(index)),
        None => index_error(format!(
            "an index is an integer within its axis, a slice, `...` or None, not this {}; for arrays of indices use `take`, and for masks `where`",
            class_of(&object)
        )),
    }
}

/// As in NumPy, a single element is a copy, so that `x[0], x[1] = x[1], x[0]` swaps.
pub fn read(value: &Value, key: &Bound<'_, PyAny>) -> PyResult<Value> {
    let (py, view) = (key.py(), select(value, key)?);
    match view.shape().is_empty() && !items(key)?.iter().any(|it| matches!(it, Item::Ellipsis)) {
        true => Ok(Value::stored(
            view.device,
            Call::on(view.device).evaluate(py, &view.expression)?,
        )),
        false => Ok(view),
    }
}

fn items<'py>(key: &Bound<'py, PyAny>) -> PyResult<Vec<Item<'py>>> {
    match key.cast::<PyTuple>() {
        Ok(tuple) => tuple.iter().map(item).collect(),
        Err(_) => Ok(vec![item(key.clone())?]),
    }
}

fn select(value: &Value, key: &Bound<'_, PyAny>) -> PyResult<Value> {
    let items = items(key)?;
    let (rank, count) = (value.shape().len(), |is_it: fn(&&Item<'_>) -> bool| {
        items.iter().filter(is_it).count()
    });
    let named = count(|it| matches!(it, Item::Index(_) | Item::Slice(_)));
    if named > rank {
        return index_error(format!(
            "{named} indices are too many for shape {:?}",
            value.shape()
        ));
    } else if count(|it| matches!(it, Item::Ellipsis)) > 1 {
        return index_error("an index has at most one `...`".into());
    }
    // The axes that are left, each as the original one with its first index, its step and its size.
    let (mut axis, mut kept, mut firsts) = (0, Vec::new(), vec![0; rank]);
    let whole = |axis: usize| Some((axis, 1, value.shape()[axis]));
    for item in &items {
        match *item {
            Item::NewAxis => kept.push(None),
            Item::Ellipsis => kept.extend((axis..axis + rank - named).map(whole)),
            Item::Index(index) => {
                let size = value.shape()[axis] as isize;
                if !(-size..size).contains(&index) {
                    return index_error(format!(
                        "index {index} is out of bounds for axis {axis} with size {size}"
                    ));
                }
                firsts[axis] = index.rem_euclid(size);
            }
            Item::Slice(ref slice) => {
                let range = slice.indices(value.shape()[axis] as isize)?;
                firsts[axis] = if range.slicelength > 0 {
                    range.start
                } else {
                    0
                };
                kept.push(Some((
                    axis,
                    if range.slicelength > 1 { range.step } else { 1 },
                    range.slicelength,
                )));
            }
        }
        axis += match item {
            Item::NewAxis => 0,
            Item::Ellipsis => rank - named,
            _ => 1,
        };
    }
    kept.extend((axis..rank).map(whole));
    // New axes alone keep a formula whole.
    if value.expression.array().is_none()
        && kept
            .iter()
            .flatten()
            .copied()
            .map(Some)
            .eq((0..rank).map(whole))
    {
        let mut added = (0..kept.len()).filter(|&at| kept[at].is_none());
        return Ok(Value::new(
            value.device,
            added
                .try_fold(value.expression.clone(), Expression::unsqueeze)
                .or_raise()?,
        ));
    }
    value.view(key.py(), |layout| {
        let of = |it: &Option<_>| {
            it.map_or((1, 0), |(axis, step, size): (usize, isize, usize)| {
                (size, step * layout.strides()[axis])
            })
        };
        let (shape, strides): (Vec<_>, Vec<_>) = kept.iter().map(of).unzip();
        let moved = firsts
            .iter()
            .zip(layout.strides())
            .map(|(first, stride)| first * stride);
        let moved = if shape.contains(&0) { 0 } else { moved.sum() };
        Layout::strided(&shape, &strides, layout.offset().wrapping_add_signed(moved)).or_raise()
    })
}

pub fn assign(value: &Value, key: &Bound<'_, PyAny>, source: &Bound<'_, PyAny>) -> PyResult<()> {
    value.target()?;
    let (py, view) = (key.py(), select(value, key)?);
    let target = view.target()?;
    // `x[key] += y` ends by assigning the view to itself.
    let given = source
        .cast::<Tensor>()
        .ok()
        .and_then(|it| it.get().0.expression.array());
    if given.is_some_and(|it| it.is(target)) {
        return Ok(());
    }
    // NumPy refuses the numbers that an integer type does not hold.
    let source = match !is_array(source) && Kind::of(target.dtype()) == Kind::Integer {
        true if !source.is_instance_of::<PyInt>() => {
            &numpy::convert(source, Some(target.dtype().numpy_name()))?
        }
        _ => source,
    };
    let (call, operands) = Call::gather(py, [source], Some(value.device))?;
    call.assign(py, operands[0].typed(target.dtype())?, target)
}
