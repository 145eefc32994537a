//! Hypotheses about where a kernel takes the elements of its operands to lie.

use crosskern_harness::{Operand, Problem};
use crosskern_ops::Layout;

use super::guard::operands;
use super::region::index_of;

/// Of more operands than this, no other orders are tried.
const MOST_OPERANDS: usize = 5;

/// A problem with some operands in another order of axes.
pub(super) struct Model {
    /// Whether each operand lies otherwise than the description says.
    pub flipped: Vec<bool>,
    /// The operands as they then lie.
    pub operands: Vec<Operand>,
    /// How far each operand moves along each axis of the output, then along each summed axis.
    strides: Vec<Vec<isize>>,
    /// The sizes of those axes.
    sizes: Vec<usize>,
    rank: usize,
}

/// The dense layouts that `operand` may have been taken for: its own, row-major, column-major, and
/// a batch of column-major matrices.
fn orders(operand: &Operand) -> Vec<Operand> {
    let shape = operand.layout.shape();
    let row_major: Vec<_> = (0..shape.len()).rev().collect();
    let mut batched = row_major.clone();
    batched[..shape.len().min(2)].reverse();
    let mut orders = vec![operand.clone()];
    for fastest_first in [row_major, (0..shape.len()).collect(), batched] {
        let (mut strides, mut step) = (vec![0; shape.len()], 1);
        for axis in fastest_first {
            (strides[axis], step) = (step, step * shape[axis] as isize);
        }
        let same = |other: &Operand| {
            (0..shape.len()).all(|at| shape[at] == 1 || other.layout.strides()[at] == strides[at])
        };
        if !orders.iter().any(same)
            && let Ok(layout) = Layout::strided(shape, &strides, 0)
        {
            orders.push(Operand {
                layout,
                labels: operand.labels.clone(),
            });
        }
    }
    orders
}

impl Model {
    /// Every hypothesis, from the description's own to those that depart most from it.
    pub fn all(problem: &Problem) -> Vec<Self> {
        let most = if problem.inputs().len() < MOST_OPERANDS {
            usize::MAX
        } else {
            1
        };
        let mut choices = vec![Vec::new()];
        for operand in operands(problem) {
            let orders = orders(operand).into_iter().take(most);
            let extend = |order: Operand| {
                let longer =
                    move |chosen: &Vec<Operand>| [chosen, std::slice::from_ref(&order)].concat();
                choices.iter().map(longer)
            };
            choices = orders.flat_map(extend).collect();
        }
        let shape = problem.output().layout.shape();
        let model = |chosen: Vec<Operand>| Self {
            flipped: chosen
                .iter()
                .zip(operands(problem))
                .map(|(a, b)| a != b)
                .collect(),
            strides: chosen
                .iter()
                .map(|operand| problem.strides(operand))
                .collect(),
            sizes: shape
                .iter()
                .copied()
                .chain(problem.summed_sizes())
                .collect(),
            rank: shape.len(),
            operands: chosen,
        };
        let mut models: Vec<_> = choices.into_iter().map(model).collect();
        models.sort_by_key(|model| model.flipped.iter().filter(|&&is| is).count());
        models
    }

    /// The index along `axis` of the element at `position` of `operand`.
    fn coordinate(&self, operand: usize, position: usize, axis: usize) -> usize {
        let stride = self.strides[operand][axis] as usize;
        position.checked_div(stride).unwrap_or(0) % self.sizes[axis]
    }

    fn number(&self, operand: usize, position: usize, axes: std::ops::Range<usize>) -> usize {
        let digit =
            |number, axis| number * self.sizes[axis] + self.coordinate(operand, position, axis);
        axes.fold(0, digit)
    }

    /// The first element of the output, in row-major order, that this position takes part in.
    pub fn element(&self, operand: usize, position: usize) -> usize {
        self.number(operand, position, 0..self.rank)
    }

    /// The first term of a sum that this position of an input takes part in.
    pub fn term(&self, input: usize, position: usize) -> usize {
        self.number(input, position, self.rank..self.sizes.len())
    }

    /// An input that has another element in each term of a sum.
    pub fn input_with_all_terms(&self) -> Option<usize> {
        let moves =
            |input: usize, axis: usize| self.sizes[axis] == 1 || self.strides[input][axis] != 0;
        (0..self.operands.len() - 1)
            .find(|&input| (self.rank..self.sizes.len()).all(|axis| moves(input, axis)))
    }

    /// The terms of the sum at `position` of the output.
    pub fn terms<'a>(
        &'a self,
        inputs: &'a [Vec<f64>],
        position: usize,
    ) -> impl Iterator<Item = f64> + 'a {
        let along = |strides: &[isize], index: &[usize]| -> usize {
            strides
                .iter()
                .zip(index)
                .map(|(&by, at)| by as usize * at)
                .sum()
        };
        let index: Vec<_> = (0..self.rank)
            .map(|axis| self.coordinate(inputs.len(), position, axis))
            .collect();
        let summed = &self.sizes[self.rank..];
        (0..summed.iter().product()).map(move |term| {
            let term = index_of(summed, term);
            let factor = |(values, strides): (&Vec<f64>, &Vec<isize>)| {
                values[along(strides, &index) + along(&strides[self.rank..], &term)]
            };
            inputs.iter().zip(&self.strides).map(factor).product()
        })
    }
}
