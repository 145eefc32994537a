//! Other libraries that run the same workloads, as variants for the harness.
//!
//! A peer works on the harness's own buffers and queue, so it is verified and timed exactly as our
//! kernels are. Whatever it can prepare once (handles, workspace, kernels) stays out of its time.

#[cfg(feature = "opencl")]
mod clblast;
mod cublas;
mod cutensor;
#[cfg(feature = "faer")]
mod faer;
mod library;
mod openblas;
mod problem;
pub mod python;

use crosskern_core::{Executor, Precision};
use crosskern_harness::{Operation, Variant, Workload};
use crosskern_report::Peer;

pub use python::Python;

/// A peer that is ready to run.
struct Loaded {
    variant: Box<dyn Variant>,
    version: Option<String>,
    library: Option<String>,
    configuration: String,
}

/// The workloads that a library has calls for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Interface {
    /// saxpy and matmul.
    Blas,
    /// matmul in `f64-split` and `c64-split`.
    SplitDoubles,
    Einsum,
}

impl Interface {
    /// None serves a formula, whose peers are all in Python.
    pub fn serves(self, workload: &Workload) -> bool {
        match (self, workload.operation()) {
            (Self::Blas, Operation::Saxpy { .. } | Operation::Matmul { .. })
            | (Self::Einsum, Operation::Einsum(_)) => true,
            (Self::SplitDoubles, Operation::Matmul { .. }) => {
                workload.mode().precision() == Precision::F64Split
            }
            _ => false,
        }
    }
}

struct Known {
    variant: &'static str,
    name: &'static str,
    backend: &'static str,
    interface: Interface,
    /// The error has the cause and the cure.
    load: fn(&dyn Executor) -> Result<Loaded, String>,
}

const KNOWN: &[Known] = &[
    openblas::PEER,
    #[cfg(feature = "faer")]
    faer::PEER,
    cublas::PEER,
    cublas::EMULATED,
    cutensor::PEER,
    #[cfg(feature = "opencl")]
    clblast::PEER,
];

impl Known {
    fn record(&self) -> Peer {
        Peer {
            variant: self.variant.into(),
            name: self.name.into(),
            ..Peer::default()
        }
    }
}

/// The peers of a backend whose interface is `wanted`, by name only.
pub fn of_backend(backend: &str, wanted: impl Fn(Interface) -> bool) -> impl Iterator<Item = Peer> {
    let is_wanted = move |known: &&Known| known.backend == backend && wanted(known.interface);
    KNOWN.iter().filter(is_wanted).map(Known::record)
}

/// Loads a peer for `device`. The record says what was loaded, or why nothing was.
pub fn load(variant: &str, device: &dyn Executor) -> (Peer, Option<Box<dyn Variant>>) {
    let wanted = (variant, device.info().backend);
    let known = KNOWN.iter().find(|k| (k.variant, k.backend) == wanted);
    let mut record = known.map(Known::record).unwrap_or_default();
    let known = known.ok_or_else(|| format!("{variant} does not run on this backend"));
    match known.and_then(|known| (known.load)(device)) {
        Ok(loaded) => {
            record.version = loaded.version;
            record.library = loaded.library;
            record.configuration = Some(loaded.configuration);
            (record, Some(loaded.variant))
        }
        Err(reason) => {
            record.unavailable = Some(reason);
            (record, None)
        }
    }
}

/// The threads that our own kernels use on the CPU, which a peer gets too.
fn threads(device: &dyn Executor) -> usize {
    let units = device.info().compute_units.map(|units| units as usize);
    units.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
}
