//! What an unfinished run file says about the rest of the run, and the checks before it goes on.

use std::path::{Path, PathBuf};

use crosskern_report::{Device, Run};

use super::row_set::is_same;
use super::session::Session;
use super::side::{Side, old_path};
use super::state::{Binary, State};
use crate::{Failure, Launcher, Survey, machine};

impl Session {
    /// The rest of the run in the file at `path`, if program, machine and devices are still the same.
    pub fn resume(launcher: &Launcher, path: &Path) -> Result<Self, Failure> {
        let refusal =
            |why: &str| Failure::Usage(format!("cannot resume {}: {why}", path.display()));
        let changed = |what: &str| refusal(&format!("{what}; start a new run"));
        let read = |path: &Path| Run::read(path).map_err(|error| refusal(&error.to_string()));
        let mut run = read(path)?;
        let Some(state) = run.resume.take() else {
            return Err(refusal(match run.complete {
                true => "the run is complete",
                false => "it does not say how to go on; of a pair, name the file without `.old`",
            }));
        };
        let ours = Binary::of(launcher).fingerprint;
        let state = serde_json::from_value::<State>(state).ok();
        let Some(mut state) = state.filter(|it| it.binary.fingerprint == ours) else {
            let revision = run.revision.as_deref().unwrap_or("an unknown revision");
            let build = format!("crosskern {} at {revision}", run.version);
            return Err(changed(&format!("another binary began it ({build})")));
        };
        if !machine::is_same(&run.machine, &machine::describe()) {
            let machine = &run.machine;
            return Err(changed(&format!(
                "it began on another machine ({}, {} threads of {})",
                machine.hostname, machine.threads, machine.cpu
            )));
        }
        if run.method.environment != machine::environment() {
            let set = &run.method.environment;
            return Err(changed(&format!("it began with other variables, {set:?}")));
        }
        if run.devices.is_empty() || run.devices.len() != state.plan.agendas.len() {
            return Err(changed("its list of devices is damaged"));
        }
        let ids: Vec<_> = run.devices.iter().map(|it| it.id.clone()).collect();
        let survey = Survey::select(launcher, &ids)?;
        let check = |then: &[Device], now: &[Device]| {
            let is_unchanged = |(place, then): &(usize, &Device)| {
                let is_it = |now: &Device| is_same(then, now) && then.id == now.id;
                (now.get(*place)).is_some_and(|now| is_it(now) && now.driver == then.driver)
            };
            match then.iter().enumerate().find(|it| !is_unchanged(it)) {
                None if then.len() == now.len() => Ok(()),
                None => Err(changed("it began with other devices")),
                Some((_, it)) => Err(changed(&format!(
                    "{} is no longer the device {} with the driver {}",
                    it.id, it.name, it.driver
                ))),
            }
        };
        let now: Vec<_> = survey.selected.iter().map(|d| d.record.clone()).collect();
        check(&run.devices, &now)?;

        let mut old = None;
        if let Some(binary) = &state.against {
            let launcher = launcher.with_program(&PathBuf::from(&binary.path));
            if Binary::of(&launcher).fingerprint != binary.fingerprint {
                return Err(changed(&format!("{} has changed or gone", binary.path)));
            }
            let mut side = Side::old(launcher, &run)?;
            side.path = old_path(path);
            let so_far = read(&side.path)?;
            if run.paired_with.as_ref() != Some(&so_far.id) {
                return Err(changed(&format!(
                    "{} is of another run",
                    side.path.display()
                )));
            }
            check(&so_far.devices, &side.run.devices)?;
            side.run = so_far;
            old = Some(side);
        }
        let saved = (state.baseline.as_mut().map(|it| it.read(&survey))).transpose()?;
        let new = Side {
            launcher: launcher.clone(),
            devices: survey.selected.iter().cloned().map(Some).collect(),
            run,
            path: path.into(),
        };
        let session = Self::new(state, survey, new, old, saved.flatten());
        session.check_files().map(|()| session)
    }
}
