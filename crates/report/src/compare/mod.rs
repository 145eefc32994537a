//! Verdicts on a new run against an old one. `docs/compare.md` gives the rules, and `docs/method.md` their reasons.

mod change;
mod devices;
mod judge;
mod notes;
mod rows;
mod statistics;
mod table;
mod tails;

use serde::Serialize;

pub use change::{Change, ChangeKind};
pub use devices::counterparts;

use devices::{Basis, Counterparts};
use judge::Judge;
use rows::{Pair, Side};
use statistics::{FEW_ROUNDS, RISK};

use crate::{Method, Outcome, Run};

/// What to compare, and what fails.
#[derive(Clone, Debug, PartialEq)]
pub struct CompareOptions {
    /// The share by which every time may change. Without it a row has its own, or else 0.05.
    pub threshold: Option<f64>,
    /// The verdicts that fail the comparison.
    pub fail_on: Vec<ChangeKind>,
    /// Whether the rows of other libraries are left out.
    pub ignore_peers: bool,
    /// Selectors of one old and one new device, to compare these whatever their identities.
    pub devices: Option<(String, String)>,
}

impl Default for CompareOptions {
    fn default() -> Self {
        Self {
            threshold: None,
            fail_on: vec![
                ChangeKind::Slower,
                ChangeKind::NowWrong,
                ChangeKind::Missing,
            ],
            ignore_peers: false,
            devices: None,
        }
    }
}

/// Why two runs cannot be compared.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum CompareError {
    /// The runs share no row that has a time.
    #[error("the comparison is empty: {0}")]
    Empty(String),
    /// A selector names no device of its run, or several.
    #[error("`{selector}` must name one device of the {side} run, which has {devices}")]
    Device {
        /// The selector.
        selector: String,
        /// `old` or `new`.
        side: &'static str,
        /// The devices of that run.
        devices: String,
    },
    /// A row holds what no measurement gives.
    #[error("{row} in the {side} run has {fault}")]
    Row {
        /// Its workload, device and variant.
        row: String,
        /// `old` or `new`.
        side: &'static str,
        /// What is wrong with it.
        fault: &'static str,
    },
}

/// The verdicts on every row of two runs.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Comparison {
    /// Failures first, then by verdict, and within one the largest change first.
    pub changes: Vec<Change>,
    /// What else differs between the runs, and what the verdicts rest on.
    pub notes: Vec<String>,
}

impl Comparison {
    /// Holds `new` against `old`.
    pub fn new(old: &Run, new: &Run, options: &CompareOptions) -> Result<Self, CompareError> {
        let devices = match &options.devices {
            None => devices::by_identity(old, new),
            Some((old_selector, new_selector)) => vec![Counterparts {
                old: Some(devices::select(old, old_selector, "old")?),
                new: Some(devices::select(new, new_selector, "new")?),
                basis: Basis::Choice,
            }],
        };
        let old_side = Side::of(old, "old", options)?;
        let new_side = Side::of(new, "new", options)?;
        let (mut pairs, mut notes) = (Vec::new(), notes::on_runs(old, new));
        for device in &devices {
            let its_pairs = rows::pair(&old_side, &new_side, device);
            notes.extend(notes::on_device(device, &its_pairs));
            pairs.extend(its_pairs);
        }
        if !pairs.iter().any(is_evidence) {
            return Err(emptiness(old, new, &devices));
        }
        let mut judge = Judge {
            old,
            new,
            options,
            timed: pairs.iter().filter_map(Pair::measurements).count(),
            assumed: 0,
            old_stalls: judge::old_stalls(&pairs),
        };
        let mut changes: Vec<_> = pairs.iter().filter_map(|it| judge.change(it)).collect();
        let size = |change: &Change| change.ratio.map_or(0.0, |ratio| ratio.ln().abs());
        changes.sort_by(|a, b| {
            let by_verdict = (!a.fails, a.verdict).cmp(&(!b.fails, b.verdict));
            by_verdict.then_with(|| size(b).total_cmp(&size(a)))
        });
        if changes.len() < pairs.len() {
            let skipped = notes::rows(pairs.len() - changes.len());
            notes.push(format!("Left out: {skipped} that neither run attempted."));
        }
        notes.extend(grounds(&judge, &changes));
        Ok(Self { changes, notes })
    }

    /// Whether any row fails.
    pub fn fails(&self) -> bool {
        self.changes.iter().any(|change| change.fails)
    }
}

/// Whether both runs have the row, and it tells how the new one fares against the old.
fn is_evidence(pair: &Pair<'_>) -> bool {
    use Outcome::{Ok, Wrong};
    let outcomes = pair
        .old
        .zip(pair.new)
        .map(|(a, b)| (&a.outcome, &b.outcome));
    matches!(
        outcomes,
        Some((Ok(_) | Wrong { .. }, _) | (_, Wrong { .. }))
    )
}

fn emptiness(old: &Run, new: &Run, devices: &[Counterparts]) -> CompareError {
    CompareError::Empty(if old.results.is_empty() {
        "the old run has no rows".into()
    } else if new.results.is_empty() {
        "the new run has no rows".into()
    } else if devices.iter().any(|device| device.both().is_some()) {
        "no workload and variant that has a time in the old run is in the new run; \
         measure both with the same suite, and the same names for its rows"
            .into()
    } else {
        format!(
            "the old run has {} and the new run has {}; to compare different devices, give \
             `compare` --old-device and --new-device",
            devices::inventory(old),
            devices::inventory(new)
        )
    })
}

/// What the intervals rest on.
fn grounds(judge: &Judge<'_>, changes: &[Change]) -> Vec<String> {
    let mut notes = Vec::new();
    if judge.assumed > 0 {
        let cure = match &judge.new.method {
            Method {
                command: Some(_), ..
            } => "raise --time-cap or --rounds",
            Method { tool: Some(_), .. } => "`compare --run` measures more of them",
            _ => "raise `bench --rounds`",
        };
        notes.push(format!(
            "With fewer than {FEW_ROUNDS} rounds, the noise of {} is assumed, not measured; \
             {cure}.",
            notes::rows(judge.assumed)
        ));
    }
    let unverified = changes.iter().filter(|change| change.unverified).count();
    if unverified > 0 {
        notes.push(format!(
            "Nobody verified the results of {}, so a time may be that of a wrong answer.",
            notes::rows(unverified)
        ));
    }
    let is_unproven = |change: &&Change| change.is_open() && change.verdict != ChangeKind::Slower;
    let open = changes.iter().filter(is_unproven).count();
    if open > 0 {
        notes.push(format!(
            "For {}, a slowdown is neither shown nor ruled out; more rounds narrow the intervals.",
            notes::rows(open)
        ));
    }
    let timed = changes.iter().filter(|change| change.ratio.is_some());
    let percent = |change: &Change| (change.threshold * 100.0) as f32;
    let thresholds: Vec<_> = timed.map(percent).collect();
    let Some(least) = thresholds.iter().copied().reduce(f32::min) else {
        return notes;
    };
    let threshold = match thresholds.into_iter().fold(least, f32::max) {
        most if most > least => format!("Thresholds {least}% to {most}%"),
        _ => format!("Threshold {least}%"),
    };
    let design = match judge.alternated() {
        true => "rounds alternated and are paired",
        false => "the runs did not alternate",
    };
    let confidence = 100.0 - 100.0 * RISK;
    notes.push(format!(
        "{threshold}; {confidence}% confidence for all intervals together; {design}."
    ));
    notes
}
