//! How fast a right kernel is, and what limits it.

mod limit;
mod timing;
pub(crate) mod units;

use crosskern_harness::Failure;
use serde::{Deserialize, Serialize};

use limit::Figures;
pub use limit::{Bottleneck, Diagnosis};
pub use timing::Timed;

use crate::run::{Checked, Run};
use crate::{CheckError, Stage, Subject};

/// The speed of a right kernel, and what stands beside it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Speed {
    /// The user's kernel.
    pub timed: Timed,
    /// Our tuned kernel on the same operands, with samples in turns.
    pub ours: Option<Timed>,
    /// The launches in one run, where the description repeats the kernel.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub repeat: Option<u64>,
    /// The same steps from a recording, with samples in turns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replayed: Option<Timed>,
    /// The floating-point operations in one run.
    pub flops: Option<f64>,
    /// The least that one run moves.
    pub bytes: Option<f64>,
    /// The device's measured bytes per second.
    pub bandwidth: Option<f64>,
    /// Its measured operations per second.
    pub peak: Option<f64>,
    /// What a launch takes of the device.
    pub resources: Resources,
    /// The limit that the evidence points to.
    pub diagnosis: Option<Diagnosis>,
}

/// What a launch takes of the device, as far as the API tells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Resources {
    /// Workgroups in the launch.
    pub groups: u64,
    /// Work items in each.
    pub group_size: u64,
    /// Registers per work item.
    pub registers: Option<u32>,
    /// Bytes per work item that are not in registers.
    pub spill_bytes: Option<u64>,
    /// Local memory per workgroup, declared and dynamic.
    pub local_bytes: Option<u64>,
    /// The share of a compute unit's threads that its resident workgroups use.
    pub occupancy: Option<f64>,
}

impl Run<'_> {
    /// Times a kernel that has been judged right, and explains the time.
    pub fn speed(&mut self, subject: &Subject) -> Checked<Speed> {
        let check = self.check;
        let (timed, ours) = match self.time(subject, &check.method, !check.brief)? {
            Ok(times) => times,
            Err(what) => return Ok(Err(what)),
        };
        let (flops, bytes) = match self.description.is_data() {
            true => subject.counts(),
            false => {
                let workload = subject.workload(&self.sizes)?;
                let bytes = subject.timed_problem(&self.sizes)?.bytes();
                (Some(workload.flops()), Some(bytes as f64))
            }
        };
        let repeat = self.description.repeat;
        let (ours, replayed) = if repeat.is_some() {
            (None, ours)
        } else {
            (ours, None)
        };
        let of_run =
            |count: Option<f64>| Some(count.filter(|&it| it > 0.0)? * repeat.unwrap_or(1) as f64);
        let mut speed = Speed {
            timed,
            ours,
            repeat,
            replayed,
            flops: of_run(flops),
            bytes: of_run(bytes),
            bandwidth: None,
            peak: None,
            resources: self.resources(subject)?,
            diagnosis: None,
        };
        if !check.brief {
            self.tell(Stage::Reference, subject.tuning());
            let bandwidth = speed.bytes.map(|_| self.bench.bandwidth());
            speed.bandwidth = self.ceiling("bandwidth", bandwidth);
            let peak = speed.flops.map(|_| self.bench.peak_rate(subject.dtype()));
            speed.peak = self.ceiling("peak rate", peak);
            speed.diagnosis = Some(self.figures(subject, &speed).diagnose());
        }
        Ok(Ok(speed))
    }

    /// A probe that fails costs its figure, not the check.
    fn ceiling(&mut self, name: &str, probed: Option<Result<f64, Failure>>) -> Option<f64> {
        let warn = |why| (self.warnings).push(format!("the {name} was not measured: {why}"));
        probed?.map_err(warn).ok()
    }

    fn resources(&self, subject: &Subject) -> Result<Resources, CheckError> {
        let (grid, info) = (subject.grid(&self.sizes)?, subject.kernel().info());
        let product = |axes: [u32; 3]| axes.into_iter().map(u64::from).fold(1, u64::saturating_mul);
        let given = subject.given_local_bytes(&self.sizes)?;
        let occupancy = (self.device).occupancy(subject.kernel(), grid.with_local_bytes(given));
        Ok(Resources {
            groups: product(grid.groups),
            group_size: product(grid.workgroup),
            registers: info.registers,
            spill_bytes: info.spill_bytes,
            local_bytes: (info.local_bytes.map(|own| own + given)).or((given > 0).then_some(given)),
            occupancy: occupancy.map(|occupancy| occupancy.share),
        })
    }

    fn grows_with_size(&self, subject: &Subject) -> bool {
        let groups = |factor: usize| {
            let sizes = self
                .sizes
                .iter()
                .map(|it| (it.0, it.1.saturating_mul(factor)));
            let grid = subject.grid(&sizes.collect()).ok()?;
            Some(grid.groups.into_iter().map(f64::from).product::<f64>())
        };
        // A small size may have to grow a long way before it needs a second group.
        let grows = |factor| groups(factor) > groups(1);
        !self.description.is_data() && [2, 16, 256, 4096].into_iter().any(grows)
    }

    fn figures(&self, subject: &Subject, speed: &Speed) -> Figures {
        let (info, timed) = (self.device.info(), &speed.timed);
        // The limit is that of one launch.
        let steps = speed.repeat.unwrap_or(1) as f64;
        Figures {
            is_gpu: info.kind.is_gpu(),
            units: info.compute_units,
            subgroup_size: info.capabilities.subgroup_size,
            kernel_s: timed.median_s / steps,
            enqueue_s: timed.enqueue_s / steps,
            copies_s: (timed.upload_s + timed.download_s) / steps,
            ours_s: speed.ours.as_ref().map(|ours| ours.median_s),
            flops: speed.flops.map(|it| it / steps),
            bytes: speed.bytes.map(|it| it / steps),
            peak: speed.peak,
            bandwidth: speed.bandwidth,
            resources: speed.resources,
            grows_with_size: self.grows_with_size(subject),
        }
    }
}
