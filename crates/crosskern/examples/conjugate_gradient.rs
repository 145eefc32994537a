//! Solves a Poisson problem by conjugate gradients, and checks the result against the exact one.
//!
//! One iteration is recorded and then replayed in batches. Its step sizes are tensors with no axis,
//! so they stay on the device, and the host reads one number for each batch.
//!
//! `cargo run --release -p crosskern --features all --example conjugate_gradient -- [DEVICE]`

use std::env;
use std::error::Error;

use crosskern::{Device, Element, Result, Tensor};

/// The grid has this many inner points along each side of the unit square.
const N: usize = 63;
const SPACING: f64 = 1.0 / (N + 1) as f64;
/// The iterations between two looks at the residual.
const BATCH: u64 = 20;
const MAX_ITERATIONS: u64 = 1000;

/// The `u` that is 0 on the square's edge and has `-∇²u = source`. The five-point stencil is exact
/// for cubics, so this also solves the problem on the grid.
fn exact(x: f64, y: f64) -> f64 {
    x * (1.0 - x * x) * y * (1.0 - y)
}

fn source(x: f64, y: f64) -> f64 {
    6.0 * x * y * (1.0 - y) + 2.0 * x * (1.0 - x * x)
}

/// `function` at the inner points, row by row.
fn sample(function: fn(f64, f64) -> f64) -> impl Iterator<Item = f64> {
    let at = |index: usize| (index + 1) as f64 * SPACING;
    (0..N * N).map(move |point| function(at(point / N), at(point % N)))
}

/// A view of the `N` by `N` points from `top` and `left` on.
fn window<T: Element>(grid: &Tensor<T>, top: usize, left: usize) -> Result<Tensor<T>> {
    grid.slice(0, top..top + N)?.slice(1, left..left + N)
}

/// The matrix of the problem times `grid`: four times each inner point, less its four neighbours.
fn stencil<T: Element>(grid: &Tensor<T>) -> Result<Tensor<T>> {
    let at = |top, left| window(grid, top, left);
    (&at(1, 1)? * 4 - at(0, 1)? - at(2, 1)? - at(1, 0)? - at(1, 2)?).eval()
}

/// The `x` for which the stencil gives `b`, with a residual of at most `goal` times the norm of `b`.
fn solve<T: Element>(b: &Tensor<T>, goal: f64) -> Result<Tensor<T>, Box<dyn Error>> {
    let dev = b.device();
    let mut x = dev.zeros([N, N])?;
    let mut r = b.copy()?;
    let mut rr = r.dot(&r)?;
    let bb = rr.item()?.to_f64();
    // The direction `p` is a view inside a border of zeros, which the stencil reads as the edge.
    let bordered = dev.zeros([N + 2, N + 2])?;
    let mut p = window(&bordered, 1, 1)?;
    p.copy_from(&r)?;

    // The closure runs once, and every replay uses the tensors that it saw. So whatever the next
    // iteration needs is overwritten in place: `rr = next_rr` would change nothing on the device.
    let iteration = dev.record(|| {
        let ap = stencil(&bordered)?;
        let alpha = &rr / p.dot(&ap)?;
        x.assign(&x + &alpha * &p)?;
        r.assign(&r - alpha * ap)?;
        let next_rr = r.dot(&r)?;
        p.assign(&r + &next_rr / &rr * &p)?;
        rr.copy_from(&next_rr)
    })?;
    let (launches, method) = (iteration.launches(), iteration.method());
    println!("an iteration is {launches} launches, replayed by {method}");

    for batches in 1..=MAX_ITERATIONS / BATCH {
        iteration.replay(BATCH)?;
        let residual = (rr.item()?.to_f64() / bb).sqrt();
        println!("{:4} iterations: residual {residual:.1e}", batches * BATCH);
        if residual <= goal {
            return Ok(x);
        }
    }
    Err(format!("the residual is not down to {goal:e} after {MAX_ITERATIONS} iterations").into())
}

/// Solves the problem until the residual is `goal`, and fails if the error is above `tolerance`.
fn run_in<T: Element>(dev: &Device, goal: f64, tolerance: f64) -> Result<(), Box<dyn Error>> {
    println!("{dev}: {N} by {N} unknowns in {}", T::DTYPE);
    let b = sample(source).map(|value| T::from_f64(SPACING * SPACING * value));
    let b = dev.upload(&b.collect::<Vec<_>>(), [N, N])?;
    let x = solve(&b, goal)?.to_vec()?;

    let (mut squared_error, mut squared_norm) = (0.0, 0.0);
    for (found, right) in x.iter().zip(sample(exact)) {
        squared_error += (found.to_f64() - right).powi(2);
        squared_norm += right.powi(2);
    }
    let error = f64::sqrt(squared_error / squared_norm);
    if error.is_nan() || error > tolerance {
        return Err(format!("wrong: the relative error is {error:.1e}, over {tolerance:e}").into());
    }
    println!("right: the relative error against the exact solution is {error:.1e}");
    Ok(())
}

fn run(dev: &Device) -> Result<(), Box<dyn Error>> {
    if dev.info().has_f64 {
        run_in::<f64>(dev, 1e-12, 1e-11)
    } else {
        run_in::<f32>(dev, 1e-6, 1e-5)
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    match env::args().nth(1) {
        Some(selector) => run(&Device::open(&selector)?),
        None => run(&Device::best()?),
    }
}

#[test]
fn is_right_on_every_device_with_and_without_f64() -> Result<(), Box<dyn Error>> {
    for mut info in Device::select("all")? {
        run(&Device::from_info(&info)?)?;
        info.has_f64 = false;
        run(&Device::from_info(&info)?)?;
    }
    Ok(())
}

#[test]
fn a_solver_that_stops_early_is_wrong() -> Result<()> {
    let error = run_in::<f32>(&Device::best()?, 1e-1, 1e-5).unwrap_err();
    assert!(error.to_string().starts_with("wrong"), "{error}");
    Ok(())
}
