//! The search for a contraction order, and for the labels to slice.
//!
//! Small networks are solved exactly. Larger ones are simplified, and then get a tournament of greedy and sweeping first
//! trees, which are annealed. Unless a time is given, counted work bounds each search, never the clock, so a network
//! always gets the same order. The search compares in floating point; the figures of an [`Order`] are counted afresh
//! in integers.

mod anneal;
mod exact;
mod frontier;
mod graph;
mod greedy;
mod price;
mod random;
mod slicing;
mod subsets;
mod timed;
mod tournament;
mod tree;
mod window;

use std::time::{Duration, Instant};

use crate::{Cut, Network, Order, Path, Result};
use graph::Graph;
pub use price::Goal;
use random::Random;
use tournament::Tournament;
use tree::{Merges, Tree};

/// The exact search takes time in proportion to 3 to the power of the operands.
const EXACT_OPERANDS: usize = 14;
/// Under a cap, the exact search keeps several ways for each set of operands.
const EXACT_CAPPED_OPERANDS: usize = 12;
/// Up to this many operands, a search is thorough however cheap the network, and does not simplify it.
const FEW_OPERANDS: u64 = 64;
/// The least work of a search for each of those operands, and for each of many, in the units of [`Tree::work`].
const LEAST_WORK: [u64; 2] = [1_000_000, 100_000];
/// The most work for each operand, of at least a thousand.
const MOST_WORK: u64 = 500_000;
/// Between those, a search gets one unit for this many terms, which a CPU computes in about as long.
const TERMS_PER_WORK: f64 = 30.0;
/// No search brings a first tree of this cost within any machine's reach, so it gets the least work.
const BEYOND_SEARCH: f64 = 1e60;
/// What the launch of a step is worth in terms.
const TERMS_PER_LAUNCH: f64 = 1e5;

/// What a search aims at, and what it may spend.
#[derive(Clone, Copy, Default)]
pub struct Search<'a> {
    /// What is minimised.
    pub goal: Goal,
    /// Whether an order's memory can be had. Labels are sliced until it can.
    pub fits: Option<&'a (dyn Fn(&Order) -> bool + Sync)>,
    /// Whether an order is too slow to be worth its slices. With this, the constraints are dropped unless a better one meets them.
    pub is_hopeless: Option<&'a dyn Fn(&Order) -> bool>,
    /// The least number of slices, where the labels allow as many.
    pub least_slices: u64,
    /// How long to search, on all cores. The order then differs from run to run, and is no worse than without.
    pub time: Option<Duration>,
    /// Hears of a timed search on the calling thread, and ends it by returning `false`.
    pub watch: Option<&'a dyn Fn(SearchProgress) -> bool>,
}

/// The best order of a search so far.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct SearchProgress {
    /// The time since the search began.
    pub elapsed: Duration,
    /// The cost, if every step ran in every slice.
    pub cost: f64,
    /// The number of slices.
    pub slices: u64,
}

/// A given order, checked against its network.
pub(crate) struct Skeleton {
    pub merges: Merges,
    /// Whether each operand may get a unary step.
    pub presummed: Vec<bool>,
    pub cuts: Vec<Cut>,
}

impl Network {
    /// The cheapest order found, and among equal costs the one that writes the fewest elements. It slices nothing.
    ///
    /// Up to 14 operands the search is exact, outer products included. The same network always gives the same order.
    pub fn order(&self) -> Order {
        self.search(&Search::default())
    }

    /// The best order found. If none fits, this is the leanest, or where the slices would be too many the cheapest.
    pub fn search(&self, search: &Search<'_>) -> Order {
        let (start, graph) = (Instant::now(), Graph::new(self));
        let watch = timed::Watch::new(search, start);
        let (base, cheapest, work) = unsliced(&graph, search.goal, &watch);
        let is_hopeless = |tree: &Tree| search.is_hopeless.is_some_and(|it| it(&tree.order()));
        let (mut constraints, mut best, mut cap) =
            (Constraints::of(search), cheapest, f64::INFINITY);
        if !constraints.are_met_by(&best) {
            match (!is_hopeless(&best))
                .then(|| constraints.slice(&base, &best, work, &|| watch.is_stopped()))
            {
                Some(Ok(tree)) if !is_hopeless(&tree) => (cap, best) = (tree.largest(), tree),
                Some(Err(unfit)) if search.is_hopeless.is_none() => return unfit.order(),
                _ => constraints = Constraints::of(&Search::default()),
            }
        }
        let is_exact = graph.operand_count() <= EXACT_OPERANDS && best.cuts.is_empty();
        if let Some(time) = search
            .time
            .filter(|_| !is_exact && graph.operand_count() > 2 && !watch.is_stopped())
        {
            let admit = |tree| constraints.meet(tree).ok();
            best = timed::improve((&base, cap), best, (&watch, time), &admit);
        }
        best.order()
    }

    /// The order that `path` gives, with more labels sliced if `search` demands it and that can be done.
    ///
    /// The pairs are those of `path`. They may run in another sequence, which needs less memory.
    pub fn follow(&self, path: &Path, search: &Search<'_>) -> Result<Order> {
        let graph = Graph::new(self);
        let tree = Tree::of_skeleton(&graph, search.goal, &self.skeleton(path)?);
        let (Ok(tree) | Err(tree)) = Constraints::of(search).meet(tree);
        Ok(tree.order())
    }
}

/// The settled steps, the best tree found from them, and the work that the network is worth.
fn unsliced<'a>(
    graph: &'a Graph,
    goal: Goal,
    watch: &timed::Watch<'_>,
) -> (Tree<'a>, Tree<'a>, u64) {
    let (mut base, count) = (Tree::new(graph, goal), graph.operand_count() as u64);
    let least = (LEAST_WORK[0] * count.min(FEW_OPERANDS)).max(LEAST_WORK[1] * count);
    if graph.operand_count() <= EXACT_OPERANDS {
        let mut best = Tree::in_sequence(graph, goal);
        let nodes = Vec::from_iter(0..best.nodes.len());
        let (operands, steps) = nodes.split_at(graph.operand_count());
        if count <= 2 || exact::rearrange(&mut best, operands, steps, f64::INFINITY) {
            return (base, best, least);
        }
    }
    let mut plain = base.clone();
    greedy::complete(&mut plain, None);
    if count > FEW_OPERANDS {
        // Together, those steps cannot cost much of what the search may save.
        greedy::simplify(&mut base, (plain.price().cost / count as f64).sqrt());
    }
    let mut simple = base.clone();
    greedy::complete(&mut simple, None);
    watch.note(&simple);
    let is_over = || watch.is_stopped();
    let mut tournament = Tournament {
        base: &base,
        cap: f64::INFINITY,
        random: Random::new(0),
        is_over: &is_over,
    };
    tournament.improve(&mut simple, least / 4);
    watch.note(&simple);
    let cost = Some(simple.price().cost).filter(|&cost| cost < BEYOND_SEARCH);
    let work = cost
        .map_or(0, |cost| (cost / TERMS_PER_WORK) as u64)
        .min(MOST_WORK * count.max(1000))
        .max(least);
    let best = tournament
        .run(vec![simple], work)
        .filter(|best| !plain.price().beats(best.price()));
    let best = best.unwrap_or(Tree {
        settled: graph.operand_count(),
        ..plain
    });
    watch.note(&best);
    (base, best, work)
}

/// What an order must keep to.
#[derive(Clone, Copy)]
struct Constraints<'a> {
    fits: Option<&'a (dyn Fn(&Order) -> bool + Sync)>,
    least_slices: u64,
}

impl<'s> Constraints<'s> {
    fn of(search: &Search<'s>) -> Self {
        Self {
            fits: search.fits,
            least_slices: search.least_slices,
        }
    }

    fn fit(self, tree: &Tree) -> bool {
        self.fits.is_none_or(|fits| fits(&tree.order()))
    }

    fn are_met_by(self, tree: &Tree) -> bool {
        self.least_slices <= 1 && self.fit(tree)
    }

    /// Slices `tree` until it fits, and changes no step.
    fn meet<'a>(self, tree: Tree<'a>) -> std::result::Result<Tree<'a>, Tree<'a>> {
        self.shrink(tree, slicing::cut_to)
    }

    /// Lowers the largest result with `lower` until the tree fits. The error is the tree to show in its place.
    fn shrink<'a>(
        self,
        start: Tree<'a>,
        mut lower: impl FnMut(&mut Tree<'a>, f64) -> bool,
    ) -> std::result::Result<Tree<'a>, Tree<'a>> {
        let mut tree = start.clone();
        slicing::spread(&mut tree, self.least_slices);
        while !self.fit(&tree) {
            let largest = tree.largest();
            if largest <= 1.0 {
                return Err(tree);
            }
            if largest > slicing::HOPELESS || !lower(&mut tree, largest * (1.0 - 1e-9)) {
                return Err(start);
            }
        }
        Ok(tree)
    }

    /// The best tree found that fits, where `cheapest` does not.
    fn slice<'a>(
        self,
        base: &Tree<'a>,
        cheapest: &Tree<'a>,
        work: u64,
        is_over: &dyn Fn() -> bool,
    ) -> std::result::Result<Tree<'a>, Tree<'a>> {
        let graph = base.graph;
        let mut found = vec![self.meet(cheapest.clone())];
        if graph.operand_count() <= EXACT_CAPPED_OPERANDS && self.least_slices <= 1 {
            let trees = frontier::trees(graph, base.goal).into_iter().flatten();
            found.extend(trees.map(|tree| if self.fit(&tree) { Ok(tree) } else { Err(tree) }));
        }
        if graph.operand_count() > 2 {
            let mut random = Random::new(0);
            let adapt =
                |tree: &mut Tree<'a>, cap| slicing::adapt_to(tree, cap, work / 200, &mut random);
            if let Ok(adapted) = self.shrink(cheapest.clone(), adapt) {
                let best = Tournament {
                    base,
                    cap: adapted.largest(),
                    random: Random::new(0),
                    is_over,
                }
                .run(vec![adapted.clone()], work / 2);
                found.extend(
                    [Ok(adapted)]
                        .into_iter()
                        .chain(best.map(|it| self.meet(it))),
                );
            }
        }
        let time = |tree: &Tree| {
            tree.total().cost
                + TERMS_PER_LAUNCH * tree.slices() as f64 * tree.steps().len().min(8) as f64
        };
        let fitting = found
            .iter()
            .flatten()
            .min_by(|a, b| time(a).total_cmp(&time(b)));
        fitting.cloned().map_or_else(|| found.swap_remove(0), Ok)
    }
}
