//! What a run measures on each device, and how often. An unfinished run file carries it.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crosskern_harness::Workload;
use crosskern_report::{Cache, Tags, Topic};
use serde::{Deserialize, Serialize};

use super::ALL_KERNELS;
use crate::check::step_name;
use crate::{Failure, Listed, UserKernel};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    /// One for each of the run's devices, in their order.
    pub agendas: Vec<Agenda>,
    pub peers: bool,
    pub kernels: Vec<String>,
    #[serde(default)]
    pub sanitize: crate::Sanitize,
    pub cache: Cache,
    pub time_cap: Duration,
    pub study_time: Duration,
    pub timeout: Option<Duration>,
    pub rounds: Rounds,
    pub traced: bool,
    /// Whether the devices' ceilings are measured.
    pub ceilings: bool,
}

/// The work of one device.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Agenda {
    pub entries: Vec<Entry>,
    pub studies: BTreeMap<Topic, Tags>,
    #[serde(default)]
    pub kernels: Vec<KernelEntry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KernelEntry {
    pub kernel: UserKernel,
    /// The version that the old side of a pair runs, if there is one.
    pub old: Option<UserKernel>,
    pub tags: Tags,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    #[serde(with = "by_name")]
    pub workload: Workload,
    pub tags: Tags,
}

/// The things of an agenda that are measured in one go.
#[derive(Clone, Copy)]
pub enum AgendaItem<'a> {
    Workload(&'a Entry),
    Study(Topic),
    Kernel(&'a KernelEntry),
}

/// How many rounds a run takes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rounds {
    pub least: u32,
    most: u32,
    /// Rounds beyond the least start only while the run has taken less than this, or than
    /// `stretch` times what the least took.
    time: Duration,
    stretch: u32,
}

impl Rounds {
    /// A run that may or may not be compared later, and that someone waits for.
    pub const PLAIN: Self = Self::new(1, 20, 15, 0);
    /// Unpaired rounds have the drift of the machine in them, so a verdict needs more.
    pub const BASELINE: Self = Self::new(5, 20, 120, 0);
    /// Those beyond the least are only for the rows without a verdict.
    pub const PAIRED: Self = Self::new(3, 30, 180, 3);

    /// Unpaired rounds beyond this many are only for the rows that the host's noise reaches.
    pub const STEADY: u32 = 5;

    pub const fn exactly(count: u32) -> Self {
        Self::new(count, count, 0, 0)
    }

    const fn new(least: u32, most: u32, seconds: u64, stretch: u32) -> Self {
        Self {
            least,
            most,
            time: Duration::from_secs(seconds),
            stretch,
        }
    }

    /// Whether `round`, from 0, may start after `spent`, of which the least rounds took `on_least`.
    pub fn allow(&self, round: u32, spent: Duration, on_least: Duration) -> bool {
        let time = self.time.max(on_least.saturating_mul(self.stretch));
        round < self.least || (round < self.most && spent < time)
    }

    /// Whether `round` samples only briefly. Processes differ more than their samples do, so where
    /// time decides the number of rounds, more short ones give the narrower interval.
    pub fn is_brief(&self, round: u32) -> bool {
        round > 0 && self.least < self.most
    }

    /// Whether the rounds that are left after `done` could settle a row with this `interval`.
    ///
    /// They cannot if even the last interval would be too wide for `same`, and this one already
    /// rules out every slowdown that the last could show.
    pub fn could_settle(&self, done: u32, (low, high): (f64, f64), threshold: f64) -> bool {
        let narrowing = (f64::from(done) / f64::from(self.most)).sqrt();
        let (reach, limit) = (narrowing * (high / low).ln() / 2.0, threshold.ln_1p());
        reach < limit || high.ln() > limit + reach
    }
}

impl Plan {
    pub fn check_kernels(&self, devices: &[Listed]) -> Result<(), Failure> {
        let lists = devices.iter().flat_map(|d| d.kernels.values());
        let known: BTreeSet<_> = lists.flatten().map(String::as_str).collect();
        let valid: Vec<_> = [ALL_KERNELS].into_iter().chain(known).collect();
        match self.kernels.iter().find(|k| !valid.contains(&k.as_str())) {
            None => Ok(()),
            Some(name) => Err(Failure::Usage(format!(
                "no selected device has a kernel `{name}`; valid ones are {}",
                valid.join(", ")
            ))),
        }
    }

    pub fn wants_kernel(&self, name: &str) -> bool {
        self.kernels.iter().any(|k| k == ALL_KERNELS || k == name)
    }
}

impl Agenda {
    pub fn steps(&self) -> impl Iterator<Item = AgendaItem<'_>> {
        let studies = self.studies.keys().copied().map(AgendaItem::Study);
        let workloads = self.entries.iter().map(AgendaItem::Workload);
        (workloads.chain(self.kernels.iter().map(AgendaItem::Kernel))).chain(studies)
    }
}

impl KernelEntry {
    pub fn new(kernel: UserKernel, tags: Tags) -> Self {
        let old = None;
        Self { kernel, old, tags }
    }
}

impl AgendaItem<'_> {
    /// What tells its rows from those of other steps.
    pub fn name(self) -> String {
        match self {
            Self::Workload(entry) => entry.workload.to_string(),
            Self::Study(topic) => topic.name().into(),
            Self::Kernel(entry) => kernel_step(&entry.kernel),
        }
    }
}

/// The [`AgendaItem::name`] of a user's kernel.
pub fn kernel_step(kernel: &UserKernel) -> String {
    step_name(&kernel.workload(), &kernel.variant())
}

mod by_name {
    use serde::{Deserialize, Deserializer, Serializer, de};

    use super::Workload;

    pub fn serialize<S: Serializer>(workload: &Workload, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(workload)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Workload, D::Error> {
        let name = String::deserialize(from)?;
        name.parse().map_err(de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_bounds_only_the_rounds_beyond_the_least() {
        let count = |rounds: Rounds, each: u64| {
            let time = |count: u32| Duration::from_secs(each) * count;
            (0..).find(|&round| !rounds.allow(round, time(round), time(rounds.least)))
        };
        let counts = |rounds| [1, 10, 600].map(|each| count(rounds, each).unwrap());
        assert_eq!(counts(Rounds::PLAIN), [15, 2, 1]);
        assert_eq!(counts(Rounds::BASELINE), [20, 12, 5]);
        assert_eq!(counts(Rounds::PAIRED), [30, 18, 9]);
        assert_eq!(counts(Rounds::exactly(2)), [2, 2, 2]);
    }

    #[test]
    fn rounds_end_where_they_can_settle_nothing() {
        let could = |interval| Rounds::PAIRED.could_settle(15, interval, 0.05);
        assert!(could((1.02, 1.3)), "it may yet be slower");
        assert!(could((0.95, 1.055)), "it may yet be the same");
        assert!(!could((0.9, 1.11)));
    }
}
