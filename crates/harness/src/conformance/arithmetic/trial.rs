//! Runs a formula on a device, and holds the result against the formula's values.

use crosskern_core::{Job, Result};
use crosskern_ops::Array;

use super::formula::Formula;
use super::placed::Placed;
use crate::conformance::problems::View;
use crate::conformance::session::{Check, Session, Stop, compile_jobs, each, ensure};

/// `output = formula`, on placed operands.
pub(super) struct Trial<'s> {
    pub name: String,
    pub placed: Placed<'s>,
    pub formula: Formula,
    pub output: Array,
}

impl<'s> Trial<'s> {
    /// With a new output in `view`.
    pub fn new(
        name: impl Into<String>,
        mut placed: Placed<'s>,
        formula: Formula,
        view: View,
    ) -> Result<Self> {
        Ok(Self {
            name: name.into(),
            output: placed.output(formula.dtype(), formula.shape(), view)?,
            placed,
            formula,
        })
    }

    pub fn plan(&self, s: &Session<'_>) -> Check<Job> {
        let job = (s.planner).evaluate("eval", &self.formula.expression, &self.output);
        job.map_err(|error| self.failed("no plan", &error.to_string()))
    }

    /// Checks a job that is to compute the formula.
    pub fn check(&self, job: &Job) -> Check {
        let verdict = expect(&self.placed, job, &self.output, &self.formula);
        verdict.map_err(|stop| match stop {
            Stop::Failed(what) => self.failed(&job.plan().configuration, &what),
            skip => skip,
        })
    }

    pub fn run(&self, s: &Session<'_>) -> Check {
        self.check(&self.plan(s)?)
    }

    fn failed(&self, configuration: &str, what: &str) -> Stop {
        let (name, formula) = (&self.name, &self.formula.expression);
        let shares = |it: &Array| it.buffer().is(self.output.buffer());
        let operand = self.placed.arrays().position(shares).unwrap_or(0);
        Stop::Failed(format!(
            "{name} ({configuration}): {what}\n{formula}\ninto {:?} of operand {operand}",
            self.output.layout()
        ))
    }
}

/// Runs the trials, after compiling their kernels side by side.
pub(super) fn run_all(s: &Session<'_>, trials: &[Trial<'_>]) -> Check {
    let jobs = trials.iter().filter(|_| !s.is_native());
    compile_jobs(jobs.filter_map(|trial| Some((s.device, trial.plan(s).ok()?))));
    each(trials, |trial| trial.run(s))
}

/// Checks that `job` writes the values of `right`, rounded to their type, to `output` and nothing else.
pub(super) fn expect(placed: &Placed<'_>, job: &Job, output: &Array, right: &Formula) -> Check {
    let (found, shape) = (placed.after(job, output)?, output.shape());
    let pairs = found.into_iter().zip(right.spread(shape));
    let pairs = pairs.map(|(found, right)| (found, right.cast(output.dtype())));
    let mut wrong = pairs.enumerate().filter(|(_, it)| !it.1.admits(it.0));
    let Some((index, (found, right))) = wrong.next() else {
        return Ok(());
    };
    let others = placed
        .arrays()
        .filter(|it| !it.buffer().is(output.buffer()));
    let alike = others.filter(|it| it.shape() == shape).take(8);
    let held = Vec::from_iter(alike.map(|it| placed.elements(it)[index].to_string()));
    Err(Stop::Failed(format!(
        "element {index} is {found}, not {right}, and {} more are wrong; the operands of its shape \
         hold [{}] there",
        wrong.count(),
        held.join(", ")
    )))
}

/// For a job that stores no value between its kernels, so that all its temporaries are workspace.
pub(super) fn within_workspace(s: &Session<'_>, job: &Job) -> Check {
    let (plan, cap) = (job.plan(), s.planner.settings().workspace_bytes);
    let (name, used) = (&plan.configuration, plan.workspace_bytes());
    ensure!(
        used <= cap,
        "{name}: its workspace of {used} bytes is over the cap of {cap}"
    );
    Ok(())
}
