//! First trees, built by always taking the step that looks best.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use super::graph::{CEILING, octaves, raised};
use super::random::Random;
use super::tree::Tree;

/// A label that more tensors share proposes no pairs, since there would be quadratically many.
const MOST_HOLDERS: usize = 48;

/// A possible step.
struct Pair {
    inputs: [f64; 2],
    result: f64,
    terms: f64,
}

/// Takes the steps that cost at most `negligible` and give no tensor larger than an input, and marks them as settled.
/// That absorbs vectors and matrices, which halves a quantum circuit or better, and leaves the hard part to the search.
pub(super) fn simplify(tree: &mut Tree, negligible: f64) {
    let mut forest = Forest::new(tree);
    forest.merge_twins(negligible);
    forest.merge_pairs(
        |Pair {
             inputs,
             result,
             terms,
         }| {
            (result <= inputs[0].max(inputs[1]) && terms <= negligible).then_some(terms)
        },
    );
    tree.settled = tree.nodes.len();
}

/// Completes `tree` with the steps that shrink the network most. With `random`, the weight of the inputs and each
/// step's score vary.
pub(super) fn complete(tree: &mut Tree, mut random: Option<&mut Random>) {
    let (weight, heat) = match &mut random {
        Some(random) => (
            raised(6.0 * random.unit() - 3.0),
            raised(-10.0 * random.unit()),
        ),
        None => (1.0, 0.0),
    };
    let mut forest = Forest::new(tree);
    forest.merge_pairs(|Pair { inputs, result, .. }| {
        let growth = result - weight * (inputs[0] + inputs[1]);
        let noise = random
            .as_mut()
            .map_or(0.0, |it| heat * (it.unit() + it.unit()));
        (result < CEILING).then_some(octaves(1.0 + growth.abs()).copysign(growth) + noise)
    });
    forest.merge_rest();
}

/// Completes `tree` with one tensor that sweeps across the network and takes in the others. Lattices want that, and
/// annealing is slow to move a whole front.
///
/// The direction is that of a random field which `rounds` of averaging over neighbours have smoothed. That is a power
/// iteration towards the graph's Fiedler vector, which runs along its longest extent.
pub(super) fn sweep(tree: &mut Tree, rounds: usize, random: &mut Random) {
    let mut forest = Forest::new(tree);
    let open = forest.open();
    let Tree { nodes, sizes, .. } = &*forest.tree;
    let legs = |at: usize| nodes[open[at]].legs.iter().map(|leg| leg.label as usize);
    let mut holders = vec![0.0; sizes.len()];
    (0..open.len())
        .flat_map(legs)
        .for_each(|label| holders[label] += 1.0);
    let weights = Vec::from_iter(sizes.iter().map(|&size| octaves(size)));
    let mut field = Vec::from_iter(open.iter().map(|_| random.unit() - 0.5));
    let mut sums = vec![0.0; sizes.len()];
    for _ in 0..rounds {
        sums.fill(0.0);
        for (at, value) in field.iter().enumerate() {
            legs(at).for_each(|label| sums[label] += value / holders[label]);
        }
        for (at, value) in field.iter_mut().enumerate() {
            let total: f64 = legs(at).map(|label| weights[label]).sum();
            *value = legs(at)
                .map(|label| weights[label] * sums[label])
                .sum::<f64>()
                / total.max(1.0);
        }
        let mean = field.iter().sum::<f64>() / field.len() as f64;
        let spread = (field.iter()).fold(f64::MIN_POSITIVE, |most, it| most.max((it - mean).abs()));
        field
            .iter_mut()
            .for_each(|value| *value = (*value - mean) / spread);
    }
    forest.tree.work +=
        (rounds * (4 * holders.iter().sum::<f64>() as usize + 8 * open.len())) as u64;
    let mut sequence = Vec::from_iter(field.into_iter().map(rank).zip(open));
    sequence.sort_unstable();
    let mut front = sequence[0].1;
    for (_, next) in &sequence[1..] {
        if forest.tree.nodes[front].input.size >= CEILING {
            break;
        }
        front = forest.merge([front, *next]);
    }
    forest.merge_rest();
}

/// The tensors that no step has read yet.
struct Forest<'t, 'a> {
    tree: &'t mut Tree<'a>,
    /// The step that reads each node, or the node itself.
    readers: Vec<usize>,
}

/// The bits of a float, in the order of its values.
fn rank(score: f64) -> i64 {
    let bits = score.to_bits() as i64;
    bits ^ ((bits >> 63) & i64::MAX)
}

impl<'t, 'a> Forest<'t, 'a> {
    fn new(tree: &'t mut Tree<'a>) -> Self {
        let mut readers = Vec::from_iter(0..tree.nodes.len());
        for step in tree.steps() {
            (tree.nodes[step].children.iter().flatten()).for_each(|&child| readers[child] = step);
        }
        Self { tree, readers }
    }

    fn is_open(&self, node: usize) -> bool {
        self.readers[node] == node
    }

    fn open(&self) -> Vec<usize> {
        (0..self.readers.len())
            .filter(|&it| self.is_open(it))
            .collect()
    }

    fn merge(&mut self, children: [usize; 2]) -> usize {
        let step = self.tree.push(children);
        self.readers.push(step);
        children
            .iter()
            .for_each(|&child| self.readers[child] = step);
        step
    }

    /// Multiplies tensors that have the same labels.
    fn merge_twins(&mut self, negligible: f64) {
        let mut by_labels = HashMap::new();
        for node in self.open() {
            let own = &self.tree.nodes[node];
            if own.input.size <= negligible {
                let labels = Vec::from_iter(own.legs.iter().map(|leg| leg.label));
                let twin = by_labels.remove(&labels);
                by_labels.insert(labels, twin.map_or(node, |twin| self.merge([twin, node])));
            }
        }
    }

    /// Merges tensors that share a label, lowest score first, while any pair has a score.
    fn merge_pairs(&mut self, mut score: impl FnMut(Pair) -> Option<f64>) {
        let labels = self.tree.sizes.len();
        let (mut holders, mut held) = (vec![Vec::new(); labels], vec![0; labels]);
        let (mut pairs, mut neighbours) =
            (BinaryHeap::<Reverse<(i64, [usize; 2])>>::new(), Vec::new());
        let mut arrivals = self.open().into_iter();
        // The holders of each label in the tensor that is being paired.
        let mut own = vec![0; labels];
        loop {
            let node = match arrivals.next() {
                Some(node) => node,
                None => {
                    let Some(Reverse((_, children @ [a, b]))) = pairs.pop() else {
                        return;
                    };
                    self.tree.work += 60;
                    if !self.is_open(a) || !self.is_open(b) {
                        continue;
                    }
                    let legs = children.iter().flat_map(|&it| &self.tree.nodes[it].legs);
                    legs.for_each(|leg| held[leg.label as usize] -= 1);
                    self.merge(children)
                }
            };
            let Tree {
                nodes,
                sizes,
                graph,
                ..
            } = &*self.tree;
            neighbours.clear();
            for leg in &nodes[node].legs {
                let label = leg.label as usize;
                if held[label] < MOST_HOLDERS {
                    holders[label].retain(|&other| self.is_open(other));
                    neighbours.extend_from_slice(&holders[label]);
                }
                holders[label].push(node);
                (held[label], own[label]) = (held[label] + 1, leg.holders);
            }
            neighbours.sort_unstable();
            neighbours.dedup();
            let mut work = 20 * nodes[node].legs.len();
            for &other in &neighbours {
                let inputs = [other, node].map(|it| nodes[it].input.size);
                let (mut terms, mut summed) = (inputs[1], 1.0);
                for leg in &nodes[other].legs {
                    let label = leg.label as usize;
                    if own[label] == 0 {
                        terms *= sizes[label];
                    } else if own[label] + leg.holders == graph.degrees[label] {
                        summed *= sizes[label];
                    }
                }
                work += 30 + 2 * nodes[other].legs.len();
                let result = terms / summed;
                let score = score(Pair {
                    inputs,
                    result,
                    terms,
                });
                pairs.extend(score.map(|score| Reverse((rank(score), [other, node]))));
            }
            (nodes[node].legs.iter()).for_each(|leg| own[leg.label as usize] = 0);
            self.tree.work += work as u64;
        }
    }

    /// Multiplies what is left, the smallest tensors first.
    fn merge_rest(&mut self) {
        let entry = |tree: &Tree, at: usize| {
            let node = &tree.nodes[at];
            Reverse((rank(node.input.size), node.legs.len(), at))
        };
        let mut open =
            BinaryHeap::from_iter(self.open().into_iter().map(|it| entry(self.tree, it)));
        while let (Some(Reverse(a)), Some(Reverse(b))) = (open.pop(), open.pop()) {
            let step = self.merge([a.2, b.2]);
            open.push(entry(self.tree, step));
        }
    }
}
