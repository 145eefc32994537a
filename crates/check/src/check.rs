//! A check from start to end: compile or tune, judge, and time what is right.

use crosskern_core::Executor;
use crosskern_harness::Bench;
use crosskern_ops::Planner;

use crate::run::{Check, Run};
use crate::{Cause, CheckError, Description, Findings, Progress, Tuning, judge};

impl Check {
    /// Judges the kernel of `description`, after tuning it if that is asked, and times a right one.
    ///
    /// # Safety
    ///
    /// The kernel runs in this process. One that strays beyond the guard zones can corrupt memory.
    pub unsafe fn run(
        &self,
        device: &dyn Executor,
        planner: &Planner,
        description: &Description,
        progress: &mut dyn FnMut(&Progress),
    ) -> Result<Findings, CheckError> {
        let warnings = description.warnings()?;
        let mut run = Run {
            check: self,
            device,
            planner,
            description,
            bench: Bench::new(device, planner),
            sizes: description.sizes()?,
            warnings,
            progress,
        };
        let (subject, mut verdict, mut search) = if description.tune.is_empty() {
            let subject = run.compile(&Tuning::default())?;
            let verdict = run.judge(&subject)?;
            (subject, verdict, None)
        } else {
            let (subject, verdict, search) = run.tune()?;
            (subject, verdict, Some(search))
        };
        let mut speed = None;
        if verdict.is_right() && !self.verify_only {
            match run.speed(&subject)? {
                Ok(measured) => speed = Some(measured),
                Err(what) => {
                    let evidence = format!("it passed at first, but {what}");
                    verdict = run.wrong(Cause::Varying, evidence);
                }
            }
        }
        if let Some(search) = search.as_mut().filter(|_| !verdict.is_right()) {
            search.forget_times();
        }
        let workload = (!description.is_data()).then(|| subject.workload(&run.sizes));
        // A description's paths are absolute, but people know the one from their own folder.
        let here = std::env::current_dir().unwrap_or_default();
        let file = (description.file.strip_prefix(here)).unwrap_or(&description.file);
        Ok(Findings {
            kernel: format!("{} in {}", subject.entry(), file.display()),
            device: device.info().to_string(),
            workload: workload.transpose()?.map(|workload| workload.to_string()),
            untried: judge::awkward_sizes(&subject, &self.free_sizes),
            sizes: run.sizes,
            tuning: subject.tuning().clone(),
            verdict,
            speed,
            search,
            warnings: run.warnings,
            races_not_checked: Some(crate::findings::NO_SANITIZER.into()),
        })
    }
}
