//! One result: a workload on a device in one variant.

use crosskern_records::{Ceilings, Measurement, Origin, Outcome};
use serde::{Deserialize, Serialize};

use crate::{OWN, TUNED, mode, number};

/// One workload on one device in one variant, over all rounds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    /// The workload's name, such as `matmul/f32/300x300x300`.
    pub workload: String,
    /// The [`id`](crate::Device::id) of the device.
    pub device: String,
    /// The name of the code that ran, which spells its [`Origin`].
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
    /// Things of any other kind, in which a speed is quoted that has neither.
    #[serde(skip_serializing_if = "is_zero")]
    pub items: f64,
}

fn is_zero(count: &f64) -> bool {
    *count == 0.0
}

impl Work {
    /// Work that is quoted in the first of these counts that is not zero.
    pub(crate) fn counted(counts: [f64; 3]) -> Self {
        let [flops, bytes, items] = counts.map(|it| if it.is_normal() { it.max(0.0) } else { 0.0 });
        let bound = match flops == 0.0 && bytes > 0.0 {
            true => Bound::Memory,
            false => Bound::Compute,
        };
        Self {
            flops,
            bytes,
            bound,
            items,
        }
    }

    pub(crate) fn unit(&self) -> &'static str {
        match self.bound {
            Bound::Compute => number::FLOPS,
            Bound::Memory => number::BYTES,
        }
    }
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

impl Row {
    pub(crate) fn key(&self) -> (&str, &str, &str) {
        (&self.workload, &self.device, &self.variant)
    }

    /// Whose code ran.
    pub fn origin(&self) -> Origin<'_> {
        Origin::of(&self.variant)
    }

    /// Whether another library made this row.
    pub fn is_peer(&self) -> bool {
        matches!(self.origin(), Origin::Peer(_))
    }

    /// Whether it has a time, for a result that nobody has verified.
    pub fn is_unverified(&self) -> bool {
        self.measurement().is_some_and(|it| !it.is_verified())
    }

    /// Whether it is wrong, failed or timed out.
    pub fn has_failed(&self) -> bool {
        !matches!(self.outcome, Outcome::Ok(_) | Outcome::Skipped(_))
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

    /// Its rate with the unit, which may be that of its items.
    pub(crate) fn printed_rate(&self) -> Option<String> {
        let Some(rate) = self.rate() else {
            let rate = quotient(self.work.items, self.measurement()?.median_s)?;
            return (rate > 0.0).then(|| number::rate(rate, "item/s"));
        };
        Some(number::rate(rate, self.work.unit()))
    }

    /// The rate over the ceiling that applies to it.
    pub fn share_of(&self, ceilings: &Ceilings) -> Option<f64> {
        let ceiling = match self.work.bound {
            Bound::Compute => {
                let (own, peaks) = (mode::of(&self.workload), &ceilings.flops_per_s);
                let is_widened = ceilings.widened.iter().any(|it| it == own);
                *peaks
                    .get(own)
                    .or(peaks.get(if is_widened { "f32" } else { mode::real(own) }))?
            }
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

/// The word that marks a row for which [`Row::is_unverified`] holds.
pub(crate) const UNVERIFIED: &str = "unverified";

/// Whether a variant is the one that stands for its device, and so goes without saying.
pub(crate) fn is_main(variant: &str) -> bool {
    [TUNED, OWN].contains(&variant)
}
