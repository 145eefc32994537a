//! Times the plans that cuTENSOR has for an einsum, and takes the fastest that is accurate enough.

use std::ffi::c_int;
use std::rc::Rc;
use std::time::Duration;

use crosskern_core::{DType, Error, Executor, Precision, Result};
use crosskern_harness::{Bench, Call, Failure, Method, Mode, Operands, Rigor, Verifier, Workload};
use crosskern_ops::{Planner, Settings};

use super::api::{ALGO_DEFAULT, ALGO_DEFAULT_PATIENT, Opaque};
use super::plan::{Kind, Plan};
use super::{CuTensor, PEER};
use crate::peers::problem::Problem;

const ALGORITHMS: [(&str, c_int); 2] =
    [("default", ALGO_DEFAULT), ("patient", ALGO_DEFAULT_PATIENT)];
/// For each plan.
const SAMPLING_TIME: Duration = Duration::from_millis(50);

/// A compute descriptor, by the end of its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Compute(pub &'static str);

impl Compute {
    const SINGLE: Self = Self("32F");
    const DOUBLE: Self = Self("64F");
    const TF32: Self = Self("TF32");
    /// `f32` from several narrower products on tensor cores. Which of them a card has, and how close
    /// each comes to `f32`, differs.
    const EMULATED: [Self; 3] = [Self("3XTF32"), Self("9X16BF"), Self("4X16F")];
    pub const ALL: [Self; 6] = {
        let [first, second, third] = Self::EMULATED;
        [Self::SINGLE, Self::DOUBLE, Self::TF32, first, second, third]
    };

    /// Whether it competes in `mode`. Only contractions run on tensor cores.
    fn serves(self, mode: Mode, kind: Kind) -> bool {
        match (mode.dtype().real(), mode.precision(), kind) {
            (DType::F64, ..) => self == Self::DOUBLE,
            (_, Precision::Tf32, Kind::Contraction) => self == Self::TF32,
            (_, Precision::F32Split, Kind::Contraction) if Self::EMULATED.contains(&self) => true,
            _ => self == Self::SINGLE,
        }
    }
}

/// What a plan is made from.
#[derive(Clone, Copy)]
struct Recipe {
    compute: (Compute, Opaque),
    algorithm: (&'static str, c_int),
}

impl Recipe {
    fn name(self) -> String {
        format!("{} {}", self.compute.0.0, self.algorithm.0)
    }
}

/// The einsum that a plan is wanted for.
struct Request<'a, 'w> {
    peer: &'a CuTensor,
    device: &'a dyn Executor,
    workload: &'w Workload,
}

/// The call of the fastest plan. The timing overwrites the output.
pub fn fastest<'a>(
    peer: &'a CuTensor,
    device: &'a dyn Executor,
    workload: &Workload,
    operands: &Operands,
) -> Result<Call<'a>> {
    let request = Request {
        peer,
        device,
        workload,
    };
    let problem = request.problem(operands);
    let kind = Kind::of(&problem)?;
    let computes = (peer.computes.iter()).filter(|it| it.0.serves(workload.mode(), kind));
    let recipes =
        computes.flat_map(|&compute| ALGORITHMS.map(|algorithm| Recipe { compute, algorithm }));

    let planner = Planner::new(device.info(), Settings::default())?;
    let (mut bench, mut method) = (Bench::new(device, &planner), Method::default());
    (method.sampling_time, method.min_samples) = (SAMPLING_TIME, 3);
    let (mut timed, mut refused, mut first_error) = (Vec::new(), Vec::new(), None);
    for recipe in recipes {
        let mut time = || -> Result<_> {
            let plan = request.plan(recipe, operands)?;
            let series = bench.sample(&mut plan.call(String::new())?, &method)?;
            Ok((series.median(), recipe, plan))
        };
        match time() {
            Ok(entry) => timed.push(entry),
            // A slower plan in its place would understate the peer.
            Err(Error::OutOfMemory { .. }) => {
                return Err(request.lack("the workspace of its plans"));
            }
            // A card, a version or a kind of operation may lack any one of them.
            Err(error) => {
                refused.push(recipe.name());
                first_error = first_error.or(Some(error));
            }
        }
    }
    // Its buffer for flushing the caches may be needed for the verifier.
    drop(bench);

    timed.sort_by_key(|entry| entry.0);
    let mut inaccurate = Vec::new();
    for (_, recipe, plan) in &timed {
        if Compute::EMULATED.contains(&recipe.compute.0) && !request.is_accurate(*recipe)? {
            inaccurate.push(recipe.name());
            continue;
        }
        let mut configuration = format!("{}, {} timed", recipe.name(), timed.len());
        if !refused.is_empty() {
            configuration += &format!("; refused: {}", refused.join(", "));
        }
        if !inaccurate.is_empty() {
            configuration += &format!("; faster but inaccurate: {}", inaccurate.join(", "));
        }
        return plan.call(configuration);
    }
    Err(first_error.unwrap_or_else(|| problem.unsupported(workload.mode().name())))
}

impl<'a> Request<'a, '_> {
    fn problem(&self, operands: &Operands) -> Problem<'a> {
        Problem::new(PEER.name, self.device, self.workload, operands)
    }

    fn plan(&self, recipe: Recipe, operands: &Operands) -> Result<Rc<Plan<'a>>> {
        let (compute, algorithm) = (recipe.compute.1, recipe.algorithm.1);
        Plan::new(self.peer, self.problem(operands), compute, algorithm)
    }

    /// Skips the row.
    fn lack(&self, what: &str) -> Error {
        Error::Unsupported {
            device: self.device.info().id(),
            what: format!("{} without room for {what}", PEER.name),
        }
    }

    /// Whether the plan of `recipe` passes all that the row will have to, on operands of its own.
    fn is_accurate(&self, recipe: Recipe) -> Result<bool> {
        let verify = || {
            let (problem, seed) = (self.workload.problem()?, Method::default().seed);
            let mut verifier = Verifier::with(self.device, &problem, seed, Rigor::BeforeTiming, 0)?;
            let mut call = self
                .plan(recipe, verifier.operands())?
                .call(String::new())?;
            verifier.verify(&mut call.enqueue)?;
            verifier.recheck(&mut call.enqueue)
        };
        match verify() {
            Ok(()) => Ok(true),
            Err(Failure::Wrong(_)) => Ok(false),
            Err(Failure::Error(Error::OutOfMemory { .. })) => {
                Err(self.lack("a second set of operands"))
            }
            Err(Failure::Error(error)) => Err(error),
        }
    }
}
