//! A plan as data and as text.

use std::fmt;
use std::sync::Arc;

use crosskern_ops::{NetworkPlan, Schedule, Stage, rough_time};

use crate::listing;

/// One step of an [`EinsumPlan`](crate::EinsumPlan): an einsum of one or two tensors. Only a plan
/// with an empty axis has a step of more, which writes zeros.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct EinsumStep {
    /// What it reads: of `n` operands, each has its position, and step `i` makes number `n + i`.
    pub inputs: Vec<usize>,
    /// Its subscripts, for people to read. The axes of intermediates are in their order in memory.
    pub spec: String,
    /// The shape of its result, in one slice.
    pub shape: Vec<usize>,
    /// How often it runs. A step whose result is kept while some slices go by runs less often than there are slices.
    pub runs: u64,
    /// The product of the sizes of all its labels in a slice, times its runs.
    pub cost: u128,
    /// For each term, a multiplication if there are two inputs and an addition if there is a sum.
    pub flops: u128,
    /// The kernel and its configuration, for people to read.
    pub kernel: String,
    /// The number of kernel launches in one run.
    pub launches: usize,
}

pub(super) struct Explanation {
    pub title: String,
    shapes: Vec<Vec<usize>>,
    pub steps: Vec<EinsumStep>,
    pub network: Arc<NetworkPlan>,
    /// The slices and the sliced labels, if there are any.
    slices: Option<String>,
    pub seconds: f64,
}

impl Explanation {
    pub fn new(
        title: String,
        schedule: &Schedule,
        network: Arc<NetworkPlan>,
        seconds: f64,
    ) -> Self {
        let (labels, order) = (schedule.network(), schedule.order());
        let cuts = Vec::from_iter(
            order
                .cuts
                .iter()
                .map(|cut| format!("{} in {}", labels.name(cut.label), cut.parts)),
        );
        let step = |stage: &Stage| EinsumStep {
            inputs: stage.inputs.clone(),
            spec: stage.spec.clone(),
            shape: stage.shape.clone(),
            runs: stage.runs,
            cost: stage.cost,
            flops: stage.flops,
            kernel: stage.configuration.clone(),
            launches: stage.launches.len(),
        };
        Self {
            title,
            shapes: (0..labels.operand_count())
                .map(|at| labels.shape(at).to_vec())
                .collect(),
            steps: network.stages.iter().map(step).collect(),
            network,
            slices: (!cuts.is_empty()).then(|| format!("{} ({})", order.slices(), cuts.join(", "))),
            seconds,
        }
    }

    pub fn total(&self, of: impl Fn(&EinsumStep) -> u128) -> u128 {
        self.steps.iter().map(of).fold(0, u128::saturating_add)
    }

    pub fn kernel_source(&self) -> String {
        let launches = self
            .network
            .stages
            .iter()
            .zip(self.shapes.len()..)
            .flat_map(|(stage, result)| {
                let steps = self.network.plan.steps[stage.launches.clone()].iter();
                steps.map(move |step| (format!("#{result}"), &*step.source))
            });
        listing::of_kernels(launches)
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operands = self.shapes.iter().enumerate();
        let operands: Vec<_> = operands
            .map(|(at, shape)| format!("#{at} {shape:?}"))
            .collect();
        writeln!(f, "{}\noperands: {}\n", self.title, operands.join(", "))?;

        let header = [
            "result", "from", "spec", "shape", "cost", "launches", "kernel",
        ];
        let mut rows = vec![header.map(String::from)];
        for (step, result) in self.steps.iter().zip(self.shapes.len()..) {
            let inputs: Vec<_> = step.inputs.iter().map(|at| format!("#{at}")).collect();
            rows.push([
                format!("#{result}"),
                inputs.join(" "),
                step.spec.clone(),
                format!("{:?}", step.shape),
                step.cost.to_string(),
                step.launches.to_string(),
                step.kernel.clone(),
            ]);
        }
        let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
        let widths: Vec<_> = (0..header.len()).filter_map(width).collect();
        for [cells @ .., kernel] in &rows {
            for (cell, &width) in cells.iter().zip(&widths) {
                write!(f, "{cell:width$}  ")?;
            }
            writeln!(f, "{kernel}")?;
        }

        let (cost, flops) = (self.total(|step| step.cost), self.total(|step| step.flops));
        let peak = self.network.plan.workspace_bytes();
        let between = self.network.intermediate_bytes;
        writeln!(f, "\ncost: {cost} ({flops} floating-point operations)")?;
        if let Some(slices) = &self.slices {
            writeln!(
                f,
                "slices: {slices}; shapes are those of one slice, and costs those of all"
            )?;
        }
        writeln!(f, "predicted time: {}", rough_time(self.seconds))?;
        write!(
            f,
            "peak memory beyond operands and output: {peak} bytes ({between} of intermediates, {} \
             of workspace)",
            peak - between
        )
    }
}
