//! Traces a loop that copies at every step, prints where its time goes, and writes a file that
//! Perfetto opens.
//!
//! `cargo run --release -p crosskern --features all --example trace -- [FILE]`

use std::env;
use std::error::Error;
use std::path::Path;

use crosskern::Device;

const LEN: usize = 1 << 18;
const STEPS: u16 = 10;

fn trace_to(path: &Path) -> Result<(), Box<dyn Error>> {
    let dev = Device::best()?;
    let mut host = vec![0.0_f32; LEN];

    dev.start_trace();
    let x = dev.full(1.0, [LEN])?;
    for _ in 0..STEPS {
        let mut y = dev.upload(&host, [LEN])?;
        y.saxpy(2.0, &x)?;
        y.read(&mut host)?;
    }
    let trace = dev.finish_trace()?;

    assert!(host.iter().all(|&found| found == f32::from(2 * STEPS)));
    trace.write(path)?;
    println!("{dev}\n{}\nwrote {}", trace.summary(), path.display());
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let path = env::args_os().nth(1).unwrap_or_else(|| "trace.json".into());
    trace_to(path.as_ref())
}

#[test]
fn writes_a_trace() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("trace.json");
    trace_to(&path)?;
    let json: serde_json::Value = serde_json::from_slice(&std::fs::read(path)?)?;
    let events = json["traceEvents"].as_array().ok_or("no events")?;
    assert!(events.len() >= 3 * usize::from(STEPS));
    Ok(())
}
