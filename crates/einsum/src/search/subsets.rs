//! Tables that price a step between any two disjoint sets of a few pieces in constant time.

use super::price::Input;
use super::tree::Tree;

/// A set of pieces is an index with a bit for each.
pub(super) struct Subsets {
    /// The product of the edges that some piece of the set has.
    touched: Vec<f64>,
    /// One over the product of the edges that are summed within the set.
    unsummed: Vec<f64>,
    /// The result of the set, as the input of a later step.
    pub inputs: Vec<Input>,
}

impl Subsets {
    /// The pieces are nodes of `tree`, none below another. Gives `None` where the products overflow.
    pub fn new(tree: &Tree, pieces: &[usize]) -> Option<Self> {
        let nodes = || pieces.iter().map(|&piece| &tree.nodes[piece]);
        let count = 1 << pieces.len();
        let (mut within, mut summed) = (vec![1.0; count], vec![1.0; count]);
        let legs = nodes()
            .zip(0..)
            .flat_map(|(node, piece)| node.legs.iter().map(move |leg| (*leg, piece)));
        let mut legs = Vec::from_iter(legs);
        legs.sort_by_key(|(leg, _)| leg.label);
        for holders in legs.chunk_by(|a, b| a.0.label == b.0.label) {
            let label = holders[0].0.label as usize;
            let set = holders.iter().fold(0, |set, (_, piece)| set | 1 << piece);
            within[set] *= tree.sizes[label];
            if holders.iter().map(|it| it.0.holders).sum::<u32>() == tree.graph.degrees[label] {
                summed[set] *= tree.sizes[label];
            }
        }
        multiply_over_subsets(&mut within);
        multiply_over_subsets(&mut summed);
        let all = within[count - 1];
        if all > 1e300 {
            return None;
        }
        // The edges that do not touch a set lie within its complement, whose index is the mirror image.
        let touched: Vec<_> = within.iter().rev().map(|outside| all / outside).collect();
        let mut inputs: Vec<_> = (touched.iter().zip(&summed))
            .map(|(touched, summed)| Input {
                size: (touched / summed).round(),
                private: 1.0,
                may_presum: false,
            })
            .collect();
        for (piece, node) in nodes().enumerate() {
            inputs[1 << piece] = node.input;
        }
        Some(Self {
            touched,
            unsummed: summed.into_iter().map(f64::recip).collect(),
            inputs,
        })
    }

    /// The set of all pieces.
    pub fn full(&self) -> usize {
        self.inputs.len() - 1
    }

    /// The product of the edges in the step between the results of two sets.
    pub fn span(&self, left: usize, right: usize) -> f64 {
        self.touched[left | right] * self.unsummed[left] * self.unsummed[right]
    }
}

/// Replaces each entry by the product of the entries of all its subsets.
fn multiply_over_subsets(table: &mut [f64]) {
    for piece in 0..table.len().ilog2() {
        for block in table.chunks_exact_mut(2 << piece) {
            let (without, with) = block.split_at_mut(1 << piece);
            with.iter_mut()
                .zip(without)
                .for_each(|(with, without)| *with *= *without);
        }
    }
}

/// Each way to cut a set in two, once. The highest piece is on the right.
pub(super) fn splits(set: usize) -> impl Iterator<Item = [usize; 2]> {
    let rest = set ^ (1 << set.ilog2());
    let mut next = rest;
    std::iter::from_fn(move || {
        let left = next;
        next = left.checked_sub(1)? & rest;
        Some([left, set ^ left])
    })
}
