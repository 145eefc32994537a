//! Every best trade of cost against peak memory for a few operands, by dynamic programming over their subsets.

use super::graph::{Graph, bounded};
use super::price::{Goal, Memory, Price};
use super::subsets::{Subsets, splits};
use super::tree::{Merges, Tree};

/// The search gives up after this many comparisons of two ways.
const COMPARISONS: usize = 60_000_000;

/// One way to compute a set of operands.
#[derive(Clone, Copy)]
struct Way {
    price: Price,
    memory: Memory,
    /// The product of the private labels that are still to be summed.
    private: f64,
    /// The set and the way of each input. A single operand has the ways 0, as it is, and 1, summed first.
    inputs: [(usize, usize); 2],
}

impl Way {
    fn dominates(&self, other: &Self) -> bool {
        self.memory.peak <= other.memory.peak && !other.price.beats(self.price)
    }
}

/// The trees that no other matches in both price and peak, or `None` where there are too many ways to compare.
pub(super) fn trees<'a>(graph: &'a Graph, goal: Goal) -> Option<Vec<Tree<'a>>> {
    let start = Tree::in_sequence(graph, goal);
    let operands: Vec<_> = (0..graph.operand_count()).collect();
    let subsets = Subsets::new(&start, &operands)?;
    let full = subsets.full();
    let mut ways = vec![Vec::<Way>::new(); full + 1];
    let mut allowance = COMPARISONS;
    for set in 1..=full {
        let input = subsets.inputs[set];
        let mut front = Vec::new();
        if set.is_power_of_two() {
            let way = |price, memory, private| Way {
                price,
                memory,
                private,
                inputs: [(0, 0); 2],
            };
            front.push(way(Price::default(), Memory::default(), input.private));
            if input.private > 1.0 {
                front.push(way(input.presum(goal), Memory::of_result(input.size), 1.0));
            }
        }
        for [left, right] in splits(set) {
            let span = subsets.span(left, right);
            for (i, a) in ways[left].iter().enumerate() {
                for (j, b) in ways[right].iter().enumerate() {
                    allowance = allowance.checked_sub(front.len() + 1)?;
                    let read = subsets.inputs[left].size * a.private
                        + subsets.inputs[right].size * b.private;
                    let step = Price {
                        cost: goal
                            .of_step(bounded(span * a.private * b.private), read + input.size),
                        written: input.size,
                    };
                    let way = Way {
                        price: a.price + b.price + step,
                        memory: a
                            .memory
                            .join(b.memory, if set == full { 0.0 } else { input.size }),
                        private: 1.0,
                        inputs: [(left, i), (right, j)],
                    };
                    if !front.iter().any(|other| other.dominates(&way)) {
                        front.retain(|other| !way.dominates(other));
                        front.push(way);
                    }
                }
            }
        }
        ways[set] = front;
    }
    let trees = (0..ways[full].len()).map(|way| {
        let (mut tree, mut merges) = (start.clone(), Merges::new());
        unfold(&ways, (full, way), &mut tree, &mut merges);
        tree.rebuild_all(&merges);
        tree
    });
    Some(trees.collect())
}

fn unfold(
    ways: &[Vec<Way>],
    (set, way): (usize, usize),
    tree: &mut Tree,
    merges: &mut Merges,
) -> usize {
    if set.is_power_of_two() {
        let operand = set.ilog2() as usize;
        tree.nodes[operand].input.may_presum = way == 1;
        return operand;
    }
    let merge = ways[set][way]
        .inputs
        .map(|input| unfold(ways, input, tree, merges));
    merges.push(merge);
    tree.steps().start + merges.len() - 1
}
