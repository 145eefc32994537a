//! Records two steps of a diffusion between ping-pong buffers, and replays them with one call.
//!
//! `cargo run --release -p crosskern --features all --example replay`

use crosskern::{Device, Result, Tensor};

const CELLS: usize = 1024;
const STEPS: u64 = 200;

/// Makes each inner cell of `to` a weighted mean of the three nearest in `from`.
fn step(from: &Tensor<f32>, to: &Tensor<f32>) -> Result<()> {
    let mut inner = to.slice(0, 1..CELLS - 1)?;
    inner.fill(0.0)?;
    for (start, weight) in [(0, 0.25), (1, 0.5), (2, 0.25)] {
        inner.saxpy(weight, &from.slice(0, start..start + CELLS - 2)?)?;
    }
    Ok(())
}

fn main() -> Result<()> {
    let dev = Device::best()?;
    let mut spike = [0.0; CELLS];
    spike[CELLS / 2] = 1.0;
    let (mut ping, pong) = (dev.upload(&spike, [CELLS])?, dev.zeros([CELLS])?);

    // A recording binds its buffers, so it holds one step each way. Recording runs nothing.
    let both_ways = |ping: &Tensor<f32>| step(ping, &pong).and_then(|()| step(&pong, ping));
    let recording = dev.record(|| both_ways(&ping))?;
    // Timing anything for the first time sets the device's timer up.
    dev.time(|| recording.replay(1))?;

    ping.write(&spike)?;
    let looped = dev.time(|| (0..STEPS / 2).try_for_each(|_| both_ways(&ping)))?;
    let expected = ping.to_vec()?;

    ping.write(&spike)?;
    let replayed = dev.time(|| recording.replay(STEPS / 2))?;
    let heat = ping.to_vec()?;

    assert_eq!(heat, expected, "a replay equals the loop exactly");
    // The spike spreads into a binomial distribution.
    let peak: f64 = (1..=STEPS).map(|n| 1.0 - 0.5 / n as f64).product();
    assert!((f64::from(heat[CELLS / 2]) / peak - 1.0).abs() < 1e-4);

    println!("{dev}: {STEPS} steps");
    println!("loop:   {:.2?}", looped.wall);
    println!("replay: {:.2?} by {}", replayed.wall, recording.method());
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
