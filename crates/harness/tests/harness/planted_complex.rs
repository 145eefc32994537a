//! Complex products with one planted fault each.

use crosskern_core::{c32, c64};
use crosskern_harness::Reading::{Conjugated, Plain};
use crosskern_harness::{Failure, Problem};
use crosskern_ops::Array;

use crate::planted::{assert_wrong, problem, verdict};

const SIDE: usize = 9;
const DEPTH: usize = 40;

fn matmul() -> Problem {
    problem(&format!("matmul/c32/{SIDE}x{SIDE}x{DEPTH}"))
}

/// Verifies a kernel on the host that sees memory as it is. `element` gets the pairs of factors of one sum,
/// and what the output held.
fn on_the_host(
    problem: &Problem,
    element: impl Fn(&[[c32; 2]], c32) -> c32,
) -> Result<f64, Failure> {
    verdict(problem, |device, _, operands| {
        let fetch = |array: &Array| {
            let mut all = vec![c32::ZERO; array.layout().len()];
            let bytes = bytemuck::cast_slice_mut(&mut all);
            device
                .download(array.buffer(), array.window().offset, bytes)
                .map(|()| all)
        };
        let output = &operands.output;
        let (a, b, mut c) = (
            fetch(&operands.inputs[0])?,
            fetch(&operands.inputs[1])?,
            fetch(output)?,
        );
        for (at, c) in c.iter_mut().enumerate() {
            let pair = |k| [a[at / SIDE * DEPTH + k], b[k * SIDE + at % SIDE]];
            *c = element(&Vec::from_iter((0..DEPTH).map(pair)), *c);
        }
        device.upload(
            output.buffer(),
            output.window().offset,
            bytemuck::cast_slice(&c),
        )
    })
}

fn sum(pairs: &[[c32; 2]], term: impl Fn(c32, c32) -> c32) -> c32 {
    pairs.iter().map(|&[a, b]| term(a, b)).sum()
}

#[test]
fn a_missing_or_misplaced_conjugate_fails() {
    let terms: [fn(c32, c32) -> c32; 4] = [
        |a, b| a * b,
        |a, b| a.conj() * b,
        |a, b| a * b.conj(),
        |a, b| (a * b).conj(),
    ];
    let readings = [
        [Plain; 3],
        [Conjugated, Plain, Plain],
        [Plain, Conjugated, Plain],
        [Plain, Plain, Conjugated],
    ];
    for (wanted, readings) in readings.into_iter().enumerate() {
        for (done, term) in terms.into_iter().enumerate() {
            let found = on_the_host(&matmul().read_as(readings), |pairs, _| sum(pairs, term));
            match wanted == done {
                true => assert!(found.unwrap() < 1e-6),
                false => assert_wrong(found, &["on small integers", "part of element"]),
            }
        }
    }
}

#[test]
fn a_factor_that_loses_or_flips_its_imaginary_part_fails() {
    let problem = matmul().scaled(c64::new(2.0, 3.0), c64::I);
    let with = |alpha: c32, beta: c32| {
        on_the_host(&problem, |pairs, old| {
            alpha * sum(pairs, |a, b| a * b) + beta * old
        })
    };
    let alpha = c32::new(2.0, 3.0);
    with(alpha, c32::I).unwrap();
    for (alpha, beta) in [
        (alpha.conj(), c32::I),
        (2.0.into(), c32::I),
        (alpha, -c32::I),
        (alpha, c32::ZERO),
    ] {
        assert_wrong(with(alpha, beta), &["on small integers"]);
    }
}

#[test]
fn three_multiplications_fail_on_small_imaginary_parts() {
    let found = on_the_host(&matmul(), |pairs, _| {
        let real = |term: fn(c32, c32) -> f32| sum(pairs, |a, b| term(a, b).into()).re;
        let (re, im) = (real(|a, b| a.re * b.re), real(|a, b| a.im * b.im));
        c32::new(
            re - im,
            real(|a, b| (a.re + a.im) * (b.re + b.im)) - re - im,
        )
    });
    assert_wrong(
        found,
        &["in the precision probe", "the imaginary part of element"],
    );
}

#[test]
fn an_unwritten_imaginary_part_fails() {
    let found = on_the_host(&matmul(), |pairs, old| {
        c32::new(sum(pairs, |a, b| a * b).re, old.im)
    });
    assert_wrong(found, &["the imaginary part of element", "not written"]);
}
