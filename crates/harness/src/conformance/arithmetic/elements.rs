//! Operations that go element by element.

use crosskern_core::{DType, Result, bf16, f16};
use crosskern_ops::{Array, Expression, Function};

use super::placed::{Placed, expect_equal};
use super::reference::{FUNCTIONS, Operation, scaled};
use crate::conformance::problems::View::{
    self, Dense, Offset, Padded, Repeated, Reversed, Stepped, Transposed,
};
use crate::conformance::session::{Check, SEED, Session, Stop, each, ensure};
use crate::rig::random;

/// A seeded number from 0 to 1 for each index.
fn fraction(stream: u64, index: usize) -> f64 {
    scaled((random(SEED + stream, index as u64) >> 11) as f64, -53)
}

/// Seeded numbers from -4 to 4.
pub(super) fn moderate(stream: u64) -> impl Fn(usize) -> f64 {
    move |index| 8.0 * fraction(stream, index) - 4.0
}

/// `function` of `arrays`, as one of all the functions of so many inputs, which a scalar chooses from. So
/// they share a kernel.
fn chosen(function: Function, arrays: &[&Array]) -> Result<Expression> {
    let input = |nth: usize| Expression::input(arrays[nth].clone());
    let mut result = input(0);
    for other in FUNCTIONS
        .into_iter()
        .filter(|it| it.inputs() == arrays.len())
    {
        let value = match arrays.len() {
            1 => Expression::apply(other, [input(0)]),
            _ => Expression::apply(other, [input(0), input(1)]),
        };
        let is_chosen = Expression::scalar(DType::Bool, i64::from(other == function).into())?;
        result = Expression::select(is_chosen, value?, result)?;
    }
    Ok(result)
}

/// Checks `operation` on as many of `inputs` as it takes.
pub(super) fn check(
    s: &Session<'_>,
    operation: Operation,
    inputs: [&Placed; 2],
    shape: &[usize],
    view: View,
) -> Check {
    let inputs = &inputs[..operation.inputs()];
    let arrays: Vec<_> = inputs.iter().map(|input| &input.array).collect();
    let output = Placed::output(s, shape, view)?;
    let job = match operation {
        Operation::Mul => s.planner.mul(arrays[0], arrays[1], &output.array)?,
        Operation::Map(function) => {
            s.planner
                .evaluate("map", &chosen(function, &arrays)?, &output.array)?
        }
    };
    let found = output.after(s, &job, inputs)?;
    let (xs, ys) = (
        inputs[0].elements(shape)?,
        inputs[inputs.len() - 1].elements(shape)?,
    );
    for (index, ((found, x), y)) in found.into_iter().zip(xs).zip(ys).enumerate() {
        ensure!(
            operation.allows(s.info(), s.dtype, [x, y], found),
            "{} of {:?} ({}): element {index}, of {:?}, is {found:?}, not {:?}",
            operation.name(),
            Vec::from_iter(arrays.iter().map(|array| array.layout())),
            job.plan().configuration,
            &[x, y][..inputs.len()],
            operation.right(x, y)
        );
    }
    Ok(())
}

/// The shapes and views of `a`, `b` and the output.
pub(super) type Arrangement<'a> = [(&'a [usize], View); 3];

/// Checks `operations` on moderate numbers. For one input, `a` gives the output's shape.
pub(super) fn check_arranged(
    s: &Session<'_>,
    operations: impl IntoIterator<Item = Operation>,
    [a, b, c]: Arrangement<'_>,
) -> Check {
    let x = Placed::input(s, a.0, a.1, moderate(1))?;
    let y = Placed::input(s, b.0, b.1, moderate(2))?;
    each(operations, |operation| {
        let shape = if operation.inputs() == 1 { a.0 } else { c.0 };
        check(s, operation, [&x, &y], shape, c.1)
    })
}

pub(super) fn views(s: &Session<'_>) -> Check {
    let arrangements: [Arrangement<'_>; 11] = [
        [(&[], Dense), (&[], Dense), (&[], Dense)],
        [
            (&[1025], Offset(1)),
            (&[1025], Reversed),
            (&[1025], Stepped(2)),
        ],
        [(&[], Offset(3)), (&[5, 7], Dense), (&[5, 7], Offset(1))],
        [(&[4096], Dense), (&[1], Dense), (&[4096], Dense)],
        [(&[37, 1], Dense), (&[43], Stepped(3)), (&[37, 43], Dense)],
        [
            (&[37, 43], Padded(3)),
            (&[37, 1], Reversed),
            (&[37, 43], Padded(1)),
        ],
        [
            (&[131, 67], Transposed),
            (&[131, 67], Dense),
            (&[131, 67], Dense),
        ],
        [
            (&[35, 33], Dense),
            (&[35, 33], Transposed),
            (&[35, 33], Reversed),
        ],
        [
            (&[9, 11], Repeated),
            (&[9, 11], Repeated),
            (&[9, 11], Transposed),
        ],
        [
            (&[3, 1, 5, 7], Transposed),
            (&[2, 5, 1], Reversed),
            (&[3, 2, 5, 7], Dense),
        ],
        [
            (&[1, 1, 6], Dense),
            (&[1, 6], Offset(1)),
            (&[1, 1, 6], Dense),
        ],
    ];
    each(
        arrangements.into_iter().enumerate(),
        |(nth, arrangement)| {
            // A product is a contraction, whose many kernels have cases of their own.
            let product = (!s.is_software() || nth == 9).then_some(Operation::Mul);
            check_arranged(
                s,
                product.into_iter().chain([Operation::Map(Function::Sub)]),
                arrangement,
            )
        },
    )
}

/// Every number of a 16-bit type. Of another: numbers of every size, many around 0 and 1, where
/// some formulas cancel, and the edges of each function's range.
fn arguments(dtype: DType) -> Vec<f64> {
    let (least, most) = match dtype {
        DType::F16 => return (0..=u16::MAX).map(|it| f16::from_bits(it).into()).collect(),
        DType::BF16 => {
            return (0..=u16::MAX)
                .map(|it| bf16::from_bits(it).into())
                .collect();
        }
        DType::F32 => (f32::MIN_POSITIVE.into(), f32::MAX.into()),
        _ => (f64::MIN_POSITIVE, f64::MAX),
    };
    let reach = most.log2();
    let mut sizes = vec![0.0, 0.5, 1.0, 2.0, 1e9, least, least / 3.0, most];
    sizes.extend([most.ln() - 1e-3, -least.ln() - 1e-3, -least.ln() + 5.0]);
    for index in 0..2000 {
        let [x, y] = [3, 4].map(|stream| fraction(stream, index));
        let small = scaled(x, -(index as i32 % 56));
        sizes.push(scaled(1.0 + x, ((2.0 * y - 1.0) * (reach - 2.0)) as i32));
        sizes.extend([
            small,
            1.0 + small,
            1.0 - small,
            3.0 * x,
            25.0 * y,
            reach * x,
        ]);
    }
    sizes.into_iter().flat_map(|size| [size, -size]).collect()
}

pub(super) fn accuracy(s: &Session<'_>) -> Check {
    let all = arguments(s.dtype);
    let shape = [all.len()];
    let any = Placed::input(s, &shape, Dense, |index| all[index])?;
    // Products and quotients of these stay within the type's range.
    let reach = match s.dtype {
        DType::F16 => 7.0,
        DType::F64 => 500.0,
        _ => 60.0,
    };
    let spread = |stream: u64| {
        let exponent = move |index| (reach * (2.0 * fraction(stream, index) - 1.0).powi(3)) as i32;
        let value = |index| scaled(moderate(stream + 1)(index), exponent(index));
        Placed::input(s, &shape, Dense, value)
    };
    let (a, b) = (spread(5)?, spread(7)?);
    each(Operation::all(), |operation| {
        let first = if operation.inputs() == 1 { &any } else { &a };
        check(s, operation, [first, &b], &shape, Dense)
    })
}

pub(super) fn needs_non_finite(s: &Session<'_>) -> Check {
    let language = s.info().language;
    match s.info().has_non_finite {
        true => Ok(()),
        false => Err(Stop::Skipped(format!(
            "{language} promises no NaN or infinity here"
        ))),
    }
}

/// Every pair of special numbers.
pub(super) fn non_finite(s: &Session<'_>) -> Check {
    needs_non_finite(s)?;
    let special = [
        f64::NAN,
        f64::INFINITY,
        f64::NEG_INFINITY,
        0.0,
        -0.0,
        1.0,
        -2.0,
    ];
    let n = special.len();
    let column = Placed::input(s, &[n, n], Dense, |index| special[index / n])?;
    let row = Placed::input(s, &[n], Dense, |index| special[index])?;
    each(Operation::all(), |operation| {
        check(s, operation, [&column, &row], &[n, n], Dense)
    })
}

pub(super) fn scale(s: &Session<'_>) -> Check {
    let scaled_by = |factor: f64, array: Placed| {
        let job = s.planner.scale(factor, &array.array)?;
        array.after(s, &job, &[])
    };
    let shape = [37, 43];
    each(
        [
            (Padded(3), -3.0),
            (Dense, 0.375),
            (Reversed, 1.0),
            (Offset(1), 0.0),
        ],
        |(view, factor)| {
            let array = Placed::input(s, &shape, view, moderate(9))?;
            let product = |x: f64| s.dtype.round(s.dtype.accumulator().round(factor * x));
            let right: Vec<_> = array.elements(&shape)?.into_iter().map(product).collect();
            expect_equal(
                &format!("{view:?} times {factor}"),
                &scaled_by(factor, array)?,
                &right,
            )
        },
    )?;
    if s.info().has_non_finite {
        let special = || Placed::input(s, &[3], Dense, |at| [0.0, f64::INFINITY, f64::NAN][at]);
        let (right, found) = (
            [-0.0, f64::NEG_INFINITY, f64::NAN],
            scaled_by(-2.0, special()?)?,
        );
        expect_equal("special numbers times -2", &found, &right)?;
        ensure!(found[0].is_sign_negative(), "0 times -2 has lost its sign");
        expect_equal(
            "special numbers times 0",
            &scaled_by(0.0, special()?)?,
            &[0.0; 3],
        )?;
    }
    Ok(())
}
