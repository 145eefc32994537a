//! How a row ended, and why.

use crosskern_core::Error;
use serde::{Deserialize, Serialize};

use crate::Measurement;

/// How a row ended. A result that was found wrong has no time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "kebab-case")]
#[allow(clippy::large_enum_variant, reason = "nearly every row is ok")]
pub enum Outcome {
    /// The result was right in every round, or [nobody has looked](Measurement::is_verified).
    Ok(Measurement),
    /// The result failed verification.
    Wrong {
        /// The check that failed, with the numbers.
        #[serde(default)]
        reason: String,
    },
    /// It was not run.
    Skipped(Skip),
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

/// Why a row was not run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "StoredSkip")]
pub struct Skip {
    /// What stood in the way, for programs.
    #[serde(rename = "skipped_for")]
    pub cause: SkipCause,
    /// The same in words, with the numbers.
    pub reason: String,
}

/// What keeps a row from running.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum SkipCause {
    /// It is predicted to take longer than the time cap.
    TimeCap,
    /// One run is predicted to take longer than the system lets a launch take.
    Watchdog,
    /// The device, the kernel or the library cannot compute it.
    Unsupported,
    /// Anything else, and any cause that this version does not know.
    #[serde(other)]
    Other,
}

/// A [`Skip`] as format 1 allows it to be written: both fields are optional.
#[derive(Deserialize)]
struct StoredSkip {
    skipped_for: Option<SkipCause>,
    #[serde(default)]
    reason: String,
}

impl From<StoredSkip> for Skip {
    fn from(stored: StoredSkip) -> Self {
        // Without a cause, the format gives these two words a meaning.
        let implied = match stored.reason.contains("time cap") {
            true => SkipCause::TimeCap,
            false => SkipCause::Other,
        };
        Self {
            cause: stored.skipped_for.unwrap_or(implied),
            reason: stored.reason,
        }
    }
}

/// What a device lacks is skipped, and any other failure is an error.
impl From<&Error> for Outcome {
    fn from(error: &Error) -> Self {
        let reason = error.to_string();
        match error {
            Error::Unsupported { .. } => Self::skipped(SkipCause::Unsupported, reason),
            _ => Self::Error { reason },
        }
    }
}

impl Outcome {
    /// A row that was not run.
    pub fn skipped(cause: SkipCause, reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self::Skipped(Skip { cause, reason })
    }

    /// Whether it was skipped for its time cap.
    pub fn is_over_cap(&self) -> bool {
        matches!(self, Self::Skipped(skip) if skip.cause == SkipCause::TimeCap)
    }

    /// The status as the file spells it.
    pub fn status(&self) -> &'static str {
        match self {
            Self::Ok(_) => "ok",
            Self::Wrong { .. } => "wrong",
            Self::Skipped(_) => "skipped",
            Self::Error { .. } => "error",
            Self::Timeout { .. } => "timeout",
        }
    }

    /// Why the row is not ok.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Ok(_) => None,
            Self::Wrong { reason }
            | Self::Skipped(Skip { reason, .. })
            | Self::Error { reason }
            | Self::Timeout { reason } => Some(reason),
        }
    }

    fn gravity(&self) -> u8 {
        match self {
            Self::Skipped(_) => 0,
            Self::Ok(_) => 1,
            Self::Error { .. } | Self::Timeout { .. } => 2,
            Self::Wrong { .. } => 3,
        }
    }

    /// Adds a later round of the same row. The gravest outcome stands.
    pub fn merge(&mut self, later: Self) {
        match (self, later) {
            (Self::Ok(earlier), Self::Ok(later)) => earlier.merge(later),
            (earlier, later) if later.gravity() > earlier.gravity() => *earlier = later,
            _ => {}
        }
    }
}
