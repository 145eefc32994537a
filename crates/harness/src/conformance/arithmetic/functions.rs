//! Each function and each cast, over the whole range of its type.

use crosskern_core::{DType, Number, Result, bf16, f16};
use crosskern_ops::{Array, Expression, Function};

use super::formula::Formula;
use super::placed::Placed;
use super::reference::functions;
use super::series::scaled;
use super::trial::{Trial, expect, run_all};
use super::value::{Value, allowed};
use crate::conformance::problems::View::{Dense, Offset};
use crate::conformance::session::{Check, SEED, Session, Stop, each};
use crate::rig::random;

const NON_FINITE: [f64; 3] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];

/// A seeded number from 0 to 1 for each index.
fn fraction(stream: u64, index: usize) -> f64 {
    scaled((random(SEED + stream, index as u64) >> 11) as f64, -53)
}

/// `function` of `x` and `y`, as one of `all`, which scalars choose from. So they share a kernel.
fn chosen(function: Function, all: &[Function], [x, y]: [&Array; 2]) -> Result<Expression> {
    let input = |array: &Array| Expression::input(array.clone());
    let mut result = input(x);
    for &other in all {
        let mut value = match other.inputs() {
            1 => Expression::apply(other, [input(x)]),
            _ => Expression::apply(other, [input(x), input(y)]),
        }?;
        if other.is_condition() {
            value = value.cast(x.dtype())?;
        }
        let is_chosen = Expression::scalar(DType::Bool, i64::from(other == function).into())?;
        result = Expression::select(is_chosen, value, result)?;
    }
    Ok(result)
}

/// Checks `some` of `all` the functions on `pairs` of elements of `dtype`.
fn check(
    s: &Session<'_>,
    dtype: DType,
    [some, all]: [&[Function]; 2],
    pairs: &[[Number; 2]],
) -> Check {
    let (mut placed, shape) = (Placed::new(s), [pairs.len()]);
    let x = placed.array(dtype, &shape, Dense, |at| pairs[at][0])?;
    let y = placed.array(dtype, &shape, Dense, |at| pairs[at][1])?;
    let output = placed.output(dtype, &shape, Dense)?;
    let (xs, ys) = (placed.elements(&x), placed.elements(&y));
    each(some, |&function| {
        let right = xs.iter().zip(&ys).map(|pair| match pair {
            (&Number::Float(x), &Number::Float(y)) => {
                allowed(s.info(), dtype.accumulator(), function, x, y)
            }
            (&x, &y) => Value::from(x).apply(s.info().language, function, dtype, y.into()),
        });
        let right = Formula::given(s, chosen(function, all, [&x, &y])?, right);
        let job = s.planner.evaluate("eval", &right.expression, &output)?;
        expect(&placed, &job, &output, &right).map_err(|stop| match stop {
            Stop::Failed(what) => Stop::Failed(format!("{} of {dtype}: {what}", function.name())),
            skip => skip,
        })
    })
}

fn every_pair<T: Copy + Into<Number>>(values: &[T]) -> Vec<[Number; 2]> {
    let with = |x: T| values.iter().map(move |&y| [x.into(), y.into()]);
    values.iter().copied().flat_map(with).collect()
}

/// Of a 16-bit type, every `step`-th number. Of another: numbers of every size, many around 0 and 1 and
/// near multiples of pi / 2, where some formulas cancel, and the edges of each function's range.
fn arguments(dtype: DType, step: usize) -> Vec<f64> {
    let bits = (0..=u16::MAX).step_by(step);
    let (least, most) = match dtype {
        DType::F16 => return bits.map(|it| f16::from_bits(it).into()).collect(),
        DType::BF16 => return bits.map(|it| bf16::from_bits(it).into()).collect(),
        DType::F32 => (f32::MIN_POSITIVE.into(), f32::MAX.into()),
        _ => (f64::MIN_POSITIVE, f64::MAX),
    };
    let reach = most.log2();
    let mut sizes = vec![0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 1e9, least, least / 3.0, most];
    sizes.extend([most.ln() - 1e-3, -least.ln() - 1e-3, -least.ln() + 5.0]);
    // The last numbers with a fraction, and the last below one half.
    sizes.extend([23, 52].map(|digits| scaled(1.0, digits) - 0.5));
    sizes.extend([25, 54].map(|digits| 0.5 - scaled(1.0, -digits)));
    sizes.extend(NON_FINITE);
    for index in 0..2000 / step {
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
        sizes.push(scaled(y, index as i32 % 24).ceil() * std::f64::consts::FRAC_PI_2);
    }
    sizes.into_iter().flat_map(|size| [size, -size]).collect()
}

/// Pairs whose products, quotients or powers mostly stay in range, and every pair of special numbers.
fn argument_pairs(dtype: DType, step: usize) -> Vec<[Number; 2]> {
    let reach = match dtype {
        DType::F16 => 7.0,
        DType::F64 => 500.0,
        _ => 60.0,
    };
    let special = [
        0.0, -0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0, 3.0, -3.0, 9.0, -9.0, 1e30,
    ];
    let mut pairs = every_pair(&[&special[..], &NON_FINITE].concat());
    for index in 0..4000 / step {
        let [x, y] = [5, 7].map(|stream| 8.0 * fraction(stream, index) - 4.0);
        let [far, farther] =
            [6, 8].map(|stream| (reach * (2.0 * fraction(stream, index) - 1.0).powi(3)) as i32);
        let near_one = 1.0 + scaled(x, -(index as i32 % 20) - 3);
        let more = [
            [scaled(x, far), scaled(y, farther)],
            [scaled(x.abs(), far), y],
            [x, (3.0 * y).round()],
            [near_one, scaled(y, index as i32 % 20)],
        ];
        pairs.extend(more.map(|pair| pair.map(Number::Float)));
    }
    pairs
}

pub(super) fn accuracy(s: &Session<'_>) -> Check {
    let (mut all, step) = (functions(s.dtype), s.afford([1, 1, 3]));
    if s.is_software() && s.dtype != s.dtype.accumulator() {
        // The kernel would be that of `f32` but for its loads and stores.
        all.retain(|function| function.cost() <= Function::Exp.cost());
    }
    let (unary, binary): (Vec<_>, Vec<_>) = all.iter().partition(|it| it.inputs() == 1);
    let singles = arguments(s.dtype, step)
        .into_iter()
        .map(|x| [Number::Float(x); 2]);
    let lists = [
        (unary, singles.collect()),
        (binary, argument_pairs(s.dtype, step)),
    ];
    each(lists, |(some, pairs)| {
        check(s, s.dtype, [&some, &all], &pairs)
    })
}

/// Integers on either side of each place where some type wraps around or starts to round.
fn integer_edges() -> Vec<i64> {
    let mut edges = vec![
        0,
        1,
        2,
        3,
        7,
        100,
        2049,
        2051,
        65_519,
        65_520,
        i64::MAX,
        i64::MIN,
    ];
    for bits in [7, 8, 16, 24, 31, 32, 53, 62] {
        edges.extend([-1, 0, 1, 3].map(|more| (1 << bits) + more));
    }
    // Through `f64` this would round twice, and so downwards.
    edges.push((1 << 60) + (1 << 36) + 1);
    // And these through `f32`, on their way to `bf16`.
    edges.extend([(257 << 22) + 1, (259 << 22) - 1, (257 << 54) + 1]);
    edges
        .into_iter()
        .flat_map(|edge| [edge, edge.wrapping_neg()])
        .collect()
}

pub(super) fn integers(s: &Session<'_>) -> Check {
    let pairs = every_pair(&integer_edges());
    each(
        s.dtypes().into_iter().filter(|it| !it.is_float()),
        |dtype| {
            let all = functions(dtype);
            check(s, dtype, [&all, &all], &pairs)
        },
    )
}

pub(super) fn casts(s: &Session<'_>) -> Check {
    let wholes = integer_edges();
    let mut reals = vec![
        0.0, 0.4, 0.5, 0.999, 1.5, 254.5, 255.5, 1e-7, 6e-5, 1e-30, 1e30,
    ];
    // The largest numbers of `f32` and `f64` that `i32` and `i64` hold.
    reals.extend(
        [(31, 7), (31, -1), (63, 39), (63, 10)].map(|(a, b)| scaled(1.0, a) - scaled(1.0, b)),
    );
    // Beside ties of `f16` and `bf16`, where `f32` would round onto them.
    for tie in [2049.0, 2051.0, 257.0, 259.0, 65_520.0, scaled(1.0, -25)] {
        reals.extend([f64::next_down(tie), f64::next_up(tie)]);
    }
    reals.extend(reals.clone().into_iter().map(|it| -it));
    reals.extend(wholes.iter().map(|&whole| whole as f64));
    let source = |placed: &mut Placed<'_>, from: DType, to: DType| {
        // Any device makes an integer of a NaN or an infinity.
        let is_promised = s.info().has_non_finite || !to.is_float() && to != DType::Bool;
        let extremes = if is_promised {
            [f64::NAN, f64::INFINITY, -1e300]
        } else {
            [0.0; 3]
        };
        let real = |at: usize| match at.checked_sub(reals.len()) {
            Some(beyond) => extremes[beyond],
            None if is_promised || from.round(reals[at]).is_finite() => reals[at],
            None => 0.0,
        };
        let shape = [reals.len() + extremes.len()];
        let input = match from.is_float() {
            true => placed.input(from, &shape, Dense, real),
            false => placed.input(from, &shape, Dense, |at| wholes[at % wholes.len()]),
        };
        input?.cast(to)
    };
    let (dtypes, mut trials) = (s.dtypes(), Vec::new());
    // A software device takes a second to compile each of these kernels.
    let is_due = |to: &&DType| !s.is_software() || matches!(to, DType::F16 | DType::I64);
    for &to in dtypes.iter().filter(is_due) {
        // A row for each source type. Unlike those below, these casts are not left to the store.
        let mut placed = Placed::new(s);
        let rows = Formula::index(s, DType::I32, &[dtypes.len(), 1], 0)?;
        let mut all = source(&mut placed, dtypes[0], to)?;
        for (row, &from) in (1..).zip(&dtypes[1..]) {
            let is_own = rows.binary(Function::Equal, &Formula::scalar(s, DType::I32, row)?)?;
            all = is_own.select(&source(&mut placed, from, to)?, &all)?;
        }
        trials.push(Trial::new(format!("casts to {to}"), placed, all, Dense)?);
        for &from in dtypes.iter().filter(|_| !s.is_software()) {
            let mut placed = Placed::new(s);
            let cast = source(&mut placed, from, to)?;
            trials.push(Trial::new(
                format!("{from} as {to}"),
                placed,
                cast,
                Offset(1),
            )?);
        }
    }
    run_all(s, &trials)
}
