//! NaN and infinities at a few places in the operands, and the elements that they must reach.
//!
//! No other factor of their terms is zero, so a kernel may skip zeros. An infinity may arrive as NaN,
//! as it does in a compensated sum. Both parts of a complex element get the value, and must pass it on.

use rayon::prelude::*;

use super::reference::{Fault, Reference};
use crate::Problem;
use crate::rig::Elements;

/// Elements per parallel task.
const BLOCK: usize = 1 << 14;

/// In each line of the output, the signs of this many infinities are checked.
const SIGNS: usize = 16;

/// A kind of value that is not finite.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Special {
    /// NaN.
    Nan,
    /// An infinity of either sign.
    Infinity,
}

impl Special {
    pub(super) const ALL: [Self; 2] = [Self::Nan, Self::Infinity];
}

/// The operands that get such values: the first and the last input, and what `beta` multiplies.
pub(super) fn operands(problem: &Problem) -> impl Iterator<Item = usize> + use<> {
    let inputs = problem.inputs().len();
    let has_product = problem.alpha_size() != 0.0 && problem.terms() > 0.0;
    let chosen = [
        (has_product && inputs > 0).then_some(0),
        (has_product && inputs > 1).then(|| inputs - 1),
        (problem.beta_size() != 0.0).then_some(inputs),
    ];
    let has_output = !problem.output().layout.is_empty();
    chosen.into_iter().flatten().filter(move |_| has_output)
}

/// One element that is not finite.
pub(super) struct Spot {
    /// An input, or one past them what `beta` multiplies.
    pub operand: usize,
    /// Where it lies in its buffer.
    pub position: usize,
    pub value: f64,
    /// Its index along each axis of the output, then along each summed axis.
    pub index: Vec<usize>,
    /// The index that the elements which it reaches have along each axis, where they share one.
    reach: Vec<Option<usize>>,
}

impl Spot {
    /// What it makes of the element at `index` by itself, if it is in just one of the terms there.
    fn outcome(&self, reference: &Reference, index: &[usize]) -> Option<f64> {
        let (problem, inputs) = (&reference.problem, reference.problem.inputs().len());
        if problem.has_parts {
            return None;
        }
        if self.operand == inputs {
            return Some(self.value * problem.beta);
        }
        let term = [index, &self.index[index.len()..]].concat();
        let others = (0..inputs).filter(|&input| input != self.operand);
        let others = others.map(|it| reference.patterns[it].at(reference.position(it, &term)));
        let is_alone = problem.is_one_step() && problem.has_distinct_terms();
        is_alone.then(|| self.value * problem.alpha * others.product::<f64>())
    }

    pub fn reaches(&self, index: &[usize]) -> bool {
        let mut axes = self.reach.iter().zip(index);
        axes.all(|(fixed, at)| fixed.is_none_or(|fixed| fixed == *at))
    }
}

/// The first, the last and a middle element of each operand, or of just one and of just one kind.
pub(super) fn spots(reference: &Reference, only: Option<(usize, Special)>) -> Vec<Spot> {
    let (sizes, rank) = (reference.sizes(), reference.shape().len());
    let mut values = match only.map(|it| it.1) {
        Some(Special::Nan) => [f64::NAN; 3],
        Some(Special::Infinity) => [f64::INFINITY, f64::NEG_INFINITY, f64::INFINITY],
        None => [f64::NAN, f64::NEG_INFINITY, f64::INFINITY],
    };
    let mut spots = Vec::<Spot>::new();
    let all = operands(&reference.problem);
    for operand in all.filter(|&operand| only.is_none_or(|it| it.0 == operand)) {
        let strides = &reference.places[operand].1;
        for (place, value) in values.into_iter().enumerate() {
            let along = |&size: &usize| [0, size.max(1) - 1, size / 2][place];
            let mut index: Vec<_> = sizes.iter().map(along).collect();
            let parts = reference.problem.part_axis();
            for part in 0..1 + usize::from(parts.is_some()) {
                parts.into_iter().for_each(|axis| index[axis] = part);
                let position = reference.position(operand, &index);
                if (spots.iter()).any(|it| (it.operand, it.position) == (operand, position)) {
                    continue;
                }
                let is_fixed = |axis: usize| strides[axis] != 0 && Some(axis) != parts;
                spots.push(Spot {
                    operand,
                    position,
                    value,
                    reach: (0..rank)
                        .map(|axis| is_fixed(axis).then_some(index[axis]))
                        .collect(),
                    index: index.clone(),
                });
            }
        }
        values.rotate_left(1);
    }
    spots
}

/// Checks that the `spots` reach their elements of `result`. With `only_those`, all others are finite.
pub(super) fn judge(
    reference: &Reference,
    spots: &[Spot],
    result: Elements<'_>,
    only_those: bool,
) -> Result<(), Fault> {
    let shape = reference.shape();
    let strides = &reference.places[reference.places.len() - 1].1;
    // The output is walked in lines along an axis that is long, and close together in memory.
    let inner = (0..shape.len()).max_by_key(|&axis| (shape[axis].min(64), -strides[axis].abs()));
    let (len, step) = inner.map_or((1, 0), |axis| (shape[axis], strides[axis]));
    let blocks = len.div_ceil(BLOCK);
    let in_block = |mut number: usize| {
        let first = number % blocks * BLOCK;
        number /= blocks;
        let mut index = vec![0; shape.len()];
        for axis in (0..shape.len()).rev().filter(|&axis| Some(axis) != inner) {
            (index[axis], number) = (number % shape[axis], number / shape[axis]);
        }
        let origin = reference.output_position(&index) as isize;
        let along_line = |spot: &Spot| inner.and_then(|axis| spot.reach[axis]);
        let crosses = |spot: &&Spot| {
            let outer = (0..shape.len()).filter(|&axis| Some(axis) != inner);
            outer
                .into_iter()
                .all(|axis| spot.reach[axis].is_none_or(|it| it == index[axis]))
        };
        let crossing = spots.iter().filter(crosses).map(|it| (along_line(it), it));
        let crossing: Vec<_> = crossing.collect();
        (first..len.min(first + BLOCK)).find_map(|at| {
            let found = result.at((origin + at as isize * step) as usize);
            let reaching = || crossing.iter().filter(|it| it.0.is_none_or(|it| it == at));
            let spot = reaching()
                .map(|it| it.1)
                .max_by_key(|spot| spot.value.is_nan());
            let index = || {
                let mut index = index.clone();
                inner.into_iter().for_each(|axis| index[axis] = at);
                index
            };
            let right = match spot {
                None if found.is_finite() || !only_those => return None,
                None => "finite",
                Some(_) if found.is_nan() => return None,
                Some(spot) if spot.value.is_nan() => "NaN",
                Some(_) if found.is_finite() => "infinite",
                // Along a line that it reaches whole, the first signs stand for all.
                Some(spot) => {
                    let is_told = reaching().count() == 1
                        && only_those
                        && (at < SIGNS || along_line(spot).is_some());
                    let outcome = is_told.then(|| spot.outcome(reference, &index()))??;
                    (outcome == -found).then_some(if found < 0.0 { "inf" } else { "-inf" })?
                }
            };
            let remark = spot.map_or(", although none of its terms is affected".into(), |spot| {
                let name = reference.problem.name(spot.operand);
                format!(", although one of its terms has {} from {name}", spot.value)
            });
            Some((reference.misfit(&index(), found, right.into()), remark))
        })
    };
    let count = reference.problem.output().layout.len() / len.max(1) * blocks;
    let fault = (0..count).into_par_iter().find_map_first(in_block);
    fault.map_or(Ok(()), Err)
}
