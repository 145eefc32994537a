//! Judges a kernel against a function across sizes. Each size gets its own `.npy` files, and its own child.

use std::path::PathBuf;

use crosskern_check::{Correctness, DrawnInputs, Sizes};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::{Ending, Trial, UserKernel};
use crate::Failure;
use crate::event::Observer;
use crate::protocol::CheckTask;

/// A sanitizer watches the largest size that has no more points than this.
const WATCHED_POINTS: usize = 1 << 13;

/// What a reference is asked for.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Question {
    inputs: Vec<PathBuf>,
    sizes: Vec<(String, usize)>,
    /// How often the function is applied, and which output is then which input.
    steps: u64,
    feeds: Vec<[usize; 2]>,
    /// Where the right outputs go.
    folder: PathBuf,
}

/// Writes the files of the right outputs, and names them.
pub type Function<'a> = dyn FnMut(Question) -> Result<Vec<PathBuf>, Failure> + 'a;

/// What a kernel should compute.
pub struct Reference<'a> {
    inputs: DrawnInputs,
    function: &'a mut Function<'a>,
    folder: TempDir,
}

fn unwritable(error: std::io::Error) -> Failure {
    Failure::Usage(format!(
        "cannot make a folder for the reference's arrays: {error}"
    ))
}

impl<'a> Reference<'a> {
    /// `inputs` has the shape of each input in the kernel's sizes, as `m,k` or `int32[n] in 0..m`.
    pub fn new(inputs: &[String], function: &'a mut Function<'a>) -> Result<Self, Failure> {
        Ok(Self {
            inputs: DrawnInputs::parse(inputs)?,
            function,
            folder: TempDir::new().map_err(unwritable)?,
        })
    }

    /// The sizes that the kernel's description asks for.
    pub(super) fn sizes(&self, kernel: &UserKernel) -> Result<Sizes, Failure> {
        Ok(self.inputs.sizes(kernel.description.size.as_deref())?)
    }

    /// `kernel` as one that files of these sizes judge.
    pub(super) fn at(&mut self, kernel: &UserKernel, sizes: &Sizes) -> Result<UserKernel, Failure> {
        let (mut kernel, folder) = (
            kernel.clone(),
            TempDir::new_in(&self.folder).map_err(unwritable)?.keep(),
        );
        let description = &mut kernel.description;
        description.size = (!sizes.is_empty()).then(|| sizes.to_string());
        description.inputs = self.inputs.write(sizes, &folder)?;
        description.expected = (self.function)(Question {
            inputs: description.inputs.clone(),
            sizes: sizes
                .iter()
                .map(|(name, size)| (name.into(), size))
                .collect(),
            steps: description.steps()?,
            feeds: description.feeds(),
            folder,
        })?;
        Ok(kernel)
    }

    /// Goes on from `ending`, that of `kernel` at the sizes asked for, to the smallest size at which it fails. Also gives
    /// the kernel as a sanitizer should watch it.
    pub(super) fn sweep(
        &mut self,
        trial: &Trial<'_>,
        kernel: &UserKernel,
        mut ending: Ending,
        observer: &mut Observer<'_>,
    ) -> Result<(Ending, UserKernel), Failure> {
        let (mut watched, mut tuned) = (kernel.clone(), kernel.clone());
        let Ending::Judged(findings) = &mut ending else {
            return Ok((ending, watched));
        };
        tuned.description.tune = findings
            .tuning
            .iter()
            .map(|(name, value)| format!("{name}={value}"))
            .collect();
        let (mut passed, mut is_first) = (
            Vec::from_iter(findings.is_right().then(|| findings.sizes.clone())),
            true,
        );
        // Faults can cancel or fade over the steps of a loop, so each size also gets a single one.
        let mut single = tuned.clone();
        single.description.repeat = Some(1);
        let is_loop = kernel.description.steps()? > 1 && findings.is_right();
        let singles = findings
            .untried
            .iter()
            .chain([&findings.sizes])
            .filter(|_| is_loop);
        let singles = singles.map(|it| (&single, it));
        for (asked, sizes) in findings
            .untried
            .iter()
            .map(|it| (&tuned, it))
            .chain(singles)
        {
            if !self.inputs.exist_at(sizes) {
                continue;
            }
            let small = self.at(asked, sizes)?;
            let is_extra = asked.description.repeat != tuned.description.repeat;
            let task = CheckTask {
                description: small.description.clone(),
                verify_only: true,
                ..CheckTask::default()
            };
            match trial.run(task, observer) {
                Ending::Judged(own) if own.is_right() && is_extra => continue,
                Ending::Judged(own) if own.is_right() => passed.push(own.sizes),
                // The launch may depend on the size of the result, which was not known before.
                Ending::Refused(Failure::Usage(_)) => continue,
                mut failed => {
                    if let Ending::Judged(own) = &mut failed
                        && let Correctness::Wrong(fault) = &mut own.verdict
                    {
                        (fault.sizes, fault.right_as_asked) =
                            (sizes.clone(), findings.is_right() && !is_extra);
                    }
                    return Ok((failed, small));
                }
            }
            if std::mem::take(&mut is_first)
                || sizes.iter().map(|it| it.1).product::<usize>() <= WATCHED_POINTS
            {
                watched = small;
            }
        }
        if let Correctness::Right(right) = &mut findings.verdict {
            if passed.len() == 1 {
                right
                    .notes
                    .push("no other size can be launched, so only this one was verified".into());
            }
            right.sizes = passed;
        }
        Ok((ending, watched))
    }
}
