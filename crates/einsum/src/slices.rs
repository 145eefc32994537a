//! Sliced labels, and the sequence in which their slices are visited.

use crate::{Label, Network, OrderStep, Source};

/// A label whose range is divided into equal parts, of which a slice has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cut {
    /// The label.
    pub label: Label,
    /// At least 2, and a divisor of its size.
    pub parts: usize,
}

pub(crate) fn count(cuts: &[Cut]) -> u64 {
    (cuts.iter()).fold(1, |count, cut| count.saturating_mul(cut.parts as u64))
}

impl Network {
    /// The size of each label in one slice.
    pub fn sliced_sizes(&self, cuts: &[Cut]) -> Vec<usize> {
        let mut sizes = Vec::from_iter((0..self.label_count()).map(|it| self.size(it as Label)));
        cuts.iter()
            .for_each(|cut| sizes[cut.label as usize] /= cut.parts);
        sizes
    }

    /// For each operand and then for each step, a bit for every one of `cuts` on which it depends.
    pub fn dependence(&self, steps: &[OrderStep], cuts: &[Cut]) -> Vec<u64> {
        let mut bits = vec![0; self.label_count()];
        for (digit, cut) in cuts.iter().enumerate() {
            bits[cut.label as usize] = 1 << digit;
        }
        let of_operand = |at| (self.varying(at)).fold(0, |all, label| all | bits[label as usize]);
        let mut all = Vec::from_iter((0..self.operand_count()).map(of_operand));
        for step in steps {
            let inputs = step.inputs.iter().map(|&it| all[self.number(it)]);
            all.push(inputs.fold(0, |all, input| all | input));
        }
        all
    }

    /// Of `n` operands each has its position, and step `i` makes number `n + i`.
    pub fn number(&self, source: Source) -> usize {
        match source {
            Source::Operand(operand) => operand,
            Source::Step(step) => self.operand_count() + step,
        }
    }
}

/// Sorts `cuts` into digits. A step need only run again when a digit on which it depends has changed, so the lowest
/// digit is the one with the least work behind it.
pub(crate) fn sequence(network: &Network, steps: &[OrderStep], mut cuts: Vec<Cut>) -> Vec<Cut> {
    if cuts.len() < 2 {
        return cuts;
    }
    cuts.sort_by_key(|cut| cut.label);
    let dependence = network.dependence(steps, &cuts);
    let dependence = dependence[network.operand_count()..].iter();
    let mut left = Vec::from_iter(dependence.zip(steps).map(|(&bits, it)| (bits, it.cost)));
    let mut digits = Vec::from_iter(0..cuts.len());
    for place in 0..digits.len() {
        left.retain(|&(bits, _)| digits[place..].iter().any(|digit| bits >> digit & 1 == 1));
        let rank = |&at: &usize| {
            let behind = left.iter().filter(|it| it.0 >> digits[at] & 1 == 1);
            let work = behind.fold(0_u128, |sum, it| sum.saturating_add(it.1));
            let label = cuts[digits[at]].label;
            (network.output().contains(&label), work, label)
        };
        let lowest = (place..digits.len()).min_by_key(rank).unwrap_or(place);
        digits.swap(place, lowest);
        left.retain(|it| it.0 >> digits[place] & 1 == 0);
    }
    digits.into_iter().map(|digit| cuts[digit]).collect()
}
