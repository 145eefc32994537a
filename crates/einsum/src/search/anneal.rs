//! Annealing by rotations, which turn `(a b) c` into `(a c) b`.
//!
//! Each is judged by the ratio of the costs of the two steps that it touches, as Kalachev, Panteleev and Yung propose
//! (arXiv:2108.05665), so cheap parts of the tree improve as much as dear ones.

use super::graph::{CEILING, bits, bounded, octaves};
use super::price::Goal;
use super::random::Random;
use super::tree::Tree;
use super::window::{self, MOST_LABELS, Window};

/// How a tree is annealed.
#[derive(Clone, Copy)]
pub(super) struct Cooling {
    /// The octaves of cost that a rotation typically may lose, at first and at last.
    pub heat: [f64; 2],
    /// The work, in the units of [`Tree::work`].
    pub work: u64,
    /// Each octave by which a result passes this size counts like one of cost.
    pub cap: f64,
}

/// Anneals all steps that are not settled. The tree may end up worse.
pub(super) fn anneal(tree: &mut Tree, schedule: Cooling, random: &mut Random) {
    // Windows end in other places each time.
    let most = match tree.nodes.len() - tree.settled > MOST_LABELS / 2 {
        true => MOST_LABELS - random.below(MOST_LABELS / 4),
        false => MOST_LABELS,
    };
    let windows = window::cover(tree, most);
    let cost = |window: &Window| {
        window
            .steps
            .iter()
            .map(|&it| tree.nodes[it].price.cost)
            .sum()
    };
    let costs: Vec<f64> = windows.iter().map(cost).collect();
    let steps: usize = windows.iter().map(|it| it.steps.len()).sum();
    let total: f64 = costs.iter().sum();
    let mut bit_of = vec![0; tree.sizes.len()];
    for (window, cost) in windows.iter().zip(costs) {
        let share = 0.25 * window.steps.len() as f64 / steps as f64 + 0.75 * cost / total;
        let work = (share * schedule.work as f64) as u64;
        (0..)
            .zip(&window.labels)
            .for_each(|(bit, &label)| bit_of[label as usize] = bit);
        let anneal = match window.labels.len().div_ceil(64) {
            0..=1 => anneal_window::<1>,
            2 => anneal_window::<2>,
            3..=4 => anneal_window::<4>,
            5..=6 => anneal_window::<6>,
            7..=8 => anneal_window::<8>,
            9..=12 => anneal_window::<12>,
            _ => anneal_window::<{ MOST_LABELS / 64 }>,
        };
        anneal(tree, window, &bit_of, Cooling { work, ..schedule }, random);
    }
}

type Set<const WORDS: usize> = [u64; WORDS];

/// A node of a window. The steps come first, from the top on, and then the pieces.
#[derive(Clone, Copy)]
struct Cell<const WORDS: usize> {
    legs: Set<WORDS>,
    size: f64,
    cost: f64,
    children: [u32; 2],
}

/// The sizes of a window's labels.
trait Sizes {
    /// The work of judging a rotation, beyond one unit for each word.
    const WORK: u64;

    /// The terms of `(a c)`, its size, and the terms of its product with `b`, which gives `top`.
    fn measure<const W: usize>(&self, cells: [&Cell<W>; 4], kept: &Set<W>) -> [f64; 3];
}

/// The powers of the one size that all labels have.
struct Equal(Vec<f64>);

impl Sizes for Equal {
    const WORK: u64 = 10;

    #[inline(always)]
    fn measure<const W: usize>(&self, [a, b, c, _]: [&Cell<W>; 4], kept: &Set<W>) -> [f64; 3] {
        let mut counts = [0; 3];
        for (word, &kept) in kept.iter().enumerate() {
            counts[0] += (a.legs[word] | c.legs[word]).count_ones();
            counts[1] += kept.count_ones();
            counts[2] += (kept | b.legs[word]).count_ones();
        }
        [
            self.0[counts[0] as usize],
            self.0[counts[1] as usize],
            self.0[counts[2] as usize],
        ]
    }
}

/// The size of each label. Only those that two tensors share are visited, and they are few.
struct Mixed(Vec<f64>);

impl Sizes for Mixed {
    const WORK: u64 = 30;

    #[inline(always)]
    fn measure<const W: usize>(&self, [a, b, c, top]: [&Cell<W>; 4], kept: &Set<W>) -> [f64; 3] {
        let (mut shared, mut summed, mut outer) = (1.0, 1.0, top.size);
        for (word, &kept) in kept.iter().enumerate() {
            let size = |bit: usize| self.0[64 * word + bit];
            for bit in bits(a.legs[word] & c.legs[word]) {
                shared *= size(bit);
                summed *= if kept >> bit & 1 == 0 { size(bit) } else { 1.0 };
            }
            bits(b.legs[word] & !top.legs[word]).for_each(|bit| outer *= size(bit));
        }
        let inner = a.size * c.size / shared;
        [inner, inner / summed, outer]
    }
}

fn anneal_window<const WORDS: usize>(
    tree: &mut Tree,
    window: &Window,
    bit_of: &[usize],
    schedule: Cooling,
    random: &mut Random,
) {
    let indices = Vec::from_iter(window.steps.iter().chain(&window.pieces).copied());
    let mut places = Vec::from_iter(indices.iter().copied().zip(0..));
    places.sort_unstable();
    let place = |index: usize| places[places.partition_point(|it| it.0 < index)].1;
    let cell = |(at, &index): (usize, &usize)| {
        let (node, mut legs) = (&tree.nodes[index], [0; WORDS]);
        for leg in node
            .legs
            .iter()
            .filter(|leg| tree.sizes[leg.label as usize] > 1.0)
        {
            let bit = bit_of[leg.label as usize];
            legs[bit / 64] |= 1 << (bit % 64);
        }
        let children = node.children.filter(|_| at < window.steps.len());
        Cell {
            legs,
            size: node.input.size,
            cost: node.price.cost,
            children: children.map_or([0; 2], |children| children.map(place)),
        }
    };
    let mut cells = Vec::from_iter(indices.iter().enumerate().map(cell));
    let sizes = Vec::from_iter(window.labels.iter().map(|&it| tree.sizes[it as usize]));
    let run = Run {
        steps: window.steps.len(),
        goal: tree.goal,
        schedule,
    };
    let first = sizes.first().copied().unwrap_or(1.0);
    if sizes.iter().all(|&size| size == first) {
        let powers = std::iter::successors(Some(1.0), |power| Some(bounded(power * first)));
        run.start(
            &mut cells,
            &Equal(powers.take(sizes.len() + 1).collect()),
            random,
        );
    } else {
        run.start(&mut cells, &Mixed(sizes), random);
    }
    tree.work += schedule.work + 100 * cells.len() as u64;

    let (mut top_down, mut next) = (vec![0], 0);
    while let Some(&step) = top_down.get(next) {
        let children = cells[step].children.map(|child| child as usize);
        top_down.extend(children.into_iter().filter(|&child| child < run.steps));
        next += 1;
    }
    for step in top_down.into_iter().rev() {
        tree.link(
            indices[step],
            cells[step].children.map(|it| indices[it as usize]),
        );
    }
}

#[derive(Clone, Copy)]
struct Run {
    steps: usize,
    goal: Goal,
    schedule: Cooling,
}

impl Run {
    fn start<const W: usize>(self, cells: &mut [Cell<W>], sizes: &impl Sizes, random: &mut Random) {
        // The instruction is not in x86-64's baseline, and doubles the speed.
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("popcnt") {
            #[target_feature(enable = "popcnt")]
            fn counting<const W: usize>(
                run: Run,
                cells: &mut [Cell<W>],
                sizes: &impl Sizes,
                random: &mut Random,
            ) {
                run.sweep(cells, sizes, random);
            }
            // SAFETY: the processor has the instruction.
            return unsafe { counting(self, cells, sizes, random) };
        }
        self.sweep(cells, sizes, random);
    }

    /// Offers each step a rotation, again and again, as the heat falls.
    #[inline(always)]
    fn sweep<const W: usize, S: Sizes>(
        self,
        cells: &mut [Cell<W>],
        sizes: &S,
        random: &mut Random,
    ) {
        let Cooling {
            heat: [hot, cold],
            work,
            cap,
        } = self.schedule;
        let sweeps = (work / (self.steps as u64 * (S::WORK + W as u64))).max(1);
        let excess = |size: f64| octaves(size.max(cap));
        for sweep in 0..sweeps {
            let left = 1.0 - (sweep + 1) as f64 / sweeps as f64;
            let heat = cold + (hot - cold) * left;
            for top in 0..self.steps {
                let draw = random.next();
                let [mut inner, mut c] = cells[top].children.map(|it| it as usize);
                if inner >= self.steps || (c < self.steps && draw & 1 == 1) {
                    (inner, c) = (c, inner);
                }
                if inner >= self.steps {
                    continue;
                }
                let stays = (draw >> 1 & 1) as usize;
                let [a, b] = [stays, 1 - stays].map(|side| cells[inner].children[side] as usize);
                let touched = [&cells[a], &cells[b], &cells[c], &cells[top]];
                let mut legs = [0; W];
                for (word, kept) in legs.iter_mut().enumerate() {
                    let [a, b, c, top] = touched.map(|cell| cell.legs[word]);
                    *kept = (a | c) & (b | top);
                }
                let [terms, size, outer_terms] = sizes.measure(touched, &legs);
                let cost = self
                    .goal
                    .of_step(terms, cells[a].size + cells[c].size + size);
                let outer = self
                    .goal
                    .of_step(outer_terms, size + cells[b].size + cells[top].size);
                let loss = octaves(cost + outer) - octaves(cells[inner].cost + cells[top].cost)
                    + (excess(size) - excess(cells[inner].size));
                // The logarithm of a uniform number makes this Metropolis's rule.
                if loss <= heat * (32.0 - octaves((draw | 1) as f64)) && cost + outer < CEILING {
                    let children = [a as u32, c as u32];
                    cells[inner] = Cell {
                        legs,
                        size,
                        cost,
                        children,
                    };
                    (cells[top].cost, cells[top].children) = (outer, [inner as u32, b as u32]);
                }
            }
        }
    }
}
