//! Runs a kernel on designed contents, and gives back all that it did to memory.
//!
//! A complex kernel gets real numbers too unless a probe asks for others, and is then a real kernel.

use std::iter::repeat_n;

use crosskern_core::{DType, Executor, c64};
use crosskern_harness::rig::{Contents, Elements, Rig};
use crosskern_harness::{Call, Operand, Operands, Problem};
use crosskern_ops::Array;

use super::guard::guard_of;
use super::region::{index_of, region_of_parts};
use super::verdict::Finding;
use crate::CheckError;

/// Binds the kernel to operands.
pub(super) type Bind<'a> = &'a dyn Fn(&Operands) -> Result<Call<'a>, CheckError>;

/// The contents of one run, each array in the order of its memory.
#[derive(Clone, Copy)]
pub(super) struct Trial<'a> {
    pub inputs: &'a [Vec<f64>],
    /// What each of the first inputs is multiplied by. A real problem ignores imaginary parts.
    pub turns: &'a [c64],
    /// What each element of the output holds beforehand.
    pub old: c64,
    /// What `beta` multiplies, where that is an array of its own.
    pub addend: c64,
    /// The input with NaN around it. The others have zeros, which add nothing to a sum.
    pub poisoned: Option<usize>,
    /// Multiplies the problem's `alpha`.
    pub boost: f64,
}

impl<'a> Trial<'a> {
    /// A run in which neither the old output nor memory outside the inputs can show.
    pub fn clean(inputs: &'a [Vec<f64>]) -> Self {
        Self {
            inputs,
            turns: &[],
            old: c64::ZERO,
            addend: c64::ZERO,
            poisoned: None,
            boost: 1.0,
        }
    }

    /// A run over an output that holds `old`.
    pub fn over(old: impl Into<c64>, inputs: &'a [Vec<f64>]) -> Self {
        let (old, clean) = (old.into(), Self::clean(inputs));
        Self { old, ..clean }
    }
}

/// A kernel on a rig for one problem, whose operands are dense.
pub(super) struct Prober<'a> {
    bind: Bind<'a>,
    rig: Rig<'a>,
    operands: Operands,
    pub problem: &'a Problem,
    /// The writes outside the output that the runs so far have shown.
    pub trespasses: Vec<Finding>,
}

impl<'a> Prober<'a> {
    pub fn new(
        device: &'a dyn Executor,
        problem: &'a Problem,
        bind: Bind<'a>,
    ) -> Result<Self, CheckError> {
        // SAFETY: the operands go nowhere but to a run, which loads the rig first.
        let (rig, operands) = unsafe { Rig::of_problem(device, problem, guard_of(problem)) }?;
        Ok(Self {
            bind,
            rig,
            operands,
            problem,
            trespasses: Vec::new(),
        })
    }

    /// The name of the output.
    pub fn output(&self) -> String {
        self.problem.name(self.problem.output_place())
    }

    /// The names of the inputs, then that of the output.
    pub fn names(&self) -> Vec<String> {
        let inputs = (0..self.problem.inputs().len()).map(|input| self.problem.name(input));
        inputs.chain([self.output()]).collect()
    }

    /// Whether the description conjugates each input.
    pub fn conjugated(&self) -> Vec<bool> {
        Vec::from_iter(self.operands.inputs.iter().map(Array::is_conjugated))
    }

    /// Describes the positions of the output at which `set` is true.
    pub fn region(&self, set: &[bool]) -> String {
        self.region_of_parts(&[set])
    }

    /// The same with a set for the real parts, and perhaps another for the imaginary ones.
    pub fn region_of_parts(&self, sets: &[impl AsRef<[bool]>]) -> String {
        let layout = &self.problem.output().layout;
        let parts = |at: usize| sets.iter().map(move |set| set.as_ref()[at]);
        let in_order = Vec::from_iter(layout.positions().flat_map(parts));
        region_of_parts(&self.output(), layout.shape(), sets.len(), &in_order)
    }

    /// The name and the index of the output's element at `position`.
    pub fn element(&self, position: usize) -> String {
        let layout = &self.problem.output().layout;
        let number = layout.positions().position(|it| it == position);
        let index = index_of(layout.shape(), number.unwrap_or(0));
        format!("{}{index:?}", self.output())
    }

    /// Inputs that hold `value(input, position)`.
    pub fn fill(&self, value: impl Fn(usize, usize) -> f64) -> Vec<Vec<f64>> {
        let inputs = self.problem.inputs().iter().enumerate();
        let fill = |(input, operand): (usize, &Operand)| {
            (0..operand.layout.len())
                .map(|at| value(input, at))
                .collect()
        };
        inputs.map(fill).collect()
    }

    /// Runs the kernel once, and returns the output's real parts in the order of its memory.
    pub fn run(&mut self, trial: Trial<'_>) -> Result<Vec<f64>, CheckError> {
        Ok(self.run_complex(trial)?.iter().map(|it| it.re).collect())
    }

    /// The same with both parts. The imaginary ones of a real problem are 0.
    pub fn run_complex(&mut self, trial: Trial<'_>) -> Result<Vec<c64>, CheckError> {
        let (dtype, result_type) = (self.problem.dtype(), self.problem.result_type());
        let (output, len) = (
            self.problem.output_place(),
            self.problem.output().layout.len(),
        );
        let inside = |place: usize| match trial.inputs.get(place) {
            Some(values) => {
                let turn = trial.turns.get(place).unwrap_or(&c64::ONE);
                contents(dtype, values.iter().map(|value| turn * value))
            }
            None if place < output => contents(result_type, repeat_n(trial.addend, len)),
            None => contents(result_type, repeat_n(trial.old, len)),
        };
        let around = |place: usize| match trial.poisoned {
            _ if place == output => Contents::marks(result_type.real()),
            Some(poisoned) if poisoned == place => Contents::number(dtype.real(), f64::NAN),
            _ => Contents::byte(0),
        };
        (self.rig).load(&Vec::from_iter((0..=output).map(inside)), around)?;
        self.operands.alpha = self.problem.factors()[0] * trial.boost;
        let mut call = (self.bind)(&self.operands)?;
        for trespass in self.rig.observe(&[output], |_| (call.enqueue)())? {
            let finding = Finding::of(&trespass);
            if self.trespasses.iter().all(|it| it.cause != finding.cause) {
                self.trespasses.push(finding);
            }
        }
        let parts = Elements::new(result_type.real(), self.rig.result(output)).to_vec();
        let joined = |parts: &[f64]| c64::new(parts[0], parts.get(1).copied().unwrap_or(0.0));
        Ok(parts.chunks(result_type.parts()).map(joined).collect())
    }
}

/// An array of `values`, or of their real parts if `dtype` is real.
fn contents(dtype: DType, values: impl Iterator<Item = c64>) -> Contents {
    let (mut parts, count) = (Vec::new(), dtype.parts());
    values.for_each(|it| parts.extend_from_slice(&[it.re, it.im][..count]));
    Contents::values(dtype.real(), &parts)
}
