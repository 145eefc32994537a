//! The file that the owner of an untried device attaches to a bug report.
//!
//! It is written again after every case, so a machine that hangs leaves the names of the cases that
//! were running. It holds neither the host's name nor a device's serial number.

use std::collections::BTreeMap;
use std::env;

use serde::Serialize;
use serde_json::{Map, Value};

use super::Tally;
use crate::machine::{self, environment};
use crate::{CaseResult, Destination, Event, Failure, Found, Listed};

/// Variables that choose drivers or limit them, beside those that a run file records.
const DRIVER_VARIABLES: [&str; 8] = [
    "CROSSKERN_DEVICE_MEMORY",
    "CROSSKERN_NVRTC",
    "OCL_ICD_FILENAMES",
    "OCL_ICD_VENDORS",
    "OPENCL_DYLIB_PATH",
    "VK_DRIVER_FILES",
    "VK_ICD_FILENAMES",
    "VK_INSTANCE_LAYERS",
];

/// A self-test so far, with all that is needed to understand its failures.
#[derive(Debug, Serialize)]
pub struct SelftestReport {
    format: &'static str,
    version: &'static str,
    revision: Option<String>,
    /// How the command ended, or `unfinished`.
    outcome: String,
    machine: Value,
    environment: BTreeMap<String, String>,
    devices: Vec<Map<String, Value>>,
    /// Why a backend or a device was not tested.
    not_tested: BTreeMap<String, String>,
    /// Cases that have started and not ended, each after its device.
    running: Vec<String>,
    /// What drivers printed.
    notices: Vec<String>,
    cases: Vec<Case>,
}

#[derive(Debug, Serialize)]
struct Case {
    device: String,
    name: String,
    verdict: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    seconds: f64,
}

impl SelftestReport {
    /// A report of no case yet, on a machine with these `backends`.
    pub fn new(revision: Option<&str>, backends: &[Found]) -> Self {
        let mut machine = serde_json::to_value(machine::describe()).unwrap_or_default();
        machine.as_object_mut().map(|it| it.remove("hostname"));
        let described = |listed: &Listed| {
            let mut fields = listed.details.clone();
            fields.remove("identity");
            fields.insert("id".into(), listed.record.id.clone().into());
            fields
        };
        let present = backends.iter().flat_map(|it| it.devices.iter().flatten());
        let absent = |it: &Found| Some((it.backend.into(), it.devices.clone().err()?));
        let set = |name: &str| Some((name.into(), env::var(name).ok()?));
        let also = DRIVER_VARIABLES.into_iter().filter_map(set);
        Self {
            format: "crosskern-selftest-1",
            version: env!("CARGO_PKG_VERSION"),
            revision: revision.map(String::from),
            outcome: "unfinished".into(),
            machine,
            environment: environment().into_iter().chain(also).collect(),
            devices: present.map(described).collect(),
            not_tested: backends.iter().filter_map(absent).collect(),
            running: Vec::new(),
            notices: Vec::new(),
            cases: Vec::new(),
        }
    }

    /// Takes in an event of the run, and says whether that changed anything.
    pub fn note(&mut self, event: Event<'_>) -> bool {
        match event {
            Event::Activity(case) => self.running.push(case.into()),
            Event::Notice(text) => self.notices.push(text.into()),
            Event::Case {
                device,
                name,
                verdict,
                elapsed,
            } => {
                self.running.retain(|it| *it != format!("{device} {name}"));
                let (verdict, reason) = match verdict {
                    CaseResult::Passed => ("passed", None),
                    CaseResult::Failed(why) => ("failed", Some(why.clone())),
                    CaseResult::Skipped(why) => ("skipped", Some(why.clone())),
                };
                self.cases.push(Case {
                    device: device.into(),
                    name: name.into(),
                    verdict,
                    reason,
                    seconds: elapsed.as_secs_f64(),
                });
            }
            _ => return false,
        }
        true
    }

    /// Notes which of `devices` did not open.
    pub fn note_tallies(&mut self, devices: &[Listed], tallies: &[Result<Tally, Failure>]) {
        for (device, tally) in devices.iter().zip(tallies) {
            if let Err(failure) = tally {
                (self.not_tested).insert(device.record.id.clone(), failure.to_string());
            }
        }
    }

    /// Notes how the command has ended.
    pub fn finish(&mut self, outcome: &Result<(), Failure>) {
        self.running.clear();
        self.outcome = (outcome.as_ref()).map_or_else(ToString::to_string, |()| "passed".into());
    }

    /// Replaces the file at `destination`, and waits until it is on the disk.
    pub fn write(&self, destination: Destination<'_>) -> Result<(), Failure> {
        let text = serde_json::to_string_pretty(self).unwrap_or_default() + "\n";
        destination.write(|file| std::io::Write::write_all(file, text.as_bytes()))
    }
}
