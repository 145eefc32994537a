//! All that a check finds.

use serde::{Deserialize, Serialize};

use crate::{Correctness, Search, Sizes, Speed, Tuning};

/// A sanitizer needs a process of its own, so the caller that starts one replaces this reason.
pub(crate) const NO_SANITIZER: &str = "the library runs no sanitizer, but `crosskern check` does";

/// All that a check finds. It prints as the text that users read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Findings {
    /// The kernel's name and its file.
    pub kernel: String,
    /// The device that it ran on.
    pub device: String,
    /// The workload's name, unless `.npy` files judge the kernel.
    pub workload: Option<String>,
    /// The sizes asked for.
    pub sizes: Sizes,
    /// The tuning candidate that the verdict and the speed are about.
    pub tuning: Tuning,
    /// Whether the kernel is right.
    pub verdict: Correctness,
    /// How fast it is. A wrong kernel has no speed.
    pub speed: Option<Speed>,
    /// What tuning tried.
    pub search: Option<Search>,
    /// The values of [`Check::free_sizes`](crate::Check::free_sizes) that are still to be tried, the smallest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub untried: Vec<Sizes>,
    /// What the user should know besides.
    pub warnings: Vec<String>,
    /// Why races were not looked for, unless a sanitizer has watched the kernel.
    pub races_not_checked: Option<String>,
}

impl Findings {
    /// Whether the kernel passed at every size that was tried.
    pub fn is_right(&self) -> bool {
        self.verdict.is_right()
    }

    /// The least and the greatest value of each size at which a right kernel was verified.
    pub fn size_ranges(&self) -> Vec<(&str, [usize; 2])> {
        let Correctness::Right(right) = &self.verdict else {
            return Vec::new();
        };
        let mut ranges: Vec<(&str, [usize; 2])> = Vec::new();
        for (name, size) in right.sizes.iter().flat_map(Sizes::iter) {
            match ranges.iter_mut().find(|it| it.0 == name) {
                Some((_, [least, most])) => (*least, *most) = (size.min(*least), size.max(*most)),
                None => ranges.push((name, [size; 2])),
            }
        }
        ranges
    }
}
