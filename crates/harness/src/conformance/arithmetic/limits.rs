//! Arithmetic at the edges: no elements, many axes, lowered limits, wrong arguments, recordings.

use std::collections::HashSet;

use crosskern_ops::Function::{Abs, Div, Exp, Sub};

use super::elements::{Arrangement, check_arranged, moderate};
use super::placed::Placed;
use super::reductions::{self, Reduction, check_peaks};
use super::reference::Operation;
use super::{map, max_axis};
use crate::conformance::problems::View::{Dense, Offset, Reversed, Transposed};
use crate::conformance::session::{Check, Session, Stop, each, ensure};

/// A function of one input and one of two, neither of which hides an exchange of its inputs.
const BOTH: [Operation; 2] = [Operation::Map(Abs), Operation::Map(Sub)];

pub(super) fn empty(s: &Session<'_>) -> Check {
    let arrangements: [Arrangement<'_>; 2] = [
        [(&[0], Dense), (&[], Dense), (&[0], Dense)],
        [(&[3, 1], Dense), (&[2, 1, 0], Dense), (&[2, 3, 0], Dense)],
    ];
    each(arrangements, |it| check_arranged(s, Operation::all(), it))?;
    let none = Placed::input(s, &[3, 0], Dense, moderate(1))?;
    reductions::check(s, Reduction::Sum, &none, 0)?;
    reductions::check(s, Reduction::Sum, &none, 1)?;
    reductions::check(s, Reduction::Max, &none, 0)?;
    let (none, total) = (&none.array, s.array(&[], |_| f64::NAN)?);
    s.expect_run(&s.planner.dot(none, none, &total)?, &total, |_| 0.0)?;
    s.device.run(&s.planner.scale(2.0, none)?)?;
    let maxima = max_axis(s, none, 1, &s.array(&[3, 1], |_| 0.0)?);
    s.expect_refusal(maxima, &["max", "axis 1", "[3, 0]", "empty"])
}

/// Broadcasts that alternate, so that no two axes merge.
pub(super) fn many_axes(s: &Session<'_>) -> Check {
    let (a, b) = ([2, 1, 2, 1, 3, 1, 2], [3, 1, 2, 1, 2, 1]);
    let both = [2, 3, 2, 2, 3, 2, 2];
    let arrangement = [(&a[..], Reversed), (&b, Dense), (&both, Dense)];
    check_arranged(s, [Operation::Map(Sub)], arrangement)?;
    check_peaks(s, &both, Transposed, 2, 0)
}

/// A new size costs no compilation.
pub(super) fn shapes_share_kernels(s: &Session<'_>) -> Check {
    let mut kernels = HashSet::new();
    for shape in [
        &[2, 2][..],
        &[37, 43],
        &[3, 1, 5, 7],
        &[300, 1000],
        &[64, 64],
    ] {
        let x = Placed::input(s, shape, Offset(shape[0]), moderate(1))?.array;
        let (y, mut reduced) = (s.array(shape, |_| 0.0)?, shape.to_vec());
        reduced[shape.len() - 1] = 1;
        let most = s.array(&reduced, |_| 0.0)?;
        for job in [
            max_axis(s, &x, shape.len() - 1, &most)?,
            map(s, Exp, [&x], &y)?,
            map(s, Sub, [&x, &most], &y)?,
        ] {
            let sources = job.plan().steps.iter().map(|step| &step.source);
            kernels.extend(sources.map(|it| (it.code().to_owned(), it.defines().to_vec())));
        }
    }
    let count = kernels.len();
    ensure!(count <= 3, "{count} kernels are compiled, where 3 would do");
    Ok(())
}

/// Work that is large enough to meet lowered limits.
fn assorted(s: &Session<'_>) -> Check {
    let arrangements: [Arrangement<'_>; 3] = [
        [
            (&[100_003], Reversed),
            (&[100_003], Offset(1)),
            (&[100_003], Dense),
        ],
        [
            (&[259, 261], Transposed),
            (&[261], Dense),
            (&[259, 261], Dense),
        ],
        [
            (&[301, 1], Dense),
            (&[303], Reversed),
            (&[301, 303], Offset(3)),
        ],
    ];
    each(arrangements, |it| check_arranged(s, BOTH, it))?;
    each([0, 1], |axis| check_peaks(s, &[259, 517], Dense, axis, 0))?;
    check_peaks(s, &[40_009, 2], Dense, 1, 0)?;
    each([0, 50_000, 100_002], |peak| {
        check_peaks(s, &[100_003], Offset(1), 0, peak)
    })
}

pub(super) fn small_bindings(s: &Session<'_>) -> Check {
    if s.is_native() {
        return Err(Stop::Skipped(
            "a Rust kernel reaches all of a buffer".into(),
        ));
    }
    s.reopened(|info| info.limits.binding_bytes = 128 << 10, assorted)
}

pub(super) fn small_grids(s: &Session<'_>) -> Check {
    s.reopened(|info| info.limits.groups = [5, 3, 2], assorted)
}

/// Without a workspace one thread has much of an axis, and a driver may end its loop early.
pub(super) fn long_axis(s: &Session<'_>) -> Check {
    let check = |s: &Session<'_>, shape: &[usize]| {
        let s = s.with(|settings| settings.workspace_bytes = 0)?;
        each([0, shape[0] - shape[1]], |peak| {
            check_peaks(&s, shape, Dense, 0, peak)
        })
    };
    check(s, &[100_003, 3])?;
    // With one thread in a workgroup, this passes 65,535 iterations.
    s.reopened(
        |info| info.limits.workgroup_size = 1,
        |s| check(s, &[600_011, 1]),
    )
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
