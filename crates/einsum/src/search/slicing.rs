//! Chooses the labels to slice, while annealing adapts the tree to them.

use super::anneal::{Cooling, anneal};
use super::graph::{octaves, raised};
use super::random::Random;
use super::tree::Tree;
use crate::{Label, MAX_SLICES};

/// No memory and no number of slices holds a result of more elements.
pub(super) const HOPELESS: f64 = 1e32;
/// A size with no factor up to this is taken as prime.
const LARGEST_FACTOR: usize = 1 << 12;

/// The heat with which a tree adapts to a new cut, and to the loss of one.
const HEAT: [f64; 2] = [0.25, 0.1];
/// The octaves of cost that each part of a cut counts as, so that even a free cut is judged by its gain.
const LOSS_PER_PART: f64 = 0.02;

/// The least number of parts into which `size` divides.
fn least_factor(size: usize) -> usize {
    let mut factors = (2..=LARGEST_FACTOR).take_while(|factor| factor * factor <= size);
    factors
        .find(|&factor| size.is_multiple_of(factor))
        .unwrap_or(size)
}

fn parts_of(tree: &Tree, label: Label) -> usize {
    (tree.cuts.iter().find(|cut| cut.label == label)).map_or(1, |cut| cut.parts)
}

/// For each label, the share of the cost that lies in steps which have it.
fn involvement(tree: &mut Tree) -> Vec<f64> {
    let (mut shares, total) = (vec![0.0; tree.sizes.len()], tree.price().cost);
    for node in &tree.nodes[tree.steps()] {
        let labels = node.legs.iter().map(|leg| &leg.label).chain(&node.summed);
        labels.for_each(|&label| shares[label as usize] += node.price.cost / total);
        tree.work += 10 + 2 * node.legs.len() as u64;
    }
    shares
}

/// Divides once more the label that adds the least cost for its `gain`. Gives `false` if none gains or may be divided.
fn cut_best(tree: &mut Tree, gains: &[f64], mut random: Option<&mut Random>) -> bool {
    let (shares, network) = (involvement(tree), tree.graph.network);
    let mut best = None;
    for (label, &gain) in (0..)
        .zip(gains)
        .filter(|it| *it.1 > 0.0 && tree.sizes[it.0 as usize] > 1.0)
    {
        let parts = parts_of(tree, label);
        let left = network.size(label) / parts;
        let factor = least_factor(left);
        if tree.slices().saturating_mul(factor as u64) > MAX_SLICES {
            continue;
        }
        // Steps without the label are repeated. Of equal labels the longest is cut, which keeps the kernels' runs long.
        let share = shares[label as usize].min(1.0);
        let loss = octaves(factor as f64 * (1.0 - share) + share)
            + LOSS_PER_PART * factor as f64
            + 1e-3 / left as f64;
        let noise = random.as_mut().map_or(1.0, |it| raised(it.unit()));
        let score = noise * loss / (gain * octaves(factor as f64));
        if best.is_none_or(|(least, _, _)| score < least) {
            best = Some((score, label, parts * factor));
        }
    }
    let Some((_, label, parts)) = best else {
        return false;
    };
    tree.cut(label, parts);
    tree.reprice_all();
    true
}

/// One more cut towards having no result over `cap`.
fn cut_towards(tree: &mut Tree, cap: f64, random: Option<&mut Random>) -> bool {
    let mut gains = vec![0.0; tree.sizes.len()];
    for node in tree.results().filter(|node| node.input.size > cap) {
        let excess = octaves(node.input.size) - octaves(cap);
        (node.legs.iter()).for_each(|leg| gains[leg.label as usize] += excess);
    }
    cut_best(tree, &gains, random)
}

/// Cuts until there are `least` slices, or no label is left.
pub(super) fn spread(tree: &mut Tree, least: u64) {
    let gains = Vec::from_iter(tree.graph.degrees.iter().map(|&it| f64::from(it > 0)));
    while tree.slices() < least && cut_best(tree, &gains, None) {}
}

/// Cuts until no result is larger than `cap`, and leaves the steps as they are. Gives `false` if that cannot be done.
pub(super) fn cut_to(tree: &mut Tree, cap: f64) -> bool {
    while tree.largest() > cap {
        if !cut_towards(tree, cap, None) {
            return false;
        }
    }
    true
}

/// The same with some `work` of annealing after each cut.
pub(super) fn adapt_to(tree: &mut Tree, cap: f64, work: u64, random: &mut Random) -> bool {
    while tree.largest() > cap {
        if !cut_towards(tree, cap, Some(random)) {
            return false;
        }
        anneal(
            tree,
            Cooling {
                heat: [HEAT[0], 0.0],
                work,
                cap,
            },
            random,
        );
    }
    true
}

/// Undoes cuts while no result gets larger than `cap`.
pub(super) fn relieve(tree: &mut Tree, cap: f64) {
    loop {
        let mut largest = vec![0.0; tree.sizes.len()];
        for node in tree.results() {
            for leg in &node.legs {
                largest[leg.label as usize] = node.input.size.max(largest[leg.label as usize]);
            }
        }
        let shares = involvement(tree);
        let spare = tree
            .cuts
            .iter()
            .filter(|cut| largest[cut.label as usize] * least_factor(cut.parts) as f64 <= cap);
        let share = |label: Label| shares[label as usize];
        let Some(&cut) = spare.min_by(|a, b| share(a.label).total_cmp(&share(b.label))) else {
            return;
        };
        tree.cut(cut.label, cut.parts / least_factor(cut.parts));
        tree.reprice_all();
    }
}

/// Gives up a cut, one that repeats much work more likely, lets the tree adapt, and cuts again where it must.
pub(super) fn exchange(tree: &mut Tree, cap: f64, work: u64, random: &mut Random) -> bool {
    if !tree.cuts.is_empty() && random.below(5) > 0 {
        let shares = involvement(tree);
        let drawn = [(); 2].map(|()| tree.cuts[random.below(tree.cuts.len())]);
        let cut =
            drawn[usize::from(shares[drawn[1].label as usize] < shares[drawn[0].label as usize])];
        tree.cut(cut.label, cut.parts / least_factor(cut.parts));
        tree.reprice_all();
    }
    anneal(
        tree,
        Cooling {
            heat: [HEAT[1], 0.0],
            work,
            cap,
        },
        random,
    );
    let fits = adapt_to(tree, cap, work, random);
    relieve(tree, cap);
    fits
}
