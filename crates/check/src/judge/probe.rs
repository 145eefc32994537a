//! Runs a kernel on designed contents, and gives back all that it did to memory.

use crosskern_core::Executor;
use crosskern_harness::rig::{Contents, Elements, Rig};
use crosskern_harness::{Call, Operand, Operands, Problem};

use super::guard::guard_of;
use super::verdict::Finding;
use crate::CheckError;

/// Binds the kernel to operands.
pub(super) type Bind<'a> = &'a dyn Fn(&Operands) -> Result<Call<'a>, CheckError>;

/// The contents of one run, each array in the order of its memory.
#[derive(Clone, Copy)]
pub(super) struct Trial<'a> {
    pub inputs: &'a [Vec<f64>],
    /// What each element of the output holds beforehand.
    pub old: f64,
    /// What `beta` multiplies, where that is an array of its own.
    pub addend: f64,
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
            old: 0.0,
            addend: 0.0,
            poisoned: None,
            boost: 1.0,
        }
    }

    /// A run over an output that holds `old`.
    pub fn over(old: f64, inputs: &'a [Vec<f64>]) -> Self {
        let clean = Self::clean(inputs);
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

    /// Runs the kernel once, and returns the output in the order of its memory.
    pub fn run(&mut self, trial: Trial<'_>) -> Result<Vec<f64>, CheckError> {
        let (dtype, result_type) = (self.problem.dtype(), self.problem.result_type());
        let output = self.problem.output_place();
        let inside = |place: usize| match trial.inputs.get(place) {
            Some(values) => Contents::values(dtype, values),
            None if place < output => Contents::number(result_type, trial.addend),
            None => Contents::number(result_type, trial.old),
        };
        let around = |place: usize| match trial.poisoned {
            _ if place == output => Contents::marks(result_type),
            Some(poisoned) if poisoned == place => Contents::number(dtype, f64::NAN),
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
        Ok(Elements::new(result_type, self.rig.result(output)).to_vec())
    }
}
