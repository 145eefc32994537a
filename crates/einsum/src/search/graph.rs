//! A network reduced to what decides the cost of an order.

use crate::Network;

/// Sizes and costs stop here, so that their sums stay finite and comparable.
const CEILING: f64 = 1e200;

/// All labels that join the same operands in the same way, as one.
#[derive(Clone, Copy)]
pub(super) struct Edge {
    /// A bit for every operand that varies along the edge.
    pub holders: u64,
    pub in_output: bool,
    pub size: f64,
}

impl Edge {
    /// Whether the edge is summed once the operands in `covered` are contracted.
    pub fn closes_in(&self, covered: u64) -> bool {
        !self.in_output && self.holders & !covered == 0
    }
}

/// Labels of size 1 cost nothing and are left out. So are those of size 0, with which no step needs to run.
pub(super) struct Graph {
    pub edges: Vec<Edge>,
    /// For each operand, the product of the summed labels that it alone has. These are not among the edges.
    pub private: Vec<f64>,
}

impl Graph {
    pub fn new(network: &Network) -> Self {
        let mut edges: Vec<_> = (network.holders().into_iter().zip(0..))
            .map(|(holders, label)| Edge {
                holders,
                in_output: false,
                size: network.size(label) as f64,
            })
            .collect();
        for &label in network.output() {
            edges[label as usize].in_output = true;
        }
        edges.retain(|edge| edge.size > 1.0);
        edges.sort_by_key(|edge| (edge.holders, edge.in_output));
        edges.dedup_by(|edge, kept| {
            let parallel = (edge.holders, edge.in_output) == (kept.holders, kept.in_output);
            if parallel {
                kept.size = bounded(kept.size * edge.size);
            }
            parallel
        });
        let mut private = vec![1.0; network.operand_count()];
        for edge in edges.extract_if(.., |edge| !edge.in_output && edge.holders.is_power_of_two()) {
            private[edge.holders.trailing_zeros() as usize] = edge.size;
        }
        Self { edges, private }
    }

    pub fn operand_count(&self) -> usize {
        self.private.len()
    }
}

pub(super) fn bounded(value: f64) -> f64 {
    value.min(CEILING)
}

/// The positions of the set bits.
pub(super) fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (word != 0).then(|| word.trailing_zeros() as usize)?;
        word &= word - 1;
        Some(bit)
    })
}
