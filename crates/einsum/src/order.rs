//! The steps that compute a network, with their exact costs.

use crate::slices::{self, Cut};
use crate::{Label, Network};

/// An input of a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    /// The operand with this index.
    Operand(usize),
    /// The result of the earlier step with this index.
    Step(usize),
}

/// Multiplies its inputs and sums every label that its result does not keep, also one that only one input has.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct OrderStep {
    /// One or two inputs. Each operand and each intermediate is the input of exactly one step.
    pub inputs: Vec<Source>,
    /// The labels of the result, none twice. The last step has the network's output. The others have no label of
    /// size 1 in a slice, and the executor is free to lay theirs out in another order.
    pub labels: Vec<Label>,
    /// The number of elements of the result, in one slice.
    pub elements: u128,
    /// The product of the sizes of all labels in the step, in one slice. An axis of size 1 does not count as having
    /// its label.
    pub cost: u128,
}

/// A way to compute a network. Every count saturates at `u128::MAX`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Order {
    /// At least one step, in the order of execution. The last gives the result.
    pub steps: Vec<OrderStep>,
    /// The sliced labels. They are the digits of a slice's number, from the lowest on, and those of the output
    /// come last.
    pub cuts: Vec<Cut>,
    /// The sum of the costs of all steps, times the number of slices. A unary step counts like a pairwise one, and
    /// with several operands it is chosen only where it lowers this sum.
    pub cost: u128,
    /// The most elements of intermediates that are live at once. An intermediate lives from the start of the step that
    /// writes it to the end of the step that reads it. The operands and the result do not count.
    pub peak_elements: u128,
}

impl Order {
    /// Counts the steps that read `inputs`, in integer arithmetic.
    pub(crate) fn new(network: &Network, inputs: Vec<Vec<Source>>, cuts: Vec<Cut>) -> Self {
        let (degrees, sizes) = (network.degrees(), network.sliced_sizes(&cuts));
        let product = |labels: &[Label]| {
            let sizes = labels.iter().map(|&label| sizes[label as usize] as u128);
            sizes.fold(1, u128::saturating_mul)
        };
        let (count, mut steps) = (inputs.len(), Vec::<OrderStep>::new());
        // For each label of each step's result, the operands below that hold it.
        let mut holders = Vec::<Vec<u32>>::new();
        let mut met = vec![0; degrees.len()];
        let (mut live, mut peak_elements) = (0_u128, 0);
        for inputs in inputs {
            let (mut labels, mut freed) = (Vec::new(), 0_u128);
            let mut meet = |(label, holders): (Label, u32)| {
                if met[label as usize] == 0 {
                    labels.push(label);
                }
                met[label as usize] += holders;
            };
            for &input in &inputs {
                match input {
                    Source::Operand(operand) => (network.varying(operand))
                        .filter(|&label| sizes[label as usize] != 1)
                        .for_each(|label| meet((label, 1))),
                    Source::Step(step) => {
                        let held = steps[step].labels.iter().copied();
                        held.zip(std::mem::take(&mut holders[step]))
                            .for_each(&mut meet);
                        freed = freed.saturating_add(steps[step].elements);
                    }
                }
            }
            let cost = product(&labels);
            let mut kept = Vec::new();
            labels.retain(|&label| {
                let met = std::mem::take(&mut met[label as usize]);
                kept.extend((met < degrees[label as usize]).then_some(met));
                met < degrees[label as usize]
            });
            let is_last = steps.len() + 1 == count;
            if is_last {
                labels = network.output().to_vec();
            }
            let elements = product(&labels);
            live = live.saturating_add(if is_last { 0 } else { elements });
            peak_elements = peak_elements.max(live);
            live = live.saturating_sub(freed);
            holders.push(kept);
            steps.push(OrderStep {
                inputs,
                labels,
                elements,
                cost,
            });
        }
        let cost = (steps.iter()).fold(0_u128, |sum, step| sum.saturating_add(step.cost));
        let cuts = slices::sequence(network, &steps, cuts);
        Self {
            cost: cost.saturating_mul(slices::count(&cuts).into()),
            steps,
            cuts,
            peak_elements,
        }
    }

    /// The number of slices; 1 if no label is sliced.
    pub fn slices(&self) -> u64 {
        slices::count(&self.cuts)
    }

    /// The elements of the largest intermediate.
    pub fn largest(&self) -> u128 {
        let intermediates = self.steps.iter().rev().skip(1);
        intermediates.map(|step| step.elements).max().unwrap_or(0)
    }
}

impl Network {
    /// The label of each axis of a step's input. `order` must be an order of this network.
    pub fn source_labels<'a>(&'a self, order: &'a Order, source: Source) -> &'a [Label] {
        match source {
            Source::Operand(operand) => self.labels(operand),
            Source::Step(step) => &order.steps[step].labels,
        }
    }

    /// A step as a spec, such as `bc,cd->bd`. `order` must be an order of this network.
    pub fn step_spec(&self, order: &Order, step: usize) -> String {
        let step = &order.steps[step];
        let inputs: Vec<_> = step
            .inputs
            .iter()
            .map(|&source| self.source_labels(order, source))
            .collect();
        self.sub_spec(&inputs, &step.labels)
    }
}
