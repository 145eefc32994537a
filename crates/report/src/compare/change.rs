//! What became of one row between two runs.

use std::fmt;

use serde::Serialize;

/// The judgement on one row. The order is that of interest to a reader.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    /// The new result failed verification.
    NowWrong,
    /// The new run has no result: the row is absent, failed, timed out or was skipped.
    Missing,
    /// The whole interval lies above the threshold, or a round was grossly slow.
    Slower,
    /// The result is still right, but its error grew severalfold.
    LessAccurate,
    /// The interval reaches across the threshold, or the times cannot be compared.
    Inconclusive,
    /// The whole interval lies below the threshold's reciprocal.
    Faster,
    /// Only the new run has a time.
    New,
    /// The whole interval lies within the threshold.
    Same,
}

impl ChangeKind {
    /// All of them, in order.
    pub const ALL: [Self; 8] = [
        Self::NowWrong,
        Self::Missing,
        Self::Slower,
        Self::LessAccurate,
        Self::Inconclusive,
        Self::Faster,
        Self::New,
        Self::Same,
    ];

    /// Its name in prose. JSON and flags have a hyphen for the space.
    pub fn name(self) -> &'static str {
        match self {
            Self::NowWrong => "now wrong",
            Self::Missing => "missing",
            Self::Slower => "slower",
            Self::LessAccurate => "less accurate",
            Self::Inconclusive => "inconclusive",
            Self::Faster => "faster",
            Self::New => "new",
            Self::Same => "same",
        }
    }
}

impl fmt::Display for ChangeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// One workload, device and variant in two runs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Change {
    /// The workload's name, in the new run if it is there.
    pub workload: String,
    /// The workload's short name, if its list gives one.
    pub id: Option<String>,
    /// The device's id in the old run, if it is there.
    pub old_device: Option<String>,
    /// The device's id in the new run, if it is there.
    pub new_device: Option<String>,
    /// The variant.
    pub variant: String,
    /// The judgement.
    pub verdict: ChangeKind,
    /// Whether this row fails the comparison.
    pub fails: bool,
    /// The new time over the old: above 1 is slower.
    pub ratio: Option<f64>,
    /// The lower and upper end of the ratio's confidence interval.
    pub interval: Option<(f64, f64)>,
    /// The share by which the time may change and still be the same.
    pub threshold: f64,
    /// The median of the old samples.
    pub old_median_s: Option<f64>,
    /// The median of the new samples.
    pub new_median_s: Option<f64>,
    /// Whether either time is that of a result which nobody verified.
    pub unverified: bool,
    /// What a reader should know beside the verdict, or nothing.
    pub reason: String,
}

impl Change {
    /// The device's id in the new run, or else in the old.
    pub fn device(&self) -> &str {
        let id = self.new_device.as_ref().or(self.old_device.as_ref());
        id.map_or("", String::as_str)
    }

    /// Whether the interval reaches across the threshold for slower, which more rounds can settle.
    pub fn is_open(&self) -> bool {
        let limit = 1.0 + self.threshold;
        self.interval
            .is_some_and(|(low, high)| low <= limit && limit < high)
    }
}
