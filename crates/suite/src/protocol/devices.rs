//! What a child says of its devices and of itself.

use std::collections::BTreeMap;

use crosskern_core::DType;
use crosskern_harness::{Operation, Workload};
use crosskern_report::Device;
use serde::{Deserialize, Serialize};

use crate::Failure;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Discovered {
    pub devices: Result<Vec<Listed>, String>,
    pub matches: Matches,
    pub program: Program,
}

/// What a child says of its own build and settings.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Program {
    pub version: String,
    pub revision: Option<String>,
    pub debug_build: bool,
    pub environment: BTreeMap<String, String>,
}

/// The ids of the devices that each selector names.
pub(crate) type Matches = BTreeMap<String, Result<Vec<String>, Failure>>;

/// A device as a child process described it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Listed {
    /// What a run file says of it.
    pub record: Device,
    /// The kernel configurations that it can be made to use, for each element type that it has.
    pub kernels: BTreeMap<String, Vec<String>>,
    /// The names of the formulas whose workloads its program knows.
    pub formulas: Vec<String>,
    /// Every field of its [`DeviceInfo`](crosskern_core::DeviceInfo).
    pub details: serde_json::Map<String, serde_json::Value>,
}

impl Listed {
    /// What of `workload` the program that listed it has never heard of, and so cannot be asked for.
    pub(crate) fn lacks(&self, workload: &Workload) -> Option<&'static str> {
        if let Operation::Fused(formula, _) = workload.operation()
            && !self.formulas.iter().any(|it| it == formula.name())
        {
            return Some(formula.name());
        }
        // A program that has complex numbers has `c32` on every device.
        let has_complex = self.kernels.contains_key(DType::C32.name());
        (workload.dtype().is_complex() && !has_complex).then_some("complex numbers")
    }

    /// Whether its work is done by the host's processor.
    pub(crate) fn is_cpu(&self) -> bool {
        matches!(self.record.kind.as_str(), "cpu" | "software")
    }

    pub(crate) fn is_gpu(&self) -> bool {
        self.record.is_gpu()
    }
}
