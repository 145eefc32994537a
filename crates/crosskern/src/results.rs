//! Rows of your own benchmarks, for `crosskern compare` and `crosskern report`. It needs the feature `results`.
//!
//! ```
//! use std::time::Instant;
//!
//! let mut numbers = Vec::new();
//! let samples = Vec::from_iter((0..20).map(|_| {
//!     numbers = Vec::from_iter((0..1000_u32).rev());
//!     let start = Instant::now();
//!     numbers.sort();
//!     start.elapsed()
//! }));
//! let row = crosskern::results::Row::new("sort/1000").samples(samples).items(1000.0);
//! row.check(numbers.is_sorted()).write()?;
//! # Ok::<(), std::io::Error>(())
//! ```

use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};
use std::{env, fs, io, process};

use crosskern_records::{RESULTS, RowDevice, RowFile, Verdict};

use crate::Device;

/// One benchmark's result in this process. It is unverified unless [`check`](Self::check) or [`error`](Self::error) is called.
#[derive(Clone, Debug)]
#[must_use = "a row counts once it is written"]
pub struct Row {
    pub(crate) file: RowFile,
    /// Whether criterion supplies the samples.
    pub(crate) is_criterions: bool,
}

impl Row {
    /// A row on the host's processor and clock. Rows are matched across runs by name and device, and grouped in reports by what
    /// comes before the name's last `/`.
    pub fn new(name: impl Into<String>) -> Self {
        let file = RowFile {
            name: name.into(),
            clock: crate::Clock::Host,
            ..RowFile::default()
        };
        Self {
            file,
            is_criterions: false,
        }
    }

    /// Adds samples, each the time of one run.
    pub fn samples(mut self, samples: impl IntoIterator<Item = Duration>) -> Self {
        self.file
            .samples_s
            .extend(samples.into_iter().map(|it| it.as_secs_f64()));
        self
    }

    /// Takes the samples, the device, the clock and the card's conditions from [`Device::bench`].
    #[cfg(feature = "harness")]
    pub fn benchmark(mut self, benchmark: &crate::Benchmark) -> Self {
        use crosskern_records::Cache;

        let file = &mut self.file;
        (file.device, file.clock) = (Some(benchmark.device.clone()), benchmark.clock);
        file.cache = Some(if benchmark.hot {
            Cache::Hot
        } else {
            Cache::Cold
        });
        file.conditions.clone_from(&benchmark.conditions);
        self.samples(benchmark.samples.iter().copied())
    }

    /// Says that it ran on `device`.
    pub fn on(mut self, device: &Device) -> Self {
        self.file.device = Some(device.info().into());
        self
    }

    /// Says that it ran on a device that crosskern does not open, such as `tpu:0`.
    pub fn on_named(mut self, device: &str) -> Self {
        let [id, identity, name] = [device; 3].map(String::from);
        self.file.device = Some(RowDevice {
            id,
            identity,
            name,
            kind: "other".into(),
        });
        self
    }

    /// The floating-point operations of one run, for its rate.
    pub fn flops(mut self, count: f64) -> Self {
        self.file.flops = count;
        self
    }

    /// The bytes that one run reads and writes, for its rate.
    pub fn bytes(mut self, count: f64) -> Self {
        self.file.bytes = count;
        self
    }

    /// The things of any other kind that one run handles, for its rate.
    pub fn items(mut self, count: f64) -> Self {
        self.file.items = count;
        self
    }

    /// What your own check has found. A wrong row has no time, and fails a comparison, whatever other checks find.
    pub fn check(self, is_right: bool) -> Self {
        self.judge(is_right, None, "it failed the program's own check".into())
    }

    /// The same for a check that measures the relative error. Comparisons then also tell when that grows.
    pub fn error(self, relative: f64, tolerance: f64) -> Self {
        let is_right = relative.is_finite() && relative.abs() <= tolerance;
        self.judge(
            is_right,
            Some(relative.abs()),
            format!("its relative error is {relative:.1e}, and {tolerance:.1e} is allowed"),
        )
    }

    fn judge(mut self, is_right: bool, error: Option<f64>, reason: String) -> Self {
        self.file.verdict = match self.file.verdict {
            wrong @ Verdict::Wrong { .. } => wrong,
            _ if !is_right => Verdict::Wrong { reason },
            Verdict::Right { rel_error } => Verdict::Right {
                rel_error: rel_error.into_iter().chain(error).reduce(f64::max),
            },
            Verdict::Unverified => Verdict::Right { rel_error: error },
        };
        self
    }

    /// Writes it into the folder that `CROSSKERN_RESULTS` names, which `compare --run` sets. Without the variable nothing is written.
    ///
    /// The rows of one process are one round, and those of one name and device in it are merged.
    ///
    /// # Errors
    ///
    /// If it has no name or no samples, if a count is negative or not finite, or if the file cannot be written.
    pub fn write(mut self) -> io::Result<()> {
        static START: LazyLock<Duration> =
            LazyLock::new(|| SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        static WRITTEN: AtomicU64 = AtomicU64::new(0);

        let file = &mut self.file;
        let is_wrong = matches!(file.verdict, Verdict::Wrong { .. });
        let faults = [
            (file.name.trim().is_empty(), "has no name"),
            (
                file.samples_s.is_empty() && !self.is_criterions && !is_wrong,
                "has no samples",
            ),
            (
                [file.flops, file.bytes, file.items]
                    .iter()
                    .any(|it| !it.is_finite() || *it < 0.0),
                "has a count that is negative or not finite",
            ),
        ];
        if let Some((_, fault)) = faults.into_iter().find(|it| it.0) {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("the row `{}` {fault}", file.name),
            ));
        }
        let Some(folder) = env::var_os(RESULTS)
            .filter(|it| !it.is_empty())
            .map(PathBuf::from)
        else {
            return Ok(());
        };
        // The names sort by time.
        file.process = format!("{:020}-{}", START.as_nanos(), process::id());
        let stem = format!(
            "{}-{:08}",
            file.process,
            WRITTEN.fetch_add(1, Ordering::Relaxed)
        );
        let (partial, path) = (
            folder.join(format!("{stem}.partial")),
            folder.join(stem + RowFile::ENDING),
        );
        let text = serde_json::to_vec(file)?;
        let written = fs::create_dir_all(&folder).and_then(|()| fs::write(&partial, text));
        written
            .and_then(|()| fs::rename(partial, path))
            .map_err(|error| {
                io::Error::new(
                    error.kind(),
                    format!(
                        "cannot write a row in {}, which {RESULTS} names: {error}",
                        folder.display()
                    ),
                )
            })
    }
}
