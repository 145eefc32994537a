//! The state of a card while it was sampled.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

/// What a card's sensors read between a row's samples.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Conditions {
    /// The lowest and the highest clock of its cores.
    pub core_hz: [f64; 2],
    /// The same of its memory.
    pub memory_hz: [f64; 2],
    /// Its highest temperature.
    pub temperature_c: f64,
    /// How often the sensors were read.
    pub readings: u32,
    /// In how many of those the card was holding its clocks down.
    pub throttled_readings: u32,
    /// Why it did: `power cap`, `heat`, `power brake` or `hardware slowdown`.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub throttled_by: BTreeSet<String>,
    /// Whether a round was sampled twice, because the card was throttled at first.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resampled: bool,
}

impl Conditions {
    /// Adds later readings.
    pub fn merge(&mut self, later: Self) {
        let join = |a: [f64; 2], b: [f64; 2]| [a[0].min(b[0]), a[1].max(b[1])];
        self.core_hz = join(self.core_hz, later.core_hz);
        self.memory_hz = join(self.memory_hz, later.memory_hz);
        self.temperature_c = self.temperature_c.max(later.temperature_c);
        self.readings = self.readings.saturating_add(later.readings);
        self.throttled_readings =
            (self.throttled_readings).saturating_add(later.throttled_readings);
        self.throttled_by.extend(later.throttled_by);
        self.resampled |= later.resampled;
    }

    /// Whether the card was throttled in any reading.
    pub fn is_throttled(&self) -> bool {
        self.throttled_readings > 0
    }

    /// The share of the readings in which the card was throttled.
    pub fn throttled_share(&self) -> f64 {
        f64::from(self.throttled_readings) / f64::from(self.readings.max(1))
    }
}

impl fmt::Display for Conditions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.core_hz.map(|it| (it / 1e6).round()) {
            [low, high] if low < high => write!(f, "{low} to {high} MHz")?,
            [only, _] => write!(f, "{only} MHz")?,
        }
        if self.is_throttled() {
            let causes = Vec::from_iter(self.throttled_by.iter().map(String::as_str));
            let (causes, count, all) =
                (causes.join(" and "), self.throttled_readings, self.readings);
            write!(f, ", throttled by {causes} in {count} of {all} readings")?;
        }
        match self.resampled {
            true => f.write_str(", sampled again"),
            false => Ok(()),
        }
    }
}
