//! What the stages of one check share.

use crosskern_core::Executor;
use crosskern_harness::{Bench, Method};
use crosskern_ops::Planner;

use crate::judge;
use crate::{
    Cause, CheckError, Correctness, Description, Fault, Progress, Right, Sizes, Stage, Subject,
    Tuning,
};

/// How a kernel is checked. The default does everything.
#[derive(Clone, Debug, Default)]
pub struct Check {
    /// Tuning candidates that are not to run, each with how it ended an earlier process.
    pub left_out: Vec<(Tuning, String)>,
    /// Whether to stop at the verdict. Tuning then ends at the first right candidate.
    pub verify_only: bool,
    /// Whether to time the kernel alone: without the ceilings, our kernel and a diagnosis.
    pub brief: bool,
    /// Whether to verify only at the size asked for, since an earlier run has tried the others.
    pub one_size: bool,
    /// With `.npy` files, the sizes for which others can be made. The findings then list the values to try.
    pub free_sizes: Sizes,
    /// How samples are taken.
    pub method: Method,
}

/// A result, or what is wrong with the kernel's answer.
pub(crate) type Checked<T> = Result<Result<T, String>, CheckError>;

/// What the steps of one check share.
pub(crate) struct Run<'r> {
    pub check: &'r Check,
    pub device: &'r dyn Executor,
    pub planner: &'r Planner,
    pub description: &'r Description,
    pub bench: Bench<'r>,
    pub sizes: Sizes,
    pub warnings: Vec<String>,
    pub progress: &'r mut dyn FnMut(&Progress),
}

impl Run<'_> {
    pub fn tell(&mut self, stage: Stage, tuning: &Tuning) {
        (self.progress)(&progress(stage, &self.sizes, tuning));
    }

    /// Compiles the kernel, and makes sure that it can be launched at the sizes asked for.
    pub fn compile(&mut self, tuning: &Tuning) -> Result<Subject, CheckError> {
        self.tell(Stage::Compiling, tuning);
        let subject = Subject::new(self.device, self.description, tuning)?;
        subject.grid(&self.sizes)?;
        Ok(subject)
    }

    /// The full judgement.
    pub fn judge(&mut self, subject: &Subject) -> Result<Correctness, CheckError> {
        self.tell(Stage::Verifying, subject.tuning());
        if self.check.one_size
            && let Ok(rel_error) = judge::quick(self.device, subject, &self.sizes)?
        {
            return Ok(Correctness::Right(Right {
                rel_error,
                sizes: vec![self.sizes.clone()],
                notes: Vec::new(),
            }));
        }
        let mut tell = |sizes: &Sizes| {
            (self.progress)(&progress(Stage::Verifying, sizes, subject.tuning()));
        };
        judge::judge(self.device, subject, &self.sizes, &mut tell)
    }

    /// Verifies at the sizes asked for, on fresh buffers, and gives the relative error.
    pub fn quick(&mut self, subject: &Subject) -> Checked<f64> {
        self.tell(Stage::Verifying, subject.tuning());
        judge::quick(self.device, subject, &self.sizes)
    }

    /// The verdict on a failure, at the sizes asked for, that the judge did not see.
    pub fn wrong(&self, cause: Cause, evidence: String) -> Correctness {
        Correctness::Wrong(Box::new(Fault {
            cause,
            evidence,
            further: Vec::new(),
            sizes: self.sizes.clone(),
            element: None,
            right_as_asked: false,
            multiple_of: None,
            notes: Vec::new(),
        }))
    }
}

fn progress(stage: Stage, sizes: &Sizes, tuning: &Tuning) -> Progress {
    Progress {
        stage,
        sizes: sizes.clone(),
        candidate: (!tuning.is_empty()).then(|| tuning.clone()),
    }
}
