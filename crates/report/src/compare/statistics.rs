//! The ratio of two rows' times and its interval, with the round as the unit.
//!
//! All of it works on logarithms, so a deviation of 0.05 is about 5%.

use std::collections::BTreeMap;

use distrs::StudentsT;

use crate::{Clock, Measurement};

/// The chance that any interval of a comparison misses its true ratio.
pub const RISK: f64 = 0.05;
/// With fewer rounds, the interval comes mostly from the assumed noise.
pub const FEW_ROUNDS: usize = 3;
/// The deviation between rounds that is assumed on a shared processor.
const HOST_NOISE: f64 = 0.10;
/// The same on the clock of a GPU that shares its memory and power with the processor.
const INTEGRATED_NOISE: f64 = 0.03;
/// The same on a card's own clock.
const CARD_NOISE: f64 = 0.005;
/// By how much a GPU's time varies between rounds however short the kernel is.
const CARD_JITTER_S: f64 = 0.15e-6;
/// The degrees of freedom that the assumed noise has while a row shows none of its own.
const PRIOR_WEIGHT: f64 = 6.0;

/// A round's mean leaves out the slowest of each this many samples, since one interruption can
/// outlast all the samples of a short kernel.
const SAMPLES_PER_INTERRUPTION: usize = 20;
/// With fewer rounds than this, each may hold an interruption by chance. Their means then leave out
/// twice as many samples, and at least one.
const MANY_ROUNDS: usize = 8;

/// How the rounds of two runs relate.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Design {
    /// Rounds of one number were measured side by side.
    Alternated,
    /// The runs took place at different times.
    Apart,
    /// They also took place on different specimens of the hardware.
    Elsewhere,
}

/// What the samples of one round are reduced to.
#[derive(Clone, Copy)]
pub struct Round {
    /// The mean logarithm of the faster half. Other work only ever adds time, so this says most
    /// about the kernel.
    pub fast: f64,
    /// Half of the samples took at least this long.
    pub median: f64,
    /// A quarter of them did.
    pub quartile: f64,
    /// The logarithm of the mean time, in which slow samples count in full.
    pub mean: f64,
    /// The same with none of the slowest left out.
    pub total: f64,
}

/// One of the figures of a round.
pub type Figure = fn(&Round) -> f64;

impl Round {
    /// `logs` has at least one sample.
    fn of(logs: Vec<f64>, rounds: usize) -> Self {
        let (count, logs) = (logs.len(), sorted(logs));
        let interrupted = match rounds {
            ..MANY_ROUNDS => count.div_ceil(SAMPLES_PER_INTERRUPTION / 2).min(count - 1),
            _ => count / SAMPLES_PER_INTERRUPTION,
        };
        let mean_of = |logs: &[f64]| {
            // Shares of the longest time cannot overflow.
            let longest = logs[logs.len() - 1];
            let shares: Vec<_> = logs.iter().map(|log| (log - longest).exp()).collect();
            longest + mean(&shares).ln()
        };
        Self {
            fast: mean(&logs[..count.div_ceil(2)]),
            median: logs[count / 2],
            quartile: logs[count * 3 / 4],
            mean: mean_of(&logs[..count - interrupted]),
            total: mean_of(&logs),
        }
    }
}

/// One row's times, reduced to a few figures for each round.
pub struct Series {
    rounds: BTreeMap<u32, Round>,
    /// The deviation between rounds that is expected before looking at them.
    noise: f64,
}

impl Series {
    /// The series of a row on a device of `kind`, if any of its times is above zero.
    pub fn of(measurement: &Measurement, kind: &str) -> Option<Self> {
        let times = match measurement.samples_s.as_slice() {
            [] => std::slice::from_ref(&measurement.median_s),
            samples => samples,
        };
        let mut by_round = BTreeMap::<u32, Vec<f64>>::new();
        for (at, time) in times.iter().enumerate().filter(|(_, time)| **time > 0.0) {
            let round = measurement.sample_rounds.get(at).copied().unwrap_or(0);
            by_round.entry(round).or_default().push(time.ln());
        }
        let all = sorted(by_round.values().flatten().copied().collect());
        let typical_s = all.get(all.len() / 2)?.exp();
        let jitter = (CARD_JITTER_S / typical_s).min(HOST_NOISE);
        let noise = match (measurement.clock, kind) {
            (Clock::Device, "discrete-gpu") => CARD_NOISE.max(jitter),
            (Clock::Device, "integrated-gpu") => INTEGRATED_NOISE.max(jitter),
            _ => host_noise(&all, by_round.len()),
        };
        let count = by_round.len();
        let reduce = |(number, logs)| (number, Round::of(logs, count));
        let rounds = by_round.into_iter().map(reduce).collect();
        Some(Self { rounds, noise })
    }

    /// One figure of each round, in ascending order. There is at least one.
    pub fn sorted(&self, figure: Figure) -> Vec<f64> {
        sorted(self.rounds.values().map(figure).collect())
    }

    fn location(&self, figure: Figure) -> Location {
        Location::of(self.sorted(figure), self.noise)
    }
}

/// Tight samples show a quiet machine, the more surely the more processes they come from.
fn host_noise(sorted_logs: &[f64], rounds: usize) -> f64 {
    let count = sorted_logs.len();
    let least = match (count, rounds) {
        (..3, _) => HOST_NOISE,
        (_, ..FEW_ROUNDS) => HOST_NOISE / 2.0,
        _ => HOST_NOISE / 5.0,
    };
    let quartile_range = sorted_logs[count * 3 / 4] - sorted_logs[count / 4];
    (2.0 * quartile_range).clamp(least, HOST_NOISE)
}

/// An estimated mean, the variance of that estimate, and the variance's degrees of freedom.
struct Location {
    mean: f64,
    variance: f64,
    freedom: f64,
}

impl Location {
    /// The mean without the top and bottom fifth, whose variance follows from the winsorised values.
    ///
    /// A few values can agree by luck, so `noise` is mixed in, with a weight that fades.
    fn of(values: Vec<f64>, noise: f64) -> Self {
        let values = sorted(values);
        let cut = values.len() / 5;
        let kept = &values[cut..values.len() - cut];
        let winsorise = |value: &f64| value.clamp(kept[0], kept[kept.len() - 1]);
        let winsorised: Vec<_> = values.iter().map(winsorise).collect();
        let centre = mean(&winsorised);
        let squares: f64 = winsorised.iter().map(|v| (v - centre).powi(2)).sum();
        let (count, kept_count) = (values.len() as f64, kept.len() as f64);
        let weight = PRIOR_WEIGHT / kept_count;
        let scatter = squares * count / kept_count + weight * noise.powi(2);
        Self {
            mean: mean(kept),
            variance: scatter / (kept_count - 1.0 + weight) / count,
            freedom: kept_count + weight,
        }
    }

    /// Welch's difference, with a further deviation that no number of rounds reduces.
    fn minus(&self, other: &Self, drift: f64) -> Self {
        let variance = self.variance + other.variance + drift.powi(2);
        let doubt = |it: &Self| it.variance.powi(2) / it.freedom;
        Self {
            mean: self.mean - other.mean,
            variance,
            freedom: variance.powi(2) / (doubt(self) + doubt(other)),
        }
    }
}

/// The new time over the old.
#[derive(Clone, Copy)]
pub struct Estimate {
    pub ratio: f64,
    pub interval: (f64, f64),
    /// The rounds of the side that has fewer.
    pub rounds: usize,
}

/// Estimates one of the `rows` ratios of a comparison, from one `figure` of each round.
pub fn estimate(
    old: &Series,
    new: &Series,
    figure: Figure,
    design: Design,
    rows: usize,
) -> Estimate {
    let difference =
        |(number, round): (&u32, &Round)| Some(figure(round) - figure(old.rounds.get(number)?));
    let differences: Vec<_> = new.rounds.iter().filter_map(difference).collect();
    let (change, rounds, risk) = if design == Design::Alternated && !differences.is_empty() {
        let rounds = differences.len();
        let change = Location::of(differences, old.noise.hypot(new.noise));
        // Alternated runs are looked at after every round, and each look is a chance to err.
        (change, rounds, RISK / 2.0)
    } else {
        let noise = old.noise.max(new.noise);
        let drift = match design {
            Design::Elsewhere => (0.3 * noise).max(0.01),
            _ => (0.15 * noise).max(0.003),
        };
        let change = new.location(figure).minus(&old.location(figure), drift);
        (change, old.rounds.len().min(new.rounds.len()), RISK)
    };
    let tail = risk / 2.0 / rows as f64;
    let reach = StudentsT::ppf(1.0 - tail, change.freedom) * change.variance.sqrt();
    Estimate {
        ratio: change.mean.exp(),
        interval: ((change.mean - reach).exp(), (change.mean + reach).exp()),
        rounds,
    }
}

fn sorted(mut values: Vec<f64>) -> Vec<f64> {
    values.sort_by(f64::total_cmp);
    values
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
