//! What an implementation of a workload supplies in order to be verified and timed.

use std::sync::Arc;

use crosskern_core::{Executor, Job, Result, c64};
use crosskern_ops::{Array, Demands, Label, Notation, Planner, Schedule, Slicer};

use crate::{Formula, Problem, Reading, Workload};

/// The arrays of `output = alpha * (product of the inputs, summed) + beta * output`, or of a formula.
///
/// Each array lies inside a larger buffer, between guard zones: a vendor library finds its first
/// element `array.layout().offset()` elements after `Executor::native_buffer(array.buffer())`. A
/// workload's arrays are dense, row-major, and start a multiple of 4096 bytes into their buffers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Operands {
    /// The factor of the product. It is real unless the operands are complex, and so is `beta`.
    pub alpha: c64,
    /// `x` for saxpy; `a` and `b` for matmul.
    pub inputs: Vec<Array>,
    /// The factor of the output's old contents, which must stay unread when it is 0.
    pub beta: c64,
    /// `y` for saxpy; `c` for matmul.
    pub output: Array,
    /// What `beta` multiplies, if that is not the output. No workload has one.
    pub addend: Option<Array>,
    /// The labels of the axes of each input, then of the output.
    pub labels: Vec<Vec<Label>>,
    /// What a fused workload computes in place of the product.
    pub formula: Option<Formula>,
}

impl Operands {
    /// Arrays that stand for the operands of `problem`, with its factors and labels. Those that it reads
    /// as conjugates become such views.
    pub fn new(problem: &Problem, inputs: Vec<Array>, output: Array) -> Self {
        let labels = problem.operands.iter().map(|each| each.labels.clone());
        let read = |(array, reading): (Array, &Reading)| match reading {
            Reading::Conjugated => array.conjugated(),
            Reading::Plain | Reading::Real => array,
        };
        let [alpha, beta] = problem.factors();
        Self {
            alpha,
            output: read((output, &problem.readings[inputs.len()])),
            inputs: inputs
                .into_iter()
                .zip(&problem.readings)
                .map(read)
                .collect(),
            beta,
            addend: None,
            labels: labels.collect(),
            formula: problem.formula,
        }
    }

    /// The order that `planner` finds for their product under `demands`.
    pub fn schedule(&self, planner: &Planner, demands: &Demands<'_>) -> Result<Arc<Schedule>> {
        let (inputs, output) = self.labels.split_at(self.inputs.len());
        let notation = Notation::Labels {
            inputs: inputs.iter().map(Vec::as_slice).collect(),
            output: &output[0],
        };
        planner.schedule(
            &notation,
            self.output.dtype(),
            &Vec::from_iter(self.inputs.iter().map(Array::shape)),
            demands,
        )
    }

    /// The job that `planner` makes of these operands.
    pub fn job(&self, planner: &Planner) -> Result<Job> {
        if let Some(formula) = self.formula {
            let expression = formula.expression(&self.inputs, planner.settings().precision)?;
            return planner.evaluate(formula.name(), &expression, &self.output);
        }
        let labels = self.labels.iter().map(Vec::as_slice);
        let inputs: Vec<_> = self.inputs.iter().zip(labels).collect();
        let output = (&self.output, &self.labels[inputs.len()][..]);
        planner.einsum(self.alpha, &inputs, self.beta, output)
    }
}

/// An implementation bound to its operands. The same call is verified and then timed.
#[non_exhaustive]
pub struct Call<'a> {
    /// Puts one run on the device's queue. On the CPU it may do the work before it returns.
    pub enqueue: Box<dyn FnMut() -> Result<()> + 'a>,
    /// Puts back what a run changes. The sampler calls it before each run, outside the time. A
    /// verifier loads all operands itself, and does not.
    pub reset: Option<Box<dyn FnMut() -> Result<()> + 'a>>,
    /// The kernel configuration, or the library's version and mode, in a few words.
    pub configuration: String,
    /// The device memory that a run takes beyond its operands, where known.
    pub workspace_bytes: Option<u64>,
    /// Whether a run may be queued behind a gate: it launches few kernels and waits for none.
    pub can_gate: bool,
    /// Whether nobody vouches for `can_gate`, so that the sampler has to try a gate out first.
    pub may_wait: bool,
    /// Whether, on the CPU, a run has worker threads other than the device's. The variants then take
    /// long turns, and the threads of the others get time to fall asleep before each.
    pub own_threads: bool,
    /// Whether a long run is cut into launches that each stay within a watchdog's time.
    pub is_cut: bool,
}

impl<'a> Call<'a> {
    /// A call that may be gated, with threads of its own and an unknown workspace.
    pub fn new(configuration: impl Into<String>, enqueue: impl FnMut() -> Result<()> + 'a) -> Self {
        Self {
            enqueue: Box::new(enqueue),
            reset: None,
            configuration: configuration.into(),
            workspace_bytes: None,
            can_gate: true,
            may_wait: false,
            own_threads: true,
            is_cut: false,
        }
    }

    /// Compiles the kernels of `job`, and makes the call that runs it.
    pub fn of_job(device: &'a dyn Executor, job: Job) -> Result<Self> {
        /// A driver's queue may block, behind a closed gate, once it holds too many launches.
        const MOST_GATED_LAUNCHES: usize = 16;
        let plan = job.plan();
        device.prepare(plan)?;
        Ok(Self {
            configuration: plan.configuration.clone(),
            workspace_bytes: Some(plan.workspace_bytes()),
            can_gate: plan.steps.len() <= MOST_GATED_LAUNCHES,
            may_wait: false,
            own_threads: false,
            is_cut: true,
            reset: None,
            enqueue: Box::new(move || device.run(&job)),
        })
    }

    /// Calls `reset`, if there is one.
    pub(crate) fn rewind(&mut self) -> Result<()> {
        self.reset.as_mut().map_or(Ok(()), |reset| reset())
    }
}

/// One implementation of workloads: ours, a vendor library's, or a user's kernel.
pub trait Variant {
    /// Its name in run files, such as `tuned` or `peer:cublas`.
    fn name(&self) -> String;

    /// Prepares to run `workload` on `operands`, whose contents change between runs.
    ///
    /// [`Error::Unsupported`](crosskern_core::Error::Unsupported) makes the row a skipped one. The
    /// workload may be a smaller instance of the one asked for, run to predict the time.
    fn bind<'a>(
        &'a self,
        device: &'a dyn Executor,
        workload: &Workload,
        operands: &Operands,
    ) -> Result<Call<'a>>;
}

/// Our own kernels, as this planner chooses them.
#[derive(Clone, Copy)]
pub struct Tuned<'p>(pub &'p Planner);

impl Variant for Tuned<'_> {
    fn name(&self) -> String {
        crosskern_records::TUNED.into()
    }

    fn bind<'a>(
        &'a self,
        device: &'a dyn Executor,
        workload: &Workload,
        operands: &Operands,
    ) -> Result<Call<'a>> {
        let planner = self.0.with_precision(workload.mode().precision())?;
        let Some(schedule) = workload.schedule(device, planner)? else {
            return Call::of_job(device, operands.job(planner)?);
        };
        let Operands { inputs, output, .. } = operands.clone();
        let factors = [operands.alpha.into(), operands.beta.into()];
        if !schedule.is_sliced() {
            return Call::of_job(
                device,
                planner.network(
                    &schedule,
                    factors[0],
                    &Vec::from_iter(&inputs),
                    factors[1],
                    &output,
                )?,
            );
        }
        // This compiles the kernels.
        Slicer::plain(device, planner, &schedule, &inputs)?;
        let (plan, slices) = (
            Arc::clone(&planner.dense_plan(&schedule)?.plan),
            schedule.order().slices(),
        );
        let configuration = match slices {
            1 => plan.configuration.clone(),
            _ => format!("{slices} slices: {}", plan.configuration),
        };
        let enqueue = move || {
            let mut slicer = Slicer::plain(device, planner, &schedule, &inputs)?;
            slicer.run_into(factors, &output, &mut |_| Ok(()))
        };
        Ok(Call {
            workspace_bytes: Some(plan.workspace_bytes()),
            can_gate: false,
            own_threads: false,
            is_cut: true,
            ..Call::new(configuration, enqueue)
        })
    }
}
