//! The functions of elements, with NumPy's types.

use crosskern::DType;
use crosskern_ops::Function::{self, *};
use crosskern_ops::{Expression, Side};
use pyo3::prelude::*;

use super::Tensor;
use crate::dtype::{Kind, as_float, check_cast};
use crate::errors::{OrRaise, type_error, value_error};
use crate::operands::{Call, Operand, common_type};

/// Builds a function's expression.
pub type Rule = fn(&[Operand]) -> PyResult<Expression>;

/// Up to this exponent, a float's power is a few multiplications.
const SMALL_POWER: i64 = 4;
/// The same for complex numbers, as in NumPy, whose whole powers are exact where they can be.
const SMALL_COMPLEX_POWER: i64 = 99;

fn one(function: Function, x: Expression) -> PyResult<Expression> {
    Expression::apply(function, [x]).or_raise()
}

fn two(function: Function, x: Expression, y: Expression) -> PyResult<Expression> {
    Expression::apply(function, [x, y]).or_raise()
}

fn constant(dtype: DType, value: i64) -> PyResult<Expression> {
    Expression::scalar(dtype, value.into()).or_raise()
}

fn choose(condition: Expression, then: Expression, otherwise: Expression) -> PyResult<Expression> {
    Expression::select(condition, then, otherwise).or_raise()
}

fn apply_in(dtype: DType, function: Function, operands: &[Operand]) -> PyResult<Expression> {
    match operands {
        [x, y] => two(function, x.typed(dtype)?, y.typed(dtype)?),
        _ => one(function, operands[0].typed(dtype)?),
    }
}

fn plain(function: Function, operands: &[Operand]) -> PyResult<Expression> {
    let dtype = common_type(operands);
    let function = match (dtype, function) {
        (DType::Bool, Add) => Or,
        (DType::Bool, Mul) => And,
        (DType::Bool, Abs) => return operands[0].typed(dtype),
        (DType::Bool, Round) => return operands[0].typed(DType::F16),
        (_, Floor | Ceil | Round | Trunc) if Kind::of(dtype) <= Kind::Integer => {
            return operands[0].typed(dtype);
        }
        _ => function,
    };
    apply_in(dtype, function, operands)
}

fn inexact(function: Function, operands: &[Operand]) -> PyResult<Expression> {
    apply_in(as_float(common_type(operands)), function, operands)
}

fn logical(function: Function, operands: &[Operand]) -> PyResult<Expression> {
    apply_in(DType::Bool, function, operands)
}

/// A Python integer that the tensor's type does not hold is compared in a wider one.
fn comparison(function: Function, operands: &[Operand]) -> PyResult<Expression> {
    let dtype = common_type(operands);
    let is_outside = |it: &Operand| {
        it.integer()
            .zip(dtype.range())
            .is_some_and(|(value, range)| !range.contains(&value))
    };
    apply_in(
        if operands.iter().any(is_outside) {
            DType::I64
        } else {
            dtype
        },
        function,
        operands,
    )
}

fn division(operands: &[Operand]) -> PyResult<Expression> {
    let dtype = common_type(operands);
    apply_in(
        if Kind::of(dtype) <= Kind::Integer {
            DType::F64
        } else {
            dtype
        },
        Div,
        operands,
    )
}

/// The quotient that is rounded down, and its remainder. Ours are rounded towards zero.
fn floored(dtype: DType, [x, y]: [Expression; 2]) -> PyResult<[Expression; 2]> {
    let (quotient, remainder) = (two(Div, x.clone(), y.clone())?, two(Rem, x, y.clone())?);
    let is_negative = |it: &Expression| two(Less, it.clone(), constant(dtype, 0)?);
    let is_opposed = two(Xor, is_negative(&remainder)?, is_negative(&y)?)?;
    let is_short = two(
        And,
        is_opposed,
        two(NotEqual, remainder.clone(), constant(dtype, 0)?)?,
    )?;
    Ok([
        two(Sub, quotient, is_short.clone().cast(dtype).or_raise()?)?,
        choose(is_short, two(Add, remainder.clone(), y)?, remainder)?,
    ])
}

fn integer_type(name: &str, operands: &[Operand]) -> PyResult<DType> {
    match common_type(operands) {
        dtype if Kind::of(dtype) == Kind::Integer => Ok(dtype),
        other => type_error(format!("{name} takes integers, not {}", other.numpy_name())),
    }
}

fn integer_division(nth: usize, operands: &[Operand]) -> PyResult<Expression> {
    let dtype = integer_type(["floor_divide", "remainder"][nth], operands)?;
    Ok(floored(
        dtype,
        [operands[0].typed(dtype)?, operands[1].typed(dtype)?],
    )?[nth]
        .clone())
}

fn shift(is_left: bool, operands: &[Operand]) -> PyResult<Expression> {
    let dtype = integer_type("a shift", operands)?;
    let Some(count) = operands[1].integer().filter(|&it| it >= 0) else {
        return type_error("a shift takes a plain integer from 0 as its count");
    };
    operands[1].typed(dtype)?;
    // Each step's power of two fits every type.
    let (mut x, mut left) = (
        operands[0].typed(dtype)?,
        count.min(8 * dtype.size() as i64),
    );
    while left > 0 {
        let step = left.min(8 * dtype.size() as i64 - 2);
        let power = constant(dtype, 1 << step)?;
        x = if is_left {
            two(Mul, x, power)?
        } else {
            floored(dtype, [x, power])?[0].clone()
        };
        left -= step;
    }
    Ok(x)
}

fn whole_power(x: &Expression, exponent: i64) -> PyResult<Expression> {
    match exponent {
        0 => constant(x.dtype(), 1)?.broadcast_to(x.shape()).or_raise(),
        1 => Ok(x.clone()),
        _ if exponent % 2 == 0 => {
            whole_power(x, exponent / 2).and_then(|root| two(Mul, root.clone(), root))
        }
        _ => two(Mul, whole_power(x, exponent - 1)?, x.clone()),
    }
}

fn power(operands: &[Operand]) -> PyResult<Expression> {
    let dtype = common_type(operands);
    match (Kind::of(dtype) <= Kind::Integer, operands[1].integer()) {
        (true, Some(..0)) => value_error("an integer has no negative power; convert it to a float"),
        (true, None) => {
            type_error("the exponent of integers is a plain integer; convert one side to a float")
        }
        (true, Some(exponent)) | (false, Some(exponent @ 0..=SMALL_POWER)) => {
            operands[1].typed(dtype)?;
            whole_power(&operands[0].typed(dtype)?, exponent)
        }
        (false, Some(exponent @ 0..=SMALL_COMPLEX_POWER)) if dtype.is_complex() => {
            whole_power(&operands[0].typed(dtype)?, exponent)
        }
        (false, _) => apply_in(dtype, Pow, operands),
    }
}

/// Whether any part of each element is infinite or NaN; or with `only_infinite`, the former.
fn is_beyond(only_infinite: bool, operands: &[Operand]) -> PyResult<Expression> {
    let x = operands[0].typed(as_float(operands[0].dtype()))?;
    let of_part = |part: Expression| {
        let infinity = Expression::scalar(part.dtype(), f64::INFINITY.into()).or_raise()?;
        match only_infinite {
            true => two(Equal, one(Abs, part)?, infinity),
            false => two(Less, one(Abs, part)?, infinity)?.inverted().or_raise(),
        }
    };
    match x.dtype().is_complex() {
        true => two(
            Or,
            of_part(x.clone().side(Side::Real).or_raise()?)?,
            of_part(x.side(Side::Imag).or_raise()?)?,
        ),
        false => of_part(x),
    }
}

fn unchanged(operands: &[Operand]) -> PyResult<Expression> {
    match operands[0].dtype() {
        DType::Bool => type_error("booleans have no sign"),
        dtype => operands[0].typed(dtype),
    }
}

fn inverted(dtype: DType, operands: &[Operand]) -> PyResult<Expression> {
    operands[0].typed(dtype)?.inverted().or_raise()
}

/// Applies `rule` to `objects`.
pub fn call(rule: Rule, objects: &[&Bound<'_, PyAny>]) -> PyResult<Tensor> {
    let py = objects[0].py();
    let (call, operands) = Call::gather(py, objects.iter().copied(), None)?;
    call.finish(py, rule(&operands)?)
}

/// `target = rule(target, other)`
pub fn update(rule: Rule, target: &Bound<'_, Tensor>, other: &Bound<'_, PyAny>) -> PyResult<()> {
    let (py, array) = (target.py(), target.get().value()?.target()?);
    let (call, operands) = Call::gather(py, [target.as_any(), other], None)?;
    let result = rule(&operands)?;
    check_cast(result.dtype(), array.dtype(), "same_kind")?;
    if result.shape() != array.shape() {
        return value_error(format!(
            "the result has shape {:?}, and the tensor {:?}",
            result.shape(),
            array.shape()
        ));
    }
    call.assign(
        py,
        Operand::Value(call.value(result)).typed(array.dtype())?,
        array,
    )
}

/// Declares each function for Python, and its rule under the same name in [`rules`].
macro_rules! functions {
    ($($name:ident $arguments:tt $doc:literal => $rule:expr;)*) => {
        pub mod rules {
            use super::*;
            $(#[allow(non_upper_case_globals, reason = "it is named as in Python")]
            pub const $name: Rule = $rule;)*
        }

        $(functions!(@declare $name $arguments $doc);)*

        fn register_table(module: &Bound<'_, PyModule>) -> PyResult<()> {
            $(module.add_function(wrap_pyfunction!($name, module)?)?;)*
            Ok(())
        }
    };
    (@declare $name:ident ($($argument:ident),*) $doc:literal) => {
        #[doc = $doc]
        #[pyfunction]
        #[pyo3(signature = ($($argument,)* /))]
        fn $name($($argument: &Bound<'_, PyAny>),*) -> PyResult<Tensor> {
            call(rules::$name, &[$($argument),*])
        }
    };
}

functions! {
    add(x1, x2) "`x1 + x2`" => |it| plain(Add, it);
    subtract(x1, x2) "`x1 - x2`" => |it| plain(Sub, it);
    multiply(x1, x2) "`x1 * x2`" => |it| plain(Mul, it);
    divide(x1, x2) "`x1 / x2`. Integers give `float64`." => division;
    floor_divide(x1, x2) "`x1 // x2`, of integers" => |it| integer_division(0, it);
    remainder(x1, x2) "`x1 % x2`, of integers" => |it| integer_division(1, it);
    pow(x1, x2) "`x1 ** x2`" => power;
    maximum(x1, x2) "The larger of each pair; NaN if either is." => |it| plain(Maximum, it);
    minimum(x1, x2) "The smaller of each pair; NaN if either is." => |it| plain(Minimum, it);
    equal(x1, x2) "`x1 == x2`" => |it| comparison(Equal, it);
    not_equal(x1, x2) "`x1 != x2`" => |it| comparison(NotEqual, it);
    less(x1, x2) "`x1 < x2`" => |it| comparison(Less, it);
    less_equal(x1, x2) "`x1 <= x2`" => |it| comparison(LessOrEqual, it);
    greater(x1, x2) "`x1 > x2`" => |it| comparison(Greater, it);
    greater_equal(x1, x2) "`x1 >= x2`" => |it| comparison(GreaterOrEqual, it);
    bitwise_and(x1, x2) "`x1 & x2`" => |it| plain(And, it);
    bitwise_or(x1, x2) "`x1 | x2`" => |it| plain(Or, it);
    bitwise_xor(x1, x2) "`x1 ^ x2`" => |it| plain(Xor, it);
    bitwise_left_shift(x1, x2) "`x1 << x2`, by a plain integer" => |it| shift(true, it);
    bitwise_right_shift(x1, x2) "`x1 >> x2`, by a plain integer" => |it| shift(false, it);
    bitwise_invert(x) "`~x`" => |it| inverted(it[0].dtype(), it);
    logical_and(x1, x2) "Whether both are not 0." => |it| logical(And, it);
    logical_or(x1, x2) "Whether either is not 0." => |it| logical(Or, it);
    logical_xor(x1, x2) "Whether exactly one is not 0." => |it| logical(Xor, it);
    logical_not(x) "Whether each element is 0." => |it| inverted(DType::Bool, it);
    positive(x) "`+x`" => unchanged;
    negative(x) "`-x`" => |it| plain(Neg, it);
    abs(x) "The absolute values." => |it| plain(Abs, it);
    square(x) "`x * x`" => |it| whole_power(&it[0].typed(it[0].dtype())?, 2);
    floor(x) "Rounds down." => |it| plain(Floor, it);
    ceil(x) "Rounds up." => |it| plain(Ceil, it);
    round(x) "Rounds to the nearest integer, and halves to the even one." => |it| plain(Round, it);
    trunc(x) "Rounds towards 0." => |it| plain(Trunc, it);
    isnan(x) "Whether each element is NaN." => |it| inexact(IsNan, it);
    isinf(x) "Whether each element is infinite." => |it| is_beyond(true, it);
    isfinite(x) "Whether each element is neither infinite nor NaN." => |it| is_beyond(false, it)?.inverted().or_raise();
    sqrt(x) "The square roots." => |it| inexact(Sqrt, it);
    rsqrt(x) "`1 / sqrt(x)`" => |it| inexact(Rsqrt, it);
    exp(x) "The powers of e." => |it| inexact(Exp, it);
    expm1(x) "`exp(x) - 1`, accurate near 0" => |it| inexact(ExpM1, it);
    log(x) "The natural logarithms." => |it| inexact(Ln, it);
    log1p(x) "`log(1 + x)`, accurate near 0" => |it| inexact(Ln1p, it);
    log2(x) "The logarithms to base 2." => |it| inexact(Log2, it);
    log10(x) "The logarithms to base 10." => |it| inexact(Log10, it);
    sin(x) "The sines." => |it| inexact(Sin, it);
    cos(x) "The cosines." => |it| inexact(Cos, it);
    tan(x) "The tangents." => |it| inexact(Tan, it);
    tanh(x) "The hyperbolic tangents." => |it| inexact(Tanh, it);
    sigmoid(x) "`1 / (1 + exp(-x))`" => |it| inexact(Sigmoid, it);
    erf(x) "The error function." => |it| inexact(Erf, it);
    conj(x) "The complex conjugates, in new memory." => |it| it[0].typed(it[0].dtype())?.side(Side::Conj).or_raise();
    angle(x) "The angles of complex numbers, from -pi to pi." => |it| it[0].typed(Kind::Complex.beside(it[0].dtype()))?.side(Side::Angle).or_raise();
}

/// `x1` where `condition` holds, and else `x2`.
#[pyfunction(name = "where")]
#[pyo3(signature = (condition, x1, x2, /))]
fn where_(
    condition: &Bound<'_, PyAny>,
    x1: &Bound<'_, PyAny>,
    x2: &Bound<'_, PyAny>,
) -> PyResult<Tensor> {
    let rule = |it: &[Operand]| {
        let dtype = common_type(&it[1..]);
        choose(
            it[0].typed(DType::Bool)?,
            it[1].typed(dtype)?,
            it[2].typed(dtype)?,
        )
    };
    call(rule, &[condition, x1, x2])
}

/// `x`, but at least `min` and at most `max`.
#[pyfunction]
#[pyo3(signature = (x, /, min=None, max=None))]
fn clip<'py>(
    x: &Bound<'py, PyAny>,
    min: Option<&Bound<'py, PyAny>>,
    max: Option<&Bound<'py, PyAny>>,
) -> PyResult<Tensor> {
    let (call, operands) = Call::gather(x.py(), [Some(x), min, max].into_iter().flatten(), None)?;
    let (dtype, functions) = (
        common_type(&operands),
        [min.map(|_| Maximum), max.map(|_| Minimum)],
    );
    let bounded =
        |x, (function, bound): (Function, &Operand)| two(function, x, bound.typed(dtype)?);
    call.finish(
        x.py(),
        functions
            .into_iter()
            .flatten()
            .zip(&operands[1..])
            .try_fold(operands[0].typed(dtype)?, bounded)?,
    )
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(where_, module)?)?;
    module.add_function(wrap_pyfunction!(clip, module)?)?;
    register_table(module)
}
