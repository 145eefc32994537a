//! The values of `alpha` and `beta` that an implementation is tried with.

use std::f64::consts::{E, FRAC_1_PI, FRAC_1_SQRT_2, PI};

use crosskern_core::DType;

use super::Rigor;
use crate::Problem;
use crate::wide::power_of_two;

impl Problem {
    /// Pairs of `alpha` and `beta` that take every path which a kernel may have for them: 0, 1 and -1
    /// beside each other and beside fractions, fractions of either sign that need every bit of their
    /// type, and factors that are both tiny or both large.
    ///
    /// Short of a thorough verification, there are only fractions beside 0 and beside each other.
    pub fn factors_to_try(&self, rigor: Rigor) -> Vec<(f64, f64)> {
        if rigor != Rigor::Thorough {
            return vec![(-PI, 0.0), (FRAC_1_SQRT_2, -FRAC_1_PI)];
        }
        let far = power_of_two(match self.range_type() {
            DType::F16 => 3,
            DType::F64 => 200,
            _ => 60,
        });
        let alphas = [1.0, 0.0, -1.0, FRAC_1_SQRT_2, -PI];
        let betas = [0.0, 1.0, -1.0, -FRAC_1_PI, E];
        let pairs = alphas.map(|alpha| betas.map(|beta| (alpha, beta)));
        let extremes = [1.0 / far, far].map(|by| (FRAC_1_SQRT_2 * by, -FRAC_1_PI * by));
        pairs.into_iter().flatten().chain(extremes).collect()
    }
}
