//! Operands that are outer products of vectors, so that any network of them has a known result.
//!
//! Along each summed label, the vectors of its operands multiply to weights that add up to 1. The result is then the outer
//! product of what they multiply to along the output's labels. For an exact result, every entry is a power of two times a
//! power of i, and so is every element between steps.

use crosskern_core::{DType, c64};
use crosskern_einsum::{Label, Network, Order};

use crate::dice::Dice;
use crate::rig::precision;

/// The octaves by which an `f16` element may lie off 1, and those for the other types.
const OCTAVES: [u32; 2] = [12, 40];
/// The bits of a sum that are left unused, since tensor cores align their terms with few to spare.
const SPARE_BITS: u32 = 2;

pub(super) struct Vectors {
    /// For each label, a vector for each operand that varies along it.
    of_operands: Vec<Vec<(usize, Vec<c64>)>>,
    /// What those of each label multiply to.
    products: Vec<Vec<c64>>,
    /// A factor of the first operand, so that a scalar result too differs from pass to pass.
    factor: c64,
}

/// Draws the numbers of a real or a complex type.
struct Random {
    dice: Dice,
    is_complex: bool,
}

impl Random {
    /// A power of -1, or of i, times a power of two that is at most `octaves` off 1.
    fn exact(&mut self, octaves: u32) -> c64 {
        let quarters = self.dice.below(4) & if self.is_complex { 3 } else { 2 };
        let exponent = self.dice.below(2 * octaves as usize + 1) as i32 - octaves as i32;
        c64::I.powu(quarters as u32) * 2_f64.powi(exponent)
    }

    /// A number between 0.8 and 1.25.
    fn near_one(&mut self) -> f64 {
        1.25_f64.powf(self.dice.below(1 << 30) as f64 / f64::from(1 << 29) - 1.0)
    }

    /// The same with any sign or phase.
    fn real(&mut self) -> c64 {
        let turned = c64::cis(if self.is_complex {
            4.0 * self.near_one()
        } else {
            0.0
        });
        self.exact(0) * turned * self.near_one()
    }
}

/// How the exact weights of a range add up to 1.
#[derive(Clone, Copy, PartialEq)]
enum Weights {
    /// Each is one over their number, which is a power of two.
    Equal,
    /// This many are 1 or -1, with one 2 if the number is even, and the rest are 0. Each term then weighs as much as the sum.
    Cancelling(usize),
}

impl Weights {
    /// The sum of their magnitudes in units of the smallest, and the octaves that they lie off 1.
    fn demands(self, len: usize) -> (f64, u32) {
        match self {
            Self::Equal => (len as f64, len.ilog2()),
            Self::Cancelling(count) => ((count | 1) as f64, u32::from(count.is_multiple_of(2))),
        }
    }

    fn draw(self, len: usize, rng: &mut Random) -> Vec<f64> {
        let weight = |at: usize| match self {
            Self::Equal => 1.0 / len as f64,
            Self::Cancelling(count) if at >= count => 0.0,
            Self::Cancelling(count) if at == 0 && count.is_multiple_of(2) => 2.0,
            Self::Cancelling(_) => [1.0, -1.0][at % 2],
        };
        let mut all = Vec::from_iter((0..len).map(weight));
        rng.dice.shuffle(&mut all);
        all
    }
}

/// The sums of an order: one for each step and one over the slices, each with its labels and their lengths in it.
pub(super) fn sums(network: &Network, order: &Order) -> Vec<Vec<(Label, usize)>> {
    let sizes = network.sliced_sizes(&order.cuts);
    let steps = order.steps.iter().map(|step| {
        let mut labels = Vec::new();
        for &input in &step.inputs {
            match input {
                crosskern_einsum::Source::Operand(at) => labels.extend(network.varying(at)),
                crosskern_einsum::Source::Step(at) => labels.extend(&order.steps[at].labels),
            }
        }
        labels.sort_unstable();
        labels.dedup();
        labels.retain(|label| !step.labels.contains(label) && sizes[*label as usize] > 1);
        labels
            .into_iter()
            .map(|label| (label, sizes[label as usize]))
            .collect()
    });
    let cuts = order
        .cuts
        .iter()
        .filter(|cut| !network.output().contains(&cut.label));
    steps
        .chain([cuts.map(|cut| (cut.label, cut.parts)).collect()])
        .collect()
}

impl Vectors {
    /// Vectors of ones, and a generator to change them.
    fn ones(network: &Network, dtype: DType, seed: u64) -> (Self, Random) {
        let ones = |label| vec![c64::ONE; network.size(label)];
        let mut of_operands = vec![Vec::new(); network.label_count()];
        for operand in 0..network.operand_count() {
            network
                .varying(operand)
                .for_each(|label| of_operands[label as usize].push((operand, ones(label))));
        }
        let mut rng = Random {
            dice: Dice::new(seed),
            is_complex: dtype.is_complex(),
        };
        of_operands
            .iter_mut()
            .for_each(|holders| rng.dice.shuffle(holders));
        let products = (0..network.label_count() as Label).map(ones).collect();
        (
            Self {
                of_operands,
                products,
                factor: rng.exact(1),
            },
            rng,
        )
    }

    /// Multiplies the vector of one holder of `label`.
    fn scale(&mut self, label: usize, holder: usize, mut by: impl FnMut(usize) -> c64) {
        let entries = self.of_operands[label][holder]
            .1
            .iter_mut()
            .zip(&mut self.products[label]);
        for (at, (entry, product)) in entries.enumerate() {
            let factor = by(at);
            (*entry, *product) = (*entry * factor, *product * factor);
        }
    }

    /// Multiplies a holder's vector and divides that of the next, so that each index of each operand gets a value of its own.
    fn disguise(&mut self, label: usize, holder: usize, mut by: impl FnMut() -> c64) {
        let [(_, one), (_, other), ..] = &mut self.of_operands[label][holder..] else {
            return;
        };
        for (one, other) in one.iter_mut().zip(other) {
            let factor = by();
            (*one, *other) = (*one * factor, *other / factor);
        }
    }

    /// Random reals, whose sums have no cancellation.
    pub fn reals(network: &Network, dtype: DType, seed: u64) -> Self {
        let (mut vectors, mut rng) = Self::ones(network, dtype, seed);
        for label in 0..network.label_count() {
            let (holders, size) = (
                vectors.of_operands[label].len(),
                network.size(label as Label),
            );
            let weights = Vec::from_iter((0..size).map(|_| rng.near_one()));
            let (sum, bearers): (f64, _) = (weights.iter().sum(), holders.min(2));
            for holder in 0..bearers {
                match network.output().contains(&(label as Label)) {
                    true => vectors.scale(label, holder, |_| rng.real()),
                    false => vectors.scale(label, holder, |at| {
                        (weights[at] / sum).powf(1.0 / bearers as f64).into()
                    }),
                }
            }
            (0..holders)
                .step_by(2)
                .for_each(|holder| vectors.disguise(label, holder, || rng.real()));
        }
        vectors
    }

    /// Entries with which no sum of `order` rounds, in whatever sequence it takes its terms.
    pub fn exact(network: &Network, order: &Order, dtype: DType, seed: u64) -> Self {
        let (mut vectors, mut rng) = Self::ones(network, dtype, seed);
        // What each operand, and then the output, has left of its range.
        let mut octaves =
            vec![OCTAVES[usize::from(dtype != DType::F16)]; network.operand_count() + 1];
        let all = sums(network, order);
        for (nth, sum) in all.iter().enumerate() {
            let mut sum = sum.clone();
            rng.dice.shuffle(&mut sum);
            let kinds = choose(
                &sum,
                f64::from(precision(dtype.accumulator().real()) - SPARE_BITS).exp2(),
            );
            for ((label, len), mut kind) in sum.into_iter().zip(kinds) {
                let holders = vectors.of_operands[label as usize]
                    .iter()
                    .map(|it| it.0)
                    .enumerate();
                let (holder, operand) = holders
                    .max_by_key(|it| octaves[it.1])
                    .expect("a summed label has an operand");
                if kind.demands(len).1 > octaves[operand] {
                    kind = Weights::Cancelling((kind.demands(len).0 as usize - 2) | 1);
                }
                octaves[operand] -= kind.demands(len).1;
                // A step sums within a part of the label, and the slices sum over the parts.
                let run = if nth + 1 == all.len() {
                    network.size(label) / len
                } else {
                    1
                };
                let weights = kind.draw(len, &mut rng);
                vectors.scale(label as usize, holder, |at| weights[at / run % len].into());
            }
        }
        let mut spend = |spenders: [usize; 2]| {
            let has_range = spenders.iter().all(|&it| octaves[it] > 0);
            spenders
                .into_iter()
                .for_each(|it| octaves[it] -= u32::from(has_range));
            u32::from(has_range)
        };
        for label in 0..network.label_count() {
            let holders = Vec::from_iter(vectors.of_operands[label].iter().map(|it| it.0));
            if let Some(&first) = holders
                .first()
                .filter(|_| network.output().contains(&(label as Label)))
            {
                let range = spend([first, network.operand_count()]);
                vectors.scale(label, 0, |_| rng.exact(range));
            }
            for (nth, pair) in holders.as_chunks().0.iter().enumerate() {
                // Many pairs of one label could take a result between steps far from 1.
                let range = if nth == 0 { spend(*pair) } else { 0 };
                vectors.disguise(label, 2 * nth, || rng.exact(range));
            }
        }
        vectors
    }

    /// The elements of an operand in row-major order. Those beside a diagonal must stay unread, and are NaN.
    pub fn operand(&self, network: &Network, operand: usize) -> Vec<c64> {
        let (labels, shape) = (network.labels(operand), network.shape(operand));
        let mut elements = vec![if operand == 0 { self.factor } else { c64::ONE }];
        for (axis, &label) in labels.iter().enumerate().filter(|it| shape[it.0] > 1) {
            let holders = &self.of_operands[label as usize];
            let vector = &holders
                .iter()
                .find(|it| it.0 == operand)
                .expect("it varies along the label")
                .1;
            let earlier = labels[..axis].iter().position(|&it| it == label);
            let between = earlier.map(|earlier| shape[earlier + 1..axis].iter().product::<usize>());
            let entry = |at: usize, index: usize| match between {
                Some(between) if at / between % shape[axis] == index => c64::ONE,
                Some(_) => f64::NAN.into(),
                None => vector[index],
            };
            let rows = elements.iter().enumerate();
            elements = rows
                .flat_map(|(at, &outer)| {
                    (0..shape[axis]).map(move |index| outer * entry(at, index))
                })
                .collect();
        }
        elements
    }

    /// The elements of the result.
    pub fn result(&self, network: &Network) -> Vec<c64> {
        network
            .output()
            .iter()
            .fold(vec![self.factor], |outer, &label| {
                let inner = &self.products[label as usize];
                outer
                    .iter()
                    .flat_map(|outer| inner.iter().map(move |inner| outer * inner))
                    .collect()
            })
    }
}

/// The weights for the labels of one sum, whose terms may add up to `budget` times the smallest. As many as can be are not 0, and
/// then as many as can be cancel.
fn choose(sum: &[(Label, usize)], mut budget: f64) -> Vec<Weights> {
    let mut kinds = Vec::new();
    for &(_, len) in sum {
        let full = if len.is_power_of_two() {
            Weights::Equal
        } else {
            Weights::Cancelling(len)
        };
        let kind = if full.demands(len).0 <= budget {
            full
        } else {
            Weights::Cancelling((budget as usize - 1) | 1)
        };
        budget /= kind.demands(len).0;
        kinds.push(kind);
    }
    for (kind, &(_, len)) in kinds.iter_mut().zip(sum) {
        let more = (len + 1) as f64 / len as f64;
        if *kind == Weights::Equal && more <= budget {
            (*kind, budget) = (Weights::Cancelling(len), budget / more);
        }
    }
    kinds
}
