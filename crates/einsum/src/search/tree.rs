//! A contraction tree that can be rearranged in place.

use super::graph::{Graph, bits, bounded};
use super::price::{Input, Memory, Price, pair};
use crate::order::Builder;
use crate::{Network, Order, Source};

/// Pairwise steps over some pieces. An index names a piece or, counting on past them, the result of an earlier step.
pub(super) type Merges = Vec<[usize; 2]>;

/// An operand or a pairwise step.
#[derive(Clone)]
pub(super) struct Node {
    pub children: Option<[usize; 2]>,
    /// A bit for every operand below the node.
    pub covered: u64,
    /// A bit for every edge that the node keeps.
    pub legs: Vec<u64>,
    /// The node as the input of its parent.
    pub input: Input,
    /// This step with the unary steps before it.
    pub price: Price,
    presummed: [bool; 2],
}

impl Node {
    pub fn has(&self, edge: usize) -> bool {
        self.legs[edge / 64] >> (edge % 64) & 1 != 0
    }
}

/// The operands are the first nodes, and the root is the last.
#[derive(Clone)]
pub(super) struct Tree<'a> {
    pub graph: &'a Graph,
    pub nodes: Vec<Node>,
    /// Inner-loop iterations spent on this tree, each of about a nanosecond.
    pub work: u64,
}

impl<'a> Tree<'a> {
    /// Contracts the operands from left to right.
    pub fn new(graph: &'a Graph) -> Self {
        let count = graph.operand_count();
        let nodes = (0..2 * count - 1).map(|index| Node {
            children: None,
            covered: if index < count { 1 << index } else { 0 },
            legs: vec![0; graph.edges.len().div_ceil(64)],
            input: Input {
                size: 1.0,
                private: graph.private.get(index).copied().unwrap_or(1.0),
                may_presum: true,
            },
            price: Price::default(),
            presummed: [false; 2],
        });
        let mut tree = Self {
            graph,
            nodes: nodes.collect(),
            work: 0,
        };
        for (index, edge) in graph.edges.iter().enumerate() {
            for operand in bits(edge.holders) {
                let node = &mut tree.nodes[operand];
                node.legs[index / 64] |= 1 << (index % 64);
                node.input.size = bounded(node.input.size * edge.size);
            }
        }
        let mut left = 0;
        for operand in 1..count {
            tree.link(count + operand - 1, [left, operand]);
            left = count + operand - 1;
        }
        tree
    }

    pub fn root(&self) -> usize {
        self.nodes.len() - 1
    }

    /// The nodes that are pairwise steps.
    pub fn steps(&self) -> std::ops::Range<usize> {
        self.graph.operand_count()..self.nodes.len()
    }

    /// Makes `index` the step that contracts `children`. Its ancestors stay valid while it covers the same operands.
    pub fn link(&mut self, index: usize, children: [usize; 2]) {
        let mut legs = std::mem::take(&mut self.nodes[index].legs);
        let [left, right] = children.map(|child| &self.nodes[child]);
        let covered = left.covered | right.covered;
        let (mut size, mut summed) = (1.0, 1.0);
        self.work += 20;
        for (word, kept) in legs.iter_mut().enumerate() {
            let edges = &self.graph.edges[word * 64..];
            *kept = left.legs[word] | right.legs[word];
            for bit in bits(left.legs[word] & right.legs[word]) {
                self.work += 2;
                if edges[bit].closes_in(covered) {
                    *kept ^= 1 << bit;
                    summed *= edges[bit].size;
                }
            }
            self.work += 4;
            for bit in bits(*kept) {
                self.work += 1;
                size *= edges[bit].size;
            }
        }
        let input = Input {
            size: bounded(size),
            private: 1.0,
            may_presum: false,
        };
        let (price, presummed) = pair(
            bounded(size * summed),
            input.size,
            [left.input, right.input],
        );
        self.nodes[index] = Node {
            children: Some(children),
            covered,
            legs,
            input,
            price,
            presummed,
        };
    }

    /// Stores `merges` of `pieces` in the nodes `slots`, the last of which is the subtree's root.
    pub fn rebuild(&mut self, pieces: &[usize], slots: &[usize], merges: &Merges) {
        let node = |index: usize| {
            index
                .checked_sub(pieces.len())
                .map_or_else(|| pieces[index], |step| slots[step])
        };
        for (&slot, merge) in slots.iter().zip(merges) {
            self.link(slot, merge.map(node));
        }
    }

    /// Replaces all steps by `merges` of the operands.
    pub fn rebuild_all(&mut self, merges: &Merges) {
        for (slot, &merge) in self.steps().zip(merges) {
            self.link(slot, merge);
        }
    }

    pub fn price(&self) -> Price {
        self.nodes
            .iter()
            .fold(Price::default(), |sum, node| sum + node.price)
    }

    pub fn peak(&self) -> f64 {
        self.memory(self.root(), false).peak
    }

    fn memory(&self, index: usize, presummed: bool) -> Memory {
        let node = &self.nodes[index];
        match node.children {
            Some(children) => {
                let [left, right] =
                    [0, 1].map(|side| self.memory(children[side], node.presummed[side]));
                left.join(
                    right,
                    if index == self.root() {
                        0.0
                    } else {
                        node.input.size
                    },
                )
            }
            None if presummed => Memory::of_result(node.input.size),
            None => Memory::default(),
        }
    }

    /// The steps, each subtree in one run, and of two subtrees first the one that keeps the peak lower.
    pub fn order(&self, network: &Network) -> Order {
        let mut builder = Builder::new(network);
        self.emit(self.root(), self.steps().is_empty(), &mut builder);
        builder.finish()
    }

    fn emit(&self, index: usize, presummed: bool, builder: &mut Builder) -> Source {
        let node = &self.nodes[index];
        let Some(children) = node.children else {
            let operand = Source::Operand(index);
            return if presummed {
                builder.step(&[operand])
            } else {
                operand
            };
        };
        let [left, right] = [0, 1].map(|side| self.memory(children[side], node.presummed[side]));
        let sequence = if left.goes_before(right) {
            [0, 1]
        } else {
            [1, 0]
        };
        let mut inputs = sequence.map(|side| {
            let first_operand = self.nodes[children[side]].covered.trailing_zeros();
            (
                first_operand,
                self.emit(children[side], node.presummed[side], builder),
            )
        });
        // The inputs keep the sequence in which the spec names them.
        inputs.sort_unstable();
        builder.step(&inputs.map(|(_, source)| source))
    }
}
