//! The verdict on one pair of rows.

use std::collections::HashMap;

use super::devices::Basis;
use super::rows::Pair;
use super::statistics::{self, Design, Estimate, FEW_ROUNDS, Series};
use super::tails::{self, Tails};
use super::{Change, ChangeKind, CompareOptions};
use crate::{Conditions, Device, Measurement, Outcome, Row, Run, mode};

const DEFAULT_THRESHOLD: f64 = 0.05;
/// Three bits of the result, which is more than another order of summation costs.
const ERROR_GROWTH: f64 = 8.0;
/// A card's highest clock is worth a mention from this factor between the runs.
const CLOCK_CHANGE: f64 = 1.02;

pub struct Judge<'a> {
    pub old: &'a Run,
    pub new: &'a Run,
    pub options: &'a CompareOptions,
    /// The rows that get an interval, and so share the risk of a wrong one.
    pub timed: usize,
    /// Those of them that had too few rounds to show their own noise.
    pub assumed: usize,
    /// What [`old_stalls`] gives.
    pub old_stalls: HashMap<&'a str, f64>,
}

/// For each device of the old run, the factor of the worst stall that any of its rows had.
pub fn old_stalls<'a>(pairs: &[Pair<'a>]) -> HashMap<&'a str, f64> {
    let stall = |pair: &Pair<'a>| {
        let (row, device) = pair.old.zip(pair.devices.old.as_ref())?;
        let series = Series::of(row.measurement()?, &device.kind)?;
        Some((row.device.as_str(), tails::worst_stall(&series)))
    };
    let mut stalls = HashMap::new();
    for (device, stall) in pairs.iter().filter_map(stall) {
        let worst = stalls.entry(device).or_insert(stall);
        *worst = stall.max(*worst);
    }
    stalls
}

impl Judge<'_> {
    pub fn alternated(&self) -> bool {
        let names = |a: &Run, b: &Run| !b.id.is_empty() && a.paired_with.as_ref() == Some(&b.id);
        self.options.devices.is_none() && (names(self.new, self.old) || names(self.old, self.new))
    }

    /// The change of a row, unless neither run attempted it.
    pub fn change(&mut self, pair: &Pair<'_>) -> Option<Change> {
        let row = pair.new.or(pair.old)?;
        let own = |row: Option<&Row>| row?.tags.threshold;
        let threshold = self.options.threshold.or(own(pair.new)).or(own(pair.old));
        let threshold = threshold.unwrap_or(DEFAULT_THRESHOLD);
        let (estimate, verdict, mut reasons) = match self.on_times(pair, threshold) {
            Some((estimate, verdict, why)) => (Some(estimate), verdict, Vec::from_iter(why)),
            None => self
                .on_statuses(pair)
                .map(|(it, why)| (None, it, vec![why]))?,
        };
        // A row can be both slower and less accurate, and either may be what fails.
        let mut verdicts = vec![verdict];
        if let Some((old, new)) = pair.measurements() {
            if let Some((before, after)) = lost_accuracy(old, new, &row.workload) {
                verdicts.push(ChangeKind::LessAccurate);
                reasons.push(format!("error {before:.1e} -> {after:.1e}"));
            }
            reasons.extend(circumstances(old, new, pair.devices.basis));
        }
        let id = |device: &Option<Device>| device.as_ref().map(|device| device.id.clone());
        let median = |row: Option<&Row>| Some(row?.measurement()?.median_s);
        Some(Change {
            workload: row.workload.clone(),
            id: row.tags.id.clone(),
            old_device: id(&pair.devices.old),
            new_device: id(&pair.devices.new),
            variant: row.variant.clone(),
            fails: verdicts.iter().any(|it| self.options.fail_on.contains(it)),
            verdict: verdicts.into_iter().fold(verdict, ChangeKind::min),
            ratio: estimate.as_ref().map(|it| it.ratio),
            interval: estimate.map(|it| it.interval),
            threshold,
            old_median_s: median(pair.old),
            new_median_s: median(pair.new),
            unverified: pair.old.into_iter().chain(pair.new).any(Row::is_unverified),
            reason: reasons.join("; "),
        })
    }

    /// The ratio of two rows' times if they have one, the verdict on it, and any special reason.
    fn on_times(
        &mut self,
        pair: &Pair<'_>,
        threshold: f64,
    ) -> Option<(Estimate, ChangeKind, Option<String>)> {
        let ((old, new), (old_device, new_device)) = (pair.measurements()?, pair.devices.both()?);
        let old = Series::of(old, &old_device.kind)?;
        let new = Series::of(new, &new_device.kind)?;
        // A processor's identity is its model, so only the host's name tells two specimens apart.
        let other_host = self.old.machine.hostname != self.new.machine.hostname;
        let design = match pair.devices.basis {
            _ if self.alternated() => Design::Alternated,
            Basis::Model => Design::Elsewhere,
            Basis::Identity if other_host && !new_device.is_gpu() => Design::Elsewhere,
            _ => Design::Apart,
        };
        let estimate = |figure| statistics::estimate(&old, &new, figure, design, self.timed);
        let tails = Tails {
            old: &old,
            new: &new,
            fast: estimate(|round| round.fast),
            mean: estimate(|round| round.mean),
            limit: 1.0 + threshold,
            old_stall: *self.old_stalls.get(old_device.id.as_str())?,
        };
        self.assumed += usize::from(tails.fast.rounds < FEW_ROUNDS);
        let Some(correction) = tails.correction() else {
            return Some((
                tails.fast,
                on_interval(tails.fast.interval, threshold),
                None,
            ));
        };
        let verdict = match correction.is_gross {
            true => ChangeKind::Slower,
            false => on_interval(correction.estimate.interval, threshold),
        };
        Some((correction.estimate, verdict, Some(correction.reason)))
    }

    /// The verdict on rows whose times give no ratio, and its reason.
    fn on_statuses(&self, pair: &Pair<'_>) -> Option<(ChangeKind, String)> {
        use Outcome::{Error, Ok, Skipped, Timeout, Wrong};
        let (old, new) = (pair.old.map(|r| &r.outcome), pair.new.map(|r| &r.outcome));
        let before = match old {
            Some(Ok(_)) => String::new(),
            Some(other) => format!("old run: {}", other.status()),
            None => "not in the old run".into(),
        };
        let (verdict, now) = match (old, new) {
            (None | Some(Skipped(_)), None | Some(Skipped(_))) => return None,
            (_, Some(Wrong { reason })) => (ChangeKind::NowWrong, reason.clone()),
            (_, Some(it @ (Skipped(_) | Error { .. } | Timeout { .. }))) => {
                let reason = it.reason().unwrap_or_default();
                (ChangeKind::Missing, format!("{}: {reason}", it.status()))
            }
            (_, None) => (ChangeKind::Missing, self.absence(pair).into()),
            (Some(Ok(_)), Some(Ok(_))) if pair.is_resized() => {
                let other = &pair.old?.workload;
                let why = format!("the study chose other sizes than in {other}");
                (ChangeKind::Inconclusive, why)
            }
            (Some(Ok(_)), Some(Ok(_))) => (ChangeKind::Inconclusive, "a time of zero".into()),
            (_, Some(Ok(_))) => (ChangeKind::New, String::new()),
        };
        let parts = [now, before].into_iter().filter(|part| !part.is_empty());
        Some((verdict, parts.collect::<Vec<_>>().join("; ")))
    }

    fn absence(&self, pair: &Pair<'_>) -> &'static str {
        match pair.old {
            _ if pair.devices.new.is_none() => "its device is not in the new run",
            Some(row) if row.is_peer() && self.old.method.peers && !self.new.method.peers => {
                "the new run did not ask for peers"
            }
            _ if !self.new.complete => "not in the new run, which is incomplete",
            _ => "not in the new run",
        }
    }
}

fn on_interval((low, high): (f64, f64), threshold: f64) -> ChangeKind {
    let (least, most) = (1.0 / (1.0 + threshold), 1.0 + threshold);
    if low > most {
        ChangeKind::Slower
    } else if high < least {
        ChangeKind::Faster
    } else if least <= low && high <= most {
        ChangeKind::Same
    } else {
        ChangeKind::Inconclusive
    }
}

/// The old error and the new, if it has grown severalfold.
fn lost_accuracy(old: &Measurement, new: &Measurement, workload: &str) -> Option<(f64, f64)> {
    let (before, after) = old.rel_error.zip(new.rel_error)?;
    let roundoff = match mode::real(mode::of(workload)) {
        "f64" | "f64-split" => f64::EPSILON / 2.0,
        "f16" | "tf32" => 2_f64.powi(-11),
        "bf16" => 2_f64.powi(-8),
        _ => f64::from(f32::EPSILON) / 2.0,
    };
    // The error is the largest over a seed for each round. Where a result is one sum that can
    // cancel, that largest grows in proportion to the number of seeds.
    let seeds = |it: &Measurement| it.sample_rounds.iter().max().map_or(0.0, |&r| r.into()) + 1.0;
    let more_seeds = f64::max(seeds(new) / seeds(old), 1.0);
    (after > ERROR_GROWTH * more_seeds * before.max(roundoff)).then_some((before, after))
}

/// How the two rows were measured differently.
fn circumstances(old: &Measurement, new: &Measurement, basis: Basis) -> Vec<String> {
    let facts = |it: &Measurement| {
        let kernel = (basis != Basis::Choice).then(|| it.configuration.clone());
        [
            ("clock", format!("{:?}", it.clock).to_lowercase()),
            ("caches", format!("{:?}", it.cache).to_lowercase()),
            ("gated", it.gated.to_string()),
            ("configuration", kernel.unwrap_or_default()),
            ("verified", it.is_verified().to_string()),
        ]
    };
    let mut all = super::notes::differences(facts(old), facts(new));
    let conditions = [old, new].map(|it| it.conditions.as_ref());
    let differ = |a: [f64; 2], b: [f64; 2]| a[1].max(b[1]) > CLOCK_CHANGE * a[1].min(b[1]);
    let has_other_clocks = conditions[0].zip(conditions[1]).is_some_and(|(a, b)| {
        basis != Basis::Choice && (differ(a.core_hz, b.core_hz) || differ(a.memory_hz, b.memory_hz))
    });
    if has_other_clocks
        || conditions
            .into_iter()
            .flatten()
            .any(Conditions::is_throttled)
    {
        let sides = ["old", "new"].into_iter().zip(conditions);
        all.extend(sides.filter_map(|(side, it)| Some(format!("{side} at {}", it?))));
    }
    all
}
