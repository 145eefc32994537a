//! One of our kernel configurations, used whatever the planner would choose.

use std::cell::Cell;

use crosskern_core::{Error, Executor, Result};
use crosskern_harness::{Call, Operands, Operation, Variant, Workload};
use crosskern_ops::{Planner, Settings};
use crosskern_report::Origin;

pub struct Forced<'a> {
    kernel: &'a str,
    workload: &'a Workload,
    settings: &'a Settings,
    /// Set once the planner has passed the kernel over for `workload`.
    pub inapplicable: Cell<bool>,
}

impl<'a> Forced<'a> {
    pub fn new(kernel: &'a str, workload: &'a Workload, settings: &'a Settings) -> Self {
        Self {
            kernel,
            workload,
            settings,
            inapplicable: Cell::new(false),
        }
    }
}

impl Variant for Forced<'_> {
    fn name(&self) -> String {
        Origin::Kernel(self.kernel).to_string()
    }

    fn bind<'a>(
        &'a self,
        device: &'a dyn Executor,
        workload: &Workload,
        operands: &Operands,
    ) -> Result<Call<'a>> {
        let inapplicable = || {
            self.inapplicable.set(true);
            Err(Error::Unsupported {
                device: device.info().id(),
                what: "this workload with this kernel".into(),
            })
        };
        // No one kernel serves the steps of a network.
        if let Operation::Network(_) = workload.operation() {
            return inapplicable();
        }
        let settings = Settings {
            candidate: Some(self.kernel.into()),
            precision: workload.mode().precision(),
            ..self.settings.clone()
        };
        let planner = Planner::new(device.info(), settings)?;
        let job = operands.job(&planner)?;
        // One name may be the start of another.
        let mut used = planner.candidates(workload.dtype());
        used.retain(|name| job.plan().uses(name));
        let used = used.into_iter().max_by_key(String::len);
        // A smaller instance only predicts the time, so any kernel will do for it.
        if workload == self.workload && used.as_deref() != Some(self.kernel) {
            return inapplicable();
        }
        Call::of_job(device, job)
    }
}
