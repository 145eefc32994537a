//! Sums, dot products and maxima.

use super::elements::needs_non_finite;
use super::max_axis;
use super::placed::{Placed, expect_equal};
use crate::conformance::problems::View::{
    self, Dense, Offset, Padded, Repeated, Reversed, Stepped, Transposed,
};
use crate::conformance::session::{Check, SEED, Session, each};
use crate::rig::random;

#[derive(Clone, Copy, Debug)]
pub(super) enum Reduction {
    Sum,
    Max,
}

/// Seeded integers from -3 to 3, whose sums are exact in any order.
fn integers(stream: u64) -> impl Fn(usize) -> f64 {
    move |index| (random(SEED + stream, index as u64) % 7) as f64 - 3.0
}

/// Checks `reduction` of `input` along `axis`, into an output with gaps.
pub(super) fn check(s: &Session<'_>, reduction: Reduction, input: &Placed, axis: usize) -> Check {
    let shape = input.array.shape();
    let mut reduced = shape.to_vec();
    let len = std::mem::replace(&mut reduced[axis], 1);
    let output = Placed::output(s, &reduced, Padded(1))?;
    let job = match reduction {
        Reduction::Sum => s.planner.sum_axis(&input.array, axis, &output.array)?,
        Reduction::Max => max_axis(s, &input.array, axis, &output.array)?,
    };
    let found = output.after(s, &job, &[input])?;
    let (elements, inner) = (
        input.elements(shape)?,
        shape[axis + 1..].iter().product::<usize>(),
    );
    let right = |index: usize| {
        let first = index / inner * len * inner + index % inner;
        let terms = (0..len).map(|term| elements[first + term * inner]);
        match reduction {
            Reduction::Sum => s.dtype.round(terms.sum()),
            Reduction::Max if terms.clone().any(f64::is_nan) => f64::NAN,
            Reduction::Max => terms.fold(f64::NEG_INFINITY, f64::max),
        }
    };
    let (layout, configuration) = (input.array.layout(), &job.plan().configuration);
    let what = format!("{reduction:?} along axis {axis} of {layout:?} ({configuration})");
    expect_equal(&what, &found, &Vec::from_iter((0..found.len()).map(right)))
}

/// Checks the maxima of negative numbers, with one peak in each line along `axis`. The first line
/// has it at `peak`, and each further line one place on.
pub(super) fn check_peaks(
    s: &Session<'_>,
    shape: &[usize],
    view: View,
    axis: usize,
    peak: usize,
) -> Check {
    let (len, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
    let value = |index: usize| {
        let line = index / (len * inner) * inner + index % inner;
        match index / inner % len == (peak + line) % len {
            true => -1.0 - (line % 61) as f64,
            false => integers(1)(index) - 100.0,
        }
    };
    check(
        s,
        Reduction::Max,
        &Placed::input(s, shape, view, value)?,
        axis,
    )
}

pub(super) fn sums(s: &Session<'_>) -> Check {
    let all: [(&[usize], View); 4] = [
        (&[37, 43], Dense),
        (&[5, 7, 9], Transposed),
        (&[3, 1, 1031], Reversed),
        (&[9, 11], Repeated),
    ];
    each(all, |(shape, view)| {
        let input = Placed::input(s, shape, view, integers(2))?;
        each(0..shape.len(), |axis| {
            check(s, Reduction::Sum, &input, axis)
        })
    })?;
    let pairs: [(&[usize], [View; 2]); 3] = [
        (&[], [Dense, Offset(1)]),
        (&[1031], [Stepped(2), Reversed]),
        (&[37, 43], [Padded(3), Transposed]),
    ];
    each(pairs, |(shape, [of_a, of_b])| {
        let a = Placed::input(s, shape, of_a, integers(3))?;
        let b = Placed::input(s, shape, of_b, integers(4))?;
        let total = Placed::output(s, &[], Offset(1))?;
        let found = total.after(
            s,
            &s.planner.dot(&a.array, &b.array, &total.array)?,
            &[&a, &b],
        )?;
        let products = a.elements(shape)?.into_iter().zip(b.elements(shape)?);
        let right = s.dtype.round(products.map(|(x, y)| x * y).sum());
        expect_equal(&format!("dot of {shape:?}"), &found, &[right])
    })
}

pub(super) fn maxima(s: &Session<'_>) -> Check {
    let all: [(&[usize], View); 8] = [
        (&[1], Dense),
        (&[2, 1], Offset(1)),
        (&[37, 43], Dense),
        (&[9, 11], Repeated),
        (&[5, 7, 9], Transposed),
        (&[3, 2, 17, 5], Stepped(2)),
        (&[259, 257], Padded(3)),
        (&[1031, 33], Reversed),
    ];
    each(all, |(shape, view)| {
        each(0..shape.len(), |axis| check_peaks(s, shape, view, axis, 0))
    })?;
    // These are cut into parts.
    let len = 40_009;
    each([0, len / 3, len - 2], |peak| {
        check_peaks(s, &[2, len], Dense, 1, peak)?;
        check_peaks(s, &[len, 3], Dense, 0, peak)
    })
}

/// A NaN wins wherever it lies, and only in its own line. Minus infinity is a value like any other.
pub(super) fn non_finite_maxima(s: &Session<'_>) -> Check {
    needs_non_finite(s)?;
    each([3, 67, 40_009], |len| {
        let value = |index: usize| match (index / len, index % len) {
            (0, 0) => f64::NAN,
            (1, at) if at == len / 2 => f64::NAN,
            (2, at) if at == len - 1 => f64::NAN,
            (1..=3, 1) => f64::INFINITY,
            (4, _) | (5, 0) => f64::NEG_INFINITY,
            _ => integers(5)(index),
        };
        each([Dense, Transposed], |view| {
            check(
                s,
                Reduction::Max,
                &Placed::input(s, &[6, len], view, value)?,
                1,
            )
        })
    })
}
