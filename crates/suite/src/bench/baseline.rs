//! Named runs that later ones are compared with.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use crosskern_report::{Device, Origin, Row, Run, Topic, counterparts};
use serde::{Deserialize, Serialize};

use super::host;
use super::plan::{Agenda, AgendaItem, Entry, KernelEntry, Plan};
use crate::check::step_name;
use crate::{Destination, Failure, Listed, Survey, UserKernel};

/// Names the folder of baselines.
const VARIABLE: &str = "CROSSKERN_BASELINES";

/// What a run does to its baseline after the comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Purpose {
    /// Nothing.
    Compare,
    /// Its rows replace those that it measured again. All others stay.
    Update,
    /// The baseline becomes this run alone.
    ReplaceAll,
}

/// A run file to compare with, as a rule in the folder of baselines.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Baseline {
    pub(super) path: PathBuf,
    pub(super) purpose: Purpose,
    /// Whether devices of the baseline that the run does not have count as missing.
    pub(super) every_device: bool,
    /// For the ids of this machine's devices, those that they have in the file.
    #[serde(skip)]
    pub(super) twins: HashMap<String, String>,
}

impl Baseline {
    /// The baseline `name`, which [`find`](Self::find) must find unless the run is to be saved.
    /// With `every_device`, its devices that the run lacks count as missing.
    pub fn named(name: &str, purpose: Purpose, every_device: bool) -> Result<Self, Failure> {
        let is_saved = purpose != Purpose::Compare;
        let path = match is_saved {
            true => path_of(name)?,
            false => Self::find(Path::new(name))?,
        };
        if is_saved {
            let file = destination(&path);
            fs::create_dir_all(folder()).map_err(|error| file.failure(&error))?;
            file.check()?;
        }
        Ok(Self {
            path: std::path::absolute(&path).unwrap_or(path),
            purpose,
            every_device,
            twins: HashMap::new(),
        })
    }

    /// The file of the saved baseline `name`, or else the run file at that path.
    pub fn find(name: &Path) -> Result<PathBuf, Failure> {
        match path_of(&name.to_string_lossy()) {
            Ok(saved) if saved.exists() => Ok(saved),
            _ if name.exists() && !name.is_dir() => Ok(name.into()),
            _ => Err(Failure::Usage(format!(
                "there is no such file, and no baseline `{}` in {}, which has {}; \
                 `bench --save-baseline` makes one",
                name.display(),
                folder().display(),
                names_in(&folder())
            ))),
        }
    }

    /// Its run, unless it is yet to be saved.
    ///
    /// Devices that were not selected are matched too, so that a card is not taken for another of
    /// its model that is still there.
    pub(super) fn read(&mut self, survey: &Survey) -> Result<Option<Run>, Failure> {
        if self.is_saved() && !self.path.exists() {
            return Ok(None);
        }
        let cure = ["", "; delete it to start anew"][usize::from(self.is_saved())];
        let unreadable = |error| Failure::Usage(format!("{error}{cure}"));
        let saved = Run::read(&self.path).map_err(unreadable)?;
        let listed = survey
            .backends
            .iter()
            .flat_map(|it| it.devices.iter().flatten());
        let ours: Vec<_> = listed.map(|it| it.record.clone()).collect();
        let theirs = counterparts(&saved.devices, &ours);
        let ids = |(ours, theirs): (Device, Option<Device>)| Some((ours.id, theirs?.id));
        self.twins = ours.into_iter().zip(theirs).filter_map(ids).collect();
        Ok(Some(saved))
    }

    /// Whether the run is to be saved here.
    pub(super) fn is_saved(&self) -> bool {
        self.purpose != Purpose::Compare
    }

    /// The id that a device of this machine has in the file.
    pub(super) fn twin(&self, device: &Device) -> Option<&str> {
        self.twins.get(&device.id).map(String::as_str)
    }

    /// `saved` with only the rows that `plan` asks for again on `devices`.
    pub(super) fn asked(&self, saved: &Run, plan: &Plan, devices: &[Device]) -> Run {
        let mut asked = HashSet::new();
        for device in &saved.devices {
            let place = devices
                .iter()
                .position(|it| self.twin(it) == Some(&device.id));
            let agendas = match place {
                Some(place) => &plan.agendas[place..=place],
                None if self.every_device => &plan.agendas[..],
                None => &[],
            };
            let steps = agendas.iter().flat_map(Agenda::steps);
            asked.extend(steps.map(|step| (device.id.clone(), AgendaItem::name(step))));
        }
        let is_asked = |row: &&Row| {
            let is_wanted = match row.origin().kernel() {
                Some(kernel) => plan.wants_kernel(kernel),
                None => plan.peers || !row.is_peer() || row.tags.study.is_some(),
            };
            is_wanted && asked.contains(&(row.device.clone(), step_of(row)))
        };
        let inside: Vec<_> = saved.results.iter().filter(is_asked).cloned().collect();
        let mut run = saved.clone();
        let has_rows = |id: &str| inside.iter().any(|row| row.device == id);
        run.devices.retain(|device| has_rows(&device.id));
        run.studies
            .retain(|it| asked.contains(&(it.device.clone(), it.name.clone())));
        run.results = inside.into();
        run
    }

    /// Makes `plan` ask for what `saved` holds. A device that it lacks gets the work of all.
    pub(super) fn imitate(
        &self,
        saved: &Run,
        devices: &[Listed],
        plan: &mut Plan,
    ) -> Result<(), Failure> {
        plan.agendas.clear();
        for listed in devices {
            let twin = self.twin(&listed.record);
            let rows = saved.results.iter();
            let rows = rows.filter(|row| twin.is_none_or(|twin| twin == row.device));
            let (mut agenda, mut seen) = (Agenda::default(), HashSet::new());
            for row in rows {
                plan.peers |= row.is_peer() && row.tags.study.is_none();
                let kernel = row.origin().kernel();
                let exists = |name: &&str| listed.kernels.values().flatten().any(|it| it == name);
                if let Some(kernel) = kernel.filter(|it| exists(it) && !plan.wants_kernel(it)) {
                    plan.kernels.push(kernel.into());
                }
                if !seen.insert(step_of(row)) {
                    continue;
                }
                if let Some(source) = &row.tags.kernel {
                    let (kernel, tags) = (UserKernel::listed(source)?, row.tags.clone());
                    let runs = kernel.runs_on(listed);
                    agenda
                        .kernels
                        .extend(runs.then_some(KernelEntry::new(kernel, tags)));
                    continue;
                }
                match &row.tags.study {
                    Some(name) => {
                        let topic = Topic::ALL.into_iter().find(|it| it.name() == name);
                        agenda
                            .studies
                            .extend(topic.map(|it| (it, row.tags.clone())));
                    }
                    None => agenda.entries.push(Entry {
                        workload: row.workload.parse()?,
                        tags: row.tags.clone(),
                    }),
                }
            }
            plan.agendas.push(agenda);
        }
        if let Ok(cap) = Duration::try_from_secs_f64(saved.method.time_cap_s) {
            (plan.time_cap, plan.study_time) = (cap, cap.min(plan.study_time));
        }
        plan.cache = saved.method.cache;
        Ok(())
    }
}

fn folder() -> PathBuf {
    let folder = env::var_os(VARIABLE).filter(|it| !it.is_empty());
    let default = || host::runs_folder().join("crosskern-baselines");
    folder.map_or_else(default, PathBuf::from)
}

fn path_of(name: &str) -> Result<PathBuf, Failure> {
    let is_plain = |c: char| c.is_alphanumeric() || "-_.+@/".contains(c);
    let is_part = |part: &str| !part.is_empty() && !part.starts_with('.');
    if !name.chars().all(is_plain) || !name.split('/').all(is_part) {
        return Err(Failure::Usage(format!(
            "`{name}` cannot name a baseline; use letters, digits and -_.+@/, \
             with neither a dot nor a slash first or after a slash"
        )));
    }
    // Branches have slashes in their names, and the folder stays flat.
    Ok(folder().join(format!("{}.json", name.replace('/', "%2F"))))
}

pub(super) fn destination(path: &Path) -> Destination<'_> {
    Destination::new(path, VARIABLE)
}

/// The [`AgendaItem::name`] of the step that measures `row`.
pub(super) fn step_of(row: &Row) -> String {
    match row.origin() {
        Origin::User(_) => step_name(&row.workload, &row.variant),
        _ => row.tags.study.as_ref().unwrap_or(&row.workload).clone(),
    }
}

fn names_in(folder: &Path) -> String {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    let name = |file: fs::DirEntry| {
        let name = file.file_name().into_string().ok()?;
        Some(name.strip_suffix(".json")?.replace("%2F", "/"))
    };
    let mut names: Vec<_> = files.filter_map(name).collect();
    names.sort();
    match names.is_empty() {
        true => "none".into(),
        false => names.join(", "),
    }
}
