//! What becomes of a variant in a measurement.

use crosskern_core::Error;
use crosskern_records::{Measurement, Outcome, SkipCause};

use crate::Failure;

/// One variant's result on one workload.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct VariantResult {
    /// The variant's name.
    pub variant: String,
    /// What came of it. The samples of a verified variant count as round 0.
    pub outcome: Outcome,
    /// The error of the call that failed, if one did.
    pub error: Option<Error>,
}

/// Why a variant gets no time.
pub(super) enum Dropout {
    Failed(Failure),
    Skipped(SkipCause, String),
}

impl<T: Into<Failure>> From<T> for Dropout {
    fn from(failure: T) -> Self {
        Self::Failed(failure.into())
    }
}

impl VariantResult {
    /// The reason of a failure ends with the `configuration`, if the variant got as far as having one.
    pub(super) fn new(
        variant: String,
        configuration: Option<String>,
        ending: Result<Measurement, Dropout>,
    ) -> Self {
        let (mut outcome, error) = match ending {
            Ok(measurement) => (Outcome::Ok(measurement), None),
            Err(Dropout::Skipped(cause, reason)) => (Outcome::skipped(cause, reason), None),
            Err(Dropout::Failed(Failure::Wrong(reason))) => (Outcome::Wrong { reason }, None),
            Err(Dropout::Failed(Failure::Error(error))) => (Outcome::from(&error), Some(error)),
        };
        if let Outcome::Wrong { reason } | Outcome::Error { reason } = &mut outcome
            && let Some(configuration) = configuration
        {
            *reason += &format!(" [{configuration}]");
        }
        Self {
            variant,
            outcome,
            error,
        }
    }
}
