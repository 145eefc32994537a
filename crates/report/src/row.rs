//! One result: a workload on a device in one variant.

use serde::{Deserialize, Serialize};

use crate::Ceilings;

/// The variant that crosskern's own kernels have.
pub const TUNED: &str = "tuned";

/// One workload on one device in one variant, over all rounds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// The workload's name, such as `matmul/f32/300x300x300`.
    pub workload: String,
    /// The [`id`](crate::Device::id) of the device.
    pub device: String,
    /// [`TUNED`], `peer:` and a library's name, `kernel:` and a configuration's, or any other name.
    pub variant: String,
    /// What the list that the workload came from says of it.
    #[serde(flatten)]
    pub tags: Tags,
    /// The status, and what goes with it.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// What one run of the workload does.
    #[serde(default)]
    pub work: Work,
}

/// A workload's place in a list of contractions, or in a study.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tags {
    /// Its short name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The group that it is averaged with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub family: Option<String>,
    /// The [`name`](crate::Study::name) of the study that the row belongs to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub study: Option<String>,
    /// The share, such as 0.05, by which the suite file lets the row slow down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub threshold: Option<f64>,
    /// The TOML file of a user's kernel, with `@` and the size after it if the suite gave one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<String>,
}

/// The least work that a workload needs, from which its rates follow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    /// Floating-point operations.
    pub flops: f64,
    /// Bytes read and written.
    pub bytes: f64,
    /// Which of the two its speed is quoted in.
    pub bound: Bound,
}

/// The resource by which a workload's speed is judged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Bound {
    /// Operations per second, against the peak rate.
    #[default]
    Compute,
    /// Bytes per second, against the copy bandwidth.
    Memory,
}

/// How a row ended. Only a verified result has a time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "kebab-case")]
#[allow(clippy::large_enum_variant, reason = "nearly every row is ok")]
pub enum Outcome {
    /// The result was right in every round.
    Ok(Measurement),
    /// The result failed verification.
    Wrong {
        /// The check that failed, with the numbers.
        #[serde(default)]
        reason: String,
    },
    /// It was not run.
    Skipped {
        /// What stood in the way.
        #[serde(default)]
        reason: String,
    },
    /// A call failed or the process died.
    Error {
        /// The error, or how the process ended.
        #[serde(default)]
        reason: String,
    },
    /// The process was stopped for taking too long.
    Timeout {
        /// How long it was given.
        #[serde(default)]
        reason: String,
    },
}

/// The times of a verified result.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// The median of all samples.
    pub median_s: f64,
    /// The time of one run of the workload, sample by sample, in the order taken.
    pub samples_s: Vec<f64>,
    /// The round, from 0, of each sample. A round is a fresh process.
    #[serde(default)]
    pub sample_rounds: Vec<u32>,
    /// The error's norm over the reference's, in the round where that was largest.
    pub rel_error: f64,
    /// The clock of the samples: the host's if any came from it.
    #[serde(default)]
    pub clock: Clock,
    /// The state of the caches before a sample.
    #[serde(default)]
    pub cache: Cache,
    /// The kernels and their parameters, or a peer's settings.
    #[serde(default)]
    pub configuration: String,
    /// Whether runs were queued behind a gate, which keeps submission out of the device's time.
    #[serde(default)]
    pub gated: bool,
    /// The device memory that a run takes beyond its operands, where known.
    #[serde(default)]
    pub workspace_bytes: Option<u64>,
    /// Where the time went in the first round.
    #[serde(default)]
    pub phases: Phases,
    /// Why no sanitizer has looked for races in a user's kernel, which may therefore have one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub races_not_checked: Option<String>,
}

/// The separate costs of running a workload once. One that was not measured is absent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Phases {
    /// Planning and compiling the kernels.
    pub compile_s: Option<f64>,
    /// Taking memory from the driver and giving it back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allocation_s: Option<f64>,
    /// Copying the inputs to the device.
    pub upload_s: Option<f64>,
    /// The host's time in launch calls.
    pub enqueue_s: Option<f64>,
    /// From the start of the first kernel to the end of the last.
    pub kernel_s: Option<f64>,
    /// Copying the result back.
    pub download_s: Option<f64>,
}

/// The clock that samples were read from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Clock {
    /// The device's own.
    Device,
    /// The host's, stopped after the device finished.
    #[default]
    Host,
}

/// The state of the caches before a sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cache {
    /// They hold none of the operands.
    #[default]
    Cold,
    /// They hold what the run before left there.
    Hot,
}

impl Row {
    pub(crate) fn key(&self) -> (&str, &str, &str) {
        (&self.workload, &self.device, &self.variant)
    }

    /// Whether another library made this row.
    pub fn is_peer(&self) -> bool {
        self.variant.starts_with("peer:")
    }

    /// Whether it is wrong, failed or timed out.
    pub fn has_failed(&self) -> bool {
        !matches!(self.outcome, Outcome::Ok(_) | Outcome::Skipped { .. })
    }

    /// The times, if the row is ok.
    pub fn measurement(&self) -> Option<&Measurement> {
        match &self.outcome {
            Outcome::Ok(measurement) => Some(measurement),
            _ => None,
        }
    }

    /// Operations or bytes per second, as [`Work::bound`] says. A time that covers no work, such as
    /// the cost of a launch, has none.
    pub fn rate(&self) -> Option<f64> {
        let amount = match self.work.bound {
            Bound::Compute => self.work.flops,
            Bound::Memory => self.work.bytes,
        };
        quotient(amount, self.measurement()?.median_s).filter(|_| amount > 0.0)
    }

    /// The rate over the ceiling that applies to it.
    pub fn share_of(&self, ceilings: &Ceilings) -> Option<f64> {
        let ceiling = match self.work.bound {
            Bound::Compute => *ceilings.flops_per_s.get(self.workload.split('/').nth(1)?)?,
            Bound::Memory => ceilings.bytes_per_s?,
        };
        quotient(self.rate()?, ceiling)
    }

    /// This row's speed over that of `other`: above 1 where this one is faster.
    pub fn ratio_to(&self, other: &Self) -> Option<f64> {
        quotient(other.measurement()?.median_s, self.measurement()?.median_s)
    }
}

fn quotient(above: f64, below: f64) -> Option<f64> {
    Some(above / below).filter(|value| value.is_finite())
}

impl Outcome {
    /// The status as the file spells it.
    pub fn status(&self) -> &'static str {
        match self {
            Self::Ok(_) => "ok",
            Self::Wrong { .. } => "wrong",
            Self::Skipped { .. } => "skipped",
            Self::Error { .. } => "error",
            Self::Timeout { .. } => "timeout",
        }
    }

    /// Why the row is not ok.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Ok(_) => None,
            Self::Wrong { reason }
            | Self::Skipped { reason }
            | Self::Error { reason }
            | Self::Timeout { reason } => Some(reason),
        }
    }

    fn gravity(&self) -> u8 {
        match self {
            Self::Skipped { .. } => 0,
            Self::Ok(_) => 1,
            Self::Error { .. } | Self::Timeout { .. } => 2,
            Self::Wrong { .. } => 3,
        }
    }

    pub(crate) fn merge(&mut self, later: Self) {
        match (self, later) {
            (Self::Ok(earlier), Self::Ok(later)) => earlier.merge(later),
            (earlier, later) if later.gravity() > earlier.gravity() => *earlier = later,
            _ => {}
        }
    }
}

impl Measurement {
    /// One round's samples and their median, with the other fields at their defaults.
    pub fn from_samples(samples_s: Vec<f64>, round: u32) -> Self {
        Self {
            median_s: median(samples_s.clone()),
            sample_rounds: vec![round; samples_s.len()],
            samples_s,
            ..Self::default()
        }
    }

    /// The spread of the samples as a share of their median, if there are several.
    ///
    /// It is the median absolute deviation, scaled to equal the standard deviation of normally
    /// distributed samples, so that a few interrupted ones do not decide it.
    pub fn noise(&self) -> Option<f64> {
        const NORMAL_SCALE: f64 = 1.4826;
        if self.samples_s.len() < 2 {
            return None;
        }
        let deviations = self.samples_s.iter().map(|s| (s - self.median_s).abs());
        quotient(NORMAL_SCALE * median(deviations.collect()), self.median_s)
    }

    fn merge(&mut self, later: Self) {
        self.samples_s.extend(later.samples_s);
        self.sample_rounds.extend(later.sample_rounds);
        self.median_s = median(self.samples_s.clone());
        self.rel_error = self.rel_error.max(later.rel_error);
        self.races_not_checked = self.races_not_checked.take().or(later.races_not_checked);
        if later.clock == Clock::Host {
            self.clock = Clock::Host;
        }
    }
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    match values.len() {
        0 => 0.0,
        len => values[(len - 1) / 2].midpoint(values[len / 2]),
    }
}
