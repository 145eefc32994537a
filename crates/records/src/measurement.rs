//! The times of a result that was not found wrong.

use crosskern_core::Clock;
use serde::{Deserialize, Serialize};

use crate::{Cache, Conditions};

/// The times of a result that was not found wrong.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    /// The median of all samples.
    pub median_s: f64,
    /// The time of one run of the workload, sample by sample, in the order taken.
    pub samples_s: Vec<f64>,
    /// The round, from 0, of each sample. A round is a fresh process.
    #[serde(default)]
    pub sample_rounds: Vec<u32>,
    /// The error's norm over the reference's, in the round where that was largest, if it was measured.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rel_error: Option<f64>,
    /// Whether a user's own check, which measures no error, has found the result right.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub checked: bool,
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
    /// The card's clocks and throttling, where it tells them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conditions: Option<Conditions>,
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

    /// Whether anyone has found the result right, in every round.
    pub fn is_verified(&self) -> bool {
        self.rel_error.is_some() || self.checked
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
        let noise = NORMAL_SCALE * median(deviations.collect()) / self.median_s;
        noise.is_finite().then_some(noise)
    }

    pub(crate) fn merge(&mut self, later: Self) {
        let is_verified = self.is_verified() && later.is_verified();
        self.rel_error = (self.rel_error.zip(later.rel_error)).map(|(a, b)| a.max(b));
        self.checked = is_verified && self.rel_error.is_none();
        self.samples_s.extend(later.samples_s);
        self.sample_rounds.extend(later.sample_rounds);
        self.median_s = median(self.samples_s.clone());
        match (&mut self.conditions, later.conditions) {
            (Some(earlier), Some(later)) => earlier.merge(later),
            (earlier, later) => *earlier = earlier.take().or(later),
        }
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
