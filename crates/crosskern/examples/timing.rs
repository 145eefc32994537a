//! Times a saxpy wrongly, then once on the device's clock, then by sampling with cold and hot caches.
//!
//! `cargo run --release -p crosskern --features all,harness --example timing`

use std::time::{Duration, Instant};

use crosskern::{BenchOptions, Device, Result};

const LEN: usize = 1 << 18;

fn main() -> Result<()> {
    let dev = Device::best()?;
    let (x, mut y) = (dev.full(1.0_f32, [LEN])?, dev.zeros([LEN])?);
    println!("{dev}: saxpy of {LEN} elements");
    // The first call compiles.
    dev.time(|| y.saxpy(2.0, &x))?;

    let began = Instant::now();
    y.saxpy(2.0, &x)?;
    println!(
        "launch:  {:.2?}, and the device may still be at work",
        began.elapsed()
    );

    let once = dev.time(|| y.saxpy(2.0, &x))?;
    println!("once:    {:.2?} on the {} clock", once.elapsed, once.clock);

    // A clone is a second handle of the same memory.
    let mut same = y.clone();
    for hot in [false, true] {
        let options = BenchOptions::new()
            .hot(hot)
            .max_time(Duration::from_millis(150));
        let timed = dev.bench_with_reset(options, || same.fill(1.0), || y.saxpy(2.0, &x))?;
        // Timing verifies nothing, so the result is checked before its time is shown.
        assert!(y.to_vec()?.iter().all(|&found| found == 3.0));
        println!("sampled: {timed}");
    }
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
