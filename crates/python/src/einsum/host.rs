//! What only NumPy's arrays have: more integer types, and a choice of the result's order in memory.

use crosskern_einsum::Network;
use crosskern_ops::Array;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyTuple};

use crate::Object;
use crate::errors::{type_error, value_error};
use crate::interchange::numpy;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    C,
    Fortran,
    /// Fortran's if all operands have it.
    Any,
    /// As near to the operands' as it can be.
    Kept,
}

impl Order {
    pub fn parse(text: &str) -> PyResult<Self> {
        match text {
            "C" | "c" => Ok(Self::C),
            "F" | "f" => Ok(Self::Fortran),
            "A" | "a" => Ok(Self::Any),
            "K" | "k" => Ok(Self::Kept),
            _ => value_error(format!("order is C, F, A or K, not `{text}`")),
        }
    }

    /// The output's axes from the outermost in memory to the innermost.
    pub fn axes(self, network: &Network, operands: &[Array]) -> Vec<usize> {
        let (output, mut axes) = (network.output(), Vec::from_iter(0..network.output().len()));
        let is_fortran = |array: &Array| {
            let reversed = Vec::from_iter((0..array.shape().len()).rev());
            array
                .layout()
                .permute(&reversed)
                .is_ok_and(|it| it.is_contiguous())
        };
        match self {
            Self::Fortran => axes.reverse(),
            Self::Any if operands.iter().all(is_fortran) => axes.reverse(),
            Self::Kept if !operands.iter().all(Array::is_contiguous) => {
                let stride = |at: usize, axis: usize| {
                    let position = network
                        .labels(at)
                        .iter()
                        .position(|&it| it == output[axis])?;
                    let layout = operands[at].layout();
                    Some(layout.strides()[position].unsigned_abs())
                        .filter(|&it| it > 0 && layout.shape()[position] > 1)
                };
                // An axis moves inside another if all operands that have both agree. It passes those that none relates it to.
                for from in (0..axes.len()).rev() {
                    let mut to = from;
                    for other in from + 1..axes.len() {
                        let pairs = (0..operands.len())
                            .filter_map(|at| stride(at, axes[from]).zip(stride(at, axes[other])));
                        match pairs
                            .map(|(own, theirs)| own < theirs)
                            .reduce(|a, b| a && b)
                        {
                            Some(true) => to = other,
                            Some(false) => break,
                            None => {}
                        }
                    }
                    axes[from..=to].rotate_left(1);
                }
            }
            _ => {}
        }
        axes
    }
}

pub fn can_cast(from: &Object<'_>, to: &Object<'_>, casting: &str) -> PyResult<bool> {
    Ok(from.is(to)
        || numpy::module(from.py())?
            .call_method1("can_cast", (from, to, casting))?
            .is_truthy()?)
}

fn refuse_cast<T>(from: &Object<'_>, to: &Object<'_>, casting: &str) -> PyResult<T> {
    type_error(format!(
        "cannot cast {from} to {to} under the rule `{casting}`"
    ))
}

/// Makes `operands` arrays of one type that tensors have. If that is not the result's type, this gives the latter.
///
/// Integers wrap around, so the low bits of a wider signed type's result are those of any narrower or unsigned one.
pub fn convert<'py>(
    operands: &mut [Object<'py>],
    dtype: Option<&Object<'py>>,
    out: Option<&Object<'py>>,
    casting: &str,
) -> PyResult<Option<Object<'py>>> {
    let py = operands[0].py();
    let (module, mut types) = (numpy::module(py)?, Vec::new());
    for operand in operands.iter_mut() {
        if !numpy::is_array(operand)? {
            *operand = numpy::convert(operand, None)?;
        }
        types.push(operand.getattr(intern!(py, "dtype"))?);
    }
    let mut distinct = types.clone();
    distinct.extend(out.map(|it| it.getattr(intern!(py, "dtype"))).transpose()?);
    distinct.dedup_by(|a, b| a.is(&*b));
    let result = match (dtype, &distinct[..]) {
        (Some(dtype), _) => module.call_method1("dtype", (dtype,))?,
        (None, [only]) => only.clone(),
        (None, _) => module.call_method1("result_type", PyTuple::new(py, distinct)?)?,
    };
    let kind: char = result.getattr(intern!(py, "kind"))?.extract()?;
    let carrier = match (
        kind,
        result
            .getattr(intern!(py, "itemsize"))?
            .extract::<usize>()?,
    ) {
        ('i', 1 | 2) | ('u', 2 | 4) => Some("int32"),
        ('u', 8) => Some("int64"),
        _ => None,
    };
    for (operand, own) in operands.iter_mut().zip(types) {
        if !can_cast(&own, &result, casting)? {
            return refuse_cast(&own, &result, casting);
        } else if !own.is(&result) {
            *operand = operand.call_method1("astype", (&result,))?;
        }
        if let Some(carrier) = carrier {
            *operand = operand.call_method1("astype", (carrier,))?;
        }
    }
    Ok(carrier.map(|_| result))
}

/// Writes `result` to `out`. With `optimize`, NumPy casts it whatever the rule; we do if that keeps its kind or its values.
pub fn store(
    result: &Object<'_>,
    out: &Object<'_>,
    casting: &str,
    is_lenient: bool,
) -> PyResult<()> {
    let (py, [from, to]) = (out.py(), [result.getattr("dtype")?, out.getattr("dtype")?]);
    let module = numpy::module(py)?;
    let is_kept = || {
        module
            .call_method1(
                "array_equal",
                (result.call_method1("astype", (&to,))?, result),
            )?
            .is_truthy()
    };
    if !(can_cast(&from, &to, casting)?
        || is_lenient && (can_cast(&from, &to, "same_kind")? || is_kept()?))
    {
        return refuse_cast(&from, &to, casting);
    }
    module
        .call_method(
            "copyto",
            (out, result),
            Some(&[("casting", "unsafe")].into_py_dict(py)?),
        )
        .map(drop)
}
