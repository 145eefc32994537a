//! Arithmetic at the edges: no elements, many axes, large tables, wrong arguments, recordings.

use crosskern_core::DType;
use crosskern_ops::Function::{Abs, Div, Exp, Sub};
use crosskern_ops::Reduction;

use super::placed::{Placed, integers};
use super::trial::{Trial, run_all};
use super::{map, max_axis};
use crate::conformance::problems::View::{Dense, Offset, Reversed, Transposed};
use crate::conformance::session::{Check, Session, Stop, each};

const SMALL_BINDING: usize = 128 << 10;

pub(super) fn empty(s: &Session<'_>) -> Check {
    let (none, total) = (s.array(&[3, 0], |_| 0.0)?, s.array(&[], |_| f64::NAN)?);
    s.expect_run(&s.planner.dot(&none, &none, &total)?, &total, |_| 0.0)?;
    let sums = s.array(&[3, 1], |_| f64::NAN)?;
    s.expect_run(&s.planner.sum_axis(&none, 1, &sums)?, &sums, |_| 0.0)?;
    s.device.run(&s.planner.scale(2.0, &none)?)?;
    s.device
        .run(&s.planner.mul(&none, &sums, &s.array(&[3, 0], |_| 0.0)?)?)?;
    let mean = s.info().has_non_finite.then_some((Reduction::Mean, 1));
    each(
        [(Reduction::Sum, 1), (Reduction::Max, 0)]
            .into_iter()
            .chain(mean),
        |(reduction, axis)| {
            let mut placed = Placed::new(s);
            let formula = placed
                .input(s.dtype, &[3, 0], Dense, |_| 0.0)?
                .reduce(reduction, &[axis])?;
            Trial::new("no elements", placed, formula, Dense)?.run(s)
        },
    )?;
    s.expect_refusal(
        max_axis(s, &none, 1, &sums),
        &["max", "axis 1", "[3, 0]", "empty"],
    )
}

/// Broadcasts and reduced axes that alternate, so that no two axes merge.
pub(super) fn many_axes(s: &Session<'_>) -> Check {
    let reduced: [&[usize]; 3] = [&[0, 2, 4, 6, 8], &[], &[3]];
    each(reduced.into_iter().take(s.afford([3, 3, 1])), |axes| {
        let mut placed = Placed::new(s);
        let a = placed.input(
            s.dtype,
            &[2, 1, 2, 1, 3, 1, 2, 1, 2, 1],
            Reversed,
            integers(1, 99),
        )?;
        let b = placed.input(
            s.dtype,
            &[3, 1, 2, 1, 2, 1, 2, 1, 3],
            Dense,
            integers(2, 99),
        )?;
        let formula = a
            .binary(Sub, &b)?
            .unary(Abs)?
            .reduce(Reduction::Sum, axes)?;
        Trial::new("many axes", placed, formula, Transposed)?.run(s)
    })
}

pub(super) fn with_small_bindings(
    s: &Session<'_>,
    body: impl FnOnce(&Session<'_>) -> Check,
) -> Check {
    if s.is_native() {
        return Err(Stop::Skipped(
            "a Rust kernel reaches all of a buffer".into(),
        ));
    }
    s.reopened(
        |info| info.limits.binding_bytes = SMALL_BINDING as u64,
        body,
    )
}

/// Tables that no binding covers are read in parts. Each of their rows is taken, and some beyond them.
pub(super) fn large_tables(s: &Session<'_>) -> Check {
    let tables: [(DType, &[usize], _, usize); 5] = [
        (DType::F32, &[2503, 33], Dense, 0),
        (DType::F32, &[70_001], Reversed, 0),
        (DType::BF16, &[5003, 33], Offset(1), 0),
        (DType::U8, &[3, 100_003], Transposed, 1),
        (DType::I32, &[41, 2003], Dense, 1),
    ];
    with_small_bindings(s, |s| {
        let mut trials = Vec::new();
        for (dtype, shape, view, axis) in tables.into_iter().take(s.afford([5, 5, 1])) {
            let (mut placed, count) = (Placed::new(s), shape[axis] + 4);
            let table = placed.input(dtype, shape, view, integers(1, 125))?;
            let indices =
                placed.input(DType::I32, &[count], Dense, |at| (count - at) as i64 - 3)?;
            trials.push(Trial::new(
                format!("{view:?}"),
                placed,
                table.take(axis, &indices)?,
                Dense,
            )?);
        }
        run_all(s, &trials)
    })
}

pub(super) fn refusals(s: &Session<'_>) -> Check {
    let array = |shape: &[usize]| s.array(shape, |_| 1.0);
    let (x, out, row) = (array(&[2, 3])?, array(&[2, 3])?, array(&[2])?);
    let repeated = row.view(row.layout().broadcast_to(&[3, 2])?)?;
    let planner = &s.planner;
    let refused: [(_, &[&str]); 9] = [
        (map(s, Sub, [&x, &row], &out), &["sub", "[2, 3]", "[2]"]),
        (planner.mul(&row, &x, &out), &["mul", "[2]", "[2, 3]"]),
        (map(s, Exp, [&row], &out), &["exp", "[2]", "[2, 3]"]),
        (map(s, Div, [&x], &out), &["div", "number of operands"]),
        (planner.mul(&x, &x, &x), &["mul", "overlaps an input"]),
        (planner.scale(2.0, &repeated), &["scale", "overlaps itself"]),
        (
            planner.dot(&x, &row, &array(&[])?),
            &["dot", "[2, 3]", "[2]"],
        ),
        (planner.sum_axis(&x, 2, &out), &["sum_axis", "no axis 2"]),
        (max_axis(s, &x, 1, &row), &["max_axis", "[2, 1]", "[2]"]),
    ];
    each(refused, |(result, parts)| s.expect_refusal(result, parts))
}

/// Each replay takes the distance of every element from the largest, whose parts are temporaries.
pub(super) fn replay(s: &Session<'_>) -> Check {
    let (device, planner, len) = (s.device, &s.planner, 40_009);
    let start = |at: usize| (at % 1000) as f64 + 5.0;
    let (x, below) = (s.array(&[len], start)?, s.array(&[len], |_| 0.0)?);
    let most = s.array(&[1], |_| 0.0)?;
    let recording = device.record(&mut || {
        device.run(&max_axis(s, &x, 0, &most)?)?;
        device.run(&map(s, Sub, [&x, &most], &below)?)?;
        device.run(&map(s, Abs, [&below], &x)?)?;
        device.run(&planner.scale(2.0, &x)?)
    })?;
    s.expect("before any replay", &x, start)?;
    device.replay(&recording, 2)?;
    s.expect("after two replays", &x, |at| 4.0 * (at % 1000) as f64)
}
