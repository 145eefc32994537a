//! Divides a tree into parts that have few enough labels for a set of them to be a short row of bits.
//!
//! That keeps the time of a change, and the memory, independent of the size of the network.

use std::collections::BinaryHeap;

use super::graph::CEILING;
use super::tree::Tree;
use crate::Label;

/// The most labels of a window.
pub(super) const MOST_LABELS: usize = 1024;

/// Connected steps of a tree.
pub(super) struct Window {
    /// The steps, each after its parent.
    pub steps: Vec<usize>,
    /// The nodes that they read, and that lie outside.
    pub pieces: Vec<usize>,
    /// The labels of these that are longer than 1 in a slice.
    pub labels: Vec<Label>,
}

/// Covers the steps that are not settled. Each window grows from its top through the costliest steps, until it would have
/// over `most` labels.
pub(super) fn cover(tree: &mut Tree, most: usize) -> Vec<Window> {
    let (mut windows, mut tops) = (Vec::new(), vec![tree.root()]);
    while let Some(top) = tops.pop() {
        let Some(children) = tree.nodes[top].children.filter(|_| top >= tree.settled) else {
            continue;
        };
        let is_long = |label: &Label| tree.sizes[*label as usize] > 1.0;
        let legs = tree.nodes[top].legs.iter().map(|leg| leg.label);
        let mut window = Window {
            steps: Vec::new(),
            pieces: Vec::new(),
            labels: legs.filter(is_long).collect(),
        };
        let mut rim = BinaryHeap::from([(0, top)]);
        while let Some((_, index)) = rim.pop() {
            let node = &tree.nodes[index];
            // A label is summed in just one step, so none is listed twice.
            let opens = index >= tree.settled
                && node.price.cost < CEILING
                && window.labels.len() + node.summed.len() <= most;
            match node.children.filter(|_| opens) {
                Some(children) => {
                    window.steps.push(index);
                    window
                        .labels
                        .extend(node.summed.iter().copied().filter(is_long));
                    rim.extend(children.map(|it| (tree.nodes[it].price.cost.to_bits(), it)));
                }
                None => window.pieces.push(index),
            }
        }
        tree.work += 60 * window.pieces.len() as u64 + window.labels.len() as u64;
        match window.steps.len() {
            0 => tops.extend(children),
            steps => {
                tops.extend(&window.pieces);
                windows.extend((steps > 1).then_some(window));
            }
        }
    }
    windows
}
