//! Decides whether an implementation computes a problem.
//!
//! The same call runs on the same buffers with one set of contents after another: see [`Pass`].
//! Whatever must stay unread holds NaN, or what a careless kernel could take for a result. After each
//! run, the inputs and the guard zones must be as they were.

mod exact;
mod factors;
mod fused;
mod large;
mod network;
mod non_finite;
mod parts;
mod pass;
mod range;
mod reference;
mod rounded;
mod schedule;
mod terms;
mod timed;
mod tolerance;
mod witness;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crosskern_core::{DType, Error, Executor, Result};

pub use factors::Factors;
pub(crate) use large::NetworkVerifier;
pub use non_finite::Special;
pub use pass::{Pass, Rigor, Start};
pub use reference::Mismatch;
pub use witness::{Stretch, Watched, Witness};

use crate::rig::{Contents, Elements, Pattern, Rig, Scale, Trespass, encode, encoded, random};
use crate::{Operands, Problem};
use exact::Exact;
use fused::Fused;
use non_finite::Spot;
use reference::{Fault, Reference};
use rounded::Rounded;
use timed::Watch;

/// The most elements of one result that are found to be within a tolerance one by one.
const MOST_TOLERATED: usize = 64;

/// Why an implementation did not pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// A wrong answer: what is wrong and where.
    Wrong(String),
    /// A call failed.
    Error(Error),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Wrong(what) => f.write_str(what),
            Self::Error(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Failure {}

/// The facts of a wrong answer, for whoever wants to explain it.
#[derive(Clone, Debug, PartialEq)]
pub struct Objection {
    /// The pass that failed.
    pub pass: Pass,
    /// A wrong element. There is none if only other memory suffered.
    pub element: Option<Mismatch>,
    /// The first write outside the output.
    pub trespass: Option<Trespass>,
}

enum Judge {
    Exact(Exact),
    Rounded(Rounded),
    Fused(Fused),
}

impl Judge {
    fn new(problem: &Problem, operands: &Operands, seed: u64, basis: Pass, rigor: Rigor) -> Self {
        if let Some(formula) = problem.formula {
            let seed = random(seed, u64::from(basis != Pass::Reals));
            return Self::Fused(Fused::new(formula, problem, operands, seed, basis));
        }
        // The probe has the seed of the reals, so that the two share all inputs but the first.
        match basis {
            Pass::Probe | Pass::Reals => Self::Rounded(Rounded::new(
                problem,
                operands,
                random(seed, 0),
                basis,
                rigor,
            )),
            Pass::Integers | Pass::Changed => {
                Self::Exact(Exact::new(problem, operands, random(seed, 1), basis))
            }
            _ => Self::Exact(Exact::new(problem, operands, random(seed, 2), basis)),
        }
    }

    fn reference(&self) -> &Reference {
        match self {
            Self::Exact(exact) => &exact.reference,
            Self::Rounded(rounded) => &rounded.reference,
            Self::Fused(fused) => &fused.reference,
        }
    }

    /// The contents of an input or, one past them, of what `beta` multiplies.
    fn contents(&self, operand: usize) -> Contents {
        let scale = match self {
            Self::Exact(exact) => exact.scales[operand].clone(),
            Self::Fused(fused) if operand == 0 => fused.scale.clone(),
            Self::Rounded(_) | Self::Fused(_) => Scale::default(),
        };
        Contents::seeded(self.reference().patterns[operand], scale)
    }
}

/// The operands of one problem on one device, and the references that judge runs on them.
pub struct Verifier<'d> {
    device: &'d dyn Executor,
    /// The problem as it was given, and its arrays.
    given: Problem,
    operands: Operands,
    /// The same in real numbers, as the rig holds them and the judges know them.
    problem: Problem,
    parts: Operands,
    seed: u64,
    rigor: Rigor,
    rig: Rig<'d>,
    /// That of the latest pass, kept for the next implementation or pass to take it.
    judge: Judge,
    basis: Pass,
    /// The judge of the reals, while another is at work. Its samples take long to compute.
    reals: Option<Judge>,
    /// The latest pass, if it left a right result.
    passed: Option<Pass>,
    objection: Option<Objection>,
    watch: Watch,
}

impl<'d> Verifier<'d> {
    /// Allocates the operands between guard zones, and fills them from `seed`.
    pub fn new(device: &'d dyn Executor, problem: &Problem, seed: u64) -> Result<Self> {
        Self::with(device, problem, seed, Rigor::Standard, 0)
    }

    /// As [`new`](Self::new), with guard zones of at least `guard` elements.
    pub fn with(
        device: &'d dyn Executor,
        problem: &Problem,
        seed: u64,
        rigor: Rigor,
        guard: usize,
    ) -> Result<Self> {
        crosskern_ops::check_dtype(device.info(), problem.dtype)?;
        let (given, problem) = (problem, &problem.in_parts()?);
        // SAFETY: it is loaded below, before its operands are handed out.
        let (rig, parts) =
            unsafe { Rig::of_problem(device, problem, guard * given.dtype.parts()) }?;
        let first = Pass::list(problem, device.info(), rigor)[0];
        let mut verifier = Self {
            judge: Judge::new(problem, &parts, seed, first.basis(), rigor),
            basis: first.basis(),
            given: given.clone(),
            operands: given.operands_in(&parts)?,
            problem: problem.clone(),
            device,
            seed,
            rigor,
            rig,
            parts,
            reals: None,
            passed: None,
            objection: None,
            watch: Watch::default(),
        };
        // A pass loads the output again, so zeros will do there.
        verifier.load(None)?;
        Ok(verifier)
    }

    /// The arrays to bind an implementation to.
    pub fn operands(&self) -> &Operands {
        &self.operands
    }

    /// The passes that [`verify`](Self::verify) takes.
    pub fn passes(&self) -> Vec<Pass> {
        Pass::list(&self.problem, self.device.info(), self.rigor)
    }

    /// Calls `enqueue` once for each set of contents, and judges what it leaves on the device.
    ///
    /// A right implementation gets its error on random reals: the norm of the samples' errors over
    /// the norm of their right values.
    pub fn verify(&mut self, enqueue: &mut dyn FnMut() -> Result<()>) -> Result<f64, Failure> {
        self.passes().into_iter().try_fold(0.0, |error, pass| {
            let found = self.check(pass, enqueue)?;
            Ok(if pass == Pass::Reals { found } else { error })
        })
    }

    /// Takes the pass on reals with other factors, which `run` finds in the operands that it is given.
    pub fn verify_factors(
        &mut self,
        factors: Factors,
        run: &mut dyn FnMut(&Operands) -> Result<()>,
    ) -> Result<(), Failure> {
        // The samples are those of the problem's own factors, which other passes complement.
        self.take_judge(Pass::Reals);
        let own = self.given.clone();
        self.follow(
            own.clone().scaled(factors.alpha, factors.beta),
            factors.old_scale(),
        )?;
        let operands = self.operands.clone();
        let checked = self.check(Pass::Factors, &mut || run(&operands));
        self.follow(own, 1.0 / factors.old_scale())?;
        checked.map(drop)
    }

    /// Takes the factors of `given`, and multiplies the old output by the power of two `by`.
    fn follow(&mut self, given: Problem, by: f64) -> Result<()> {
        [self.operands.alpha, self.operands.beta] = given.factors();
        let problem = given.in_parts()?;
        if let Judge::Rounded(rounded) = &mut self.judge {
            let old = &mut rounded.reference.patterns[problem.inputs().len()];
            *old = old.scaled(by);
            rounded.follow(&problem);
        }
        (self.given, self.problem) = (given, problem);
        Ok(())
    }

    /// Takes one more pass after the timed runs, on inputs that they did not have. A result that was
    /// kept from them is of no use there.
    pub fn recheck(&mut self, enqueue: &mut dyn FnMut() -> Result<()>) -> Result<(), Failure> {
        match self.check(Pass::last(&self.problem), enqueue) {
            Err(Failure::Wrong(what)) => Err(Failure::Wrong(format!("after sampling, {what}"))),
            other => other.map(drop),
        }
    }

    /// Takes one pass. Implementations that take it in a row share its inputs and its reference.
    pub fn check(
        &mut self,
        pass: Pass,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<f64, Failure> {
        self.take_judge(pass.basis());
        (self.passed, self.objection) = (None, None);
        self.load(Some(pass.start()))?;
        let (reference, output) = (self.judge.reference(), self.problem.output_place());
        let spots = match pass {
            Pass::NonFinite(only) => non_finite::spots(reference, only),
            _ => Vec::new(),
        };
        let arrays = Vec::from_iter(self.parts.inputs.iter().chain([&self.parts.output]));
        let put = |rig: &Rig<'_>, spot: &Spot, value: f64| {
            let array = arrays[spot.operand];
            let element = spot.position - array.layout().span().start;
            rig.write(spot.operand, element, &encoded(array.dtype(), &[value]))
        };
        let trespasses = self.rig.observe(&[output], |rig| {
            spots.iter().try_for_each(|it| put(rig, it, it.value))?;
            enqueue()?;
            let loaded = |spot: &Spot| reference.patterns[spot.operand].at(spot.position);
            let mut in_inputs = spots.iter().filter(|spot| spot.operand != output);
            in_inputs.try_for_each(|spot| put(rig, spot, loaded(spot)))
        })?;
        let trespass = (trespasses.into_iter().next()).map(|it| self.given.in_elements(it));
        let (element, what) = match (&trespass, self.judge(&spots)?) {
            (None, Ok(error)) => {
                self.passed = Some(pass);
                return Ok(error);
            }
            (Some(trespass), judged) => (judged.err().map(|it| it.0), trespass.to_string()),
            (None, Err((element, remark))) => (Some(element.clone()), format!("{element}{remark}")),
        };
        let failure = Failure::Wrong(format!("{pass}, {what}"));
        self.objection = Some(Objection {
            pass,
            element,
            trespass,
        });
        Err(failure)
    }

    /// What was wrong in the latest pass, if anything was.
    pub fn objection(&self) -> Option<&Objection> {
        self.objection.as_ref()
    }

    /// The latest times to upload what a run reads and to download what it writes.
    pub fn transfers(&self) -> (Duration, Duration) {
        let read = self.problem.inputs().len() + usize::from(self.problem.beta_size() != 0.0);
        (self.rig).transfers(&Vec::from_iter(0..read), &[self.problem.output_place()])
    }

    fn take_judge(&mut self, basis: Pass) {
        if self.basis == basis {
            return;
        }
        let kept = self.reals.take_if(|_| basis == Pass::Reals);
        let new = || Judge::new(&self.problem, &self.parts, self.seed, basis, self.rigor);
        let former = std::mem::replace(&mut self.judge, kept.unwrap_or_else(new));
        if std::mem::replace(&mut self.basis, basis) == Pass::Reals {
            self.reals = Some(former);
        }
    }

    /// Loads the contents of the present judge, and an output that is not read with `start`.
    fn load(&mut self, start: Option<Start>) -> Result<()> {
        let (problem, leeway) = (&self.problem, self.problem.leeway);
        let (inputs, output) = (problem.inputs().len(), problem.output_place());
        let poison = |dtype: DType| Contents::number(dtype, f64::NAN);
        let dtype = |place: usize| problem.type_of(place);
        let is_finite = |place: usize| match place < inputs {
            true => problem.alpha_size() != 0.0 || leeway.multiplies_by_alpha,
            false => problem.beta_size() != 0.0 || leeway.multiplies_by_beta,
        };
        let contents = |place: usize| match start {
            _ if place < output && is_finite(place) => self.judge.contents(place),
            _ if place < output => poison(dtype(place)),
            None => Contents::byte(0),
            Some(_) if problem.reads_output() => self.judge.contents(place),
            Some(Start::Poison) if !problem.has_addend && is_finite(place) => {
                self.judge.contents(place)
            }
            Some(Start::Poison) => poison(dtype(place)),
            Some(Start::Zeros) => Contents::byte(0),
            Some(Start::Reals) => {
                Contents::seeded(Pattern::reals(dtype(place), self.seed), Scale::default())
            }
            Some(start @ (Start::Result | Start::NearResult)) => {
                let mut bytes = self.rig.result(output).to_vec();
                let lowest = (dtype(place).size() - 1) * usize::from(cfg!(target_endian = "big"));
                let last_bits = bytes.iter_mut().skip(lowest).step_by(dtype(place).size());
                last_bits.for_each(|byte| *byte ^= u8::from(start == Start::NearResult));
                Contents::bytes(Arc::new(bytes))
            }
        };
        let inside: Vec<_> = (0..=output).map(contents).collect();
        // Runs that were not observed may have changed the output.
        self.rig.forget(output);
        self.rig.load(&inside, |place| match place == output {
            true => Contents::marks(dtype(place)),
            // NaN beside an input spoils a result that reads it.
            false => poison(dtype(place)),
        })
    }

    /// Judges what the latest run left, which had these `spots` in its operands.
    fn judge(&mut self, spots: &[Spot]) -> Result<Result<f64, Fault>> {
        let (output, dtype) = (self.problem.output_place(), self.problem.result_type);
        let lowest = self.parts.output.layout().span().start;
        let exact = match &self.judge {
            Judge::Exact(exact) => exact,
            Judge::Fused(fused) => {
                let result = Elements::new(dtype, self.rig.fetched(output));
                return Ok(match spots {
                    [] => fused.judge(result),
                    _ => fused.judge_spread(spots, result),
                });
            }
            Judge::Rounded(rounded) => {
                let result = Elements::new(dtype, self.rig.fetched(output));
                // An algorithm that mixes rows, such as Strassen's, spreads NaN further.
                let is_confined = self.problem.leeway.tolerance.is_none();
                let is_spared = |index: &[usize]| {
                    spots.is_empty() || (is_confined && !spots.iter().any(|it| it.reaches(index)))
                };
                let reached = match spots {
                    [] => Ok(()),
                    _ => non_finite::judge(&rounded.reference, spots, result, is_confined),
                };
                return Ok(reached.and_then(|()| rounded.judge(result, is_spared)));
            }
        };
        exact.normalise(lowest, self.rig.result_mut(output));
        // Under a wide tolerance, an element may be right and yet nearer to another integer.
        for _ in 0..MOST_TOLERATED {
            let Err(index) = exact.judge(Elements::new(dtype, self.rig.fetched(output))) else {
                break;
            };
            let element = exact.reference.output_position(&index) - lowest;
            let mut found = vec![0; dtype.size()];
            self.rig.read(output, element, &mut found)?;
            match exact.confirm(&index, Elements::new(dtype, &found).at(0)) {
                Ok(right) => {
                    let place = &mut self.rig.result_mut(output)[element * dtype.size()..];
                    encode(dtype, &[right], place);
                }
                Err(fault) => return Ok(Err(fault)),
            }
        }
        Ok(Ok(0.0))
    }
}
