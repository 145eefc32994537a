//! The steps that compute a network, with their exact costs.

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
    /// size 1, and the executor is free to lay theirs out in another order.
    pub labels: Vec<Label>,
    /// The number of elements of the result.
    pub elements: u128,
    /// The product of the sizes of all labels in the step. An axis of size 1 does not count as having its label.
    pub cost: u128,
}

/// A way to compute a network. Every count saturates at `u128::MAX`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Order {
    /// At least one step, in the order of execution. The last gives the result.
    pub steps: Vec<OrderStep>,
    /// The sum of the costs of all steps. A unary step counts like a pairwise one, and with several operands it is
    /// chosen only where it lowers this sum.
    pub cost: u128,
    /// The most elements of intermediates that are live at once. An intermediate lives from the start of the step that
    /// writes it to the end of the step that reads it. The operands and the result do not count.
    pub peak_elements: u128,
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

/// Turns a search's choices into steps, in integer arithmetic.
pub(crate) struct Builder<'a> {
    network: &'a Network,
    order: Order,
    /// For each label, a bit for every operand that varies along it.
    holders: Vec<u64>,
    in_output: Vec<bool>,
    /// For each step, a bit for every operand that went into it.
    covered: Vec<u64>,
    live: u128,
}

impl<'a> Builder<'a> {
    pub fn new(network: &'a Network) -> Self {
        let holders = network.holders();
        let mut in_output = vec![false; network.label_count()];
        network
            .output()
            .iter()
            .for_each(|&label| in_output[label as usize] = true);
        let order = Order {
            steps: Vec::new(),
            cost: 0,
            peak_elements: 0,
        };
        Self {
            network,
            order,
            holders,
            in_output,
            covered: Vec::new(),
            live: 0,
        }
    }

    /// Appends a step and gives its result.
    pub fn step(&mut self, inputs: &[Source]) -> Source {
        let mut labels = Vec::new();
        let mut covered = 0;
        let mut freed = 0u128;
        for &input in inputs {
            match input {
                Source::Operand(operand) => {
                    labels.extend(self.network.varying(operand));
                    covered |= 1 << operand;
                }
                Source::Step(step) => {
                    labels.extend(&self.order.steps[step].labels);
                    covered |= self.covered[step];
                    freed = freed.saturating_add(self.order.steps[step].elements);
                }
            }
        }
        let mut seen = vec![false; self.network.label_count()];
        labels.retain(|&label| !std::mem::replace(&mut seen[label as usize], true));
        let cost = self.network.elements(&labels);
        let last = covered.count_ones() as usize == self.network.operand_count();
        if last {
            labels = self.network.output().to_vec();
        } else {
            labels.retain(|&label| {
                self.in_output[label as usize] || self.holders[label as usize] & !covered != 0
            });
        }
        let elements = self.network.elements(&labels);
        self.live = self.live.saturating_add(if last { 0 } else { elements });
        self.order.peak_elements = self.order.peak_elements.max(self.live);
        self.live = self.live.saturating_sub(freed);
        self.order.cost = self.order.cost.saturating_add(cost);
        self.order.steps.push(OrderStep {
            inputs: inputs.to_vec(),
            labels,
            elements,
            cost,
        });
        self.covered.push(covered);
        Source::Step(self.covered.len() - 1)
    }

    pub fn finish(self) -> Order {
        self.order
    }
}
