//! Verifies a kernel at one size after another, and keeps the outcomes.

use std::collections::HashSet;

use crosskern_core::{Error, Executor};
use crosskern_harness::{Failure, Objection, Operands, Problem, Rigor, Verifier};

use super::diagnose::diagnose;
use super::guard::guard_of;
use super::probe::Prober;
use super::sizes::Space;
use super::verdict::{Finding, WrongElement};
use crate::{CheckError, Sizes, Subject};

const SEED: u64 = 0x5eed;
/// A term may cost several iterations: of the loops that load it, and of those around them.
const ITERATIONS_PER_TERM: f64 = 4.0;
/// A problem with up to this many multiplications, and this many bytes, is verified thoroughly.
const THOROUGH_POINTS: f64 = (1 << 21) as f64;
const THOROUGH_BYTES: u64 = 1 << 20;
/// Every remainder by this number is tried, or by the second where each size is dear.
const REMAINDERS: usize = 32;
pub(super) const FEWEST_REMAINDERS: usize = 8;

/// What the verifier holds against a kernel.
#[derive(Clone)]
pub(super) struct Charge {
    /// The pass and what went wrong in it.
    pub message: String,
    pub objection: Objection,
    pub rigor: Rigor,
    /// The name of the output.
    array: String,
}

impl Charge {
    pub fn element(&self) -> Option<WrongElement> {
        let element = self.objection.element.clone()?;
        Some(WrongElement {
            array: self.array.clone(),
            index: element.index,
            part: element.part,
            found: element.found,
            right: element.right,
        })
    }
}

/// The relative error of a right result, or what is wrong.
pub(super) type Outcome = Result<f64, Charge>;

/// The number of multiplications in `problem`.
pub(super) fn points(problem: &Problem) -> f64 {
    problem.output().layout.len() as f64 * problem.terms()
}

/// How rigorous a verification at `sizes` can afford to be.
pub(super) fn affordable(subject: &Subject, sizes: &Sizes) -> Rigor {
    let is_small = |it: Problem| points(&it) <= THOROUGH_POINTS && it.bytes() <= THOROUGH_BYTES;
    match subject.problem(sizes).is_ok_and(is_small) {
        true => Rigor::Thorough,
        false => Rigor::Standard,
    }
}

/// Verifies on fresh buffers: with all passes of `rigor`, and then with other factors.
pub(super) fn verify(
    device: &dyn Executor,
    subject: &Subject,
    sizes: &Sizes,
    rigor: Rigor,
) -> Result<Outcome, CheckError> {
    let problem = subject.problem(sizes)?;
    let mut verifier = Verifier::with(device, &problem, SEED, rigor, guard_of(&problem))?;
    let mut call = subject.bind(device, sizes, verifier.operands())?;
    let mut verdict = verifier.verify(&mut call.enqueue);
    let mut setting = String::new();
    let others = subject.other_factors(&problem, rigor).into_iter();
    for factors in others.filter(|_| rigor != Rigor::Integers) {
        let Ok(error) = verdict else { break };
        let mut run = |operands: &Operands| match subject.bind(device, sizes, operands) {
            Ok(mut call) => (call.enqueue)(),
            Err(CheckError::Device(error)) => Err(error),
            Err(other) => Err(Error::Invalid {
                operation: "check",
                problem: other.to_string(),
            }),
        };
        verdict = verifier.verify_factors(factors, &mut run).map(|()| error);
        let taken = subject.factors_in_words((factors.alpha, factors.beta));
        setting = match (taken.as_str(), factors.skew) {
            ("", 0) => String::new(),
            (_, 0) => format!("with {taken}, "),
            (_, skew) => format!("where the old values are about 2^{skew} times the product, "),
        };
    }
    match (verdict, verifier.objection()) {
        (Ok(error), _) => Ok(Ok(error)),
        (Err(Failure::Wrong(message)), Some(objection)) => Ok(Err(Charge {
            message: setting + &message,
            objection: objection.clone(),
            array: problem.name(problem.output_place()),
            rigor,
        })),
        (Err(Failure::Error(error)), _) => Err(error.into()),
        (Err(Failure::Wrong(_)), None) => unreachable!("a wrong pass leaves its objection"),
    }
}

/// The driver's cap on a work item's loops, if a right kernel could reach it at these sizes.
pub(super) fn loop_cap(device: &dyn Executor, subject: &Subject, sizes: &Sizes) -> Option<u32> {
    let cap = (device.info().limits.loop_iterations).filter(|_| subject.has_loop())?;
    let (problem, grid) = (subject.problem(sizes).ok()?, subject.grid(sizes).ok()?);
    let items: f64 = grid
        .groups
        .iter()
        .chain(&grid.workgroup)
        .map(|&n| f64::from(n))
        .product();
    let elements_each = (problem.output().layout.len() as f64 / items).max(1.0);
    (ITERATIONS_PER_TERM * elements_each * problem.terms() > f64::from(cap)).then_some(cap)
}

/// A kernel, and the outcome at each size that has been tried.
pub(super) struct Trials<'a> {
    pub device: &'a dyn Executor,
    pub subject: &'a Subject,
    pub progress: &'a mut dyn FnMut(&Sizes),
    pub outcomes: Vec<(Sizes, Outcome)>,
    /// The sizes that have passed on integers, and had no other pass.
    pub glanced: Vec<Sizes>,
    diagnoses: Vec<(Sizes, Option<Vec<Finding>>)>,
}

impl<'a> Trials<'a> {
    pub fn new(
        device: &'a dyn Executor,
        subject: &'a Subject,
        progress: &'a mut dyn FnMut(&Sizes),
    ) -> Self {
        Self {
            device,
            subject,
            progress,
            outcomes: Vec::new(),
            glanced: Vec::new(),
            diagnoses: Vec::new(),
        }
    }

    /// The outcome at `sizes`, which are verified unless they have been already.
    pub fn outcome(&mut self, sizes: &Sizes) -> Result<Outcome, CheckError> {
        if let Some((_, known)) = self.outcomes.iter().find(|(tried, _)| tried == sizes) {
            return Ok(known.clone());
        }
        let outcome = self.again(sizes, affordable(self.subject, sizes))?;
        self.outcomes.push((sizes.clone(), outcome.clone()));
        Ok(outcome)
    }

    /// Verifies at `sizes` once more, and keeps no record of it.
    pub fn again(&mut self, sizes: &Sizes, rigor: Rigor) -> Result<Outcome, CheckError> {
        (self.progress)(sizes);
        verify(self.device, self.subject, sizes, rigor)
    }

    /// Verifies at `sizes` on integers alone.
    pub fn glance(&mut self, sizes: &Sizes) -> Result<(), CheckError> {
        if self.outcomes.iter().any(|(tried, _)| tried == sizes) {
            return Ok(());
        }
        match self.again(sizes, Rigor::Integers) {
            Ok(Ok(_)) => self.glanced.push(sizes.clone()),
            Ok(Err(charge)) => self.outcomes.push((sizes.clone(), Err(charge))),
            Err(error) if error.is_input() => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Verifies thoroughly at the smallest size so far, unless some size has been already.
    pub fn deepen(&mut self) -> Result<(), CheckError> {
        let cost = |sizes: &Sizes| (self.subject.problem(sizes)).map_or(f64::MAX, |it| points(&it));
        let all = self.outcomes.iter().map(|it| &it.0).enumerate();
        if let Some((at, sizes)) = all.min_by(|a, b| cost(a.1).total_cmp(&cost(b.1)))
            && affordable(self.subject, sizes) != Rigor::Thorough
            && self.tried(false).is_empty()
        {
            self.outcomes[at].1 = self.again(&sizes.clone(), Rigor::Thorough)?;
        }
        Ok(())
    }

    /// Tries the sizes of `space` that are awkward, and then those with every remainder unless one
    /// has failed.
    pub fn try_all(&mut self, space: &Space<'_>) -> Result<(), CheckError> {
        for sizes in space.awkward() {
            self.fails(&sizes)?;
        }
        // Each define, and on a software device each shape of workgroup, costs a compilation.
        let shapes = space
            .remainders(REMAINDERS)
            .into_iter()
            .map(|it| self.subject.grid(&it));
        let shapes: HashSet<_> = shapes.flatten().map(|grid| grid.workgroup).collect();
        let is_dear =
            self.subject.recompiles() || (shapes.len() > 2 && !self.device.info().kind.is_gpu());
        for sizes in space.remainders(if is_dear {
            FEWEST_REMAINDERS
        } else {
            REMAINDERS
        }) {
            if self
                .outcomes
                .iter()
                .any(|(tried, outcome)| outcome.is_err() && tried != space.asked)
            {
                break;
            }
            self.glance(&sizes)?;
        }
        Ok(())
    }

    /// Whether the kernel is wrong at `sizes`. Where it cannot be built or launched, it is not.
    pub fn fails(&mut self, sizes: &Sizes) -> Result<bool, CheckError> {
        match self.outcome(sizes) {
            Err(error) if error.is_input() => Ok(false),
            other => other.map(|outcome| outcome.is_err()),
        }
    }

    /// The sizes so far that passed, or else those that failed.
    pub fn tried(&self, passed: bool) -> Vec<Sizes> {
        let chosen = self
            .outcomes
            .iter()
            .filter(|(_, outcome)| outcome.is_ok() == passed);
        chosen.map(|(sizes, _)| sizes.clone()).collect()
    }

    /// The causes that the probes show at `sizes`. There are no probes where sums are too long to be
    /// exact.
    pub fn diagnose(&mut self, sizes: &Sizes) -> Result<Option<Vec<Finding>>, CheckError> {
        if let Some((_, known)) = self.diagnoses.iter().find(|(tried, _)| tried == sizes) {
            return Ok(known.clone());
        }
        (self.progress)(sizes);
        let (device, subject) = (self.device, self.subject);
        let problem = subject.problem(sizes)?;
        let bind = |operands: &Operands| subject.bind(device, sizes, operands);
        let findings = diagnose(&mut Prober::new(device, &problem, &bind)?)?;
        self.diagnoses.push((sizes.clone(), findings.clone()));
        Ok(findings)
    }
}
