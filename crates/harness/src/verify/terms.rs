//! A sum of terms, together with what its error bounds need.

use super::network::Arithmetic;
use crate::wide::Wide;

#[derive(Clone, Copy, Debug)]
pub(super) struct Terms {
    pub sum: Wide,
    /// The sum of the terms' magnitudes.
    pub magnitudes: f64,
    /// The sum of their squares.
    pub squares: f64,
    /// The number of terms that are not zero.
    pub count: f64,
}

impl Arithmetic for Terms {
    const ZERO: Self = Self {
        sum: Wide {
            high: 0.0,
            low: 0.0,
        },
        magnitudes: 0.0,
        squares: 0.0,
        count: 0.0,
    };

    /// Equal terms do not cancel, so they count with the square of their sum.
    fn ones(count: usize) -> Self {
        Self {
            count: count as f64,
            ..Self::of(count as f64)
        }
    }

    #[inline]
    fn of(value: f64) -> Self {
        Self {
            sum: Wide::of(value),
            magnitudes: value.abs(),
            squares: value * value,
            count: f64::from(value != 0.0),
        }
    }

    #[inline]
    fn plus(self, other: Self) -> Self {
        Self {
            sum: self.sum + other.sum,
            magnitudes: self.magnitudes + other.magnitudes,
            squares: self.squares + other.squares,
            count: self.count + other.count,
        }
    }

    #[inline]
    fn times(self, other: Self) -> Self {
        Self {
            sum: self.sum * other.sum,
            magnitudes: self.magnitudes * other.magnitudes,
            squares: self.squares * other.squares,
            count: self.count * other.count,
        }
    }

    fn dot(a: &[f64], b: &[f64]) -> Self {
        let ((of_a, rest_of_a), (of_b, rest_of_b)) = (a.as_chunks(), b.as_chunks());
        let rest = rest_of_a.iter().zip(rest_of_b);
        let rest = rest.map(|(&a, &b)| Self::of(a).times(Self::of(b)));
        rest.fold(dot_in_lanes(of_a, of_b), Self::plus)
    }
}

/// The sums that are taken side by side.
const LANES: usize = 8;

vectorised! {
    fn dot_in_lanes(a: &[[f64; LANES]], b: &[[f64; LANES]]) -> Terms {
        let [mut high, mut low, mut magnitudes, mut squares, mut count] = [[0.0; LANES]; 5];
        for (a, b) in a.iter().zip(b) {
            for lane in 0..LANES {
                let term = Wide::product(a[lane], b[lane]);
                let sum = Wide::sum(high[lane], term.high);
                high[lane] = sum.high;
                low[lane] += sum.low + term.low;
                magnitudes[lane] += term.high.abs();
                squares[lane] += term.high * term.high;
                count[lane] += if term.high == 0.0 { 0.0 } else { 1.0 };
            }
        }
        let mut sum = Wide::of(low.iter().sum::<f64>());
        for high in &high[..LANES.min(a.len() * LANES)] {
            sum = sum + Wide::of(*high);
        }
        Terms {
            sum,
            magnitudes: magnitudes.iter().sum(),
            squares: squares.iter().sum(),
            count: count.iter().sum(),
        }
    }
}
