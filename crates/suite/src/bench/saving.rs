//! Saves a run as a baseline, and drops none of the baseline's rows unless that was asked for.

use std::collections::HashSet;
use std::fs::File;

use crosskern_report::{Device, Outcome, Row, Run, Study};

use super::baseline::{Baseline, Purpose, destination};
use super::plan::Plan;
use super::row_set::is_same;
use crate::{Failure, Survey, machine};

impl Baseline {
    /// Refuses, before anything is measured, a run that could not be saved even if all went well.
    pub(super) fn check_saving(
        &self,
        saved: &Run,
        blank: &Run,
        plan: &Plan,
    ) -> Result<(), Failure> {
        let asked = self.asked(saved, plan, &blank.devices);
        let will_be_measured = |row: &Row| {
            self.device_now(blank, row).is_some()
                && (asked.row(&row.workload, &row.device, &row.variant)).is_some()
        };
        self.rows_to_keep(saved, blank, will_be_measured).map(drop)
    }

    /// Replaces the file by `run` and the rows of the file that `run` has not measured. Gives the
    /// number of those.
    pub(super) fn save(&mut self, run: &Run, survey: &Survey) -> Result<usize, Failure> {
        // Another run may have saved since this one began. Not every file system has locks.
        let lock =
            (File::options().create(true).append(true)).open(self.path.with_extension("lock"));
        let _held = lock.inspect(|file| drop(file.lock()));
        let (mut next, mut count) = (run.clone(), 0);
        if let Some(saved) = &self.read(survey)? {
            self.refuse_failures(saved, run)?;
            let kept = self.rows_to_keep(saved, run, |row| self.is_replaced(row, saved, run))?;
            self.carry_over(&kept, saved, &mut next);
            count = kept.len();
        }
        destination(&self.path).write_run(&next).map(|()| count)
    }

    /// The device of `run` that stands for the one on which a saved `row` was measured.
    fn device_now<'r>(&self, run: &'r Run, row: &Row) -> Option<&'r Device> {
        (run.devices.iter()).find(|it| self.twin(it) == Some(&row.device))
    }

    /// The row of `run` that repeats a saved `row`.
    fn row_now<'r>(&self, run: &'r Run, row: &Row) -> Option<&'r Row> {
        run.row(&row.workload, &self.device_now(run, row)?.id, &row.variant)
    }

    /// A run that fails a row which has a time in the file is refused, since the next comparison
    /// would have nothing to hold that row to.
    fn refuse_failures(&self, saved: &Run, run: &Run) -> Result<(), Failure> {
        let timed = saved.results.iter().filter(|it| it.measurement().is_some());
        match timed
            .filter_map(|it| self.row_now(run, it))
            .find(|it| it.has_failed())
        {
            None => Ok(()),
            Some(row) => Err(Failure::Failed(format!(
                "{} failed on {}, so {} stays as it was; delete it to start anew",
                row.workload,
                row.device,
                self.path.display()
            ))),
        }
    }

    /// Whether `run` has a row that takes the place of a saved one. A skip replaces no time.
    fn is_replaced(&self, row: &Row, saved: &Run, run: &Run) -> bool {
        if let Some(now) = self.row_now(run, row) {
            return row.measurement().is_none() || !matches!(now.outcome, Outcome::Skipped(_));
        }
        // A study that ran at other sizes names its rows differently.
        let is_resized = || {
            let now = study_of(run, row, &self.device_now(run, row)?.id)?;
            Some(now.sizes != study_of(saved, row, &row.device)?.sizes)
        };
        is_resized() == Some(true)
    }

    /// The saved rows that stay beside those of `run`. A run file states its machine and method
    /// once, so it is an error if they were measured under other conditions.
    fn rows_to_keep<'s>(
        &self,
        saved: &'s Run,
        run: &Run,
        is_replaced: impl Fn(&Row) -> bool,
    ) -> Result<Vec<&'s Row>, Failure> {
        if self.purpose != Purpose::Update {
            return Ok(Vec::new());
        }
        let kept: Vec<_> = saved.results.iter().filter(|it| !is_replaced(it)).collect();
        let of_run = run_difference(saved, run);
        let difference = |row: &Row| {
            let of_device =
                || device_difference(saved.device(&row.device)?, self.device_now(run, row)?);
            of_run.or_else(of_device)
        };
        let mut stranded = kept.iter().filter_map(|it| Some((it, difference(it)?)));
        let Some((row, difference)) = stranded.next() else {
            return Ok(kept);
        };
        let others = match stranded.count() {
            0 => String::new(),
            count => format!(" and {count} more"),
        };
        Err(Failure::Usage(format!(
            "{} stays as it was, since saving would drop its row {} on {} ({}){others}: this run \
             does not measure them, and they were measured {difference}. Save under another name, \
             measure them too, or add --replace-all to drop them",
            self.path.display(),
            row.workload,
            row.device,
            row.variant,
        )))
    }

    /// Adds `rows` of `saved` to `next`, with their devices, peers and studies.
    fn carry_over(&self, rows: &[&Row], saved: &Run, next: &mut Run) {
        for device in &saved.devices {
            let mut its_rows = rows.iter().filter(|it| it.device == device.id).peekable();
            if its_rows.peek().is_some() {
                let place = self.place_device(device, next);
                its_rows.for_each(|row| add_row(row, saved, device, place, next));
            }
        }
        if !rows.is_empty() {
            next.id += "-merged";
            let mut seen = HashSet::new();
            (next.method.workloads).retain(|name| seen.insert(name.clone()));
        }
    }

    /// The place of a saved device among those of `next`, to which it is added if need be.
    fn place_device(&self, device: &Device, next: &mut Run) -> usize {
        let here = self.twins.iter().find(|it| *it.1 == device.id);
        let id = here.map(|it| it.0.clone()).unwrap_or_else(|| {
            // The device has gone, and another may have its index by now.
            let is_free = |id: &String| next.device(id).is_none() && !self.twins.contains_key(id);
            let spare = (0..).map(|index| format!("{}:{index}", device.backend));
            let mut ids = [device.id.clone()].into_iter().chain(spare);
            ids.find(is_free).expect("the indexes never end")
        });
        let known = next.devices.iter().position(|it| it.id == id);
        known.unwrap_or_else(|| {
            next.devices.push(Device {
                id,
                ..device.clone()
            });
            next.devices.len() - 1
        })
    }
}

/// How the conditions of `saved` differ from those of `run`, in words that follow "measured".
fn run_difference(saved: &Run, run: &Run) -> Option<&'static str> {
    let (then, now) = (&saved.method, &run.method);
    let differences = [
        (
            !machine::is_same(&saved.machine, &run.machine),
            "on another machine",
        ),
        (then.cache != now.cache, "with another cache state (--hot)"),
        (
            then.debug_build != now.debug_build,
            "by another kind of build (debug or release)",
        ),
        (then.traced != now.traced, "with another choice of --trace"),
        (
            then.environment != now.environment,
            "with other environment variables",
        ),
    ];
    differences.into_iter().find(|it| it.0).map(|it| it.1)
}

fn device_difference(then: &Device, now: &Device) -> Option<&'static str> {
    match is_same(then, now) {
        true => (then.driver != now.driver).then_some("with another driver"),
        false => Some("on another device of that model"),
    }
}

/// The study on `device` of `run` that has the name of the one that `row` belongs to.
fn study_of<'r>(run: &'r Run, row: &Row, device: &str) -> Option<&'r Study> {
    let name = row.tags.study.as_ref()?;
    (run.studies.iter()).find(|it| it.name == *name && it.device == device)
}

/// Adds a row of `device` in `saved` to the device at `place` in `next`.
fn add_row(row: &Row, saved: &Run, device: &Device, place: usize, next: &mut Run) {
    let known = &mut next.devices[place];
    if known.peers.iter().all(|it| it.variant != row.variant) {
        let peer = device.peers.iter().find(|it| it.variant == row.variant);
        known.peers.extend(peer.cloned());
    }
    if known.ceilings == Default::default() {
        known.ceilings = device.ceilings.clone();
    }
    let id = known.id.clone();
    if row.tags.study.is_none() {
        next.method.workloads.push(row.workload.clone());
    } else if study_of(next, row, &id).is_none()
        && let Some(study) = study_of(saved, row, &row.device)
    {
        next.studies.push(Study {
            device: id.clone(),
            ..study.clone()
        });
    }
    // If the new run skipped the row, the time outranks the skip.
    next.record(Row {
        device: id,
        ..row.clone()
    });
}
