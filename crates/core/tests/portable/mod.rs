//! Cases for the backends that replay by enqueueing each launch again, on the contract's kernels.

use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs};

use crosskern_core::{Arg, Backend, Grid, Launch, RawLaunch, Window};

use crate::contract::Fixture;

/// Set in the child process whose memory is watched.
const ALONE: &str = "CROSSKERN_TEST_ALONE";

/// A launch of `churn` over the first 64 elements of `y`.
pub fn churn<'a, B: Backend>(
    kernel: &'a B::Kernel,
    y: &'a B::Buffer,
    steps: &'a u32,
) -> RawLaunch<'a, B> {
    let args = [
        Arg::Buffer(y, Window::first(256)),
        Arg::Value(bytemuck::bytes_of(steps)),
    ];
    Launch::new(kernel, Grid::linear(1, 64), args)
}

/// Spans keep the order of the queue, and lie between the host's times around their work.
pub fn check_spans<B: Backend>(f: &Fixture) {
    let backend = B::open(f.device.info()).unwrap();
    let (kernel, y) = (
        backend.compile(&f.source("churn")).unwrap(),
        backend.alloc(256).unwrap(),
    );
    let [short, long] = [&1, &2000].map(|steps| churn::<B>(&kernel, &y, steps));
    // SAFETY: the kernel stays inside `y`, which is written first and outlives the recording.
    let recording = unsafe {
        backend.upload(&y, 0, &[0; 256]).unwrap();
        backend.record(&[long]).unwrap().unwrap()
    };
    assert!(!backend.replay_method(&recording).is_native);
    // The longest round fills more than one batch, and more than one set of timestamps.
    for (launches, times) in [(1, 1), (2, 2), (600, 20)] {
        let before = Instant::now();
        // SAFETY: the kernel stays inside `y`, which is written above.
        let mut events: Vec<_> = (0..launches)
            .map(|_| unsafe { backend.launch_traced(&short) })
            .collect();
        // SAFETY: the recorded kernel stays inside `y`, which outlives the recording.
        events.push(unsafe { backend.replay_traced(&recording, times) });
        let events: Vec<_> = events
            .into_iter()
            .map(|event| event.unwrap().unwrap())
            .collect();
        events[launches].wait().unwrap();
        let after = Instant::now();
        // Spans are asked for later, so that one placed too late cannot pass for being cut off at now.
        std::thread::sleep(Duration::from_millis(20));
        assert!(events.iter().all(|event| event.is_done().unwrap()));
        let spans: Vec<_> = events
            .iter()
            .map(|event| event.span().unwrap().unwrap())
            .collect();
        // The offset between the clocks is known only to about the length of a driver call.
        let slack = Duration::from_micros(100);
        let mut earliest = before;
        for span in &spans {
            assert!(
                before <= span.start && earliest <= span.start + slack,
                "{earliest:?}, {span:?}"
            );
            assert!(
                span.start <= span.end && span.end <= after + slack,
                "{span:?}, {after:?}"
            );
            earliest = span.end;
        }
        assert!(!spans[launches].is_empty());
    }
}

/// The peak resident memory of this process, on systems that tell.
fn peak_kibibytes() -> Option<u64> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    status
        .split_once("VmHWM:")?
        .1
        .split_whitespace()
        .next()?
        .parse()
        .ok()
}

/// It runs in a process of its own, where no other case has raised the peak.
pub fn a_long_replay_keeps_memory_bounded(f: &Fixture) {
    if env::var_os(ALONE).is_none() {
        let name = format!(
            "{}::a_long_replay_keeps_memory_bounded",
            f.device.info().id()
        );
        let mut child = Command::new(env::current_exe().unwrap());
        let output = child
            .args(["--exact", &name])
            .envs(crate::contract::ENVIRONMENT.iter().cloned())
            .env(ALONE, "1")
            .output()
            .unwrap();
        let has_run = String::from_utf8_lossy(&output.stdout).contains(" 1 passed");
        return assert!(output.status.success() && has_run, "{output:?}");
    }
    let (kernel, y, x) = (f.kernel("axpy"), f.upload(&[0.0]), f.upload(&[1.0]));
    let recording = f
        .device
        .record(&mut || f.axpy(&kernel, &y, &x, 1.0))
        .unwrap();
    let run = |steps| {
        f.device.replay(&recording, steps).unwrap();
        (f.download(&y)[0], peak_kibibytes())
    };
    let (_, settled) = run(20_000);
    let (count, peak) = run(250_000);
    assert_eq!(count, 270_000.0);
    if cfg!(target_os = "linux") {
        // Linux updates the peak lazily, so it can fall.
        let growth = peak.unwrap().saturating_sub(settled.unwrap());
        println!("the peak grew by {growth} KiB");
        // That is 32 bytes for each step.
        assert!(growth < 8 << 10, "the peak grew by {growth} KiB");
    }
}
