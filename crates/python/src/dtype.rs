//! Element types, and NumPy's rules for mixing them.

use crosskern::{DType, Precision};
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::errors::{type_error, value_error};
use crate::interchange::numpy;

/// The type of a tensor's elements. It equals its name and NumPy's type of that name.
#[pyclass(name = "DType", module = "crosskern", frozen)]
pub struct PyDType(pub DType);

#[pymethods]
impl PyDType {
    #[new]
    fn new(dtype: &Bound<'_, PyAny>) -> PyResult<Self> {
        parse(dtype).map(Self)
    }

    /// Its name in NumPy, such as `float32`.
    #[getter]
    fn name(&self) -> &'static str {
        self.0.numpy_name()
    }

    /// The bytes of one element.
    #[getter]
    fn itemsize(&self) -> usize {
        self.0.size()
    }

    /// NumPy's type, by which `numpy.dtype` takes this object.
    #[getter]
    fn dtype<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        numpy::dtype(py, self.0)
    }

    fn __eq__(&self, other: &Bound<'_, PyAny>) -> bool {
        parse(other).is_ok_and(|it| it == self.0)
    }

    fn __hash__(&self, py: Python<'_>) -> PyResult<isize> {
        PyString::new(py, self.name()).hash()
    }

    fn __str__(&self) -> &'static str {
        self.name()
    }

    fn __repr__(&self) -> String {
        format!("crosskern.{}", self.name())
    }

    fn __getnewargs__(&self) -> (&'static str,) {
        (self.name(),)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<PyDType>()?;
    DType::ALL
        .iter()
        .try_for_each(|&it| module.add(it.numpy_name(), PyDType(it)))
}

/// The type with this name of NumPy's. Our short ones, such as `u8` and `f16`, mean other types there.
pub fn named(name: &str) -> Option<DType> {
    DType::ALL
        .iter()
        .copied()
        .find(|it| it.numpy_name() == name)
}

/// One of our types or their names, or whatever `numpy.dtype` takes.
pub fn parse(dtype: &Bound<'_, PyAny>) -> PyResult<DType> {
    if let Ok(own) = dtype.cast::<PyDType>() {
        return Ok(own.get().0);
    }
    if let Some(known) = dtype.extract::<&str>().ok().and_then(named) {
        return Ok(known);
    }
    if dtype.is_none() {
        return type_error("None is no element type");
    }
    let name: String = numpy::module(dtype.py())?
        .call_method1("dtype", (dtype,))?
        .getattr("name")?
        .extract()?;
    named(&name).map_or_else(|| lacking(&name), Ok)
}

pub fn parse_optional(dtype: Option<&Bound<'_, PyAny>>) -> PyResult<Option<DType>> {
    dtype.map(parse).transpose()
}

/// The refusal of a type that tensors cannot hold.
pub fn lacking<T>(name: &str) -> PyResult<T> {
    let all = Vec::from_iter(DType::ALL.iter().map(|it| it.numpy_name())).join(", ");
    type_error(format!(
        "tensors cannot hold {name}; convert it to one of {all}"
    ))
}

pub fn precision(name: Option<&str>) -> PyResult<Precision> {
    match name {
        None | Some("full") => Ok(Precision::Full),
        Some("tf32") => Ok(Precision::Tf32),
        Some("f32-split" | "c32-split") => Ok(Precision::F32Split),
        Some("f64-split" | "c64-split") => Ok(Precision::F64Split),
        Some(other) => value_error(format!(
            "unknown precision `{other}`; valid ones are full, tf32, f32-split, c32-split, f64-split, c64-split"
        )),
    }
}

/// The kinds of numbers, each of which holds those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Bool,
    Integer,
    Float,
    Complex,
}

impl Kind {
    pub fn of(dtype: DType) -> Self {
        match dtype {
            DType::Bool => Self::Bool,
            _ if dtype.is_complex() => Self::Complex,
            _ if dtype.is_float() => Self::Float,
            _ => Self::Integer,
        }
    }

    /// The type of a Python number of this kind that stands alone.
    pub fn alone(self) -> DType {
        [DType::Bool, DType::I64, DType::F64, DType::C64][self as usize]
    }

    /// The type of such a number beside a tensor of `dtype`. It adds its kind, and no precision.
    pub fn beside(self, dtype: DType) -> DType {
        match Self::of(dtype) {
            own if own >= self => dtype,
            Self::Float => promote(dtype, DType::C32),
            _ => self.alone(),
        }
    }
}

/// The smallest type that holds both, as `numpy.promote_types` gives it.
pub fn promote(a: DType, b: DType) -> DType {
    if a == b {
        return a;
    }
    let kind = Kind::of(a).max(Kind::of(b));
    // NumPy has int16 for these.
    if matches!((a, b), (DType::I8, DType::U8) | (DType::U8, DType::I8)) {
        return DType::I32;
    }
    if kind <= Kind::Integer {
        return std::cmp::max_by_key(a, b, |it| (it.size(), *it != DType::Bool));
    }
    let real = match [a, b].map(|it| as_float(it.real())) {
        [_, own] if Kind::of(a) <= Kind::Integer && a.size() == 1 => own,
        [own, _] if Kind::of(b) <= Kind::Integer && b.size() == 1 => own,
        both if both.contains(&DType::F64) => DType::F64,
        _ => DType::F32,
    };
    real.complex()
        .filter(|_| kind == Kind::Complex)
        .unwrap_or(real)
}

/// The type in which a function such as `sqrt` takes `dtype`.
pub fn as_float(dtype: DType) -> DType {
    match dtype {
        DType::Bool | DType::I8 | DType::U8 => DType::F16,
        DType::I32 | DType::I64 => DType::F64,
        _ => dtype,
    }
}

/// Refuses a conversion that NumPy's rule `casting` does not allow.
pub fn check_cast(from: DType, to: DType, casting: &str) -> PyResult<()> {
    let is_safe = promote(from, to) == to;
    let is_allowed = match casting {
        "no" | "equiv" => from == to,
        "safe" => is_safe,
        "same_kind" => is_safe || (Kind::of(from) <= Kind::of(to) && to != DType::U8),
        _ => true,
    };
    match is_allowed {
        true => Ok(()),
        false => type_error(format!(
            "cannot cast {} to {} under the rule `{casting}`",
            from.numpy_name(),
            to.numpy_name()
        )),
    }
}
