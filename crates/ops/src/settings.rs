//! The choices that a caller can make for a planner.

use std::str::FromStr;

use crosskern_core::{DeviceInfo, DeviceKind, Error, Precision, Result};

use crate::{TuningPoint, Winners};

/// The generations of NVIDIA's matrix instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum TensorCores {
    /// None.
    Off,
    /// `mma.sync`, of Ampere and later.
    Mma,
    /// `wgmma`, of Hopper alone.
    #[default]
    Wgmma,
}

/// From `wgmma`, `mma` or `off`.
impl FromStr for TensorCores {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "wgmma" => Ok(Self::Wgmma),
            "mma" => Ok(Self::Mma),
            "off" => Ok(Self::Off),
            _ => Err(Error::Invalid {
                operation: "planning",
                problem: format!(
                    "unknown tensor cores `{name}`; valid values of CROSSKERN_TENSOR_CORES and \
                     set_tensor_cores are wgmma, mma, off"
                ),
            }),
        }
    }
}

/// A GPU with much memory of its own gives a share of it, since products that are cut to fit split their inputs again.
const LEAST_DEFAULT_WORKSPACE: u64 = 256 << 20;
const WORKSPACES_IN_MEMORY: u64 = 64;

/// How a [`Planner`](crate::Planner) plans.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The most device memory that one operation may use beyond its operands.
    pub workspace_bytes: u64,
    /// The CPU's SIMD path by name; `None` takes the best that the processor has.
    pub simd: Option<String>,
    /// One of [`Planner::candidates`](crate::Planner::candidates), to be used whatever its
    /// predicted speed on each problem that it can compute. This is how tests reach every kernel.
    pub candidate: Option<String>,
    /// The number of parts that a product's sum is split into, as nearly as it can be; `None` takes
    /// the one that is predicted to be fastest.
    pub splits: Option<usize>,
    /// How the products of `f32` or `f64` operands are computed.
    pub precision: Precision,
    /// The newest matrix instructions that may be used.
    pub tensor_cores: TensorCores,
    /// Whether a long product on a GPU may get a kernel that is compiled for its sizes.
    pub specializes: bool,
    /// What tuning has found; `None` keeps to the shipped defaults.
    pub winners: Option<Winners>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            workspace_bytes: LEAST_DEFAULT_WORKSPACE,
            simd: None,
            candidate: None,
            splits: None,
            precision: Precision::Full,
            tensor_cores: TensorCores::default(),
            specializes: true,
            winners: None,
        }
    }
}

impl Settings {
    /// Those of [`from_env`](Self::from_env), with the default workspace of the device of `info`.
    pub fn for_device(info: &DeviceInfo) -> Result<Self> {
        let share = match info.kind {
            DeviceKind::DiscreteGpu => info.limits.memory_bytes / WORKSPACES_IN_MEMORY,
            _ => 0,
        };
        Ok(Self {
            workspace_bytes: share.max(LEAST_DEFAULT_WORKSPACE),
            ..Self::from_env()?
        })
    }

    /// The same settings with the winners of the user's cache.
    #[must_use]
    pub fn with_cached_winners(mut self) -> Self {
        self.winners = Some(Winners::from_env());
        self
    }

    /// The defaults, with what `CROSSKERN_SIMD`, `CROSSKERN_TENSOR_CORES` and `CROSSKERN_SPECIALIZE` say.
    pub fn from_env() -> Result<Self> {
        let read = |variable| {
            let value = std::env::var_os(variable).filter(|value| !value.is_empty());
            value.map(|value| value.to_string_lossy().into_owned())
        };
        let tensor_cores = read("CROSSKERN_TENSOR_CORES").map(|name| name.parse());
        let specializes = match read("CROSSKERN_SPECIALIZE").as_deref() {
            None | Some("on") => true,
            Some("off") => false,
            Some(other) => {
                return Err(Error::Invalid {
                    operation: "planning",
                    problem: format!("CROSSKERN_SPECIALIZE is `{other}`; valid values are on, off"),
                });
            }
        };
        Ok(Self {
            specializes,
            simd: read("CROSSKERN_SIMD"),
            tensor_cores: tensor_cores.transpose()?.unwrap_or_default(),
            ..Self::default()
        })
    }

    /// Refuses a precision whose tensor cores the device lacks or may not use.
    pub(crate) fn check_precision(&self, info: &DeviceInfo) -> Result<()> {
        let precision = self.precision;
        let what = if !info.offers(precision) {
            format!("{precision}, which needs {},", precision.needs())
        } else if precision != Precision::Full && self.tensor_cores == TensorCores::Off {
            format!("{precision} with the tensor cores set to `off`")
        } else {
            return Ok(());
        };
        let device = info.to_string();
        Err(Error::Unsupported { device, what })
    }
}

impl TuningPoint {
    /// `settings` with this choice forced on every contraction.
    pub fn forced_on(&self, settings: &Settings) -> Settings {
        Settings {
            candidate: self.candidate.clone(),
            splits: self.splits,
            ..settings.clone()
        }
    }
}
