//! The device's clock as a measurement for [criterion](https://docs.rs/criterion) 0.8.
//!
//! Criterion's own clock stops when a launch returns, which is before the device is done.
//!
//! ```no_run
//! use criterion::{Criterion, Throughput};
//! use crosskern::{Device, criterion::DeviceTime};
//!
//! let dev = Device::best()?;
//! let (x, mut y) = (dev.full(1.0_f32, [1 << 20])?, dev.zeros([1 << 20])?);
//! let clock = DeviceTime::new(&dev)?;
//! let mut criterion = Criterion::default().with_measurement(clock.clone());
//! let mut group = criterion.benchmark_group("saxpy");
//! group.throughput(Throughput::BytesDecimal(12 << 20));
//! group.bench_function("f32", |bencher| {
//!     bencher.iter_custom(|runs| clock.time(runs, || y.saxpy(2.0, &x)).unwrap());
//! });
//! # Ok::<(), crosskern::Error>(())
//! ```
//!
//! Runs follow each other with hot caches and no gate, so a kernel that is shorter than its launch
//! shows the rate of launches. [`Device::bench`] times single runs. Neither verifies the work.

use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ::criterion::Throughput;
use ::criterion::measurement::{Measurement, ValueFormatter, WallTime};
use crosskern_core::{Clock, Executor, Result};
use crosskern_harness::clocks_agree;
use crosskern_ops::Planner;
use parking_lot::Mutex;

use crate::Device;
use crate::results::Row;

/// The device's clock must give all but one in this many batches.
const TOLERATED: u64 = 10;
/// Other work on the host can lengthen any one wait, so it takes this many in a row to blame the
/// device's clock.
const PATIENCE: u64 = 3;

/// Measures the time until a device has finished, on its own clock.
///
/// A batch of runs takes the host's clock if the device has none, or one that keeps leaving the
/// host's wait unexplained. Criterion's units then end in `(host)`; see [`clock`](Self::clock).
///
/// Prefer [`time`](Self::time) inside `iter_custom`. `Bencher::iter` and its relatives work too,
/// but add a hand-over between threads to each batch, and panic if the device fails, since
/// criterion takes no error.
#[derive(Clone, Debug)]
pub struct DeviceTime {
    device: Device,
    batches: Arc<Mutex<Batches>>,
    counts_flops: bool,
}

#[derive(Debug, Default)]
struct Batches {
    all: u64,
    on_host: u64,
    /// The latest batches in a row whose wait the device's clock left unexplained.
    unexplained: u64,
}

/// A batch that criterion has started and not yet ended. Only criterion handles it.
#[derive(Debug)]
pub struct OpenBatch {
    /// Dropping it ends the batch.
    open: mpsc::Sender<()>,
    timer: JoinHandle<Result<Duration>>,
}

impl DeviceTime {
    /// Tries out the clock of `device`.
    pub fn new(device: &Device) -> Result<Self> {
        let time = Self {
            device: device.clone(),
            batches: Arc::default(),
            counts_flops: false,
        };
        let mut trial = device.zeros::<f32>([1 << 16])?;
        // The first timing sets the device's timer up.
        device.time(|| trial.fill(1.0))?;
        for _ in 0..TOLERATED {
            time.time(1, || trial.fill(1.0))?;
        }
        Ok(time)
    }

    /// Reads `Throughput::Elements` as floating-point operations, and prints it in FLOP/s.
    #[must_use]
    pub fn with_flops(mut self) -> Self {
        self.counts_flops = true;
        self
    }

    /// The host's clock if over a tenth of the batches so far took it, those of clones included.
    pub fn clock(&self) -> Clock {
        let batches = self.batches.lock();
        match TOLERATED * batches.on_host > batches.all {
            true => Clock::Host,
            false => Clock::Device,
        }
    }

    /// The time of `runs` calls of `work` in a row, for `Bencher::iter_custom`.
    ///
    /// ```
    /// # let dev = crosskern::Device::best()?;
    /// let (x, mut y) = (dev.full(1.0_f32, [4])?, dev.zeros([4])?);
    /// crosskern::criterion::DeviceTime::new(&dev)?.time(3, || y.saxpy(2.0, &x))?;
    /// assert_eq!(y.to_vec()?, [6.0; 4]);
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`Device::time`].
    pub fn time(&self, runs: u64, mut work: impl FnMut() -> Result<()>) -> Result<Duration> {
        let timing = self.device.time(|| (0..runs).try_for_each(|_| work()))?;
        // A backend that submits in batches holds work back as a gate does.
        let agrees = clocks_agree(&timing, true);
        let mut batches = self.batches.lock();
        batches.all += 1;
        batches.unexplained = if agrees { 0 } else { batches.unexplained + 1 };
        if timing.clock == Clock::Device && batches.unexplained < PATIENCE {
            return Ok(timing.elapsed);
        }
        batches.on_host += 1;
        Ok(timing.wall)
    }

    /// Tells `crosskern compare --run` more about criterion's benchmark `id`, such as `saxpy/f32`: this device and clock, and the
    /// counts and the check that you add. Criterion's files give the samples, with or without it.
    ///
    /// ```
    /// # let dev = crosskern::Device::best()?;
    /// # let clock = crosskern::criterion::DeviceTime::new(&dev)?;
    /// # let y = dev.full(2.0_f32, [4])?;
    /// clock.row("saxpy/f32").flops(8.0).check(y.to_vec()? == [2.0; 4]).write()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn row(&self, id: impl Into<String>) -> Row {
        let mut row = Row::new(id).on(&self.device);
        (row.file.clock, row.is_criterions) = (self.clock(), true);
        row
    }

    /// What the project's own harness works on. This is no part of the stable interface.
    #[doc(hidden)]
    pub fn internals(&self) -> (&dyn Executor, Arc<Planner>) {
        (self.device.executor(), self.device.planner())
    }

    fn label(&self, unit: &str) -> &'static str {
        /// Criterion wants units that live for ever. Each of the few there are is leaked once.
        static UNITS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let mut label = unit.replace("elem", if self.counts_flops { "FLOP" } else { "elem" });
        if self.clock() == Clock::Host {
            label += " (host)";
        }
        let mut units = UNITS.lock();
        let known = units.get(label.as_str()).copied();
        let label = known.unwrap_or_else(|| label.leak());
        units.insert(label);
        label
    }
}

impl Measurement for DeviceTime {
    type Intermediate = OpenBatch;
    type Value = Duration;

    /// A device times what is enqueued during a call, by any thread. Criterion's start and end are
    /// separate calls, so another thread stays inside that call between them.
    fn start(&self) -> OpenBatch {
        let ((open, closed), (starting, started)) = (mpsc::channel(), mpsc::channel());
        let time = self.clone();
        let timer = thread::spawn(move || {
            time.time(1, || {
                let _ = starting.send(());
                let _ = closed.recv();
                Ok(())
            })
        });
        // If the timer fails to start, `end` reports why.
        let _ = started.recv();
        OpenBatch { open, timer }
    }

    fn end(&self, OpenBatch { open, timer }: OpenBatch) -> Duration {
        drop(open);
        match timer.join() {
            Ok(time) => time.unwrap_or_else(|error| panic!("{error}")),
            Err(panic) => std::panic::resume_unwind(panic),
        }
    }

    fn add(&self, first: &Duration, second: &Duration) -> Duration {
        *first + *second
    }

    fn zero(&self) -> Duration {
        Duration::ZERO
    }

    fn to_f64(&self, value: &Duration) -> f64 {
        WallTime.to_f64(value)
    }

    fn formatter(&self) -> &dyn ValueFormatter {
        self
    }
}

impl ValueFormatter for DeviceTime {
    fn scale_values(&self, typical: f64, values: &mut [f64]) -> &'static str {
        self.label(WallTime.formatter().scale_values(typical, values))
    }

    fn scale_throughputs(
        &self,
        typical: f64,
        throughput: &Throughput,
        values: &mut [f64],
    ) -> &'static str {
        self.label((WallTime.formatter()).scale_throughputs(typical, throughput, values))
    }

    fn scale_for_machines(&self, values: &mut [f64]) -> &'static str {
        WallTime.formatter().scale_for_machines(values)
    }
}
