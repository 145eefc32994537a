//! A user's kernel in the terms of the run file.

use crosskern_check::{Correctness, Findings, Speed};
use crosskern_core::DType;
use crosskern_harness::Workload;
use crosskern_report::{Bound, Ceilings, Origin, Outcome, Row, SkipCause, Work};

use super::{Ending, UserKernel};
use crate::child::work_of;

impl UserKernel {
    pub(crate) fn variant(&self) -> String {
        Origin::User(&self.name).to_string()
    }

    /// The workload's name as far as it is known without a device: only the signature may tell
    /// the type.
    pub(crate) fn workload(&self) -> String {
        let description = &self.description;
        let dtype = description.element_type().ok().flatten();
        let sizes = description.sizes().unwrap_or_default();
        match description.workload(dtype.unwrap_or(DType::F32), &sizes) {
            Ok(workload) if !description.is_data() => workload.to_string(),
            _ if sizes.is_empty() => format!("kernel/npy/{}", self.name),
            _ => format!("kernel/npy/{}/{sizes}", self.name),
        }
    }

    pub(crate) fn row(&self, device: &str, ending: &Ending, round: u32) -> Row {
        let (findings, outcome) = match ending {
            Ending::Judged(findings) => (Some(findings), outcome(findings, round)),
            Ending::Died(casualty) => {
                let reason = casualty.to_string();
                match casualty.has_hung {
                    true => (None, Outcome::Timeout { reason }),
                    false => (None, Outcome::Error { reason }),
                }
            }
            Ending::Refused(failure) => {
                let reason = failure.to_string();
                (None, Outcome::Error { reason })
            }
        };
        let workload = findings.and_then(|it| it.workload.clone());
        let workload = workload.unwrap_or_else(|| self.workload());
        let speed = findings.and_then(|it| it.speed.as_ref());
        Row {
            work: (workload.parse::<Workload>()).map_or(declared(speed), |it| work_of(&it)),
            workload,
            device: device.into(),
            variant: self.variant(),
            tags: Default::default(),
            outcome,
        }
    }
}

/// The name of the step that measures a kernel's row. It leaves out the type, which a plan cannot know.
pub fn step_name(workload: &str, variant: &str) -> String {
    let parts: Vec<_> = workload.splitn(3, '/').step_by(2).collect();
    format!("{variant} {}", parts.join("/"))
}

/// The ceilings that were measured beside a kernel.
pub fn ceilings(row: &Row, ending: &Ending) -> Ceilings {
    let speed = match ending {
        Ending::Judged(findings) => findings.speed.as_ref(),
        _ => None,
    };
    let dtype = row.workload.split('/').nth(1);
    let dtype = dtype.filter(|it| *it != "npy");
    let peak = dtype.map(String::from).zip(speed.and_then(|it| it.peak));
    Ceilings {
        bytes_per_s: speed.and_then(|it| it.bandwidth),
        flops_per_s: peak.into_iter().collect(),
        widened: Vec::new(),
        reason: None,
    }
}

/// The counts that a description gives for a kernel on `.npy` files.
fn declared(speed: Option<&Speed>) -> Work {
    let flops = speed.and_then(|it| it.flops);
    Work {
        flops: flops.unwrap_or(0.0),
        bytes: speed.and_then(|it| it.bytes).unwrap_or(0.0),
        bound: flops.map_or(Bound::Memory, |_| Bound::Compute),
        items: 0.0,
    }
}

fn outcome(findings: &Findings, round: u32) -> Outcome {
    let timed = match (&findings.verdict, &findings.speed) {
        (Correctness::Wrong(fault), _) => {
            let reason = fault.to_string();
            return Outcome::Wrong { reason };
        }
        (_, Some(speed)) => &speed.timed,
        (_, None) => {
            let reason = format!("right, but not timed: {}", findings.warnings.join("; "));
            return Outcome::skipped(SkipCause::Other, reason);
        }
    };
    let mut measurement = timed.measurement(round);
    measurement.races_not_checked = findings.races_not_checked.clone();
    if !findings.tuning.is_empty() {
        // Later rounds read the winner of a search from here.
        measurement.configuration = findings.tuning.to_string();
    }
    Outcome::Ok(measurement)
}
