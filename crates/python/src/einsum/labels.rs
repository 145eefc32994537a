//! The ways in which a call says what to contract.

use crosskern::Subscripts;
use crosskern_ops::matmul_shape;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyBool, PyBytes, PyString, PyTuple};

use crate::errors::{OrRaise, class_of, type_error, value_error};
use crate::tensor::axes;

/// What NumPy's integer labels stand for. They keep its order, on which an implicit output depends.
const LETTERS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

pub enum Labels<'py> {
    Text(PyBackedStr),
    Matmul,
    Tensordot(Option<Bound<'py, PyAny>>),
}

/// The same once the shapes are known.
pub enum Spec {
    Text(PyBackedStr),
    Lists([Vec<u32>; 2], Vec<u32>),
}

impl Spec {
    pub fn subscripts(&self) -> Subscripts<'_> {
        match self {
            Self::Text(text) => Subscripts::from(text),
            Self::Lists(inputs, output) => Subscripts::labels(inputs, output),
        }
    }
}

/// A list of integers and perhaps `...`, as letters.
fn term(list: &Bound<'_, PyAny>) -> PyResult<String> {
    let items = list.try_iter().or_else(|_| {
        type_error(format!(
            "the subscripts are a string, or a list after each operand, not {}",
            class_of(list)
        ))
    })?;
    let spell = |item: PyResult<Bound<'_, PyAny>>| match item? {
        item if item.is(list.py().Ellipsis()) => Ok("...".into()),
        item if item.is_instance_of::<PyBool>() => {
            type_error("a label is an integer or `...`, not a bool")
        }
        item => match usize::try_from(item.extract::<i64>()?)
            .ok()
            .and_then(|it| LETTERS.get(it))
        {
            Some(&letter) => Ok(char::from(letter).to_string()),
            None => value_error(format!(
                "the label {item} is not from 0 to 51; a string may have any number of labels"
            )),
        },
    };
    items.map(spell).collect()
}

impl<'py> Labels<'py> {
    /// The labels and the operands of either form of `einsum`'s arguments.
    pub fn split(arguments: &Bound<'py, PyTuple>) -> PyResult<(Self, Vec<Bound<'py, PyAny>>)> {
        let (py, mut all) = (arguments.py(), Vec::from_iter(arguments));
        if all.len() < 2 {
            return value_error("einsum needs subscripts and at least one operand");
        }
        if all[0].is_instance_of::<PyBytes>() {
            all[0] = all[0].call_method0("decode")?;
        }
        if all[0].is_instance_of::<PyString>() {
            return Ok((Self::Text(all.remove(0).extract()?), all));
        }
        let (pairs, output) = all.as_chunks::<2>();
        let mut text = pairs
            .iter()
            .map(|[_, list]| term(list))
            .collect::<PyResult<Vec<_>>>()?
            .join(",");
        if let [output] = output {
            text = format!("{text}->{}", term(output)?);
        }
        Ok((
            Self::Text(PyString::new(py, &text).extract()?),
            pairs.iter().map(|it| it[0].clone()).collect(),
        ))
    }

    pub fn bind(self, shapes: &[&[usize]]) -> PyResult<Spec> {
        match self {
            Self::Text(text) => Ok(Spec::Text(text)),
            Self::Matmul => matmul(shapes[0], shapes[1]),
            Self::Tensordot(axes) => tensordot([shapes[0], shapes[1]], axes.as_ref()),
        }
    }
}

fn matmul(a: &[usize], b: &[usize]) -> PyResult<Spec> {
    const ROW: u32 = 0;
    const TERM: u32 = 1;
    const COLUMN: u32 = 2;
    matmul_shape(a, b).or_raise()?;
    let batch = |rank: usize| (COLUMN + 1..=rank as u32).rev();
    let (row, column) = (
        (a.len() > 1).then_some(ROW),
        (b.len() > 1).then_some(COLUMN),
    );
    Ok(Spec::Lists(
        [
            batch(a.len()).chain(row).chain([TERM]).collect(),
            batch(b.len()).chain([TERM]).chain(column).collect(),
        ],
        batch(a.len().max(b.len()))
            .chain(row)
            .chain(column)
            .collect(),
    ))
}

fn tensordot([a, b]: [&[usize]; 2], given: Option<&Bound<'_, PyAny>>) -> PyResult<Spec> {
    let [of_a, of_b] = match given.map_or(Ok(2), |it| it.extract::<isize>().map_err(|_| it)) {
        Ok(count) => match usize::try_from(count)
            .ok()
            .filter(|&it| it <= a.len().min(b.len()))
        {
            Some(count) => [
                Vec::from_iter(a.len() - count..a.len()),
                Vec::from_iter(0..count),
            ],
            None => {
                return value_error(format!(
                    "tensordot: shapes {a:?} and {b:?} have no {count} axes to sum over"
                ));
            }
        },
        Err(pair) => {
            let [of_a, of_b]: [Bound<'_, PyAny>; 2] = pair.extract()?;
            [
                axes::several(Some(&of_a), a.len())?,
                axes::several(Some(&of_b), b.len())?,
            ]
        }
    };
    if !of_a
        .iter()
        .map(|&it| a[it])
        .eq(of_b.iter().map(|&it| b[it]))
    {
        return value_error(format!(
            "tensordot: axes {of_a:?} of shape {a:?} do not fit axes {of_b:?} of shape {b:?}"
        ));
    }
    let second = (0..b.len()).map(|axis| {
        of_b.iter()
            .position(|&it| it == axis)
            .map_or(a.len() + axis, |nth| of_a[nth]) as u32
    });
    let inputs = [Vec::from_iter(0..a.len() as u32), second.collect()];
    let output = inputs
        .concat()
        .into_iter()
        .filter(|&it| !of_a.contains(&(it as usize)))
        .collect();
    Ok(Spec::Lists(inputs, output))
}
