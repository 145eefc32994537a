//! The visits of users' kernels. Each gets a child of its own, since it may harm the process.

use crosskern_report::{Outcome, Row, Run};

use super::baseline::step_of;
use super::plan::{KernelEntry, kernel_step};
use super::row_set::is_behind;
use super::visit::{Host, Visit};
use crate::check::{Ending, Trial};
use crate::event::Observer;
use crate::protocol::CheckTask;
use crate::{Event, Launcher, UserKernel};

impl Visit<'_> {
    pub(super) fn owes_kernel(&self, entry: &KernelEntry, run: &Run) -> bool {
        self.version(entry).is_some_and(|kernel| {
            let earlier = self.kernel_row(kernel, run);
            earlier.map_or(self.round == 0, |row| is_behind(row, self.round))
        })
    }

    /// The version of the kernel that this side runs.
    fn version<'e>(&self, entry: &'e KernelEntry) -> Option<&'e UserKernel> {
        match self.host {
            Host::Own => Some(&entry.kernel),
            Host::Other => entry.old.as_ref(),
            Host::Python(_) => None,
        }
    }

    fn kernel_row<'r>(&self, kernel: &UserKernel, run: &'r Run) -> Option<&'r Row> {
        let (id, step) = (&self.device.record.id, kernel_step(kernel));
        let mut rows = run.results.iter();
        rows.find(|row| row.device == *id && row.tags.kernel.is_some() && step_of(row) == step)
    }

    pub(super) fn kernel(
        &mut self,
        entry: &KernelEntry,
        run: &mut Run,
        observer: &mut Observer<'_>,
    ) {
        let Some(kernel) = self.version(entry).filter(|_| self.owes_kernel(entry, run)) else {
            return;
        };
        let record = &mut run.devices[self.index];
        if self.plan.ceilings && record.ceilings == Default::default() {
            self.refusal = self.ready_child(record, observer).err();
        }
        let mut task = CheckTask {
            description: kernel.description.clone(),
            cache: self.plan.cache,
            round: self.round,
            for_suite: true,
            ..CheckTask::default()
        };
        let earlier = self.kernel_row(kernel, run);
        let winner = earlier.and_then(Row::measurement);
        if let Some(winner) = winner.filter(|_| !task.description.tune.is_empty()) {
            task.description.tune = winner.configuration.split(',').map(Into::into).collect();
        }
        // Only the old kernel's time matters, so no race is looked for in it.
        let is_judged = self.round == 0 && matches!(self.host, Host::Own);
        let effort = is_judged.then_some(self.plan.sanitize);
        let attempt = |launcher: &Launcher, device, observer: &mut Observer<'_>| {
            let trial = Trial {
                launcher,
                device,
                timeout: self.patience(1),
            };
            let ending = match &self.refusal {
                Some(failure) => Ending::Refused(failure.clone()),
                None => trial.run(task.clone(), observer),
            };
            trial
                .conclude(kernel, ending, self.round, effort, observer)
                .row
        };
        let mut row = attempt(self.launcher, self.device, observer);
        // Another build may not know all that a description says. Without an old time, the kernel
        // would pass as new however slow it is.
        if let Some((launcher, device)) = self.stand_in
            && let Outcome::Error { reason } | Outcome::Wrong { reason } = &row.outcome
        {
            if self.round == 0 {
                observer(Event::Notice(&format!(
                    "the old program gives no time for {}, so this one runs it in its place: {reason}",
                    row.variant
                )));
            }
            row = attempt(launcher, device, observer);
            row.device.clone_from(&self.device.record.id);
        }
        if let (Host::Other, Outcome::Ok(times)) = (&self.host, &mut row.outcome) {
            times.races_not_checked = Some("this is the old side, which is only timed".into());
        }
        let name = earlier.unwrap_or(&row).workload.clone();
        self.record(row, &name, &entry.tags, run, observer);
    }
}
