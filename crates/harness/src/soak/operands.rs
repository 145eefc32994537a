//! Arrays whose values the host knows. They are small integers, so every result is exact.

use crosskern_core::{DType, Job, Result};
use crosskern_ops::{Array, Label, Labelled};

use super::Soak;
use crate::Failure;
use crate::dice::Dice;

impl Dice {
    /// An integer from -2 to 2.
    pub fn value(&mut self) -> f32 {
        self.within(0..=4) as f32 - 2.0
    }
}

/// An array, and in row-major order what it holds once the enqueued work is done.
pub(super) struct Known {
    pub array: Array,
    pub values: Vec<f32>,
}

/// A contraction that is planned and has not run.
pub(super) struct Planned {
    pub job: Job,
    pub result: Known,
}

impl Soak<'_> {
    /// A contiguous array of new values.
    pub(super) fn dense(&mut self, dtype: DType, shape: &[usize]) -> Result<Known> {
        let len = shape.iter().product();
        let values: Vec<_> = (0..len).map(|_| self.dice.value()).collect();
        let array = match dtype {
            DType::F64 => {
                let wide: Vec<f64> = values.iter().map(|&value| value.into()).collect();
                Array::upload(self.device, &wide, shape)
            }
            _ => Array::upload(self.device, &values, shape),
        }?;
        Ok(Known { array, values })
    }

    /// New values, at times with the last two axes swapped in memory.
    fn input(&mut self, dtype: DType, shape: &[usize]) -> Result<Known> {
        if shape.len() < 2 || !self.dice.one_in(3) {
            return self.dense(dtype, shape);
        }
        let mut swapped = shape.to_vec();
        swapped.swap(shape.len() - 2, shape.len() - 1);
        let stored = self.dense(dtype, &swapped)?;
        let array = stored.array.transpose();
        let positions = array.layout().positions();
        let values = positions.map(|at| stored.values[at]).collect();
        Ok(Known { array, values })
    }

    /// Plans `spec` on new operands, with new factors. The letter `a` has the first of `sizes`, `b`
    /// the second, and so on. Only the job keeps the inputs alive.
    pub(super) fn plan(&mut self, dtype: DType, spec: &str, sizes: &[usize]) -> Result<Planned> {
        let axes = |term: &str| Vec::from_iter(term.bytes().map(|it| usize::from(it - b'a')));
        let (inputs, output) = spec.split_once("->").expect("a spec has an arrow");
        let terms: Vec<_> = inputs.split(',').chain([output]).map(axes).collect();
        let shape = |term: &[usize]| Vec::from_iter(term.iter().map(|&axis| sizes[axis]));
        let count = terms.len() - 1;
        let inputs = terms[..count].iter();
        let inputs = inputs.map(|term| self.input(dtype, &shape(term)));
        let inputs = inputs.collect::<Result<Vec<_>>>()?;
        let mut result = self.dense(dtype, &shape(&terms[count]))?;
        let (alpha, beta) = (self.dice.within(1..=3) as f32, self.dice.value());
        result.values.iter_mut().for_each(|value| *value *= beta);
        add_products(alpha, &inputs, &terms, sizes, &mut result.values);

        // Labels that no earlier call had make an einsum miss every cache.
        let first = self.dice.within(0..=1 << 30);
        let labels =
            |term: &Vec<usize>| Vec::from_iter(term.iter().map(|it| (first + it) as Label));
        let labels: Vec<_> = terms.iter().map(labels).collect();
        let labelled = inputs.iter().zip(&labels);
        let labelled: Vec<Labelled<'_>> = labelled.map(|(it, of)| (&it.array, &of[..])).collect();
        let (alpha, beta) = (f64::from(alpha), f64::from(beta));
        let output = (&result.array, &labels[count][..]);
        let job = match count {
            ..=2 => (self.planner).contract("contraction", alpha, &labelled, beta, output),
            _ => self.planner.einsum(alpha, &labelled, beta, output),
        }?;
        Ok(Planned { job, result })
    }

    /// Downloads `known`, and compares each element.
    pub(super) fn check(&self, known: &Known) -> Result<(), Failure> {
        let (array, device, planner) = (&known.array, self.device, self.planner);
        match array.dtype() {
            DType::F64 => known.compare(&array.to_vec::<f64>(device, planner)?),
            _ => known.compare(&array.to_vec::<f32>(device, planner)?),
        }
    }
}

impl Known {
    pub fn compare<T: Copy + Into<f64>>(&self, found: &[T]) -> Result<(), Failure> {
        let found = found.iter().map(|&value| value.into());
        let pairs = found.zip(self.values.iter().map(|&value| f64::from(value)));
        match pairs.enumerate().find(|(_, (found, right))| found != right) {
            None => Ok(()),
            Some((position, (found, right))) => Err(Failure::Wrong(format!(
                "position {position} of shape {:?} holds {found}, not {right}",
                self.array.shape()
            ))),
        }
    }
}

/// Visits every combination of indices. `terms` has the axes of each input, and then the output's.
fn add_products(
    alpha: f32,
    inputs: &[Known],
    terms: &[Vec<usize>],
    sizes: &[usize],
    output: &mut [f32],
) {
    let mut index = vec![0; sizes.len()];
    for _ in 0..sizes.iter().product::<usize>() {
        let position = |term: &[usize]| (term.iter()).fold(0, |at, &it| at * sizes[it] + index[it]);
        let factors = inputs.iter().zip(terms);
        let factors = factors.map(|(input, term)| input.values[position(term)]);
        output[position(&terms[inputs.len()])] += alpha * factors.product::<f32>();
        for (digit, &size) in index.iter_mut().zip(sizes) {
            *digit = (*digit + 1) % size;
            if *digit > 0 {
                break;
            }
        }
    }
}
