//! A replay does what the loop does.

use crosskern::{Device, Options, Result, Tensor};

use super::{RING, pattern, rotate, rotation};

cases![replay_equals_the_loop, a_recording_outlives_its_inputs];

fn replay_equals_the_loop(dev: &Device) -> Result<()> {
    let kernel = rotation(dev, "turn")?;
    let weights = dev.full(0.01, [8, 8])?;
    let step = |[ping, pong]: &mut [Tensor<f32>; 2]| {
        rotate(&kernel, ping, pong)?;
        pong.saxpy(-0.003, ping)?;
        rotate(&kernel, pong, ping)?;
        let (a, mut c) = (pong.reshape([8, 8])?, ping.reshape([8, 8])?);
        a.matmul_into(&weights, &mut c, Options::new().alpha(0.1).beta(0.99))
    };
    let start = || Ok([dev.upload(&pattern(RING), [RING])?, dev.zeros([RING])?]);
    let (mut looped, mut replayed) = (start()?, start()?);
    let recording = dev.record(|| step(&mut replayed))?;
    assert!(!recording.method().name.is_empty());
    assert!(recording.method().is_native || dev.info().backend != "cuda");

    // Counts on both sides of any unrolling.
    for times in [0, 1, 2, 37, 301] {
        (0..times).try_for_each(|_| step(&mut looped))?;
        recording.replay(times)?;
        for (expected, found) in looped.iter().zip(&replayed) {
            let (expected, found) = (expected.to_vec()?, found.to_vec()?);
            assert!(expected.iter().all(|value| value.is_finite()));
            let bits = |values: Vec<f32>| values.into_iter().map(f32::to_bits).collect::<Vec<_>>();
            assert_eq!(bits(found), bits(expected), "after {times} more");
        }
    }
    Ok(())
}

fn a_recording_outlives_its_inputs(dev: &Device) -> Result<()> {
    let mut ping = dev.zeros([RING])?;
    let recording = {
        let (kernel, mut pong) = (rotation(dev, "turn")?, dev.zeros([RING])?);
        dev.record(|| {
            rotate(&kernel, &ping, &mut pong)?;
            rotate(&kernel, &pong, &mut ping)
        })?
    };
    dev.release_pooled_memory();
    let bystander = dev.full(7.0_f32, [RING])?;
    let memory = dev.memory();
    recording.replay(1000)?;
    assert_eq!(dev.memory(), memory);
    drop(recording);
    assert_eq!(ping.to_vec()?, [2000.0; RING]);
    assert_eq!(bystander.to_vec()?, [7.0; RING]);
    Ok(())
}
