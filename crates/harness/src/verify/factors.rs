//! The values of `alpha` and `beta` that an implementation is tried with.

use std::f64::consts::{E, FRAC_1_PI, FRAC_1_SQRT_2, PI};

use crosskern_core::{DType, c64};

use super::Rigor;
use super::range::exact_bits;
use crate::Problem;
use crate::wide::power_of_two;

/// One choice of both factors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Factors {
    /// That of the product.
    pub alpha: c64,
    /// That of the old output.
    pub beta: c64,
    /// The old output is sized so that its part of the result is about `2^skew` times the product's.
    /// Whatever the factors are, neither part then hides the other.
    pub skew: i32,
}

impl Factors {
    /// The power of two by which the old output is scaled.
    pub(super) fn old_scale(self) -> f64 {
        let [alpha, beta] = [self.alpha, self.beta].map(|it| it.l1_norm());
        match alpha != 0.0 && beta != 0.0 {
            true => power_of_two((alpha / beta).log2() as i32 + self.skew),
            false => 1.0,
        }
    }
}

impl Problem {
    /// Factors that take every path which a kernel may have for them: 0, 1 and -1 beside each other and
    /// beside fractions that need every bit of their type, 2 and 0.5, one close to 1, tiny and large
    /// ones, and an old output that is far smaller or far larger than the product. A complex problem also
    /// gets complex ones beside each kind.
    ///
    /// Short of a thorough verification, there are only fractions beside 0 and beside each other.
    pub fn factors_to_try(&self, rigor: Rigor) -> Vec<Factors> {
        let (alpha, beta) = (FRAC_1_SQRT_2, -FRAC_1_PI);
        let skewed = |(alpha, beta): (f64, f64), skew| Factors {
            alpha: alpha.into(),
            beta: beta.into(),
            skew,
        };
        let even = |pair| skewed(pair, 0);
        let mut complex = Vec::new();
        if self.dtype.is_complex() {
            let (turn, twist) = (c64::new(alpha, E), c64::new(beta, PI));
            let alphas = [turn, c64::I, c64::new(1.0, -1.0), c64::ONE, c64::ZERO];
            let betas = [twist, c64::ZERO, -c64::I, c64::new(1.0, 1.0), c64::ONE];
            let pairs = alphas.map(|alpha| {
                betas.map(|beta| Factors {
                    alpha,
                    beta,
                    skew: 0,
                })
            });
            complex.extend(
                (pairs.concat().into_iter()).filter(|it| it.alpha.im != 0.0 || it.beta.im != 0.0),
            );
        }
        if rigor != Rigor::Thorough {
            let real = [(-PI, 0.0), (alpha, beta)].map(even).into_iter();
            return real.chain(complex.into_iter().take(2)).collect();
        }
        let (alphas, betas) = ([1.0, 0.0, -1.0, alpha, -PI], [0.0, 1.0, -1.0, beta, E]);
        let mut pairs = alphas.map(|alpha| betas.map(|beta| (alpha, beta))).concat();
        // What is this many bits below the rest still counts for over a hundred roundings.
        let visible = (exact_bits(self) as i32 - 7).max(1);
        for usual in [2.0, 0.5, 1.0 + power_of_two(-visible)] {
            pairs.extend([(usual, 0.0), (usual, beta), (alpha, usual)]);
        }
        let far = power_of_two(match self.range_type() {
            DType::F16 => 3,
            DType::F64 | DType::C64 => 200,
            _ => 60,
        });
        for by in [1.0 / far, far] {
            pairs.extend([
                (alpha * by, beta * by),
                (alpha * by, beta),
                (alpha, beta * by),
            ]);
        }
        let skewed = [-visible, visible].map(|skew| skewed((alpha, beta), skew));
        pairs
            .into_iter()
            .map(even)
            .chain(skewed)
            .chain(complex)
            .collect()
    }
}
