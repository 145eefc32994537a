//! A user's own kernel, judged and timed in child processes.

mod checked;
mod offline;
mod reference;
mod row;
mod sanitize;
mod script;
mod trial;

use std::path::{Path, PathBuf};
use std::time::Duration;

use crosskern_check::{CheckError, Description, Sizes, printable};
use crosskern_core::Language;
use crosskern_report::{Method, Run};
use serde::{Deserialize, Serialize};

use crate::event::Observer;
use crate::protocol::CheckTask;
use crate::{Destination, Event, Failure, Launcher, Listed, Survey, machine};
pub use checked::Checked;
pub use offline::{Compilation, Usage};
pub use reference::{Question, Reference};
pub(crate) use row::step_name;
pub use sanitize::Sanitize;
pub use script::{REFERENCE_SCRIPT, Script};
pub(crate) use trial::{Ending, Trial};

/// How long one step of a check may take, unless the user says otherwise.
const TIMEOUT: Duration = Duration::from_secs(60);

/// A user's kernel, with the name of its rows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UserKernel {
    name: String,
    /// What it computes, and how it is launched.
    pub description: Description,
    /// The TOML file that says so.
    #[serde(default)]
    described_by: Option<PathBuf>,
}

/// What `crosskern check` is asked for.
#[derive(Clone, Debug)]
pub struct KernelCheck {
    /// The kernel.
    pub kernel: UserKernel,
    /// The devices; with none, those of `CROSSKERN_DEVICE`, or else the best for the language.
    pub selectors: Vec<String>,
    /// How far Oclgrind or compute-sanitizer looks for races.
    pub sanitize: Sanitize,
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

impl UserKernel {
    /// The kernel that the TOML file at `path` describes.
    pub fn read(path: &Path) -> Result<Self, Failure> {
        Ok(Self {
            described_by: Some(path.into()),
            ..Self::named(path, Description::read(path)?)
        })
    }

    /// The kernel of a TOML file or of a source file. With `look_beside`, a source is described by
    /// the TOML file of its stem, if there is one.
    pub fn find(path: &Path, look_beside: bool) -> Result<Self, Failure> {
        if is_toml(path) {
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
        Self {
            name,
            description,
            described_by: None,
        }
    }

    /// The backend that takes its language.
    pub(crate) fn backend(&self) -> Result<&'static str, Failure> {
        Ok(match self.description.language()? {
            Language::CudaC => "cuda",
            Language::OpenClC => "opencl",
            _ => "wgpu",
        })
    }

    /// Every file that it is made of: its source, the headers that this includes at any depth, its
    /// arrays and its description.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = self.description.files();
        files.extend(self.described_by.clone());
        files
    }

    pub(crate) fn runs_on(&self, device: &Listed) -> bool {
        self.backend().is_ok_and(|it| it == device.record.backend)
    }
}

impl KernelCheck {
    /// Checks the kernel on each device. An error means that it ran on none.
    pub fn run(
        &self,
        launcher: &Launcher,
        mut reference: Option<Reference<'_>>,
        observer: &mut Observer<'_>,
    ) -> Result<Judged, Failure> {
        let free_sizes = reference
            .as_ref()
            .map_or(Ok(Sizes::default()), |it| it.sizes(&self.kernel))?;
        let kernel = reference.as_mut().map_or(Ok(self.kernel.clone()), |it| {
            it.at(&self.kernel, &free_sizes)
        })?;
        kernel.description.validate()?;
        let task = CheckTask {
            description: kernel.description.clone(),
            free_sizes,
            ..CheckTask::default()
        };
        self.out.as_deref().map(|it| self.vet(it)).transpose()?;
        let survey = Survey::for_kernel(launcher, &self.selectors, self.kernel.backend()?)?;
        let mut run = Run {
            complete: true,
            ..machine::blank_run(&survey, self.revision.clone())
        };
        observer(Event::Planned(survey.selected.len()));
        let mut all = Vec::new();
        for (device, record) in survey.selected.iter().zip(&mut run.devices) {
            let trial = Trial {
                launcher,
                device,
                timeout: self.timeout.unwrap_or(TIMEOUT),
            };
            let ending = match trial.run(task.clone(), observer) {
                Ending::Refused(failure) => Ending::Refused(survey.blame(failure)),
                other => other,
            };
            let (ending, watched) = match &mut reference {
                Some(reference) => reference.sweep(&trial, &kernel, ending, observer)?,
                None => (ending, kernel.clone()),
            };
            let checked = trial.conclude(&watched, ending, 0, Some(self.sanitize), observer);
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
        if is_toml(out) {
            return Err(destination.refusal("such a name is for a kernel's description"));
        }
        destination.check()
    }
}

/// For errors met in a description, where no device is concerned.
impl From<CheckError> for Failure {
    fn from(error: CheckError) -> Self {
        Self::Usage(error.to_string())
    }
}

pub(crate) fn is_toml(path: &Path) -> bool {
    (path.extension()).is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}
