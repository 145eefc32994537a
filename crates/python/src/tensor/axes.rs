//! Reads axes and shapes as NumPy does.

use pyo3::prelude::*;

use crate::errors::value_error;
use crate::interchange::numpy;

/// One integer, or several.
pub fn integers(object: &Bound<'_, PyAny>) -> PyResult<Vec<isize>> {
    object
        .extract::<isize>()
        .map(|it| vec![it])
        .or_else(|error| match object.try_iter() {
            Ok(items) => items.map(|it| it?.extract()).collect(),
            Err(_) => Err(error),
        })
}

/// `axis` of `rank`, which counts from the end if it is negative.
pub fn one(py: Python<'_>, axis: isize, rank: usize) -> PyResult<usize> {
    if (-(rank as isize)..rank as isize).contains(&axis) {
        return Ok(axis.rem_euclid(rank as isize) as usize);
    }
    // It is both a ValueError and an IndexError.
    Err(PyErr::from_value(
        numpy::module(py)?
            .getattr("exceptions")?
            .call_method1("AxisError", (axis, rank))?,
    ))
}

/// Distinct axes. `None` stands for all.
pub fn several(axes: Option<&Bound<'_, PyAny>>, rank: usize) -> PyResult<Vec<usize>> {
    let Some(axes) = axes else {
        return Ok((0..rank).collect());
    };
    let mut all = Vec::new();
    for axis in integers(axes)? {
        match one(axes.py(), axis, rank)? {
            axis if all.contains(&axis) => {
                return value_error(format!("axis {axis} is named twice"));
            }
            axis => all.push(axis),
        }
    }
    Ok(all)
}

pub fn shape(object: &Bound<'_, PyAny>) -> PyResult<Vec<usize>> {
    let size = |size: isize| {
        size.try_into()
            .or_else(|_| value_error(format!("the size {size} is negative")))
    };
    integers(object)?.into_iter().map(size).collect()
}
