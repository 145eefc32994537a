//! Annealing by small changes to a tree.
//!
//! A change is kept if it worsens the goal by less than a random ratio, which shrinks as the work runs out. That takes
//! no logarithm or exponential, whose last bits differ between platforms.

use super::price::Price;
use super::random::Random;
use super::tree::Tree;

/// A change to a tree, described by what to put back.
enum Undo {
    /// Two steps and their former children, the lower step first.
    Rotation([(usize, [usize; 2]); 2]),
    /// A step, its children, and the operand among them whose unary step was allowed or forbidden.
    Presum(usize, [usize; 2], usize),
}

impl Undo {
    fn apply(self, tree: &mut Tree) {
        match self {
            Self::Rotation(steps) => steps
                .into_iter()
                .for_each(|(step, children)| tree.link(step, children)),
            Self::Presum(step, children, operand) => {
                tree.nodes[operand].input.may_presum ^= true;
                tree.link(step, children);
            }
        }
    }
}

/// A random step, and its children in a random sequence.
fn pick(tree: &mut Tree, random: &mut Random) -> Option<(usize, [usize; 2])> {
    tree.work += 10;
    let step = tree.steps().start + random.below(tree.steps().len());
    let [left, right] = tree.nodes[step].children?;
    Some((
        step,
        if random.below(2) == 0 {
            [left, right]
        } else {
            [right, left]
        },
    ))
}

/// Turns `(a b) c` into `(a c) b` or `(b c) a`, if `inner` is a step.
fn rotate(
    tree: &mut Tree,
    outer: usize,
    [inner, c]: [usize; 2],
    random: &mut Random,
) -> Option<Undo> {
    let below = tree.nodes[inner].children?;
    let stays = random.below(2);
    tree.link(inner, [below[stays], c]);
    tree.link(outer, [inner, below[1 - stays]]);
    Some(Undo::Rotation([(inner, below), (outer, [inner, c])]))
}

/// The share of the work that is left, or `None` when it is spent.
fn remaining(tree: &Tree, end: u64, work: u64) -> Option<f64> {
    end.checked_sub(tree.work)
        .map(|left| left as f64 / work as f64)
}

fn tolerated_ratio(heat: f64, random: &mut Random) -> f64 {
    let draw = random.unit();
    1.0 + heat * draw * draw * draw
}

/// Lowers the cost. Each change is judged by the two steps that it touches, so that cheap parts of the tree improve
/// as much as dear ones. The tree may end up worse.
pub(super) fn lower_cost(tree: &mut Tree, work: u64, random: &mut Random) {
    const HEAT: f64 = 4.0;
    let end = tree.work + work;
    while let Some(left) = remaining(tree, end, work) {
        let Some((outer, children)) = pick(tree, random) else {
            continue;
        };
        let cost = |tree: &Tree| tree.nodes[outer].price.cost + tree.nodes[children[0]].price.cost;
        let before = cost(tree);
        if let Some(undo) = rotate(tree, outer, children, random)
            && cost(tree) > before * tolerated_ratio(HEAT * left * left, random)
        {
            undo.apply(tree);
        }
    }
}

/// Walks from `tree` towards a low `goal` of the whole tree's price and peak, and shows `visit` every tree on the way.
pub(super) fn explore<'a>(
    mut tree: Tree<'a>,
    work: u64,
    random: &mut Random,
    goal: impl Fn(Price, f64) -> f64,
    mut visit: impl FnMut(&Tree<'a>, Price, f64),
) {
    const HEAT: f64 = 0.5;
    let end = tree.work + work;
    let mut present = goal(tree.price(), tree.peak());
    while let Some(left) = remaining(&tree, end, work) {
        let Some((step, children)) = pick(&mut tree, random) else {
            continue;
        };
        let undo = if tree.nodes[children[0]].input.private > 1.0 {
            // This change is its own inverse.
            let toggle = || Undo::Presum(step, children, children[0]);
            toggle().apply(&mut tree);
            Some(toggle())
        } else {
            rotate(&mut tree, step, children, random)
        };
        let Some(undo) = undo else { continue };
        tree.work += 6 * tree.nodes.len() as u64;
        let (price, peak) = (tree.price(), tree.peak());
        visit(&tree, price, peak);
        let changed = goal(price, peak);
        if changed <= present * tolerated_ratio(HEAT * left * left, random) {
            present = changed;
        } else {
            undo.apply(&mut tree);
        }
    }
}
