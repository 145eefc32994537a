//! Expressions of complex numbers, against num-complex's arithmetic in `f64`.

use std::f64::consts::PI;

use crosskern_core::{DType, Language, Result, c64};
use crosskern_ops::Function::{self, *};
use crosskern_ops::{Array, Expression, Reduction, Side};

use super::placed::{Placed, integers};
use crate::conformance::problems::View::{Dense, Stepped, Transposed};
use crate::conformance::session::{Check, SEED, Session, each, ensure};
use crate::rig::{precision, random};

/// The units in the last place of a result's absolute value by which it may be off.
const UNITS: f64 = 12.0;

type Reference = fn(c64, c64) -> c64;

/// Each function with its reference. None stands for the angle.
const FUNCTIONS: [(Option<Function>, Reference); 18] = [
    (Some(Add), |z, w| z + w),
    (Some(Sub), |z, w| z - w),
    (Some(Mul), |z, w| z * w),
    (Some(Div), |z, w| z / w),
    (Some(Neg), |z, _| -z),
    (Some(Abs), |z, _| z.norm().into()),
    (Some(Equal), |z, w| f64::from(z == w).into()),
    (Some(NotEqual), |z, w| f64::from(z != w).into()),
    (Some(IsNan), |z, _| f64::from(z.is_nan()).into()),
    (Some(Sqrt), |z, _| z.sqrt()),
    (Some(Exp), |z, _| z.exp()),
    (Some(Ln), |z, _| z.ln()),
    (Some(Pow), |z, w| z.powc(w)),
    (Some(Sin), |z, _| z.sin()),
    (Some(Cos), |z, _| z.cos()),
    (Some(Tan), |z, _| z.sin() / z.cos()),
    (Some(Tanh), |z, _| z.sinh() / z.cosh()),
    (None, |z, _| z.arg().into()),
];

fn input(array: &Array) -> Expression {
    Expression::input(array.clone())
}

/// `function` of each pair, with the pairs as the device got them. Scalars choose it from all functions, so
/// they share their kernels.
fn evaluated(
    s: &Session<'_>,
    function: Option<Function>,
    pairs: &[[c64; 2]],
) -> Check<Vec<[c64; 3]>> {
    let (mut placed, shape) = (Placed::new(s), [pairs.len()]);
    let z = placed.array(s.dtype, &shape, Dense, |at| pairs[at][0])?;
    let w = placed.array(s.dtype, &shape, Dense, |at| pairs[at][1])?;
    let (output, mut result) = (placed.output(s.dtype, &shape, Dense)?, input(&z));
    for (other, _) in FUNCTIONS {
        let value = match other {
            Some(unary) if unary.inputs() == 1 => Expression::apply(unary, [input(&z)]),
            Some(binary) => Expression::apply(binary, [input(&z), input(&w)]),
            None => input(&z).side(Side::Angle),
        }?;
        let is_chosen = Expression::scalar(DType::Bool, i64::from(other == function).into())?;
        result = Expression::select(is_chosen, value.cast(s.dtype)?, result)?;
    }
    let found = placed.after(&s.planner.evaluate("eval", &result, &output)?, &output)?;
    let all = [placed.elements(&z), placed.elements(&w), found];
    Ok((0..pairs.len())
        .map(|at| all.each_ref().map(|it| it[at].to_complex()))
        .collect())
}

fn last_place(s: &Session<'_>) -> f64 {
    (1.0 - f64::from(precision(s.dtype))).exp2()
}

pub(super) fn accuracy(s: &Session<'_>) -> Check {
    // Parts up to 4, of which some are far smaller.
    let part = |stream: u64, index: usize| {
        let bits = random(SEED + stream, index as u64);
        let shrink = if bits.is_multiple_of(4) {
            (bits >> 2) % 20
        } else {
            0
        };
        ((bits >> 11) as f64 / (1_u64 << 50) as f64 - 4.0) / (1 << shrink) as f64
    };
    let pair = |index| [0, 2].map(|stream| c64::new(part(stream, index), part(stream + 1, index)));
    let mut pairs = Vec::from_iter((0..s.afford([4000, 4000, 500])).map(pair));
    pairs.extend([[c64::I; 2], [c64::new(1.0, 1.0), c64::new(1.0, -1.0)]]);
    each(FUNCTIONS, |(function, reference)| {
        for [z, w, found] in evaluated(s, function, &pairs)? {
            let right = reference(z, w);
            let size = match function {
                // The reference loses as much near 1 in `f64`.
                Some(Ln) if s.dtype == DType::C64 => right.norm().max(1.0),
                Some(Pow) => right.norm() * (1.0 + w.norm() * (1.0 + z.ln().norm())),
                _ => right.norm(),
            };
            let is_right = (found - right).norm() <= UNITS * last_place(s) * size;
            ensure!(
                is_right,
                "{function:?} of {z} and {w} is {found}, not {right}"
            );
        }
        Ok(())
    })
}

/// Zeros, both sides of the branch cuts, and numbers whose squares leave the type's range.
pub(super) fn edges(s: &Session<'_>) -> Check {
    let (new, zero) = (c64::new, c64::ZERO);
    let huge = if s.dtype == DType::C32 {
        2_f64.powi(100)
    } else {
        2_f64.powi(900)
    };
    let mut all = vec![
        (Some(Sqrt), [new(-4.0, 0.0), zero], new(0.0, 2.0)),
        (Some(Sqrt), [zero, zero], zero),
        (Some(Ln), [new(-1.0, 0.0), zero], new(0.0, PI)),
        (Some(Pow), [zero, zero], c64::ONE),
        (Some(Pow), [zero, new(2.0, 1.0)], zero),
        (Some(Tanh), [new(-1000.0, 1.0), zero], -c64::ONE),
        (Some(Tan), [new(1.0, 1000.0), zero], c64::I),
        (None, [zero, zero], zero),
        (None, [new(-1.0, -1.0), zero], (-0.75 * PI).into()),
    ];
    for scale in [huge, 1.0 / huge] {
        let z = new(3.0, 4.0) * scale;
        all.extend([
            (Some(Abs), [z, zero], (5.0 * scale).into()),
            (Some(Sqrt), [z, zero], new(2.0, 1.0) * scale.sqrt()),
            (Some(Div), [z, new(-4.0, 3.0) * scale], -c64::I),
            (
                Some(Ln),
                [z, zero],
                new((5.0 * scale).ln(), 4_f64.atan2(3.0)),
            ),
        ]);
    }
    // At the top of the range, where a sum of two parts overflows, and so does `exp(x)`.
    let (top, x) = match s.dtype {
        DType::C32 => (1.75 * 2_f64.powi(127), 88.875_f64),
        _ => (1.75 * 2_f64.powi(1023), 709.875),
    };
    let (root, both) = ((x / 2.0).exp(), new(top, top));
    all.extend([
        (Some(Div), [top.into(), both], new(0.5, -0.5)),
        (Some(Div), [-both, both], -c64::ONE),
        (
            Some(Div),
            [both, new(4.0, 3.0)],
            new(0.28 * top, 0.04 * top),
        ),
        (
            Some(Exp),
            [new(x, 0.75), zero],
            c64::cis(0.75) * root * root,
        ),
        (Some(Cos), [new(0.0, x), zero], (0.5 * root * root).into()),
        (
            Some(Sin),
            [new(0.0, -x), zero],
            new(0.0, -0.5 * root * root),
        ),
    ]);
    // WGSL promises no sign of a zero.
    if s.info().language != Language::Wgsl {
        all.extend([
            (Some(Sqrt), [new(-4.0, -0.0), zero], new(0.0, -2.0)),
            (Some(Ln), [new(-1.0, -0.0), zero], new(0.0, -PI)),
            (None, [new(-0.0, 0.0), zero], PI.into()),
        ]);
    }
    if s.info().has_non_finite {
        all.extend([
            (Some(IsNan), [new(0.0, f64::NAN), zero], c64::ONE),
            (Some(Div), [c64::ONE, new(f64::INFINITY, 1.0)], zero),
        ]);
    }
    each(all, |(function, pair, right)| {
        let found = evaluated(s, function, &[pair])?[0][2];
        let is_right = (found - right).norm() <= (UNITS * last_place(s) * right).norm();
        ensure!(is_right, "{function:?} of {pair:?} is {found}, not {right}");
        Ok(())
    })
}

/// Sums, products, `take` and updates in place, on small integers, which are exact.
pub(super) fn sums_and_views(s: &Session<'_>) -> Check {
    const ROWS: usize = 5;
    const COLUMNS: usize = 67;
    const LONG: usize = 300_007;
    let (re, im, mut placed) = (integers(0, 3), integers(1, 3), Placed::new(s));
    let at = |index: usize| c64::new(re(index) as f64, im(index) as f64);
    let z = placed.array(s.dtype, &[ROWS, COLUMNS], Dense, at)?;
    let long = placed.array(s.dtype, &[LONG], Dense, at)?;
    let picks = placed.array(DType::I32, &[2], Dense, |index| [3_i64, 0][index])?;
    let total = placed.output(s.dtype, &[1], Dense)?;
    let turned = placed.output(s.dtype, z.shape(), Transposed)?;
    let square = placed.output(s.dtype, &[ROWS, ROWS], Stepped(2))?;
    let picked = placed.output(s.dtype, &[2, COLUMNS], Dense)?;

    let apply = |function, x, y| Expression::apply(function, [x, y]);
    let sum = |it: Expression, axis| it.reduce(Reduction::Sum, [axis]);
    let conj = input(&z.conjugated());
    let gram = Expression::matmul(
        input(&z),
        input(&z.conjugated().transpose()),
        Default::default(),
    )?;
    let shifted = apply(Add, gram, Expression::scalar(s.dtype, c64::I.into())?)?;
    let row = |index: usize| (0..COLUMNS).map(move |column| index / COLUMNS * COLUMNS + column);
    let inner = |index: usize| row(index / ROWS * COLUMNS).zip(row(index % ROWS * COLUMNS));
    let row_sums = sum(input(&z.part(0)), 1)?;

    let check =
        |name: &str, value: Result<Expression>, output: &Array, right: &dyn Fn(usize) -> c64| {
            let job = s.planner.evaluate("eval", &value?, output)?;
            for (index, found) in placed.after(&job, output)?.into_iter().enumerate() {
                let (found, right) = (found.to_complex(), right(index));
                ensure!(
                    found == right,
                    "{name}: position {index} holds {found}, not {right}"
                );
            }
            Ok(())
        };
    check(
        "a long sum",
        sum(apply(Mul, input(&long), input(&long))?, 0),
        &total,
        &|_| (0..LONG).map(|index| at(index) * at(index)).sum(),
    )?;
    check(
        "rows less their sums",
        apply(Sub, input(&z), sum(conj.clone(), 1)?),
        &turned,
        &|index| at(index) - row(index).map(|it| at(it).conj()).sum::<c64>(),
    )?;
    check("a product, plus i", Ok(shifted), &square, &|index| {
        inner(index).map(|(a, b)| at(a) * at(b).conj()).sum::<c64>() + c64::I
    })?;
    check(
        "take",
        conj.clone().take(0, input(&picks)),
        &picked,
        &|index| at([3, 0][index / COLUMNS] * COLUMNS + index % COLUMNS).conj(),
    )?;
    // The memory of a conjugated output holds the conjugates of the results.
    check(
        "a square in place",
        apply(Mul, input(&z), input(&z)),
        &z.conjugated(),
        &|index| (at(index) * at(index)).conj(),
    )?;
    let swapped = Expression::complex(conj.side(Side::Imag)?, input(&z.part(0)));
    check("parts swapped in place", swapped, &z, &|index| {
        at(index) * c64::I
    })?;
    let product = apply(Mul, input(&z), input(&z))?.side(Side::Imag);
    check("one part from both", product, &z.part(0), &|index| {
        (at(index) * at(index)).im.into()
    })?;
    let unused = Expression::complex(row_sums, input(&z.part(0)))?.side(Side::Imag);
    check("a sum that is not used", unused, &z.part(1), &|index| {
        at(index).re.into()
    })
}
