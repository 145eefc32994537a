//! A whole run: every round, device and workload, written to the run file as it goes.
//!
//! A [`Bench`] becomes a plan and a [`Session`]. In each round every device has a turn, which is
//! made of visits: one for each program that measures it.

mod baseline;
mod files;
mod host;
mod old_tree;
mod opening;
mod plan;
mod resume;
mod row_set;
mod saving;
mod session;
mod side;
mod state;
mod study;
mod turn;
mod user;
mod visit;

use std::collections::HashSet;
use std::path::PathBuf;
use std::slice;
use std::time::Duration;

use crosskern_report::{Cache, Method, Run};

pub use baseline::{Baseline, Purpose};
pub use old_tree::OldTree;
pub use session::{Finished, Session};
pub(crate) use side::old_path;

use crate::{Failure, Launcher, Listed, Survey, Work, machine};
use plan::{Agenda, Entry, KernelEntry, Plan, Rounds};
use side::Side;
use state::{Binary, State};

/// Among [`Bench::kernels`], every kernel that can compute the workload.
const ALL_KERNELS: &str = "all";

/// What to measure, and how. What is set here wins over the suite and the baseline.
#[derive(Clone, Debug)]
pub struct Bench {
    /// The workloads, and the suite's settings.
    pub work: Work,
    /// Whether the baseline's workloads, devices and method take the place of `work`.
    pub imitate_baseline: bool,
    /// Whether to measure vendor libraries, PyTorch and NumPy too.
    pub peers: bool,
    /// Kernel configurations to measure beside the planner's choice, or `all`.
    pub kernels: Vec<String>,
    /// How far races are looked for in users' kernels.
    pub sanitize: crate::Sanitize,
    /// The state of the caches before a sample.
    pub cache: Option<Cache>,
    /// A row that is predicted to take longer is skipped.
    pub time_cap: Option<Duration>,
    /// How many fresh processes measure each device; by default, as many as the purpose needs.
    pub rounds: Option<u32>,
    /// How long a child may go without progress; by default, well beyond what the cap allows.
    pub timeout: Option<Duration>,
    /// The run file; by default, a new one in `CROSSKERN_RUNS` or the current folder.
    pub out: Option<PathBuf>,
    /// The file for a Chrome trace of all children.
    pub trace: Option<PathBuf>,
    /// The commit that the program was built from.
    pub revision: Option<String>,
    /// Another build, which takes turns with this one.
    pub against: Option<PathBuf>,
    /// The commit of that build, in case it does not tell.
    pub against_revision: Option<String>,
    /// Where the other build finds the earlier versions of users' kernels.
    pub old_tree: Option<OldTree>,
    /// The saved run to compare with or to replace.
    pub baseline: Option<Baseline>,
    /// The words of the command, which an unfinished run keeps for whoever resumes it.
    pub command: Vec<String>,
}

impl Bench {
    /// Makes every check that needs no measurement.
    pub fn prepare(mut self, launcher: &Launcher, mut survey: Survey) -> Result<Session, Failure> {
        let saved = self.baseline.as_mut().map(|it| it.read(&survey));
        let saved = saved.transpose()?.flatten();
        let model = saved.as_ref().filter(|_| self.imitate_baseline);
        let names_devices = |it: &&Baseline| it.every_device && model.is_some();
        if let Some(baseline) = self.baseline.as_ref().filter(names_devices) {
            (survey.selected).retain(|it| baseline.twin(&it.record).is_some());
        }
        let mut plan = self.plan(&survey.selected, model)?;
        let notices = match self.against {
            Some(_) => old_tree::find_old_kernels(self.old_tree.as_ref(), &mut plan)?,
            None => Vec::new(),
        };
        let mut run = self.blank_run(&survey, &plan, model);
        if let Some((baseline, saved)) = self.baseline.as_ref().zip(saved.as_ref()) {
            let asked = baseline.asked(saved, &plan, &run.devices);
            let mut twins = run.devices.iter().filter_map(|it| baseline.twin(it));
            if !baseline.is_saved() && !twins.any(|id| asked.device(id).is_some()) {
                return Err(Failure::Usage(format!(
                    "{} has none of these workloads on these devices; --save-baseline adds them",
                    baseline.path.display()
                )));
            }
        }
        let other = self.against.as_ref().map(|it| launcher.with_program(it));
        let old = other.map(|launcher| Side::old(launcher, &run));
        let mut old = old.transpose()?;
        let (path, reserved) = match self.out {
            Some(path) => (path, None),
            None => host::reserve_run_file(&run.started).map(|it| (it.path.clone(), Some(it)))?,
        };
        if let Some(old) = &mut old {
            old.path = side::old_path(&path);
            old.run.revision = old.run.revision.take().or(self.against_revision);
            run.paired_with = Some(old.run.id.clone());
        }
        let state = State {
            binary: Binary::of(launcher),
            against: old.as_ref().map(|old| Binary::of(&old.launcher)),
            baseline: self.baseline,
            command: self.command,
            plan,
            round: 0,
            only: None,
            spent: Duration::ZERO,
            spent_on_least: Duration::ZERO,
        };
        let new = Side {
            launcher: launcher.clone(),
            devices: survey.selected.iter().cloned().map(Some).collect(),
            run,
            path,
        };
        let mut session = Session::new(state, survey, new, old, saved);
        (session.trace, session.reserved) = (self.trace, reserved);
        session.inputs.extend(self.work.files());
        session.notices = notices;
        session.check_files()?;
        if let Some((baseline, saved)) = session.state.baseline.as_ref().zip(session.saved.as_ref())
        {
            baseline.check_saving(saved, &session.new.run, &session.state.plan)?;
        }
        Ok(session)
    }

    fn plan(&self, devices: &[Listed], model: Option<&Run>) -> Result<Plan, Failure> {
        let work = &self.work;
        let agenda = |device| {
            let entry = |workload: &crosskern_harness::Workload| Entry {
                workload: workload.clone(),
                tags: work.tags(workload, device),
            };
            let studies = work.studies_on(device).into_iter();
            Agenda {
                entries: (work.on(slice::from_ref(device)).into_iter().map(entry)).collect(),
                kernels: (work.kernels_on(device))
                    .map(|(kernel, tags)| KernelEntry::new(kernel, tags))
                    .collect(),
                studies: studies
                    .map(|it| (it, work.study_tags(it, device)))
                    .collect(),
            }
        };
        let agendas: Vec<_> = devices.iter().map(agenda).collect();
        let has_studies = agendas.iter().any(|it| !it.studies.is_empty());
        let rounds = match self.rounds.or(work.rounds) {
            Some(count) => Rounds::exactly(count),
            None if self.against.is_some() => Rounds::PAIRED,
            None if self.baseline.is_some() => Rounds::BASELINE,
            None if self.trace.is_some() || has_studies => Rounds::exactly(1),
            None => Rounds::PLAIN,
        };
        let mut plan = Plan {
            agendas,
            peers: self.peers || work.peers,
            kernels: self.kernels.clone(),
            sanitize: self.sanitize,
            cache: work.cache.unwrap_or_default(),
            time_cap: work.time_cap,
            study_time: work.study_time,
            timeout: self.timeout,
            rounds,
            traced: self.trace.is_some(),
            ceilings: host::wants_ceilings()?,
        };
        plan.check_kernels(devices)?;
        if let Some((baseline, model)) = self.baseline.as_ref().zip(model) {
            baseline.imitate(model, devices, &mut plan)?;
        }
        plan.cache = self.cache.unwrap_or(plan.cache);
        if let Some(cap) = self.time_cap {
            (plan.time_cap, plan.study_time) = (cap, cap);
        }
        Ok(plan)
    }

    fn blank_run(&self, survey: &Survey, plan: &Plan, model: Option<&Run>) -> Run {
        let (suite, mut workloads): (_, Vec<_>) = match model {
            Some(model) => {
                let entries = plan.agendas.iter().flat_map(|it| &it.entries);
                let names = entries.map(|it| it.workload.to_string());
                (&model.method.suite, names.collect())
            }
            None => {
                let workloads = self.work.on(&survey.selected).into_iter();
                (
                    &self.work.suite,
                    workloads.map(ToString::to_string).collect(),
                )
            }
        };
        let mut seen = HashSet::new();
        workloads.retain(|name| seen.insert(name.clone()));
        let blank = machine::blank_run(survey, self.revision.clone());
        Run {
            method: Method {
                suite: suite.clone(),
                workloads,
                cache: plan.cache,
                rounds: plan.rounds.least,
                time_cap_s: plan.time_cap.as_secs_f64(),
                peers: plan.peers,
                traced: plan.traced,
                ..blank.method
            },
            ..blank
        }
    }
}
