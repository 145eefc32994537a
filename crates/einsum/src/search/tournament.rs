//! Spends some work on many trees, and more and more of it on the best.

use super::anneal::{Cooling, anneal};
use super::graph::raised;
use super::random::Random;
use super::tree::Tree;
use super::{exact, greedy, slicing};

/// The most work between two looks at the clock.
const STRIDE: u64 = 40_000_000;
/// The work that anneals one step well enough to judge a first tree.
const TRIAL_PER_STEP: u64 = 40_000;
/// The work for each step with which a tree adapts to a cut.
const ADAPTION_PER_STEP: u64 = 2_000;
/// The share by which an exchange of cuts may raise the cost, at first.
const SLACK: f64 = 0.2;
const MOST_STARTS: u64 = 24;

/// One thread's search.
pub(super) struct Tournament<'s, 'a> {
    /// The settled steps.
    pub base: &'s Tree<'a>,
    /// The size to which results are sliced.
    pub cap: f64,
    pub random: Random,
    /// Whether to give up. The trees are then valid, but may be poor.
    pub is_over: &'s dyn Fn() -> bool,
}

impl<'a> Tournament<'_, 'a> {
    fn free_steps(&self) -> u64 {
        (2 * self.base.graph.operand_count() - self.base.settled) as u64
    }

    /// The best tree from `entrants` and new ones, or `None` if none could be sliced to the cap.
    pub fn run(&mut self, mut entrants: Vec<Tree<'a>>, work: u64) -> Option<Tree<'a>> {
        let starts = (work / 2 / (TRIAL_PER_STEP * self.free_steps())).clamp(2, MOST_STARTS);
        let (mut left, each) = (work, work / 2 / starts);
        for nth in 0..starts {
            if (self.is_over)() || left < work / 3 {
                break;
            }
            let mut tree = self.start(nth % 2 == 0, each / 4);
            let heat = raised(-2.0 * self.random.unit());
            self.anneal(
                &mut tree,
                heat,
                each / (1 + u64::from(self.cap.is_finite())),
                f64::INFINITY,
            );
            let adaption = ADAPTION_PER_STEP * self.free_steps();
            let fits = slicing::adapt_to(
                &mut tree,
                self.cap,
                adaption.min(each / 30),
                &mut self.random,
            );
            left = left.saturating_sub(tree.work);
            entrants.extend(fits.then_some(tree));
        }
        for (kept, share) in [(starts.div_ceil(4), 2), (1, 1)] {
            entrants.sort_by(|a, b| a.total().cost.total_cmp(&b.total().cost));
            entrants.truncate(kept as usize);
            let each = left / share / kept;
            entrants
                .iter_mut()
                .for_each(|tree| self.improve(tree, each));
            left -= left / share;
        }
        entrants.pop()
    }

    /// A first tree: a sweep, or the best of some greedy ones.
    fn start(&mut self, is_sweep: bool, work: u64) -> Tree<'a> {
        let fresh = || Tree {
            work: 0,
            ..self.base.clone()
        };
        let mut best = fresh();
        if is_sweep {
            let most = (work / (30 * self.free_steps())).min(4 * self.free_steps()) as f64;
            let rounds = most * raised(-2.0 * self.random.unit());
            greedy::sweep(&mut best, rounds as usize, &mut self.random);
            return best;
        }
        greedy::complete(&mut best, Some(&mut self.random));
        let mut spent = best.work;
        while spent < work.min(STRIDE) {
            let mut tree = fresh();
            greedy::complete(&mut tree, Some(&mut self.random));
            // Where all steps are settled, the copy is the only work.
            spent += tree.work.max(40 * tree.nodes.len() as u64);
            if tree.price().beats(best.price()) {
                best = tree;
            }
        }
        Tree {
            work: spent,
            ..best
        }
    }

    fn anneal(&mut self, tree: &mut Tree, hot: f64, work: u64, cap: f64) {
        let strides = work.div_ceil(STRIDE);
        for left in (0..strides).rev().take_while(|_| !(self.is_over)()) {
            let heat = [left + 1, left].map(|left| hot * left as f64 / strides as f64);
            anneal(
                tree,
                Cooling {
                    heat,
                    work: work / strides,
                    cap,
                },
                &mut self.random,
            );
        }
    }

    /// Makes `best` no worse.
    pub fn improve(&mut self, best: &mut Tree<'a>, work: u64) {
        match self.cap.is_finite() {
            true => self.exchange_cuts(best, work - work / 8),
            false => {
                for heat in [0.5, 0.1] {
                    let mut tree = best.clone();
                    let heat = heat * raised(-self.random.unit());
                    self.anneal(&mut tree, heat, (work - work / 8) / 2, self.cap);
                    if tree.price().beats(best.price()) {
                        *best = tree;
                    }
                }
            }
        }
        exact::polish(best, self.cap, (work / 8).min(STRIDE));
    }

    /// Threshold accepting over the sets of cuts.
    fn exchange_cuts(&mut self, best: &mut Tree<'a>, work: u64) {
        let adaption = ADAPTION_PER_STEP * self.free_steps();
        let (mut present, mut spent) = (best.clone(), 0);
        while spent < work && !(self.is_over)() {
            let mut tree = Tree {
                work: 60 * present.nodes.len() as u64,
                ..present.clone()
            };
            let fits = slicing::exchange(&mut tree, self.cap, adaption, &mut self.random);
            spent += tree.work;
            let slack = SLACK * self.random.unit() * (1.0 - spent as f64 / work as f64).max(0.0);
            if fits && tree.total().cost <= present.total().cost * (1.0 + slack) {
                if tree.total().beats(best.total()) {
                    best.clone_from(&tree);
                }
                present = tree;
            }
        }
    }
}
