//! An einsum as a workload: its text, its network and what its order costs.

use crosskern_core::Result;
use crosskern_einsum::{Label, Network, Spec, is_label};

use crate::{Mode, Problem};

/// A spec with a size for each label, on dense row-major operands.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Einsum {
    /// `SPEC/SIZES`, as written but with plain spaces, so that a name is one cell of one line.
    pub(super) text: String,
    network: Network,
    /// The multiplications and additions of all steps.
    pub(super) flops: u128,
    /// The multiplications among them.
    pub(super) products: u128,
    /// The lengths of the steps' sums, added up.
    additions: u128,
}

impl Einsum {
    pub(super) fn new(spec: &str, sizes: &str) -> crosskern_einsum::Result<Self> {
        let network = Spec::parse(spec)?.bind_sizes(sizes)?;
        let [mut flops, mut products, mut additions] = [0_u128; 3];
        for step in network.order().steps {
            let terms = step.cost / step.elements.max(1);
            let per_term = step.inputs.len() as u128 - u128::from(terms <= 1);
            flops = flops.saturating_add(step.cost.saturating_mul(per_term));
            products =
                products.saturating_add(step.cost.saturating_mul(step.inputs.len() as u128 - 1));
            additions = additions.saturating_add(terms);
        }
        let is_blank = |it: char| it.is_whitespace() && !is_label(it);
        Ok(Self {
            text: format!("{spec}/{sizes}").replace(is_blank, " "),
            network,
            flops,
            products,
            additions,
        })
    }

    /// The shapes of the inputs and the output.
    pub(super) fn shapes(&self) -> Vec<Vec<usize>> {
        let network = &self.network;
        let inputs = (0..network.operand_count()).map(|at| network.shape(at).to_vec());
        inputs.chain([network.output_shape()]).collect()
    }

    pub(super) fn problem(&self, mode: Mode) -> Result<Problem> {
        let network = &self.network;
        let inputs: Vec<_> = (0..network.operand_count())
            .map(|at| network.labels(at))
            .collect();
        let mut problem = Problem::dense(mode, &self.sizes(), &inputs, network.output())?;
        problem.additions = self.additions as f64;
        Ok(problem)
    }

    /// The size of each label.
    pub(super) fn sizes(&self) -> Vec<usize> {
        let labels = 0..self.network.label_count() as Label;
        labels.map(|label| self.network.size(label)).collect()
    }

    /// The same spec with another size for each label.
    pub(super) fn resized(&self, sizes: &[usize]) -> Self {
        let entry = |(label, size)| format!("{}={size}", self.network.name(label));
        let sizes: Vec<_> = (0..).zip(sizes).map(entry).collect();
        let spec = self.text.split('/').next().unwrap_or_default();
        Self::new(spec, &sizes.join(",")).expect("the spec is valid, and each label has a size")
    }
}
