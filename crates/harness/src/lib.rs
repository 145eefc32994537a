//! Verification, measurement and the conformance cases, for any backend.
//!
//! No speed is reported for a wrong answer, and no timer stops before the device does.

/// Compiles a hot loop of the verifier for the widest vectors too, and chooses when it is called.
macro_rules! vectorised {
    ($function:item) => {
        #[multiversion::multiversion(targets(
            "x86_64+avx512f+avx512dq+avx512vl+avx512bw",
            "x86_64+avx2"
        ))]
        $function
    };
}

mod ceilings;
pub mod conformance;
mod dice;
mod formula;
mod measure;
mod mode;
mod problem;
pub mod rig;
pub mod soak;
pub mod tune;
mod variant;
mod verify;
mod wide;
mod workload;

pub use crosskern_records::{Cache, Outcome};
pub use formula::Formula;
pub use measure::{
    Bench, Method, Progress, Roofline, Sensors, Series, Stage, VariantResult, clocks_agree,
};
pub use mode::Mode;
pub use problem::{Leeway, Operand, Problem, Reading};
pub use rig::random;
pub use variant::{Call, Operands, Tuned, Variant};
pub use verify::{
    Factors, Failure, Mismatch, Objection, Pass, Rigor, Special, Start, Stretch, Verifier, Watched,
    Witness,
};
pub use workload::{Einsum, Operation, Workload, read_network};
