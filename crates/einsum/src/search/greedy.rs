//! A first tree, built by always taking the step that shrinks the network most.

use super::graph::Graph;
use super::random::Random;
use super::tree::Tree;

struct Candidate {
    children: [usize; 2],
    outer_product: bool,
    growth: f64,
}

/// With `noise` 0 this is the plain greedy order. Up to 1, it varies the weight of the inputs and each result's size.
pub(super) fn tree<'a>(graph: &'a Graph, noise: f64, random: &mut Random) -> Tree<'a> {
    let mut tree = Tree::new(graph);
    let input_weight = 1.0 + noise * (2.0 * random.unit() - 1.0);
    let mut open = Vec::new();
    let mut candidates = Vec::<Candidate>::new();
    // The root is linked last, so until then it serves to try steps out.
    let trial = tree.root();
    for node in 0..tree.nodes.len() {
        if tree.steps().contains(&node) {
            let best = candidates.iter().min_by(|a, b| {
                a.outer_product
                    .cmp(&b.outer_product)
                    .then(a.growth.total_cmp(&b.growth))
            });
            let children = best.expect("two nodes are open before every step").children;
            tree.link(node, children);
            tree.work += 4 * candidates.len() as u64;
            open.retain(|other| !children.contains(other));
            candidates.retain(|candidate| {
                !candidate
                    .children
                    .iter()
                    .any(|child| children.contains(child))
            });
        }
        for &other in &open {
            tree.link(trial, [other, node]);
            let [left, right, result] = [other, node, trial].map(|index| &tree.nodes[index]);
            let size = result.input.size * (1.0 + noise * random.unit());
            candidates.push(Candidate {
                children: [other, node],
                outer_product: left
                    .legs
                    .iter()
                    .zip(&right.legs)
                    .all(|(left, right)| left & right == 0),
                growth: size - input_weight * (left.input.size + right.input.size),
            });
        }
        open.push(node);
    }
    tree
}
