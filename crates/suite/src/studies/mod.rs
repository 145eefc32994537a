//! The child's part in the studies: choosing sizes that suit the device, and running the variants.
//!
//! The two studies of kernels are variants for the harness. The other three time whole loops, and
//! compare every bit of the outcome with the host's.

mod launches;
mod plain;
mod sheet;
mod timers;
mod transfers;

use std::io;
use std::time::{Duration, Instant};

use crosskern::{Device, Trace};
use crosskern_core::{Arg, Executor, Grid, Kernel, Launch, Result};
use crosskern_ops::{Array, Planner};
use crosskern_report::Topic;

use crate::protocol::{Doing, Measured, StudyTask};
use crate::trace::Traced;
pub use plain::{Plain, product};
use sheet::Sheet;

/// However small a study is made, its rows may take this long.
pub const SHORTEST_CAP: Duration = Duration::from_secs(5);

/// Runs studies on an open device.
pub struct Lab<'d> {
    device: &'d dyn Executor,
    planner: &'d Planner,
    /// While tracing, the traces of the devices that studies have opened.
    traces: Option<Vec<Trace>>,
}

impl<'d> Lab<'d> {
    pub fn new(device: &'d dyn Executor, planner: &'d Planner) -> Self {
        Self {
            device,
            planner,
            traces: None,
        }
    }

    /// Traces the device, and those that studies open from now on.
    pub fn start_trace(&mut self) {
        self.device.start_trace();
        self.traces = Some(Vec::new());
    }

    /// The traces in which a kernel ran.
    pub fn finish_trace(&mut self) -> Result<Vec<Traced>> {
        let mut traces = vec![self.device.finish_trace()?];
        traces.extend(self.traces.take().into_iter().flatten());
        traces.retain(|trace| trace.summary().launches > 0);
        Ok(traces.iter().map(Traced::from).collect())
    }

    /// The sizes at which the study takes about `time` or less, judged from short trials.
    pub fn sizes(&self, topic: Topic, time: Duration) -> Result<Vec<usize>> {
        // A GPU that needs a little more time for the full size gets it.
        let time = if self.device.info().kind.is_gpu() {
            time
        } else {
            time / 2
        };
        match topic {
            Topic::MatmulLadder | Topic::EinsumCodegen => plain::sizes(self.device, topic, time),
            Topic::SaxpyTransfers => transfers::sizes(&self.open()?, time),
            Topic::LaunchLoop => launches::sizes(&self.open()?, time),
            Topic::SyncTiming => timers::sizes(self.device, time),
        }
    }

    /// Runs one of the studies that time whole loops.
    pub fn run(&mut self, task: &StudyTask, report: &mut dyn FnMut(Doing)) -> io::Result<Measured> {
        let mut sheet = Sheet::new(task, self.device.info().id(), report);
        let ended = match (task.topic, &task.sizes[..]) {
            (Topic::SaxpyTransfers, &[len, iterations]) => {
                self.as_user(|device| transfers::run(device, len, iterations, &mut sheet))
            }
            (Topic::LaunchLoop, counts) => {
                self.as_user(|device| launches::run(device, counts, &mut sheet))
            }
            (Topic::SyncTiming, sides) => timers::run(self.device, self.planner, sides, &mut sheet),
            _ => return Err(io::Error::other(format!("{task:?} is no study of a loop"))),
        };
        Ok(sheet.finish(ended))
    }

    /// Opens the device as a user's program does, so that a study times the calls that it would make.
    fn open(&self) -> Result<Device> {
        self.device.release_pooled();
        Device::from_info(self.device.info())
    }

    fn as_user(&mut self, work: impl FnOnce(&Device) -> Result<()>) -> Result<()> {
        let device = self.open()?;
        let Some(traces) = &mut self.traces else {
            return work(&device);
        };
        device.start_trace();
        work(&device)?;
        device.finish_trace().map(|trace| traces.push(trace))
    }
}

/// The sizes in words.
pub fn setting(topic: Topic, sizes: &[usize]) -> String {
    let last = sizes.last().copied().unwrap_or_default();
    let (text, is_full) = match topic {
        Topic::MatmulLadder => (format!("f32, {last}^3"), last == plain::LADDER_SIDE),
        Topic::EinsumCodegen => (format!("f64, {last}^3"), last == plain::EINSUM_SIDE),
        Topic::SaxpyTransfers => (
            format!("f32, n = {}, {last} iterations", sizes[0]),
            sizes == [transfers::LEN, transfers::ITERATIONS],
        ),
        Topic::LaunchLoop => (
            format!(
                "a Jacobi stencil on {0}x{0} of f32, up to {last} steps",
                launches::SIDE
            ),
            sizes == launches::STEPS,
        ),
        Topic::SyncTiming => (
            format!("b = a * a in f32, on {0}x{0} and {last}x{last}", sizes[0]),
            last == timers::LARGE_SIDE,
        ),
    };
    match is_full {
        true => text,
        false => text + " (reduced after a trial on this device; --time-cap allows more)",
    }
}

/// Climbs `sizes` while the next one, at `growth` times what `trial` takes, is within `time`.
fn largest(
    sizes: &[usize],
    growth: u32,
    time: Duration,
    mut trial: impl FnMut(usize) -> Result<Duration>,
) -> Result<usize> {
    let mut at = 0;
    while at + 1 < sizes.len() && trial(sizes[at])? * growth <= time {
        at += 1;
    }
    Ok(sizes[at])
}

/// The host's time for `work`.
fn clocked<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Duration)> {
    let began = Instant::now();
    work().map(|value| (value, began.elapsed()))
}

/// The shorter of two runs, since the first may compile or touch fresh memory.
fn warm_time(mut work: impl FnMut() -> Result<()>) -> Result<Duration> {
    Ok(clocked(&mut work)?.1.min(clocked(&mut work)?.1))
}

/// Launches a kernel that takes arrays and then sizes.
///
/// # Safety
///
/// As for [`Executor::launch`].
unsafe fn launch(
    device: &dyn Executor,
    (kernel, grid): &(Kernel, Grid),
    arrays: &[&Array],
    sizes: &[u32],
) -> Result<()> {
    let arrays = arrays
        .iter()
        .map(|it| Arg::Buffer(it.buffer(), it.window()));
    let sizes = sizes.iter().map(|it| Arg::Value(bytemuck::bytes_of(it)));
    // SAFETY: the caller vouches that the kernel ends, stays in its windows and has no race.
    unsafe { device.launch(&[Launch::new(kernel, *grid, arrays.chain(sizes))]) }
}
