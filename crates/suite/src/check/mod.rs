//! A user's own kernel, judged and timed in child processes.

mod row;
mod sanitize;
mod trial;

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crosskern_check::{CheckError, Description, Findings, printable};
use crosskern_core::Language;
use crosskern_report::{Method, Outcome, Row, Run};
use serde::{Deserialize, Serialize};

use crate::child::CheckTask;
use crate::event::Observer;
use crate::{Destination, Event, Failure, Launcher, Listed, Survey, bench};
pub(crate) use row::{USER_PREFIX, step_name};
use sanitize::Sanitized;
pub(crate) use trial::{Ending, Trial};

/// How long one step of a check may take, unless the user says otherwise.
const TIMEOUT: Duration = Duration::from_secs(60);

/// A user's kernel, with the name of its rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserKernel {
    name: String,
    /// What it computes, and how it is launched.
    pub description: Description,
}

/// What `crosskern check` is asked for.
#[derive(Clone, Debug)]
pub struct KernelCheck {
    /// The kernel.
    pub kernel: UserKernel,
    /// The devices; with none, those of `CROSSKERN_DEVICE`, or else the best for the language.
    pub selectors: Vec<String>,
    /// Whether to run Oclgrind or compute-sanitizer too.
    pub sanitize: bool,
    /// How long one step may take.
    pub timeout: Option<Duration>,
    /// The run file, if one is wanted.
    pub out: Option<PathBuf>,
    /// The commit that the program was built from.
    pub revision: Option<String>,
}

/// A check that has ended.
#[derive(Debug)]
pub struct Judged {
    /// The result on each device.
    pub devices: Vec<Checked>,
    /// Why the run file was not written, if one was wanted.
    pub unwritten: Option<Failure>,
}

/// What became of a kernel on one device. It prints as text, and serialises for `--json`.
#[derive(Debug)]
pub struct Checked {
    row: Row,
    ending: Ending,
    sanitized: Option<Sanitized>,
}

impl UserKernel {
    /// The kernel that the TOML file at `path` describes.
    pub fn read(path: &Path) -> Result<Self, Failure> {
        Ok(Self::named(path, Description::read(path)?))
    }

    /// The kernel of a TOML file or of a source file. With `look_beside`, a source is described by
    /// the TOML file of its stem, if there is one.
    pub fn find(path: &Path, look_beside: bool) -> Result<Self, Failure> {
        if crate::suites::is_toml(path) {
            return Self::read(path);
        }
        let beside = path.with_extension("toml");
        let mut kernel = match look_beside && beside.is_file() {
            true => Self::read(&beside)?,
            false => Self::named(path, Description::default()),
        };
        kernel.description.file = path.into();
        Ok(kernel)
    }

    fn named(path: &Path, description: Description) -> Self {
        let name = printable(&path.file_stem().unwrap_or_default().to_string_lossy());
        Self { name, description }
    }

    /// The backend that takes its language.
    pub(crate) fn backend(&self) -> Result<&'static str, Failure> {
        Ok(match self.description.language()? {
            Language::CudaC => "cuda",
            Language::OpenClC => "opencl",
            _ => "wgpu",
        })
    }

    /// Its source and its data.
    pub(crate) fn files(&self) -> impl Iterator<Item = &PathBuf> {
        let description = &self.description;
        let data = description.inputs.iter().chain(&description.expected);
        data.chain([&description.file])
    }

    pub(crate) fn runs_on(&self, device: &Listed) -> bool {
        self.backend().is_ok_and(|it| it == device.record.backend)
    }
}

impl KernelCheck {
    /// Checks the kernel on each device. An error means that it ran on none.
    pub fn run(&self, launcher: &Launcher, observer: &mut Observer<'_>) -> Result<Judged, Failure> {
        self.kernel.description.validate()?;
        self.out.as_deref().map(|it| self.vet(it)).transpose()?;
        let survey = Survey::for_kernel(launcher, &self.selectors, self.kernel.backend()?)?;
        let mut run = Run {
            complete: true,
            ..bench::blank_run(&survey, self.revision.clone())
        };
        observer(Event::Planned(survey.selected.len()));
        let mut all = Vec::new();
        for (device, record) in survey.selected.iter().zip(&mut run.devices) {
            let checked = self.on(launcher, &survey, device, observer);
            record.ceilings = row::ceilings(&checked.row, &checked.ending);
            all.push(checked);
            observer(Event::Step);
        }
        if let [
            Checked {
                ending: Ending::Refused(failure),
                ..
            },
        ] = &all[..]
        {
            return Err(failure.clone());
        }
        let mut unwritten = None;
        if let Some(path) = &self.out {
            all.iter().for_each(|it| run.record(it.row.clone()));
            run.method = Method {
                workloads: Vec::from_iter(all.first().map(|it| it.row.workload.clone())),
                rounds: 1,
                time_cap_s: self.timeout.unwrap_or(TIMEOUT).as_secs_f64(),
                ..run.method
            };
            unwritten = Destination::new(path, "--out").write_run(&run).err();
        }
        Ok(Judged {
            devices: all,
            unwritten,
        })
    }

    /// Refuses a run file that cannot be written, or that would replace one of the user's inputs.
    fn vet(&self, out: &Path) -> Result<(), Failure> {
        let destination = Destination::new(out, "--out");
        destination.spare("the input", self.kernel.files())?;
        if crate::suites::is_toml(out) {
            return Err(destination.refusal("such a name is for a kernel's description"));
        }
        destination.check()
    }

    fn on(
        &self,
        launcher: &Launcher,
        survey: &Survey,
        device: &Listed,
        observer: &mut Observer<'_>,
    ) -> Checked {
        let trial = Trial {
            launcher,
            device,
            timeout: self.timeout.unwrap_or(TIMEOUT),
        };
        let task = CheckTask {
            description: self.kernel.description.clone(),
            ..CheckTask::default()
        };
        let mut ending = match trial.run(task, observer) {
            Ending::Refused(failure) => Ending::Refused(survey.blame(failure)),
            other => other,
        };
        let sanitized = (self.sanitize && !matches!(ending, Ending::Refused(_)))
            .then(|| sanitize::run(&trial, &self.kernel.description, &ending, observer));
        let mut row = self.kernel.row(&device.record.id, &ending, 0);
        if let Some(mut reason) = sanitized.as_ref().and_then(Sanitized::accusation) {
            if let Some(first) = row.outcome.reason() {
                reason = format!("{first}; {reason}");
            }
            row.outcome = Outcome::Wrong { reason };
            if let Ending::Judged(findings) = &mut ending {
                (findings.speed, findings.search) = (None, None);
            }
        }
        Checked {
            row,
            ending,
            sanitized,
        }
    }
}

impl Checked {
    /// Why the command fails, if it does so on this device's account.
    pub fn failure(&self) -> Option<Failure> {
        let what = match (&self.ending, &self.row.outcome) {
            (Ending::Refused(failure), _) => return Some(failure.clone()),
            (_, Outcome::Ok(_) | Outcome::Skipped { .. }) => return None,
            (_, Outcome::Wrong { .. }) => "is wrong",
            (_, Outcome::Error { .. }) => "crashed",
            (_, Outcome::Timeout { .. }) => "did not end",
        };
        let device = &self.row.device;
        Some(Failure::Failed(format!("the kernel {what} on {device}")))
    }

    /// The result for other programs. The contents of `findings` are no part of the format.
    pub fn to_json(&self) -> serde_json::Value {
        let findings = match &self.ending {
            Ending::Judged(findings) => Some(findings),
            _ => None,
        };
        let fault = findings.and_then(|it| it.verdict.fault());
        let speed = findings.and_then(|it| it.speed.as_ref());
        serde_json::json!({
            "workload": self.row.workload,
            "device": self.row.device,
            "variant": self.row.variant,
            "status": self.row.outcome.status(),
            "reason": self.row.outcome.reason(),
            "cause": fault.map(|it| it.cause),
            "limit": speed.and_then(|it| Some(it.diagnosis.as_ref()?.limit)),
            "median_s": self.row.measurement().map(|it| it.median_s),
            "tuned_median_s": speed.and_then(|it| Some(it.ours.as_ref()?.median_s)),
            "findings": findings,
            "sanitizer": self.sanitized,
        })
    }
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Row {
            device, variant, ..
        } = &self.row;
        let name = variant.trim_start_matches(USER_PREFIX);
        let text = match &self.ending {
            Ending::Judged(findings) if findings.is_right() && self.row.has_failed() => format!(
                "{name} on {device}: WRONG\n\
                 Its results were right this time, but the sanitizer shows that this was luck."
            ),
            Ending::Judged(findings) => findings.to_string(),
            Ending::Died(death) => format!("{name} on {device}: {}\n{death}", death.headline()),
            Ending::Refused(failure) => format!("{name} on {device}: not run\n{failure}"),
        };
        write!(f, "{}", text.trim_end())?;
        match (&self.sanitized, &self.ending) {
            (Some(sanitized), _) => write!(f, "\n\n{sanitized}"),
            (None, Ending::Judged(findings)) if may_hide_a_race(device, findings) => f.write_str(
                "\n\nIt uses local memory, where a missing barrier can go unseen; \
                 --sanitize looks for one.",
            ),
            _ => Ok(()),
        }
    }
}

/// For errors met in a description, where no device is concerned.
impl From<CheckError> for Failure {
    fn from(error: CheckError) -> Self {
        Self::Usage(error.to_string())
    }
}

/// Whether a right kernel shares local memory, on a backend that has a sanitizer.
fn may_hide_a_race(device: &str, findings: &Findings) -> bool {
    /// NVIDIA's OpenCL reports a few bytes for any kernel.
    const FEWEST_BYTES: u64 = 16;
    let local_bytes = findings
        .speed
        .as_ref()
        .and_then(|it| it.resources.local_bytes);
    local_bytes >= Some(FEWEST_BYTES) && !device.starts_with("wgpu")
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The harness's median is in whole nanoseconds, so it is not always the midpoint of two samples.
    #[test]
    fn the_json_gives_the_run_files_median_of_an_even_number_of_samples() {
        let timed = json!({
            "samples_s": [11_901e-9, 11_904e-9], "median_s": 11_902e-9, "noise": 0, "rel_error": 0,
            "configuration": "", "clock": "device", "cache": "cold", "gated": false,
            "compile_s": 1, "upload_s": 1, "enqueue_s": 1, "download_s": 1,
        });
        let findings = json!({
            "kernel": "k", "device": "opencl:0", "workload": "saxpy/f32/256", "warnings": [],
            "sizes": crosskern_check::Sizes::default(), "tuning": crosskern_check::Tuning::default(),
            "verdict": {"right": {"rel_error": 0, "sizes": [], "notes": []}},
            "speed": {"timed": timed, "resources": crosskern_check::Resources::default()},
        });
        let ending = Ending::Judged(serde_json::from_value(findings).unwrap());
        let kernel = UserKernel::named(Path::new("k.cl"), Description::default());
        let checked = Checked {
            row: kernel.row("opencl:0", &ending, 0),
            ending,
            sanitized: None,
        };
        let printed = checked.to_json()["median_s"].as_f64().unwrap();
        assert!((printed - 11_902.5e-9).abs() < 1e-18, "{printed}");
        assert_eq!(printed, checked.row.measurement().unwrap().median_s);
    }
}
