//! The steps of a measurement, as it announces them.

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
