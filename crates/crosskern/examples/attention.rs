//! Computes a layer of causal multi-head self-attention with einsum, and checks it against plain
//! loops in `f64` on the host.
//!
//! `cargo run --release -p crosskern --features all --example attention -- [DEVICE]`

use std::env;
use std::error::Error;

use crosskern::{Device, Expr, Result, Tensor, einsum};

/// The sizes of the axes, whose labels are `b`; `t` for a query and `s` for a key; `d`; `h`; `e`.
const BATCH: usize = 2;
const TOKENS: usize = 48;
const WIDTH: usize = 64;
const HEADS: usize = 4;
const HEAD_WIDTH: usize = WIDTH / HEADS;

const TOLERANCE: f64 = 1e-4;

/// The input, with the axes `btd`, and the four weights, with the axes `dhe`.
struct Layer<Data> {
    input: Data,
    query: Data,
    key: Data,
    value: Data,
    output: Data,
}

/// The layer's result, with the axes `btd`. Nothing leaves the device.
fn attention(layer: &Layer<Tensor<f32>>) -> Result<Tensor<f32>> {
    let project = |weights| einsum("btd,dhe->bhte", &[&layer.input, weights]);
    let (queries, keys, values) = (
        project(&layer.query)?,
        project(&layer.key)?,
        project(&layer.value)?,
    );

    let scores = Expr::einsum("bhte,bhse->bhts", [&queries, &keys]) / (HEAD_WIDTH as f32).sqrt();
    // No token sees those that follow it. The number is finite, since WGSL promises no infinity.
    let scores = scores.index(3).le(scores.index(2)).where_(&scores, -1e9);
    // In `f32`, `exp` overflows from 89 on. Taking the largest score away first prevents that, and
    // changes no quotient. Both reductions keep their axis with length 1, so they broadcast.
    let powers = (&scores - scores.max(3)).exp();
    let shares = (&powers / powers.sum(3)).eval()?;
    // Given three operands, einsum chooses which two to multiply first.
    einsum("bhts,bhse,dhe->btd", &[&shares, &values, &layer.output])
}

/// The same result, one token at a time. The range of `f64` allows softmax as it is defined.
fn attention_on_host(layer: &Layer<Vec<f32>>) -> Vec<f64> {
    let weight = |of: &[f32], d, h, e| f64::from(of[d * WIDTH + h * HEAD_WIDTH + e]);
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let mut result = Vec::new();
    for sequence in layer.input.chunks(TOKENS * WIDTH) {
        let mut rows = [[0.0; WIDTH]; TOKENS];
        for h in 0..HEADS {
            let project = |weights| {
                let mut projected = [[0.0; HEAD_WIDTH]; TOKENS];
                for (at, &input) in sequence.iter().enumerate() {
                    for (e, sum) in projected[at / WIDTH].iter_mut().enumerate() {
                        *sum += f64::from(input) * weight(weights, at % WIDTH, h, e);
                    }
                }
                projected
            };
            let [queries, keys, values] = [&layer.query[..], &layer.key, &layer.value].map(project);
            for (t, row) in rows.iter_mut().enumerate() {
                let score = |s: usize| dot(&queries[t], &keys[s]) / (HEAD_WIDTH as f64).sqrt();
                let powers: Vec<_> = (0..=t).map(|s| score(s).exp()).collect();
                let total: f64 = powers.iter().sum();
                for e in 0..HEAD_WIDTH {
                    let column = values.map(|value| value[e]);
                    let mean = dot(&powers, &column) / total;
                    for (d, sum) in row.iter_mut().enumerate() {
                        *sum += mean * weight(&layer.output, d, h, e);
                    }
                }
            }
        }
        result.extend(rows.as_flattened());
    }
    result
}

/// Random numbers that are the same in every run. The last sequence is so large that its scores
/// pass 100, which only a stable softmax survives.
fn random_layer() -> Layer<Vec<f32>> {
    let mut state = 1_u32;
    let mut uniform = |len, bound: f32| -> Vec<f32> {
        let next = |_| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            bound * state.cast_signed() as f32 / i32::MAX as f32
        };
        (0..len).map(next).collect()
    };
    let mut input = uniform((BATCH - 1) * TOKENS * WIDTH, 2.0);
    input.extend(uniform(TOKENS * WIDTH, 10.0));
    Layer {
        input,
        query: uniform(WIDTH * WIDTH, 0.25),
        key: uniform(WIDTH * WIDTH, 0.25),
        value: uniform(WIDTH * WIDTH, 0.25),
        output: uniform(WIDTH * WIDTH, 0.25),
    }
}

/// Compares each token by itself, so that large ones hide no error in small ones.
fn check(found: &[f32], right: &[f64]) -> Result<(), Box<dyn Error>> {
    let mut worst = 0.0_f64;
    for (found, right) in found.chunks(WIDTH).zip(right.chunks(WIDTH)) {
        let (mut squared_error, mut squared_norm) = (0.0, 0.0);
        for (&found, right) in found.iter().zip(right) {
            squared_error += (f64::from(found) - right).powi(2);
            squared_norm += right.powi(2);
        }
        let error = f64::sqrt(squared_error / squared_norm);
        if error.is_nan() || error > TOLERANCE {
            return Err(format!("wrong: a token has a relative error of {error:.1e}").into());
        }
        worst = worst.max(error);
    }
    println!("right: the largest relative error of a token is {worst:.1e}");
    Ok(())
}

fn run(dev: &Device) -> Result<(), Box<dyn Error>> {
    println!("{dev}: {BATCH} sequences of {TOKENS} tokens, {HEADS} heads of {HEAD_WIDTH}, in f32");
    let host = random_layer();
    let upload_weights = |weights| dev.upload(weights, [WIDTH, HEADS, HEAD_WIDTH]);
    let layer = Layer {
        input: dev.upload(&host.input, [BATCH, TOKENS, WIDTH])?,
        query: upload_weights(&host.query)?,
        key: upload_weights(&host.key)?,
        value: upload_weights(&host.value)?,
        output: upload_weights(&host.output)?,
    };
    let result = attention(&layer)?;
    check(&result.to_vec()?, &attention_on_host(&host))
}

fn main() -> Result<(), Box<dyn Error>> {
    match env::args().nth(1) {
        Some(selector) => run(&Device::open(&selector)?),
        None => run(&Device::best()?),
    }
}

#[test]
fn is_right_on_every_device() -> Result<(), Box<dyn Error>> {
    for info in Device::select("all")? {
        run(&Device::from_info(&info)?)?;
    }
    Ok(())
}

#[test]
fn one_wrong_element_fails_the_check() {
    let right = attention_on_host(&random_layer());
    let mut found: Vec<_> = right.iter().map(|&value| value as f32).collect();
    assert!(check(&found, &right).is_ok());
    for wrong in [found[WIDTH] + 0.01, f32::NAN] {
        found[WIDTH] = wrong;
        assert!(check(&found, &right).is_err());
    }
}
