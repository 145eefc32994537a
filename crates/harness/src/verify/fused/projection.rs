//! Freivalds' check of `a b + bias` on integers, a row at a time.

use std::num::Wrapping;

use rayon::prelude::*;

use crate::rig::random;

/// Odd random weights for the columns, and what they make of `b` and the bias, modulo 2^64.
pub(super) struct Projection {
    weights: Vec<Wrapping<i64>>,
    /// The weighted sum of each row of `b`.
    of_b: Vec<Wrapping<i64>>,
    of_bias: Wrapping<i64>,
}

impl Projection {
    /// `b` has `depth` rows, which `row_of_b` gives.
    pub fn new(
        seed: u64,
        depth: usize,
        row_of_b: impl Fn(usize) -> Vec<f64> + Sync,
        bias: &[f64],
    ) -> Self {
        let weight = |column: usize| Wrapping((random(seed, column as u64) | 1) as i64);
        let weights = Vec::from_iter((0..bias.len()).map(weight));
        let rows = (0..depth).into_par_iter();
        Self {
            of_b: rows.map(|k| weighted(&row_of_b(k), &weights)).collect(),
            of_bias: weighted(bias, &weights),
            weights,
        }
    }

    /// Whether `found` is the very integers that this row of `a` gives.
    pub fn passes(&self, row_of_a: &[f64], found: &[f64]) -> bool {
        found.iter().all(|&it| f64::from(it as i32) == it)
            && weighted(found, &self.weights) == weighted(row_of_a, &self.of_b) + self.of_bias
    }
}

fn weighted(integers: &[f64], weights: &[Wrapping<i64>]) -> Wrapping<i64> {
    let terms = integers.iter().zip(weights);
    terms
        .map(|(&it, weight)| Wrapping(it as i64) * weight)
        .sum()
}
