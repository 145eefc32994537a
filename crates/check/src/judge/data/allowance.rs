//! The error that each element of an expected array may have.
//!
//! An element may be off by the tolerance times its magnitude. One that is small because its terms
//! cancel has errors on the scale of those terms, which a file does not tell. That scale is taken
//! from three kinds of evidence, and never from large elements as such:
//!
//! - Values that spread evenly around zero, as sums do, account for a few that lie close to it.
//! - Formulas such as `1 + tanh(x)` cancel against a constant, whose size the inputs limit.
//! - An element moves with its terms when the inputs are [nudged](super::nudge).

/// The exponents that an `f64` can have.
const BINADES: usize = 1 << 11;
/// Fewer values than this show nothing of how they are spread.
const FEWEST: f64 = 8.0;
/// A value is close to zero by chance only if at least this many are expected in its binade.
const LEAST_CHANCE: f64 = 1e-3;
/// Cancelling against a constant leaves a few units in its last place: this share of the tolerance.
const OF_CONSTANT: f64 = 0.01;
/// Against a constant above 1, only what is zero within the rounding of an `f64` counts as cancelled.
const ZERO: f64 = 1e-13;
/// A constant that only the usual element suggests is taken to be at most this large.
const LARGEST_USUAL: f64 = 1024.0;

fn binade(value: f64) -> usize {
    (value.abs().to_bits() >> 52) as usize
}

/// How many values there are with each exponent. Zeros and what is not finite are left out.
pub(super) struct Histogram(Vec<f64>);

impl Histogram {
    pub fn of(values: impl Iterator<Item = f64>) -> Self {
        let mut counts = vec![0_usize; BINADES];
        values.for_each(|value| counts[binade(value)] += usize::from(value.is_normal()));
        Self(counts.into_iter().map(|count| count as f64).collect())
    }

    /// The middle of a binade.
    fn magnitude(binade: usize) -> f64 {
        1.5 * f64::from_bits((binade as u64) << 52)
    }

    /// About the magnitude that `share` of the values are below.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let mut left = share * self.0.iter().sum::<f64>();
        let mut reaches = |&count: &f64| {
            left -= count;
            count > 0.0 && left <= 0.0
        };
        self.0.iter().position(&mut reaches).map(Self::magnitude)
    }

    /// Whether the binades below `top` hold as many values as an even spread around zero leaves there.
    fn is_spread_below(&self, top: usize) -> bool {
        let is_filled = |down: usize| {
            let expected = self.0[top] / f64::from(1 << down);
            top >= down && 4.0 * self.0[top - down] + 1.0 >= expected
        };
        self.0[top] >= FEWEST && (1..=3).all(is_filled)
    }

    /// Whether the values in `binade` belong to those around `top`: those spread towards zero, and no
    /// valley lies between.
    fn is_tail_of(&self, binade: usize, top: usize) -> bool {
        let is_filled = |between: usize| 16.0 * (self.0[between] + 1.0) >= self.0[binade];
        binade < top && self.is_spread_below(top) && (binade..top).all(is_filled)
    }

    /// The largest scale of values whose spread around zero accounts for those in `binade`.
    fn scale_around(&self, binade: usize) -> f64 {
        let accounts = |&top: &usize| {
            let expected = self.0[top] * (-((top - binade) as f64)).exp2();
            let is_likely = expected >= LEAST_CHANCE && self.0[binade] <= 8.0 * expected + 3.0;
            is_likely && self.is_spread_below(top)
        };
        let mut tops = (binade..BINADES.min(binade + 64)).rev();
        tops.find(accounts).map_or(0.0, Self::magnitude)
    }
}

/// What the inputs say of the terms that an element may have.
#[derive(Clone, Copy, Default)]
pub(super) struct Terms {
    /// The size of a constant that terms may cancel against, where no nudge can show them.
    pub constant: f64,
    /// The largest magnitude among the inputs that are nudged.
    pub largest: f64,
}

/// Whether most of the values other than zero are one and the same, as those of a mask are.
fn has_majority(values: impl Iterator<Item = f64> + Clone) -> bool {
    let values = values.filter(|value| value.is_normal());
    // Boyer and Moore's vote.
    let vote = |(leader, lead): (f64, usize), value| match lead {
        0 => (value, 1),
        _ => (leader, if value == leader { lead + 1 } else { lead - 1 }),
    };
    let leader = values.clone().fold((0.0, 0), vote).0;
    values
        .map(|value| if value == leader { 1_isize } else { -1 })
        .sum::<isize>()
        >= 0
}

pub(super) struct Allowance {
    pub tolerance: f64,
    /// For each binade, the scale that its elements' errors may have beyond their own magnitude.
    scales: Vec<f64>,
    /// No response counts for more than the tolerance times this.
    largest: f64,
    /// For each element, the error that its measured response to a nudge explains.
    pub responses: Option<Vec<f64>>,
}

impl Allowance {
    /// For an array of these `values`.
    pub fn new(values: impl Iterator<Item = f64> + Clone, tolerance: f64, terms: Terms) -> Self {
        let histogram = Histogram::of(values.clone());
        let [median, largest] = [0.5, 1.0].map(|share| histogram.quantile(share).unwrap_or(0.0));
        // The end of its binade, since it is a limit.
        let largest = largest * 4.0 / 3.0;
        let cancelled = largest.min(terms.constant);
        // As in `100 * (1 - cos(x))`, the constant may be of the size of the usual element.
        let usual =
            median.min(LARGEST_USUAL) * terms.constant.min(1.0) * f64::from(!has_majority(values));
        let scale = |at: usize| {
            let is_zero = Histogram::magnitude(at) <= ZERO * cancelled.max(usual);
            let constant = match is_zero {
                true => cancelled.max(usual),
                false if histogram.is_tail_of(at, binade(median)) => cancelled.min(1.0).max(usual),
                false => cancelled.min(1.0),
            };
            match histogram.0[at] {
                0.0 => OF_CONSTANT * constant,
                _ => (histogram.scale_around(at).min(median)).max(OF_CONSTANT * constant),
            }
        };
        Self {
            tolerance,
            scales: (0..BINADES).map(scale).collect(),
            largest: largest.max(terms.largest),
            responses: None,
        }
    }

    /// The magnitude that the errors of an element with the value `right` are relative to.
    pub fn scale(&self, right: f64) -> f64 {
        right.abs() + self.scales[binade(right)]
    }

    /// The error that the element at `index`, whose value is `right`, may have.
    #[inline]
    pub fn of(&self, index: usize, right: f64) -> f64 {
        let response = self.responses.as_ref().map_or(0.0, |all| all[index]);
        self.tolerance * self.scale(right) + response.min(self.tolerance * self.largest)
    }
}

#[cfg(test)]
mod tests {
    use crosskern_harness::random;

    use super::*;

    /// A sum of four uniform numbers, which spreads around zero as a product's elements do.
    fn sum(index: usize) -> f64 {
        let uniform = |term| random(term, index as u64) as i64 as f64 / i64::MAX as f64;
        (0..4).map(uniform).sum()
    }

    /// The scale beyond its own magnitude that `probed` gets as the last of these values.
    fn scale(value: impl Fn(usize) -> f64 + Clone, probed: f64) -> f64 {
        let values = (0..100_000).map(value).chain([probed]);
        Allowance::new(values, 1.0, Terms::default()).scale(probed) - probed.abs()
    }

    #[test]
    fn a_value_that_cancels_has_the_scale_of_its_kind() {
        assert!((0.3..2.0).contains(&scale(sum, 1e-6)));
        for large in [-1e9, -1e4, 100.0] {
            let masked = |at: usize| if at.is_multiple_of(5) { sum(at) } else { large };
            assert!((0.3..8.0).contains(&scale(masked, 1e-5)), "{large}");
        }
    }

    #[test]
    fn a_constant_of_the_usual_size_is_allowed_for_but_no_mask() {
        let scale = |value: &dyn Fn(usize) -> f64, probed: f64| {
            let values = (0..100_000).map(value).chain([probed]);
            let (constant, largest) = (1.0, 1.0);
            Allowance::new(values, 1.0, Terms { constant, largest }).scale(probed) - probed
        };
        assert!(scale(&|at| 100.0 * (1.0 - (3.0 * sum(at)).cos()), 1e-4) > 0.5);
        assert!(scale(&|at| 128.0 + 20.0 * sum(at), 0.0) > 0.5);
        for probed in [0.0, 0.1] {
            assert!((scale(&|_| -1e9, probed) - OF_CONSTANT).abs() < 1e-12);
        }
        assert!((scale(&|at| sum(at) - 1e4, 0.1) - OF_CONSTANT).abs() < 1e-12);
    }

    #[test]
    fn large_elements_lend_nothing_to_those_of_another_kind() {
        for probed in [0.1, 0.0] {
            assert_eq!(scale(|_| -1e4, probed), 0.0);
            assert_eq!(scale(|at| sum(at) - 1e3, probed), 0.0);
            assert_eq!(scale(|at| 1e12 * sum(at), probed), 0.0);
        }
        let two_kinds = |at: usize| sum(at) * if at.is_multiple_of(5) { 1.0 } else { 1e6 };
        assert!(scale(two_kinds, 0.1) < 8.0);
        let all_sizes = |at: usize| (at as f64 / 2000.0 - 25.0).exp();
        assert!(scale(all_sizes, 1e-6) < 2e-5);
    }
}
