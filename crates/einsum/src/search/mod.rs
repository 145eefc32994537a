//! The search for a contraction order.
//!
//! Small networks are solved exactly. Larger ones get rounds of a randomised greedy start, annealing, and exact
//! rearrangement of subtrees. Counted work bounds each search, never the clock, so a network always gets the same order.
//! The search compares in floating point; the figures of an [`Order`] are counted afresh in integers.

mod anneal;
mod exact;
mod frontier;
mod graph;
mod greedy;
mod price;
mod random;
mod subsets;
mod tree;

use crate::{Error, Network, Order, Result};
use graph::Graph;
use price::Price;
use random::Random;
use tree::Tree;

/// The exact search takes time in proportion to 3 to the power of the operands.
const EXACT_OPERANDS: usize = 14;
/// Under a cap, the exact search keeps several ways for each set of operands.
const EXACT_CAPPED_OPERANDS: usize = 12;
/// The pieces of a subtree that is rearranged exactly.
const SUBTREE_WIDTH: usize = 8;
/// The work of a heuristic search, for each operand, in the units of [`Tree::work`].
const WORK_PER_OPERAND: u64 = 2_000_000;
/// Each annealing gets this fraction of the search's work.
const ANNEALINGS: u64 = 12;

impl Network {
    /// The cheapest order found, and among equal costs the one that writes the fewest elements.
    ///
    /// Up to 14 operands the search is exact, outer products included. Beyond, it is a heuristic whose work grows
    /// with the number of operands. The same network always gives the same order.
    pub fn order(&self) -> Order {
        cheapest_tree(&Graph::new(self)).order(self)
    }

    /// The cheapest order found whose [`Order::peak_elements`] is at most `cap`, or else [`Error::MemoryCap`]
    /// with the least peak found, which as a cap succeeds.
    ///
    /// Only orders that finish one input of a step before they start on the other are tried, and no label is sliced.
    /// Among those the search is exact up to 12 operands, unless they offer too many trades of cost against memory.
    pub fn order_within(&self, cap: u128) -> Result<Order> {
        within(self, cap).map_err(|least| Error::MemoryCap { cap, least })
    }
}

/// The cheapest order found within `cap`, or else the least peak found. A cap of that peak succeeds, because the
/// search for it does not depend on the cap.
fn within(network: &Network, cap: u128) -> std::result::Result<Order, u128> {
    let graph = Graph::new(network);
    let cheapest = cheapest_tree(&graph);
    let order = cheapest.order(network);
    if order.peak_elements <= cap {
        return Ok(order);
    }
    let exact = (graph.operand_count() <= EXACT_CAPPED_OPERANDS).then(|| frontier::trees(&graph));
    let trees = exact
        .flatten()
        .unwrap_or_else(|| trees_for_cap(cheapest, cap as f64));
    let orders: Vec<_> = trees.iter().map(|tree| tree.order(network)).collect();
    let least = orders
        .iter()
        .map(|order| order.peak_elements)
        .fold(order.peak_elements, u128::min);
    orders
        .into_iter()
        .filter(|order| order.peak_elements <= cap)
        .min_by_key(|order| order.cost)
        .ok_or(least)
}

fn total_work(graph: &Graph) -> u64 {
    WORK_PER_OPERAND * graph.operand_count() as u64
}

fn cheapest_tree(graph: &Graph) -> Tree<'_> {
    let mut best = Tree::new(graph);
    let count = graph.operand_count();
    if count <= 2 {
        return best;
    }
    if count <= EXACT_OPERANDS {
        let nodes: Vec<_> = (0..best.nodes.len()).collect();
        if exact::rearrange(&mut best, &nodes[..count], &nodes[count..]) {
            return best;
        }
    }
    let mut random = Random::default();
    let work = total_work(graph);
    let mut spent = 0;
    while spent < work {
        // The first round only ever improves on the plain greedy order, so the result is never worse than that.
        let first = spent == 0;
        let mut tree = greedy::tree(graph, if first { 0.0 } else { 1.0 }, &mut random);
        if !first {
            anneal::lower_cost(&mut tree, work / ANNEALINGS, &mut random);
        }
        polish(&mut tree, work / ANNEALINGS);
        spent += tree.work;
        if tree.price().beats(best.price()) {
            best = tree;
        }
    }
    polish(&mut best, work / ANNEALINGS);
    best
}

/// Rearranges subtrees until that stops paying or `work` is spent.
fn polish(tree: &mut Tree, work: u64) {
    let end = tree.work + work;
    let mut before = Price::WORST;
    while tree.work < end && tree.price().beats(before) {
        before = tree.price();
        exact::rearrange_subtrees(tree, SUBTREE_WIDTH);
    }
}

/// The tree of the least peak found and, if that is within the cap, the cheapest tree found that also is.
fn trees_for_cap(cheapest: Tree<'_>, cap: f64) -> Vec<Tree<'_>> {
    let mut random = Random::default();
    let work = total_work(cheapest.graph) / 4;
    let mut leanest = (cheapest.peak(), cheapest.clone());
    // The peak alone is flat under most changes; the traffic gives it a slope.
    let lean = |price: Price, peak| peak + price.written / 8.0;
    for start in [
        cheapest.clone(),
        greedy::tree(cheapest.graph, 0.0, &mut random),
    ] {
        anneal::explore(start, work, &mut random, lean, |tree, _, peak| {
            if peak < leanest.0 {
                leanest = (peak, tree.clone());
            }
        });
    }
    let (least, leanest) = leanest;
    if least > cap {
        return vec![leanest];
    }
    let mut best = (leanest.price(), leanest.clone());
    let penalised = |price: Price, peak: f64| {
        let excess = ((peak + 1.0) / (cap + 1.0)).max(1.0);
        price.cost * excess * excess * excess
    };
    for start in [cheapest, leanest.clone()] {
        anneal::explore(start, work, &mut random, penalised, |tree, price, peak| {
            if peak <= cap && price.beats(best.0) {
                best = (price, tree.clone());
            }
        });
    }
    vec![best.1, leanest]
}
