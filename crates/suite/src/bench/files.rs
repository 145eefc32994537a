//! Keeps a run's files up to date, and keeps them from replacing anything else.

use std::fs;
use std::path::Path;
use std::time::Instant;

use super::session::Session;
use super::side::Side;
use crate::event::Observer;
use crate::{Destination, Event, Failure, trace};

impl Session {
    /// The run file.
    pub fn path(&self) -> &Path {
        &self.new.path
    }

    /// Refuses a report that cannot be written, or that would replace another file of the run.
    pub fn check_report(&self, report: Destination<'_>) -> Result<(), Failure> {
        report.spare("the trace", &self.trace)?;
        self.check_beside_run_files(report)
    }

    /// The same for the files that the run itself writes.
    pub(super) fn check_files(&self) -> Result<(), Failure> {
        self.sides()
            .try_for_each(|it| self.check(it.destination()))?;
        let trace = self.trace.as_deref().map(trace::destination);
        trace.map_or(Ok(()), |trace| self.check_beside_run_files(trace))
    }

    fn check_beside_run_files(&self, file: Destination<'_>) -> Result<(), Failure> {
        file.spare("the run file", self.sides().map(|side| &side.path))?;
        self.check(file)
    }

    fn check(&self, file: Destination<'_>) -> Result<(), Failure> {
        file.spare("the input", &self.inputs)?;
        // A baseline or a resumed run brings kernels that no suite names.
        let kernels = self.state.plan.agendas.iter().flat_map(|it| &it.kernels);
        let versions = kernels.flat_map(|it| it.old.iter().chain([&it.kernel]));
        file.spare("the input", versions.flat_map(|it| it.files()))?;
        let baseline = self.state.baseline.as_ref();
        file.spare("the baseline", baseline.map(|it| &it.path))?;
        file.check()
    }

    /// The old side comes first, so that it is never behind the round that the state names.
    fn sides(&self) -> impl Iterator<Item = &Side> {
        self.old.iter().chain([&self.new])
    }

    fn has_rows(&self) -> bool {
        self.sides().any(|side| !side.run.results.is_empty())
    }

    /// Writes the files before the first row, unless that would trade an older file for no result.
    pub(super) fn begin_files(&mut self) -> Result<(), Failure> {
        let has_contents = |side: &Side| fs::metadata(&side.path).is_ok_and(|it| it.len() > 0);
        if self.sides().any(has_contents) {
            return Ok(());
        }
        self.write()
    }

    /// Brings the files up to date, unless that would cost too much of the time.
    pub(super) fn checkpoint(&mut self, observer: &mut Observer<'_>) {
        if !self.has_rows() || !self.pace.is_due(&self.new.run) {
            return;
        }
        let start = Instant::now();
        // The run goes on, since there may be room by its end, and its table is printed in any case.
        if let Err(failure) = self.write()
            && !std::mem::replace(&mut self.has_warned, true)
        {
            observer(Event::Notice(&format!(
                "{failure}. The run goes on and tries again; until then the file stays as it is."
            )));
        }
        self.pace.wrote(start);
    }

    /// Saves what an interrupted run has, and says where that is.
    pub(super) fn keep_finished_rows(&mut self) -> String {
        let (path, rows) = (
            self.path().display().to_string(),
            self.new.run.results.len(),
        );
        match self.has_rows().then(|| self.write()) {
            None => "no row was finished".into(),
            Some(Err(failure)) => failure.to_string(),
            Some(Ok(())) => format!(
                "the finished rows ({rows}) are in {path}; `crosskern bench --resume {path}` goes on"
            ),
        }
    }

    pub(super) fn write(&mut self) -> Result<(), Failure> {
        self.count_time();
        let state = (!self.new.run.complete).then_some(&self.state);
        self.new.run.resume = state.and_then(|state| serde_json::to_value(state).ok());
        (self.sides()).try_for_each(|side| side.destination().write_run(&side.run))
    }
}
