//! Streams chunks through a device from pinned memory, so that copies overlap with kernels; then
//! copies a tensor between devices, and watches the pool serve a loop.
//!
//! `cargo run --release -p crosskern --features all --example transfers`

use crosskern::{Device, Result};

const CHUNK: usize = 1 << 18;
const LANES: usize = 2;
const ROUNDS: usize = 4;

/// Each lane has its own buffers, so one lane's copies can run beside the other's kernel.
fn overlap(dev: &Device) -> Result<()> {
    let ones = dev.full(1.0_f32, [CHUNK])?;
    let lane = |_| Ok((dev.zeros([CHUNK])?, dev.pinned::<f32>(CHUNK)?));
    let mut lanes = (0..LANES).map(lane).collect::<Result<Vec<_>>>()?;
    let spare = (0..LANES).map(|_| dev.pinned::<f32>(CHUNK));
    let mut outputs = spare.collect::<Result<Vec<_>>>()?;
    for round in 0..ROUNDS {
        let mut in_flight = Vec::new();
        for (index, ((mut y, mut input), output)) in
            lanes.drain(..).zip(outputs.drain(..)).enumerate()
        {
            let value = (round * LANES + index) as f32;
            input.fill(value);
            // A transfer owns its host buffer, so nothing can change or free that in flight.
            let upload = y.write_async(input)?;
            y.saxpy(2.0, &ones)?;
            in_flight.push((value, upload, y.read_async(output)?, y));
        }
        for (value, upload, download, y) in in_flight {
            let output = download.wait()?;
            assert!(output.iter().all(|&found| found == value + 2.0));
            outputs.push(output);
            lanes.push((y, upload.wait()?));
        }
    }
    println!(
        "{} chunks went up, through a kernel and down",
        ROUNDS * LANES
    );
    Ok(())
}

fn between_devices(dev: &Device) -> Result<()> {
    let cpu = Device::open("cpu")?;
    let a = dev.upload(&[1.0_f32, 2.0, 3.0, 4.0], [2, 2])?;
    let moved = a.t().to_device(&cpu)?;
    assert_eq!(moved.to_vec()?, [1.0, 3.0, 2.0, 4.0]);
    println!("a transposed view is now on {}", moved.device());
    Ok(())
}

/// A dropped tensor's memory goes to the pool, where the next one of its size finds it.
fn pool(dev: &Device) -> Result<()> {
    let a = dev.full(1.0_f32, [64, 64])?;
    let mut held = Vec::new();
    for _ in 0..20 {
        assert_eq!(a.matmul(&a)?.to_vec()?, [64.0; 64 * 64]);
        held.push(dev.memory().in_use + dev.memory().pooled);
    }
    assert!(held.iter().all(|&bytes| bytes == held[0]));
    println!(
        "{} bytes are held after each of {} products",
        held[0],
        held.len()
    );
    Ok(())
}

fn main() -> Result<()> {
    let dev = Device::best()?;
    println!("{dev}");
    overlap(&dev)?;
    between_devices(&dev)?;
    pool(&dev)
}

#[test]
fn runs() -> Result<()> {
    main()
}
