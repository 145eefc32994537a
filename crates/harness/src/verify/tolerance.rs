//! The errors that rounding explains in a problem's result.
//!
//! With unit roundoff `u`, a sum of `n` terms `t` in any order is off by at most about
//! `n * u * sum(|t|)`. At large `n` that exceeds the sum itself. But terms and roundings have random
//! signs, so even the worst order, one term after another, is typically off by only
//! `0.3 * sqrt(n) * u * sqrt(sum(t^2))`. Each sample is held to the first bound and to a large
//! multiple of the second, and all together to a small multiple.
//!
//! Where three or more inputs are contracted in pairs, a term goes through one sum in each step, so
//! `n` is the lengths of those sums added up, and not multiplied.
//!
//! `u` is that of the accumulator. `f16`, `bf16` and `tf32` get more, and `f32-split` does not:
//!
//! - A 16-bit result may be off by half a unit in its last place before any error counts.
//! - Tensor cores cut the running sum off after each few terms. That loses up to `2 * u` of it,
//!   always towards zero, so these errors grow with their number and not with its root.
//! - `tf32` may round or cut off both factors of each step, and a 16-bit intermediate is rounded.

use crosskern_core::{Precision, c64};

use super::terms::Terms;
use crate::Problem;
use crate::rig::{exponents, precision};
use crate::wide::power_of_two;

/// The significant bits of TF32.
pub(super) const TF32_BITS: u32 = 11;
/// Roundings beyond one for each term and each input: those of `alpha` and `beta`.
const SCALINGS: f64 = 3.0;
/// The terms that a tensor core adds between two truncations.
const TERMS_PER_TRUNCATION: f64 = 8.0;
/// No element's error is this many times the typical one of the worst order, except by a chance
/// below 10^-15.
const OUTLIER: f64 = 8.0;

fn roundoff(bits: u32) -> f64 {
    (-f64::from(bits)).exp2()
}

pub(super) struct Tolerance {
    /// The significant bits of sums.
    pub bits: u32,
    /// The most additions that a term goes through.
    additions: f64,
    /// The other roundings in the accumulator's type.
    others: f64,
    /// The most truncations that a term goes through.
    truncations: f64,
    /// The typical and the largest share of a term that narrow factors and intermediates lose.
    narrowing: [f64; 2],
    /// What intermediates below the least normal number lose, for each term.
    underflow: f64,
    /// The unit roundoff and the least normal number of a result that is narrower than its sum.
    result: Option<(f64, f64)>,
    /// A share that the user allows in place of all that, and the magnitude of a typical element.
    pub given: Option<(f64, f64)>,
}

impl Tolerance {
    /// With `short_inputs`, no input has more than [`TF32_BITS`]. An element's terms have the norm
    /// `typical`.
    pub fn new(problem: &Problem, short_inputs: bool, typical: f64) -> Self {
        let (dtype, inputs) = (problem.dtype, problem.inputs().len() as f64);
        let is_half = dtype != dtype.accumulator();
        let is_narrow_result = problem.result_type != dtype.accumulator();
        let is_tf32 = problem.precision == Precision::Tf32;
        let least_normal = power_of_two(exponents(dtype).0);
        let (unit, is_one_step) = (roundoff(precision(dtype)), problem.is_one_step());
        let is_scaled = problem.factors() != [c64::ONE, c64::ZERO];
        let is_copy = inputs == 1.0 && problem.terms() == 1.0 && !is_scaled;
        let last_roundings =
            f64::from(problem.leeway.rounds_product && is_narrow_result && is_scaled);
        let intermediates = f64::from(is_half && !is_one_step) * inputs;
        // The product is rounded before and after `alpha`, and so is the old output after `beta`.
        let narrow_roundings = intermediates + 2.0 * last_roundings;
        let narrowing = match is_tf32 && !(short_inputs && is_one_step) {
            true => [2.0, 4.0].map(|units| units * (inputs - 1.0).max(0.0) * roundoff(TF32_BITS)),
            false => [narrow_roundings.sqrt() * unit, narrow_roundings * unit],
        };
        let longest = problem.terms().min(problem.additions);
        let may_truncate = (is_half || is_tf32) && inputs > 1.0;
        let underflows = intermediates * problem.alpha.abs() + 2.0 * last_roundings;
        Self {
            bits: precision(dtype.accumulator()),
            additions: problem.additions,
            // A plain copy rounds nothing, and its one term is no addition.
            others: if is_copy { -1.0 } else { inputs + SCALINGS },
            truncations: f64::from(may_truncate) * (longest / TERMS_PER_TRUNCATION).ceil(),
            narrowing,
            underflow: underflows * unit * least_normal,
            result: is_narrow_result.then_some((unit, least_normal)),
            given: problem.leeway.tolerance.map(|share| (share, typical)),
        }
    }

    fn roundings(&self, count: f64) -> f64 {
        (count.min(self.additions) + self.others).max(0.0)
    }

    /// In unit roundoffs. Adding zeros cuts nothing off.
    fn truncated(&self, count: f64) -> f64 {
        2.0 * self.truncations.min(count)
    }

    fn typical_share(&self, count: f64) -> f64 {
        let units = self.roundings(count).sqrt() + self.truncated(count);
        units * roundoff(self.bits) + self.narrowing[0]
    }

    fn worst_share(&self, count: f64) -> f64 {
        let units = self.roundings(count) + self.truncated(count);
        let share = (units * roundoff(self.bits) + self.narrowing[1]).exp_m1();
        share.min(f64::MAX)
    }

    /// The shares of the terms' magnitudes and of their norm, neither of which the error of a plain
    /// sum of `count` terms may pass.
    pub fn shares(&self, count: f64) -> [f64; 2] {
        [self.worst_share(count), OUTLIER * self.typical_share(count)]
    }

    /// How far `found` is from `right`, beyond the rounding of a 16-bit result.
    pub fn excess(&self, found: f64, right: &Terms) -> f64 {
        let distance = right.sum.distance(found);
        match self.result {
            Some((unit, least_normal)) if distance.is_finite() => {
                let binade = found.abs().max(least_normal).log2().floor().exp2();
                (distance - unit * binade).max(0.0)
            }
            _ => distance,
        }
    }

    /// About three times the typical [`excess`](Self::excess) of the worst order.
    pub fn typical(&self, right: &Terms) -> f64 {
        if let Some((share, typical)) = self.given {
            return share * (right.sum.high.abs() + typical);
        }
        self.typical_share(right.count) * right.squares.sqrt() + self.underflow * right.count.sqrt()
    }

    /// The largest [`excess`](Self::excess) that one element may have.
    pub fn most(&self, right: &Terms) -> f64 {
        if self.given.is_some() {
            return self.typical(right);
        }
        let worst = self.worst_share(right.count) * right.magnitudes + self.underflow * right.count;
        worst.min(OUTLIER * self.typical(right))
    }
}
