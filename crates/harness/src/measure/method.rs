//! The choices that all variants of a measurement share.

use std::time::Duration;

use crate::Cache;

/// A device's measured ceilings for one element type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Roofline {
    /// The memory bandwidth.
    pub bytes_per_s: f64,
    /// The peak rate.
    pub flops_per_s: f64,
}

/// How workloads are measured. Start from the default and set fields.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Method {
    /// Cold or hot.
    pub cache: Cache,
    /// A variant is skipped if its verification and its fewest samples are predicted to take longer.
    pub time_cap: Duration,
    /// With it, a workload that is far within the time cap needs no smaller instances.
    pub roofline: Option<Roofline>,
    /// Sampling ends after this much time per variant, even if the median is not yet stable.
    pub sampling_time: Duration,
    /// The fewest samples per variant, whatever time they take.
    pub min_samples: usize,
    /// The most samples per variant.
    pub max_samples: usize,
    /// A median is stable once its standard error is below this share of it.
    pub stability: f64,
    /// The seed of the inputs.
    pub seed: u64,
}

impl Default for Method {
    fn default() -> Self {
        Self {
            cache: Cache::Cold,
            time_cap: Duration::from_secs(6),
            roofline: None,
            sampling_time: Duration::from_millis(600),
            min_samples: 5,
            max_samples: 200,
            stability: 0.005,
            seed: 1,
        }
    }
}
