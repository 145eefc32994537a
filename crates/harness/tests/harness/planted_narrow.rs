//! Right and wrong ways to compute in the 16-bit types, `tf32` and `f32-split`, on the host.

use crosskern_core::{Backend, DType, Element, Executor, Result, Runtime, bf16, f16};
use crosskern_cpu::Cpu;
use crosskern_harness::{Failure, Verifier, Workload};
use crosskern_ops::Array;

const SIDE: usize = 6;

/// The sum of the products of a row and a column, before its last rounding.
type Dot<'d> = &'d dyn Fn(&[(f64, f64)]) -> f64;

fn multiply<T: Element>(device: &dyn Executor, [a, b, c]: [&Array; 3], dot: Dot<'_>) -> Result<()> {
    let start = |array: &Array| (array.layout().offset() * size_of::<T>()) as u64;
    let fetch = |array: &Array| -> Result<Vec<T>> {
        let mut elements = vec![T::from_f64(0.0); array.layout().len()];
        let bytes = bytemuck::cast_slice_mut(&mut elements);
        device
            .download(array.buffer(), start(array), bytes)
            .map(|()| elements)
    };
    let (k, a, b) = (a.shape()[1], fetch(a)?, fetch(b)?);
    let element = |at: usize| {
        let pair = |i: usize| {
            (
                a[at / SIDE * k + i].to_f64(),
                b[i * SIDE + at % SIDE].to_f64(),
            )
        };
        T::from_f64(dot(&(0..k).map(pair).collect::<Vec<_>>()))
    };
    let result: Vec<_> = (0..SIDE * SIDE).map(element).collect();
    device.upload(c.buffer(), start(c), bytemuck::cast_slice(&result))
}

fn verdict(mode: &str, k: usize, dot: Dot<'_>) -> Result<f64, Failure> {
    let workload: Workload = format!("matmul/{mode}/{SIDE}x{SIDE}x{k}").parse()?;
    let device = Runtime::<Cpu>::open(Cpu::discover()?.remove(0))?;
    let mut verifier = Verifier::new(&device, &workload.problem()?, 7)?;
    let operands = verifier.operands().clone();
    let arrays = [&operands.inputs[0], &operands.inputs[1], &operands.output];
    verifier.verify(&mut || match workload.dtype() {
        DType::F16 => multiply::<f16>(&device, arrays, dot),
        DType::BF16 => multiply::<bf16>(&device, arrays, dot),
        _ => multiply::<f32>(&device, arrays, dot),
    })
}

#[track_caller]
fn assert_wrong(mode: &str, k: usize, dot: Dot<'_>, pass: &str) {
    let verdict = verdict(mode, k, dot);
    let is_caught = matches!(&verdict, Err(Failure::Wrong(what)) if what.contains(pass));
    assert!(is_caught, "{mode} at k = {k}: {verdict:?}");
}

fn cut(value: f64, bits: u32) -> f64 {
    f64::from_bits(value.to_bits() & (u64::MAX << (53 - bits)))
}

fn rounded(value: f64, bits: u32) -> f64 {
    cut(f64::from_bits(value.to_bits() + (1 << (52 - bits))), bits)
}

/// As a tensor core adds: four terms at a time, and then the sum is cut off.
fn truncating(pairs: &[(f64, f64)], factor: impl Fn(f64) -> f64) -> f64 {
    pairs.chunks(4).fold(0.0, |sum, block| {
        let terms = block.iter().map(|&(a, b)| factor(a) * factor(b));
        cut(sum + terms.sum::<f64>(), 24)
    })
}

fn exact(pairs: &[(f64, f64)]) -> f64 {
    pairs.iter().map(|(a, b)| a * b).sum()
}

#[test]
fn tensor_cores_pass() {
    for mode in ["f16", "bf16", "tf32"] {
        for k in [1, 5, 64, 1000, 65_536] {
            let found = verdict(mode, k, &|it| truncating(it, |x| rounded(x, 11)));
            assert!(found.is_ok(), "{mode} at k = {k}: {found:?}");
        }
    }
    verdict("tf32", 300, &|it| truncating(it, |x| cut(x, 11))).unwrap();
}

#[test]
fn sixteen_bits_fail_anywhere_but_in_the_last_rounding() {
    for (mode, bits) in [("f16", 11), ("bf16", 8)] {
        let running = |it: &[_]| {
            it.chunks(16)
                .fold(0.0, |sum, block| rounded(sum + exact(block), bits))
        };
        assert_wrong(mode, 4096, &running, "probe");
        let halves = |it: &[_]| it.chunks(2048).map(|half| rounded(exact(half), bits)).sum();
        assert_wrong(mode, 4096, &halves, "probe");
        assert_wrong(mode, 33, &|it| cut(exact(it), bits), "reals");
    }
}

#[test]
fn a_missing_stretch_of_a_long_sum_fails() {
    for mode in ["f16", "bf16", "tf32"] {
        assert_wrong(mode, 65_536, &|it| exact(&it[16..]), "small integers");
    }
}

#[test]
fn tf32_fails_with_ten_bits() {
    for k in [8, 4096] {
        assert_wrong("tf32", k, &|it| truncating(it, |x| rounded(x, 10)), "probe");
    }
}

#[test]
fn f32_split_fails_with_one_part_or_a_truncating_sum() {
    assert_wrong(
        "f32-split",
        4096,
        &|it| truncating(it, |x| rounded(x, 11)),
        "probe",
    );
    assert_wrong(
        "f32-split",
        65_536,
        &|it| truncating(it, |x| x),
        "rounding explains",
    );
    verdict("f32-split", 4096, &|it| {
        it.chunks(32)
            .map(|part| truncating(part, |x| rounded(x, 23)))
            .sum()
    })
    .unwrap();
}
