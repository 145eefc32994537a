//! What a measurement reports.

use std::time::Duration;

use crosskern_core::{Clock, Error};

use crate::Cache;
use crate::Failure;

/// One variant's result on one workload.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Measurement {
    /// The variant's name.
    pub variant: String,
    /// Its kernel configuration, if it got as far as having one.
    pub configuration: Option<String>,
    /// What came of it.
    pub outcome: Outcome,
}

/// How a variant fared. Only a verified one has times.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// Right, and timed.
    Ok(Box<Measured>),
    /// A wrong answer: what is wrong and where.
    Wrong(String),
    /// Not run, for this reason.
    Skipped(String),
    /// A call failed.
    Error(Error),
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Wrong(what) => Self::Wrong(what),
            Failure::Error(error) => error.into(),
        }
    }
}

impl From<Error> for Outcome {
    fn from(error: Error) -> Self {
        match error {
            Error::Unsupported { .. } => Self::Skipped(error.to_string()),
            _ => Self::Error(error),
        }
    }
}

/// The times and the accuracy of a verified variant.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Measured {
    /// The time of one run in each sample, in the order taken.
    pub samples: Vec<Duration>,
    /// Their median, which is never zero.
    pub median: Duration,
    /// Their spread relative to the median: the median absolute deviation, scaled to estimate a
    /// standard deviation.
    pub noise: f64,
    /// The norm of the error on random reals, over the norm of the reference.
    pub rel_error: f64,
    /// The clock of all samples.
    pub clock: Clock,
    /// The state of the cache at the start of each sample.
    pub cache: Cache,
    /// Whether runs were queued behind a gate, where the device has one.
    pub gated: bool,
    /// The device memory that a run takes beyond its operands, where known.
    pub workspace_bytes: Option<u64>,
    /// Where the time goes when the data starts and ends on the host.
    pub phases: Phases,
}

/// The parts of one run from host to host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Phases {
    /// Planning and compiling, and what the first call spends enqueueing beyond a later one's time.
    /// Kernels that the device already has cost nothing.
    pub compile: Duration,
    /// Copying the operands that a run reads to the device.
    pub upload: Duration,
    /// The host's time to enqueue one run. The CPU runs kernels within it.
    pub enqueue: Duration,
    /// The median sample.
    pub kernel: Duration,
    /// Copying the output to the host.
    pub download: Duration,
}

/// What a measurement is about to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress<'a> {
    /// The step.
    pub stage: Stage,
    /// The variant that it concerns.
    pub variant: &'a str,
}

/// The steps of a measurement, in order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Running smaller instances to predict the time.
    Predicting,
    /// Planning and compiling.
    Compiling,
    /// Checking results.
    Verifying,
    /// Warming up and taking samples.
    Sampling,
}

impl std::fmt::Display for Stage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Predicting => "predicting",
            Self::Compiling => "compiling",
            Self::Verifying => "verifying",
            Self::Sampling => "sampling",
        })
    }
}
