//! Calls a Python function so that its operations on tensors build one expression.

use std::cell::Cell;
use std::num::NonZero;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyTuple};

use crate::interchange::{self, numpy};
use crate::operands::{Call, Operand};
use crate::tensor::Tensor;

/// A stretch of a fused call in which no tensor is written. A formula reads its tensors only when it is evaluated, so it
/// is of use only in its own turn.
pub type Turn = Option<NonZero<u64>>;

thread_local! {
    static TURN: Cell<Turn> = const { Cell::new(None) };
}

pub fn turn() -> Turn {
    TURN.get()
}

pub fn is_on() -> bool {
    turn().is_some()
}

fn next_turn() {
    static TURNS: AtomicU64 = AtomicU64::new(1);
    TURN.set(NonZero::new(TURNS.fetch_add(1, Relaxed)));
}

/// Comes before any write to a tensor that exists.
pub fn note_write() {
    if is_on() {
        next_turn();
    }
}

/// Ends the fused call, however that ends.
struct Fusing;

impl Drop for Fusing {
    fn drop(&mut self) {
        TURN.set(None);
    }
}

/// Calls `function`, and evaluates the tensors that it returns.
#[pyfunction(name = "_call_fused")]
pub fn call_fused<'py>(
    function: &Bound<'py, PyAny>,
    args: &Bound<'py, PyTuple>,
    keywords: &Bound<'py, PyDict>,
) -> PyResult<Bound<'py, PyAny>> {
    let py = function.py();
    if is_on() {
        return function.call(args, Some(keywords));
    }
    let mut all = Vec::from_iter(args.iter().chain(keywords.values()));
    let places = Vec::from_iter((0..all.len()).filter(|&at| interchange::is_array(&all[at])));
    let as_numpy = !places.is_empty() && numpy::are_all_its(places.iter().map(|&at| &all[at]))?;
    let (call, operands) = Call::gather(py, places.iter().map(|&at| &all[at]), None)?;
    for (at, operand) in places.iter().zip(operands) {
        if let Operand::Value(value) = operand
            && !all[*at].is_instance_of::<Tensor>()
        {
            all[*at] = Bound::new(py, Tensor::new(value))?.into_any();
        }
    }
    let named = PyDict::new(py);
    (keywords.keys().iter().zip(all.split_off(args.len())))
        .try_for_each(|(key, value)| named.set_item(key, value))?;
    next_turn();
    let _fusing = Fusing;
    let result = function.call(PyTuple::new(py, all)?, Some(&named));
    let result = result.and_then(|it| evaluated(it, as_numpy));
    call.hand_back(py).and(result)
}

/// `result` with its tensors computed, also those in tuples, lists and dictionaries.
fn evaluated(result: Bound<'_, PyAny>, as_numpy: bool) -> PyResult<Bound<'_, PyAny>> {
    evaluated_within(result, as_numpy, 16)
}

fn evaluated_within(
    result: Bound<'_, PyAny>,
    as_numpy: bool,
    depth: usize,
) -> PyResult<Bound<'_, PyAny>> {
    let py = result.py();
    let inner = |it| evaluated_within(it, as_numpy, depth - 1);
    if let Ok(tensor) = result.cast::<Tensor>() {
        let value = tensor.get().value()?;
        return match (as_numpy, value.expression.array()) {
            (true, _) => numpy::copy_of(py, value),
            (_, Some(_)) => Ok(result),
            (_, None) => {
                Ok(Bound::new(py, Call::on(value.device).tensor(value.array(py)?))?.into_any())
            }
        };
    }
    if depth == 0 {
        return Ok(result);
    }
    if let Ok(dictionary) = result.cast_exact::<PyDict>() {
        let new = PyDict::new(py);
        dictionary
            .copy()?
            .iter()
            .try_for_each(|(key, it)| new.set_item(key, inner(it)?))?;
        return Ok(new.into_any());
    }
    if !result.is_instance_of::<PyTuple>() && !result.is_exact_instance_of::<PyList>() {
        return Ok(result);
    }
    let items = result
        .try_iter()?
        .map(|it| inner(it?))
        .collect::<PyResult<Vec<_>>>()?;
    // A named tuple is made from its items in another way.
    result
        .getattr_opt("_make")?
        .unwrap_or_else(|| result.get_type().into_any())
        .call1((items,))
}
