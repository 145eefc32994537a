//! `einsum` with NumPy's arguments, and the products that are cases of it.

mod contraction;
mod host;
mod labels;
mod order;
mod plan;
mod share;
mod typed;

use crosskern::EinsumOrder;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyString, PyTuple};

use crate::dtype;
use crate::errors::{class_of, type_error, value_error};
use crate::interchange::is_array;
use crate::opened::Opened;
use crate::{Object, Optional};
use contraction::Request;
use labels::Labels;

/// The steps that `optimize` gives, if it is no mere wish for a good order.
fn path_of(optimize: Optional<'_, '_>) -> PyResult<Option<EinsumOrder>> {
    let Some(optimize) =
        optimize.filter(|it| !it.is_instance_of::<PyBool>() && !it.is_instance_of::<PyString>())
    else {
        return Ok(None);
    };
    let refusal = || {
        type_error(format!(
            "optimize is a bool, a name or a path such as [(0, 1), (0, 1)], not this {}",
            class_of(optimize)
        ))
    };
    let mut steps: Vec<Bound<'_, PyAny>> = optimize.extract().or_else(|_| refusal())?;
    match steps.first().and_then(|it| it.extract::<&str>().ok()) {
        Some("einsum_path") => drop(steps.remove(0)),
        Some(_) => return type_error("optimize takes no limit on memory here; an EinsumPlan does"),
        None => {}
    }
    let steps = steps.iter().map(|it| {
        it.extract::<Vec<usize>>()
            .or_else(|_| refusal().map(|_: Vec<_>| Vec::new()))
    });
    Ok(Some(EinsumOrder::new(steps.collect::<PyResult<Vec<_>>>()?)))
}

/// Einstein summation, with the arguments and the types of `numpy.einsum`.
///
/// NumPy's arrays give a NumPy array, and are computed on the CPU unless `device` names another. Any other operands give a
/// tensor on their device. The order of the steps is always optimised, unless `optimize` is a path. `precision` may be
/// `tf32` or `f32-split`, for tensor cores.
#[pyfunction]
#[pyo3(signature = (*operands, out=None, dtype=None, order=Some("K"), casting="safe", optimize=None, device=None, precision=None))]
#[expect(clippy::too_many_arguments, reason = "they are NumPy's")]
fn einsum<'py>(
    operands: &Bound<'py, PyTuple>,
    out: Optional<'_, 'py>,
    dtype: Optional<'_, 'py>,
    order: Option<&str>,
    casting: &str,
    optimize: Optional<'_, 'py>,
    device: Optional<'_, 'py>,
    precision: Option<&str>,
) -> PyResult<Bound<'py, PyAny>> {
    let (labels, arrays) = Labels::split(operands)?;
    if !["no", "equiv", "safe", "same_kind", "unsafe"].contains(&casting) {
        return value_error(format!(
            "casting is no, equiv, safe, same_kind or unsafe, not `{casting}`"
        ));
    }
    let request = Request {
        dtype,
        casting,
        order: host::Order::parse(order.unwrap_or("K"))?,
        path: path_of(optimize)?,
        is_lenient: optimize.map_or(Ok(false), |it| it.is_truthy())?,
        ..request(labels, out, device, precision)?
    };
    request.run(operands.py(), arrays)
}

fn request<'a, 'py>(
    labels: Labels<'py>,
    out: Optional<'a, 'py>,
    device: Optional<'_, 'py>,
    precision: Option<&str>,
) -> PyResult<Request<'a, 'py>> {
    if let Some(out) = out.filter(|it| !is_array(it)) {
        return type_error(format!("out must be an array, not {}", class_of(out)));
    }
    Ok(Request {
        labels,
        out,
        dtype: None,
        casting: "same_kind",
        order: host::Order::C,
        path: None,
        is_lenient: false,
        device: Opened::parse(device)?,
        precision: dtype::precision(precision)?,
    })
}

/// The matrix product, with NumPy's rules for shapes. Results and the further arguments are as for `einsum`.
#[pyfunction]
#[pyo3(signature = (x1, x2, /, out=None, *, device=None, precision=None))]
pub fn matmul<'py>(
    x1: &Object<'py>,
    x2: &Object<'py>,
    out: Optional<'_, 'py>,
    device: Optional<'_, 'py>,
    precision: Option<&str>,
) -> PyResult<Bound<'py, PyAny>> {
    request(Labels::Matmul, out, device, precision)?.run(x1.py(), vec![x1.clone(), x2.clone()])
}

/// Sums the products over the last `axes` of `a` and the first of `b`, by default 2, or over a pair of lists of axes.
#[pyfunction]
#[pyo3(signature = (a, b, axes=None, *, device=None, precision=None))]
fn tensordot<'py>(
    a: &Object<'py>,
    b: &Object<'py>,
    axes: Optional<'_, 'py>,
    device: Optional<'_, 'py>,
    precision: Option<&str>,
) -> PyResult<Bound<'py, PyAny>> {
    request(Labels::Tensordot(axes.cloned()), None, device, precision)?
        .run(a.py(), vec![a.clone(), b.clone()])
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<plan::EinsumPlan>()?;
    module.add_class::<share::Share>()?;
    add_functions!(module: einsum, matmul, tensordot, order::find_order, share::combine)
}
