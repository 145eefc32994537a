//! Slowdowns that reach only some samples or some rounds.
//!
//! The main estimate takes the faster half of each round and drops the slowest rounds, so that a
//! busy machine does not move it. The rules here look at what it leaves out. They act only on
//! changes far larger than those that other work on the machine usually causes.

use super::statistics::{Estimate, FEW_ROUNDS, Figure, Series};

/// A change in the mean time counts from this factor on.
const MEAN_FACTOR: f64 = 1.5;
/// A round is grossly slow from this factor on. A busy machine makes a round up to twice as slow.
const GROSS_FACTOR: f64 = 4.0;
/// It must also be this many times as far out as any round of the old run on that device. Where
/// the machine stalled the old code too, a stall says nothing about the new code.
const STALL_MARGIN: f64 = 3.0;
/// Where a quarter of the rounds are slow, and at least three, this factor and margin are enough.
const FREQUENT_FACTOR: f64 = 2.5;
const FREQUENT_MARGIN: f64 = 2.0;
/// A round whose upper quartile is this many times the highest old one leaves the verdict open.
const DOUBTFUL_FACTOR: f64 = 2.0;

/// What takes the place of a row's main estimate.
pub struct Correction {
    pub estimate: Estimate,
    /// Whether the row is slower even though the interval does not show it.
    pub is_gross: bool,
    pub reason: String,
}

/// The evidence on one row.
pub struct Tails<'a> {
    pub old: &'a Series,
    pub new: &'a Series,
    /// The main estimate, and the same from the rounds' mean times.
    pub fast: Estimate,
    pub mean: Estimate,
    /// The ratio above which the row is slower.
    pub limit: f64,
    /// The largest [`worst_stall`] of the old run's rows on this device.
    pub old_stall: f64,
}

/// The median of a row's slowest round over that of its usual round.
pub fn worst_stall(series: &Series) -> f64 {
    stall_of(series, |round| round.median)
}

fn stall_of(series: &Series, figure: Figure) -> f64 {
    let rounds = series.sorted(figure);
    (rounds[rounds.len() - 1] - usual(&rounds)).exp()
}

fn usual(sorted: &[f64]) -> f64 {
    sorted[(sorted.len() - 1) / 2]
}

impl Tails<'_> {
    /// `None` if the main estimate tells the whole story, or already shows a slowdown.
    pub fn correction(&self) -> Option<Correction> {
        if self.fast.interval.0 > self.limit {
            return None;
        }
        (self.slow_samples())
            .or_else(|| self.gross_rounds())
            .or_else(|| self.stalls_in_every_round())
            .or_else(|| self.doubt())
            .or_else(|| self.fewer_slow_samples())
    }

    fn slow_samples(&self) -> Option<Correction> {
        (self.mean.interval.0 > self.limit.max(MEAN_FACTOR))
            .then(|| self.by_mean("some samples are far slower"))
    }

    fn fewer_slow_samples(&self) -> Option<Correction> {
        let is_news = (1.0 / self.limit..=self.limit).contains(&self.fast.interval.1);
        (is_news && self.mean.interval.1 < 1.0 / self.limit.max(MEAN_FACTOR))
            .then(|| self.by_mean("some old samples were far slower"))
    }

    fn by_mean(&self, cause: &str) -> Correction {
        Correction {
            estimate: self.mean,
            is_gross: false,
            reason: format!("{cause}, so the ratio is that of the mean times"),
        }
    }

    /// Rounds whose median is grossly slow or, if there are several, whose upper quartile is.
    fn gross_rounds(&self) -> Option<Correction> {
        let beyond = |figure: Figure, factor: f64, fewest: usize| {
            let usual = usual(&self.old.sorted(figure));
            let rounds = self.new.sorted(figure).into_iter();
            let ratios: Vec<_> = rounds.map(|round| (round - usual).exp()).collect();
            let least = factor.max(self.limit);
            let count = ratios.iter().filter(|&&it| it > least).count();
            (count >= fewest).then_some((count, ratios))
        };
        let gross = |stall: f64| GROSS_FACTOR.max(STALL_MARGIN * stall);
        // A stall of another row excuses one round, but not several.
        let own = |figure: Figure| gross(stall_of(self.old, figure));
        let frequent = FREQUENT_FACTOR.max(FREQUENT_MARGIN * worst_stall(self.old));
        let rounds = self.new.sorted(|it| it.median).len();
        let many = rounds.div_ceil(4).max(3);
        let (median, quartile): (Figure, Figure) = (|it| it.median, |it| it.quartile);
        let (what, (count, ratios)) = (beyond(median, own(median), 2))
            .or_else(|| beyond(median, frequent, many))
            .or_else(|| beyond(median, gross(self.old_stall), 1))
            .map(|it| ("rounds", it))
            .or_else(|| {
                let least = own(quartile).max(GROSS_FACTOR * GROSS_FACTOR);
                Some((
                    "rounds had a quarter of their samples that",
                    beyond(quartile, least, rounds.div_ceil(5).max(2))?,
                ))
            })?;
        let (all, worst) = (ratios.len(), ratios[ratios.len() - 1]);
        Some(Correction {
            estimate: self.widened(ratios.iter().sum::<f64>() / all as f64, worst),
            is_gross: true,
            reason: format!(
                "{count} of {all} {what} took up to {worst:.1} times as long, so the ratio is the \
                 mean over all rounds"
            ),
        })
    }

    /// A few samples so slow that each new round takes grossly longer in all than any old one.
    fn stalls_in_every_round(&self) -> Option<Correction> {
        let [old, new] = [self.old, self.new].map(|it| it.sorted(|round| round.total));
        let least = (new[0] - old[old.len() - 1]).exp();
        let ratio = (usual(&new) - usual(&old)).exp();
        let is_told = old.len().min(new.len()) >= FEW_ROUNDS;
        (is_told && least > GROSS_FACTOR.max(self.limit)).then(|| Correction {
            estimate: self.widened(ratio, ratio),
            is_gross: true,
            reason: "every round has a few samples that are far slower, so the ratio is that of \
                     the mean times of all samples"
                .into(),
        })
    }

    /// Slow samples or rounds that prove no slowdown, but rule out `same` and `faster`.
    fn doubt(&self) -> Option<Correction> {
        let (old, new) = (
            self.old.sorted(|it| it.quartile),
            self.new.sorted(|it| it.quartile),
        );
        let slowest = new[new.len() - 1];
        let worst = (slowest - usual(&old)).exp();
        let has_slow_round = (slowest - old[old.len() - 1]).exp() > DOUBTFUL_FACTOR;
        let (high, reason) = if has_slow_round && worst > self.limit {
            (
                worst,
                format!(
                    "in one round, a quarter or more of the samples took {worst:.1} times as long"
                ),
            )
        } else if self.mean.interval.0 > self.limit || self.mean.ratio > self.limit.max(MEAN_FACTOR)
        {
            (
                self.mean.interval.1,
                format!("the ratio of the mean times is {:.2}", self.mean.ratio),
            )
        } else {
            return None;
        };
        Some(Correction {
            estimate: self.widened(self.fast.ratio, high),
            is_gross: false,
            reason,
        })
    }

    /// The main interval stretched up to `high`. It then reaches across the limit, so alternating
    /// programs take more rounds, in which the old one can show the same stalls.
    fn widened(&self, ratio: f64, high: f64) -> Estimate {
        let (low, main_high) = self.fast.interval;
        Estimate {
            ratio,
            interval: (low.min(ratio), main_high.max(high)),
            ..self.fast
        }
    }
}
