//! The median of samples, and how well it is known.

use std::time::Duration;

/// Turns a median absolute deviation into a normal distribution's standard deviation.
const DEVIATION_PER_MAD: f64 = 1.4826;
/// The standard error of a median over that of a mean: the root of half of pi.
const MEDIAN_PENALTY: f64 = 1.2533;

/// The median, or zero if there is no sample.
pub(super) fn median(samples: impl IntoIterator<Item = Duration>) -> Duration {
    let mut sorted: Vec<_> = samples.into_iter().collect();
    sorted.sort_unstable();
    match sorted.len() {
        0 => Duration::ZERO,
        len => (sorted[(len - 1) / 2] + sorted[len / 2]) / 2,
    }
}

/// An estimate of the standard deviation that outliers do not move, over the median.
pub(super) fn noise(samples: &[Duration]) -> f64 {
    let middle = median(samples.iter().copied());
    let deviation = median(samples.iter().map(|sample| sample.abs_diff(middle)));
    DEVIATION_PER_MAD * deviation.div_duration_f64(middle)
}

/// The standard error of the median, over the median.
pub(super) fn uncertainty(samples: &[Duration]) -> f64 {
    MEDIAN_PENALTY * noise(samples) / (samples.len() as f64).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outlier_moves_neither_the_median_nor_the_noise() {
        let samples = [98, 102, 100, 99, 101, 5000, 100].map(Duration::from_micros);
        assert_eq!(median(samples), Duration::from_micros(100));
        assert!((noise(&samples) - 0.014826).abs() < 1e-9);
        let even = [1, 2, 4, 9].map(Duration::from_secs);
        assert_eq!(median(even), Duration::from_secs(3));
    }
}
