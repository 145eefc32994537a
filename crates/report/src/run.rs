//! A whole run: where and how it was measured, and its results.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::{Cache, Device, Outcome, Row, Rows, Study};

/// The format that this version writes, and the newest that it reads.
pub const FORMAT: u32 = 1;

/// The contents of a run file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The version of the file's layout: [`FORMAT`] when written.
    pub format: u32,
    /// A name that no other run has, or nothing.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub id: String,
    /// The [`id`](Self::id) of the run that this one is to be held against, and whose rounds
    /// alternated with its own, so that rounds of one number form a pair.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub paired_with: Option<String>,
    /// When the run began, in RFC 3339 and UTC.
    #[serde(default)]
    pub started: String,
    /// Whether it ran to its end. An interrupted run holds the rows that were finished.
    #[serde(default = "unless_stated")]
    pub complete: bool,
    /// The version of crosskern.
    #[serde(default)]
    pub version: String,
    /// The git commit that the binary was built from, with `-dirty` after it if files differed.
    #[serde(default)]
    pub revision: Option<String>,
    /// The host.
    #[serde(default)]
    pub machine: Machine,
    /// The backends that were looked for.
    #[serde(default)]
    pub drivers: Vec<Driver>,
    /// How the rows were measured.
    #[serde(default)]
    pub method: Method,
    /// The devices that were measured.
    #[serde(default)]
    pub devices: Vec<Device>,
    /// One row for each workload, device and variant.
    pub results: Rows,
    /// One entry for each study and device. Their rows are among the results.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub studies: Vec<Study>,
    /// How an unfinished run goes on. It means something only to the binary that wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resume: Option<serde_json::Value>,
}

/// The host that a run was measured on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Machine {
    /// Its network name.
    pub hostname: String,
    /// The operating system and its version.
    pub os: String,
    /// The version of the system's kernel.
    pub kernel: String,
    /// The instruction set, such as `x86_64`.
    pub architecture: String,
    /// The processor's name.
    pub cpu: String,
    /// The threads that the process could run side by side.
    pub threads: usize,
    /// All of its memory.
    pub memory_bytes: u64,
}

/// What a backend found on the machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Driver {
    /// The backend's name.
    pub backend: String,
    /// The drivers behind its devices, with their versions.
    #[serde(default)]
    pub versions: Vec<String>,
    /// Why it has no device, and the cure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
}

/// The choices that make two runs comparable or not.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Method {
    /// The suite that named the workloads, if one did.
    pub suite: Option<String>,
    /// The other tool that measured the rows, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// The user's command that gave them, if one did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// The workloads in the order asked for, whether or not the run reached them.
    pub workloads: Vec<String>,
    /// The state of the caches before a sample.
    pub cache: Cache,
    /// How many fresh processes measured each device.
    pub rounds: u32,
    /// A row that was predicted to take longer than this in one round was skipped.
    pub time_cap_s: f64,
    /// Whether peers were asked for.
    pub peers: bool,
    /// Whether the binary was an unoptimised build, whose host times mean little.
    pub debug_build: bool,
    /// Whether a trace was taken, which adds to the times.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub traced: bool,
    /// The variables that were set among those known to change speeds.
    pub environment: BTreeMap<String, String>,
}

/// Only a run that says so is unfinished: other writers need not know the field.
fn unless_stated() -> bool {
    true
}

impl Default for Run {
    fn default() -> Self {
        Self {
            format: FORMAT,
            id: String::new(),
            paired_with: None,
            started: String::new(),
            complete: false,
            version: String::new(),
            revision: None,
            machine: Machine::default(),
            drivers: Vec::new(),
            method: Method::default(),
            devices: Vec::new(),
            results: Rows::default(),
            studies: Vec::new(),
            resume: None,
        }
    }
}

impl Run {
    /// The device with this [`id`](Device::id).
    pub fn device(&self, id: &str) -> Option<&Device> {
        self.devices.iter().find(|device| device.id == id)
    }

    /// The row of one workload, device and variant.
    pub fn row(&self, workload: &str, device: &str, variant: &str) -> Option<&Row> {
        let key = (workload, device, variant);
        self.results.of(workload).find(|row| row.key() == key)
    }

    /// Adds one round's row, or merges it into the same row of earlier rounds.
    ///
    /// The gravest outcome stands, so a row that is wrong in any round is wrong and has no speed.
    pub fn record(&mut self, row: Row) {
        self.results.record(row);
    }

    /// Adds the devices and rows of `other`, with all of its samples in `round`.
    pub fn absorb(&mut self, other: Self, round: u32) {
        for device in other.devices {
            if self.device(&device.id).is_none() {
                self.devices.push(device);
            }
        }
        self.method.tool = self.method.tool.take().or(other.method.tool);
        for mut row in other.results {
            if let Outcome::Ok(times) = &mut row.outcome {
                times.sample_rounds = vec![round; times.samples_s.len()];
            }
            self.record(row);
        }
    }

    /// Whether any row is wrong, failed or timed out.
    pub fn has_failures(&self) -> bool {
        self.results.iter().any(Row::has_failed)
    }

    /// A sentence on the rows that nobody verified, one on those that were throttled, and one for each of the users'
    /// kernels that has a time and may have a race.
    pub(crate) fn row_caveats(&self) -> Vec<String> {
        let times = || self.results.iter().filter_map(Row::measurement);
        let unverified = times().filter(|it| !it.is_verified()).count();
        let conditions = times().filter_map(|it| it.conditions.as_ref());
        let throttled = conditions.filter(|it| it.is_throttled()).count();
        let all = times().count();
        let sentences = [
            (
                unverified,
                format!(
                    "Nobody verified the results of {unverified} of {all} timed rows, which may be the times of wrong answers."
                ),
            ),
            (
                throttled,
                format!(
                    "The card was throttled in {throttled} of {all} timed rows, also when they were sampled again."
                ),
            ),
        ];
        let sentences = sentences.into_iter().filter(|it| it.0 > 0).map(|it| it.1);
        let caveat = |row: &Row| {
            let why = row.measurement()?.races_not_checked.as_ref()?;
            let (variant, device) = (&row.variant, &row.device);
            let sentence = format!("Races were not looked for in {variant} on {device}: {why}.");
            Some(sentence.replace(char::is_control, " "))
        };
        let races = BTreeSet::from_iter(self.results.iter().filter_map(caveat));
        sentences.chain(races).collect()
    }

    /// When it began, if it says so. A time without an offset is in UTC.
    pub(crate) fn start(&self) -> Option<SystemTime> {
        let (date, time) = self.started.split_at_checked("2000-01-01T".len())?;
        let (clock, offset) = time.split_at(time.find(['+', '-']).unwrap_or(time.len()));
        let local = format!("{date}{clock}").to_ascii_uppercase();
        let local = humantime::parse_rfc3339_weak(&local).ok()?;
        if offset.is_empty() {
            return Some(local);
        }
        let digits = offset[1..].replace(':', "");
        let number: u64 = digits.parse().ok().filter(|_| digits.len() == 4)?;
        let shift = Duration::from_secs(number / 100 * 3600 + number % 100 * 60);
        match offset.starts_with('+') {
            true => local.checked_sub(shift),
            false => local.checked_add(shift),
        }
    }

    /// Lists each device that only rows name. Its id is all that is known, so that is its identity.
    pub(crate) fn list_devices(&mut self) {
        let mut listed: HashSet<_> = self.devices.iter().map(|it| it.id.clone()).collect();
        for id in self.results.iter().map(|row| &row.device) {
            if !listed.contains(id) {
                listed.insert(id.clone());
                self.devices.push(Device {
                    id: id.clone(),
                    backend: id.split(':').next().unwrap_or_default().to_owned(),
                    identity: id.clone(),
                    name: id.clone(),
                    ..Device::default()
                });
            }
        }
    }

    /// A copy of everything but the results and the means to resume.
    pub(crate) fn without_rows(&self) -> Self {
        Self {
            id: self.id.clone(),
            paired_with: self.paired_with.clone(),
            started: self.started.clone(),
            version: self.version.clone(),
            revision: self.revision.clone(),
            machine: self.machine.clone(),
            drivers: self.drivers.clone(),
            method: self.method.clone(),
            devices: self.devices.clone(),
            results: Rows::default(),
            studies: self.studies.clone(),
            resume: None,
            ..*self
        }
    }

    /// The device through which `backend` reaches the same card as `device`.
    ///
    /// PCI addresses decide. Where an API gives none the name does, if it is unique on both sides.
    pub fn same_card(&self, device: &Device, backend: &str) -> Option<&Device> {
        let namesakes = |backend: &str| {
            let same = |other: &&Device| other.backend == backend && other.name == device.name;
            self.devices.iter().filter(same).count()
        };
        let others = self.devices.iter().filter(|other| other.backend == backend);
        others.filter(|other| other.id != device.id).find(|other| {
            match (&device.pci_address, &other.pci_address) {
                (Some(ours), Some(theirs)) => ours.eq_ignore_ascii_case(theirs),
                _ => {
                    other.name == device.name
                        && !(device.has_namesake || other.has_namesake)
                        && namesakes(backend) == 1
                        && namesakes(&device.backend) == 1
                }
            }
        })
    }
}
