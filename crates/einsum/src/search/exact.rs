//! The cheapest tree over a few pieces, by dynamic programming over their subsets. Outer products are included.

use super::graph::bounded;
use super::price::{Price, pair};
use super::subsets::{Subsets, splits};
use super::tree::{Merges, Tree};

/// Gives the cheapest arrangement to the steps `slots`, which contract `pieces` and end with their root. Returns
/// `false`, and changes nothing, where the sizes are too large to compare. No new result is larger than `cap`.
pub(super) fn rearrange(tree: &mut Tree, pieces: &[usize], slots: &[usize], cap: f64) -> bool {
    let legs: usize = pieces.iter().map(|&it| tree.nodes[it].legs.len()).sum();
    tree.work += 2 * 3u64.pow(pieces.len() as u32) + (20 << pieces.len()) + 20 * legs as u64;
    let Some(subsets) = Subsets::new(tree, pieces) else {
        return false;
    };
    let full = subsets.full();
    let mut prices = vec![Price::default(); full + 1];
    let mut lefts = vec![0; full + 1];
    for set in (1..=full).filter(|set| !set.is_power_of_two()) {
        let size = subsets.inputs[set].size;
        let mut best = Price::WORST;
        for [left, right] in splits(set).take_while(|_| size <= cap || set == full) {
            let (below, span) = (prices[left] + prices[right], subsets.span(left, right));
            // Private labels only add to this bound, which rules out nearly every split.
            if !(below
                + Price {
                    cost: bounded(span),
                    written: size,
                })
            .beats(best)
            {
                continue;
            }
            let inputs = [subsets.inputs[left], subsets.inputs[right]];
            let price = below + pair(tree.goal, span, size, inputs).0;
            if price.beats(best) {
                (best, lefts[set]) = (price, left);
            }
        }
        prices[set] = best;
    }
    let present = slots
        .iter()
        .fold(Price::default(), |sum, &slot| sum + tree.nodes[slot].price);
    if prices[full].cost.is_finite() && prices[full].beats(present) {
        let mut merges = Merges::new();
        unfold(&lefts, full, &mut merges);
        tree.rebuild(pieces, slots, &merges);
    }
    true
}

fn unfold(lefts: &[usize], set: usize, merges: &mut Merges) -> usize {
    if set.is_power_of_two() {
        return set.ilog2() as usize;
    }
    let merge = [lefts[set], set ^ lefts[set]].map(|part| unfold(lefts, part, merges));
    merges.push(merge);
    lefts.len().ilog2() as usize + merges.len() - 1
}

/// Rearranges subtrees until that stops paying or `work` is spent, the costliest steps first.
pub(super) fn polish(tree: &mut Tree, cap: f64, work: u64) {
    let (end, mut before) = (tree.work + work, Price::WORST);
    while tree.price().beats(before) {
        before = tree.price();
        let mut tops = Vec::from_iter(tree.steps());
        tops.sort_by(|&a, &b| (tree.nodes[b].price.cost).total_cmp(&tree.nodes[a].price.cost));
        for top in tops {
            if tree.work >= end {
                return;
            }
            rearrange_below(tree, top, cap);
        }
    }
}

/// Rearranges a few pieces below `top`, opening the costliest steps first.
fn rearrange_below(tree: &mut Tree, top: usize, cap: f64) {
    const PIECES: usize = 8;
    let (mut pieces, mut slots) = (vec![top], Vec::new());
    while pieces.len() < PIECES {
        let steps = pieces.iter().enumerate().filter_map(|(at, &piece)| {
            let node = &tree.nodes[piece];
            Some((at, node.children?, node.price.cost))
        });
        let Some((at, children, _)) = steps.max_by(|a, b| a.2.total_cmp(&b.2)) else {
            break;
        };
        slots.push(pieces.swap_remove(at));
        pieces.extend(children);
    }
    slots.reverse();
    rearrange(tree, &pieces, &slots, cap);
}
