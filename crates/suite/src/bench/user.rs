//! The visits of users' kernels. Each gets a child of its own, since it may harm the process.

use crosskern_report::{Row, Run};

use super::baseline::step_of;
use super::plan::{KernelEntry, Step};
use super::row_set::is_behind;
use super::visit::{Host, Visit};
use crate::check::{Ending, Trial};
use crate::child::CheckTask;
use crate::event::Observer;

impl Visit<'_> {
    /// Another build may not know how to check a kernel, and would run the same text if it did.
    pub(super) fn owes_kernel(&self, entry: &KernelEntry, run: &Run) -> bool {
        let earlier = self.kernel_row(entry, run);
        let is_due = earlier.map_or(self.round == 0, |row| is_behind(row, self.round));
        is_due && matches!(self.host, Host::Own)
    }

    fn kernel_row<'r>(&self, entry: &KernelEntry, run: &'r Run) -> Option<&'r Row> {
        let (id, step) = (&self.device.record.id, Step::Kernel(entry).name());
        let mut rows = run.results.iter();
        rows.find(|row| row.device == *id && row.tags.kernel.is_some() && step_of(row) == step)
    }

    pub(super) fn kernel(
        &mut self,
        entry: &KernelEntry,
        run: &mut Run,
        observer: &mut Observer<'_>,
    ) {
        if !self.owes_kernel(entry, run) {
            return;
        }
        let record = &mut run.devices[self.index];
        if record.ceilings == Default::default() {
            self.refusal = self.ready_child(record, observer).err();
        }
        let mut task = CheckTask {
            description: entry.kernel.description.clone(),
            cache: self.plan.cache,
            round: self.round,
            for_suite: true,
            ..CheckTask::default()
        };
        let earlier = self.kernel_row(entry, run);
        let winner = earlier.and_then(Row::measurement);
        if let Some(winner) = winner.filter(|_| !task.description.tune.is_empty()) {
            task.description.tune = winner.configuration.split(',').map(Into::into).collect();
        }
        let trial = Trial {
            launcher: self.launcher,
            device: self.device,
            timeout: self.patience(1),
        };
        let ending = match &self.refusal {
            Some(failure) => Ending::Refused(failure.clone()),
            None => trial.run(task, observer),
        };
        let effort = (self.round == 0).then_some(self.plan.sanitize);
        let row = trial
            .conclude(&entry.kernel, ending, self.round, effort, observer)
            .row;
        let name = earlier.unwrap_or(&row).workload.clone();
        self.record(row, &name, &entry.tags, run, observer);
    }
}
