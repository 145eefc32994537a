//! The verdict on one device: what the check and the sanitizer say together.

use std::collections::BTreeMap;
use std::fmt;

use crosskern_check::{Findings, printable};
use crosskern_report::{Outcome, Row};

use super::sanitize::{self, Sanitize, Sanitized};
use super::{Ending, Trial, UserKernel};
use crate::Failure;
use crate::event::Observer;

/// What became of a kernel on one device. It prints as text, and serialises for `--json`.
#[derive(Debug)]
pub struct Checked {
    pub(crate) row: Row,
    pub(super) ending: Ending,
    sanitized: Option<Sanitized>,
}

impl Trial<'_> {
    /// Puts a kernel whose check has ended under a sanitizer, and takes its speed away if that finds
    /// a defect. There is no `effort` if an earlier round has done so.
    pub fn conclude(
        &self,
        kernel: &UserKernel,
        mut ending: Ending,
        round: u32,
        effort: Option<Sanitize>,
        observer: &mut Observer<'_>,
    ) -> Checked {
        let sanitized =
            effort.map(|it| sanitize::run(self, &kernel.description, &ending, it, observer));
        if let Ending::Judged(findings) = &mut ending {
            findings.races_not_checked = sanitized.as_ref().and_then(Sanitized::races_not_checked);
        }
        let mut row = kernel.row(&self.device.record.id, &ending, round);
        if let Some(defects) = sanitized.as_ref().and_then(Sanitized::accusation) {
            match &mut row.outcome {
                Outcome::Wrong { reason }
                | Outcome::Error { reason }
                | Outcome::Timeout { reason } => {
                    *reason += &format!("; {defects}");
                }
                outcome => *outcome = Outcome::Wrong { reason: defects },
            }
            if let Ending::Judged(findings) = &mut ending {
                (findings.speed, findings.search) = (None, None);
            }
        }
        Checked {
            row,
            ending,
            sanitized,
        }
    }
}

impl Checked {
    /// Why the command fails, if it does so on this device's account.
    pub fn failure(&self) -> Option<Failure> {
        let what = match (&self.ending, &self.row.outcome) {
            (Ending::Refused(failure), _) => return Some(failure.clone()),
            (_, Outcome::Ok(_) | Outcome::Skipped(_)) => return None,
            (_, Outcome::Wrong { .. }) => "is wrong",
            (_, Outcome::Error { .. }) => "crashed",
            (_, Outcome::Timeout { .. }) => "did not end",
        };
        let device = &self.row.device;
        Some(Failure::Failed(format!("the kernel {what} on {device}")))
    }

    /// The result for other programs. The contents of `findings` are no part of the format.
    pub fn to_json(&self) -> serde_json::Value {
        let findings = match &self.ending {
            Ending::Judged(findings) => Some(findings),
            _ => None,
        };
        let fault = findings.and_then(|it| it.verdict.fault());
        let speed = findings.and_then(|it| it.speed.as_ref());
        let ranges = (findings.filter(|it| {
            (it.workload.is_some() || !it.untried.is_empty()) && !self.row.has_failed()
        }))
        .map(|it| BTreeMap::from_iter(it.size_ranges()));
        serde_json::json!({
            "workload": self.row.workload,
            "device": self.row.device,
            "variant": self.row.variant,
            "status": self.row.outcome.status(),
            "reason": self.row.outcome.reason(),
            "cause": fault.map(|it| it.cause),
            "limit": speed.and_then(|it| Some(it.diagnosis.as_ref()?.limit)),
            "median_s": self.row.measurement().map(|it| it.median_s),
            "tuned_median_s": speed.and_then(|it| Some(it.ours.as_ref()?.median_s)),
            "verified_sizes": ranges.filter(|it| !it.is_empty()),
            "races_not_checked": self.sanitized.as_ref().and_then(Sanitized::races_not_checked),
            "text": self.to_string(),
            "findings": findings,
            "sanitizer": self.sanitized,
        })
    }
}

impl fmt::Display for Checked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (device, name) = (&self.row.device, self.row.origin().name());
        let text = match &self.ending {
            Ending::Judged(findings) if findings.is_right() && self.row.has_failed() => {
                lucky(findings)
            }
            Ending::Judged(findings) => findings.to_string(),
            Ending::Died(death) => format!("{name} on {device}: {}\n{death}", death.headline()),
            Ending::Refused(failure) => format!("{name} on {device}: not run\n{failure}"),
        };
        let sanitized = String::from_iter(self.sanitized.iter().map(Sanitized::to_string));
        f.write_str(format!("{}\n\n{sanitized}", text.trim_end()).trim_end())
    }
}

/// The verdict on a kernel to which only the sanitizer objects.
fn lucky(findings: &Findings) -> String {
    printable(&format!(
        "WRONG      {}\n\
         device     {}\n\
         cause      its results were right this time, but the sanitizer shows that this was luck",
        findings.title(),
        findings.device
    ))
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use crosskern_check::Description;
    use serde_json::json;

    use super::*;

    /// The harness's median is in whole nanoseconds, so it is not always the midpoint of two samples.
    #[test]
    fn the_json_gives_the_run_files_median_of_an_even_number_of_samples() {
        let timed = json!({
            "samples_s": [11_901e-9, 11_904e-9], "median_s": 11_902e-9, "noise": 0, "rel_error": 0,
            "configuration": "", "clock": "device", "cache": "cold", "gated": false,
            "compile_s": 1, "upload_s": 1, "enqueue_s": 1, "download_s": 1,
        });
        let findings = json!({
            "kernel": "k", "device": "opencl:0", "workload": "saxpy/f32/256", "warnings": [],
            "sizes": crosskern_check::Sizes::default(), "tuning": crosskern_check::Tuning::default(),
            "verdict": {"right": {"rel_error": 0, "sizes": [], "notes": []}},
            "speed": {"timed": timed, "resources": crosskern_check::Resources::default()},
        });
        let ending = Ending::Judged(serde_json::from_value(findings).unwrap());
        let kernel = UserKernel::named(Path::new("k.cl"), Description::default());
        let checked = Checked {
            row: kernel.row("opencl:0", &ending, 0),
            ending,
            sanitized: None,
        };
        let printed = checked.to_json()["median_s"].as_f64().unwrap();
        assert!((printed - 11_902.5e-9).abs() < 1e-18, "{printed}");
        assert_eq!(printed, checked.row.measurement().unwrap().median_s);
    }
}
