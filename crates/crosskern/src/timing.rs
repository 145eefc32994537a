//! Sampled timings of a caller's own work.

use std::fmt;
use std::time::Duration;

use crosskern_core::{Clock, Error, Result};
use crosskern_harness::{Bench, Cache, Call, Method, Series};
use crosskern_records::{Conditions, RowDevice};

use crate::Device;

/// How [`Device::bench`] takes samples.
///
/// ```
/// use std::time::Duration;
///
/// let quick = crosskern::BenchOptions::new().hot(true).max_time(Duration::from_millis(50));
/// # assert_ne!(quick, crosskern::BenchOptions::new());
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
pub struct BenchOptions(Method);

impl BenchOptions {
    /// Cold caches, and 5 to 200 samples: until the median is known to 0.5%, or for 0.6 s.
    pub fn new() -> Self {
        Self::default()
    }

    /// Leaves in the caches what the run before put there, in place of flushing them.
    pub fn hot(mut self, hot: bool) -> Self {
        self.0.cache = if hot { Cache::Hot } else { Cache::Cold };
        self
    }

    /// Ends sampling after this time, resets and flushes included, once it has the fewest samples.
    /// Warming up comes on top.
    pub fn max_time(mut self, time: Duration) -> Self {
        self.0.sampling_time = time;
        self
    }

    /// Takes at least `fewest` samples, however long that takes, and no more than `most`.
    pub fn samples(mut self, fewest: usize, most: usize) -> Self {
        (self.0.min_samples, self.0.max_samples) = (fewest, most);
        self
    }

    /// Ends sampling once the standard error of the median is below this share of it. With 0, only
    /// the caps end it.
    pub fn stability(mut self, share: f64) -> Self {
        self.0.stability = share;
        self
    }

    fn method(&self) -> Result<&Method> {
        let (fewest, most, share) = (self.0.min_samples, self.0.max_samples, self.0.stability);
        let problem = if fewest == 0 || fewest > most {
            format!("cannot take {fewest} to {most} samples; give 1 or more, the fewest first")
        } else if !(0.0..1.0).contains(&share) {
            format!("the stability is {share}; give a share from 0 to under 1, such as 0.005")
        } else {
            return Ok(&self.0);
        };
        let operation = "bench";
        Err(Error::Invalid { operation, problem })
    }
}

/// The times that [`Device::bench`] measured. It prints as one line.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Benchmark {
    /// The time of one run in each sample, in the order taken. There is at least one.
    pub samples: Vec<Duration>,
    /// The median sample: the figure to report.
    pub median: Duration,
    /// The fastest sample.
    pub min: Duration,
    /// The mean of the samples.
    pub mean: Duration,
    /// Their standard deviation, which is zero for a single one.
    pub deviation: Duration,
    /// Their spread over the median, in a form that outliers do not move: the median absolute
    /// deviation, scaled to estimate a standard deviation.
    pub noise: f64,
    /// The clock of all samples: the host's if the device has none, or one that disagrees with it.
    pub clock: Clock,
    /// Whether the caches were left unflushed between samples.
    pub hot: bool,
    pub(crate) device: RowDevice,
    pub(crate) conditions: Option<Conditions>,
}

impl Benchmark {
    /// Whether the card held its clocks down for these samples, although it was given a rest and sampled again. Only NVIDIA's tell.
    pub fn is_throttled(&self) -> bool {
        self.conditions
            .as_ref()
            .is_some_and(Conditions::is_throttled)
    }

    fn new(series: Series, cache: Cache, device: RowDevice) -> Self {
        let seconds = || series.samples.iter().map(Duration::as_secs_f64);
        let count = series.samples.len() as f64;
        let mean = seconds().sum::<f64>() / count;
        let squares: f64 = seconds().map(|sample| (sample - mean).powi(2)).sum();
        Self {
            median: series.median(),
            min: series.samples.iter().copied().min().unwrap_or_default(),
            mean: Duration::from_secs_f64(mean),
            deviation: Duration::from_secs_f64((squares / (count - 1.0).max(1.0)).sqrt()),
            noise: series.noise(),
            clock: series.clock,
            hot: cache == Cache::Hot,
            samples: series.samples,
            device,
            conditions: series.conditions,
        }
    }
}

impl fmt::Display for Benchmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (median, min, mean, deviation) = (self.median, self.min, self.mean, self.deviation);
        let (noise, count, clock) = (100.0 * self.noise, self.samples.len(), self.clock);
        let cache = if self.hot { Cache::Hot } else { Cache::Cold };
        let throttled = if self.is_throttled() {
            ", throttled"
        } else {
            ""
        };
        write!(
            f,
            "{median:.2?} ± {noise:.1}% (min {min:.2?}, mean {mean:.2?}, deviation \
             {deviation:.2?}; n = {count}, {cache}, {clock} clock{throttled})"
        )
    }
}

impl Device {
    /// Times `work` by the method of `crosskern bench`. It needs the feature `harness`.
    ///
    /// **It does not verify `work`**: a wrong kernel gets a time too, so check the result yourself.
    ///
    /// `work` runs many times. It is warmed up, a GPU is loaded until its clock has risen, and the
    /// caches are flushed before each sample. Short runs are queued behind a gate, which keeps the
    /// host's time to enqueue them out of the samples. `work` may wait for the device, as a download
    /// does: it then runs without a gate, and its samples include the host's time between kernels.
    ///
    /// Flushing, and loading a GPU, take a buffer of up to an eighth of the memory budget. Other
    /// threads' work on the device is timed too.
    ///
    /// ```
    /// # use crosskern::{BenchOptions, Device};
    /// # let dev = Device::best()?;
    /// let a = dev.full(1.0_f32, [64, 64])?;
    /// let timed = dev.bench(BenchOptions::new(), || a.matmul(&a).map(drop))?;
    /// println!("{timed}");
    /// assert!(timed.samples.len() >= 5 && timed.min <= timed.median);
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// The first of `work`. [`Error::Invalid`] for options that contradict each other, and inside a
    /// recording or another timing.
    pub fn bench(
        &self,
        options: BenchOptions,
        work: impl FnMut() -> Result<()>,
    ) -> Result<Benchmark> {
        self.bench_with_reset(options, || Ok(()), work)
    }

    /// Like [`bench`](Self::bench), for work that changes its own input: `reset` comes before every
    /// run and before its flush, outside the time. The last run's result stays, ready to be checked.
    ///
    /// ```
    /// # use crosskern::{BenchOptions, Device};
    /// # let dev = Device::best()?;
    /// let (x, mut y) = (dev.full(1.0_f32, [1000])?, dev.zeros([1000])?);
    /// let mut same = y.clone();
    /// let options = BenchOptions::new().hot(true);
    /// dev.bench_with_reset(options, || same.fill(1.0), || y.saxpy(2.0, &x))?;
    /// assert_eq!(y.to_vec()?, [3.0; 1000]);
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`bench`](Self::bench), and the first of `reset`.
    pub fn bench_with_reset(
        &self,
        options: BenchOptions,
        mut reset: impl FnMut() -> Result<()>,
        mut work: impl FnMut() -> Result<()>,
    ) -> Result<Benchmark> {
        let method = options.method()?;
        // This run compiles, which would make the work look too long for a gate. It also meets the
        // refusals to time within a recording or another timing.
        self.time(|| reset().and_then(|()| work()))?;
        let mut call = Call::new("the caller's work", work);
        call.reset = Some(Box::new(reset));
        call.may_wait = true;
        let series = Bench::new(self.executor(), &self.planner()).sample(&mut call, method)?;
        Ok(Benchmark::new(series, method.cache, self.info().into()))
    }
}
