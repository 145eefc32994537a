//! The search for an order, for other libraries.

use crosskern::DType;
use crosskern_einsum::{Name, Spec};
use crosskern_ops::{Demands, refusal};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::plan::goal;
use crate::Object;
use crate::opened::Opened;
use crate::waiting::{interruptible, is_wanted};

/// Finds an order for a network whose labels are any hashable objects. It gives the path in opt_einsum's form, and the
/// labels that must be sliced for no intermediate to have more than `largest_tensor` elements.
#[pyfunction]
#[pyo3(signature = (inputs, output, size_dict, *, largest_tensor=None, search_time=None, minimize="cost", device=None))]
pub fn find_order<'py>(
    inputs: &Object<'py>,
    output: &Object<'py>,
    size_dict: &Object<'py>,
    largest_tensor: Option<u64>,
    search_time: Option<f64>,
    minimize: &str,
    device: Option<&Object<'py>>,
) -> PyResult<(Vec<Bound<'py, PyTuple>>, Vec<Object<'py>>)> {
    let py = inputs.py();
    let (numbers, mut sizes) = (PyDict::new(py), Vec::new());
    // Numbers go by the order of `size_dict`. A term may be a set, whose order differs from run to run.
    for label in size_dict.try_iter()? {
        let label = label?;
        numbers.set_item(&label, sizes.len())?;
        sizes.push(size_dict.get_item(label)?.extract::<usize>()?);
    }
    let term = |term: &Object<'py>| {
        let mut own: Vec<u32> = term
            .try_iter()?
            .map(|it| numbers.as_any().get_item(it?)?.extract())
            .collect::<PyResult<_>>()?;
        own.sort_unstable();
        PyResult::Ok(own)
    };
    let (inputs, output) = (
        inputs
            .try_iter()?
            .map(|it| term(&it?))
            .collect::<PyResult<Vec<_>>>()?,
        term(output)?,
    );
    let (info, (search_time, minimizes_time)) = (
        Opened::parse_or_cpu(py, device)?.get()?.info(),
        goal(search_time, minimize)?,
    );
    let path = interruptible(py, move || {
        let shapes = Vec::from_iter(
            inputs
                .iter()
                .map(|term| Vec::from_iter(term.iter().map(|&it| sizes[it as usize]))),
        );
        let network = Spec::from_labels(&inputs, Some(&output))
            .and_then(|it| it.bind(&shapes))
            .map_err(refusal)?;
        let demands = Demands {
            largest: largest_tensor,
            search_time,
            minimizes_time,
            watch: Some(&|_| is_wanted()),
            ..Demands::default()
        };
        Ok(network.path(&demands.order(info, &network, DType::F32)?))
    })?;
    let label = |name: &Name| numbers.keys().get_item(name.spelling().parse()?);
    let steps = path.steps.iter().map(|step| PyTuple::new(py, step));
    Ok((
        steps.collect::<PyResult<_>>()?,
        path.sliced
            .iter()
            .map(|it| label(&it.0))
            .collect::<PyResult<_>>()?,
    ))
}
