//! Names the causes of a kernel's failures.
//!
//! A failure on plain data goes to the probes. One in an unusual pass, after all plainer ones have
//! passed, is its own evidence, once a second verification has repeated it.

use crosskern_harness::{Pass, Rigor};

use super::sizes::Space;
use super::trials::{Charge, Trials};
use super::verdict::{Cause, Finding};
use crate::{CheckError, Sizes};

/// The causes seen at a few of the failing sizes, each once. There is at least one.
pub(super) fn explain(
    trials: &mut Trials<'_>,
    space: &Space<'_>,
) -> Result<Vec<Finding>, CheckError> {
    let failing = trials.tried(false);
    let mut telling = Vec::new();
    // What is wrong at the size asked for comes first, from a smaller size where one fails too.
    if failing.contains(space.asked) {
        telling.push(match space.likeness() {
            Some(small) if trials.fails(&small)? => small,
            _ => space.asked.clone(),
        });
    }
    let least = |sizes: &Sizes| sizes.iter().map(|it| it.1).min().unwrap_or(0);
    let is_cube = |sizes: &Sizes| sizes.iter().all(|it| it.1 == least(sizes));
    let others = || failing.iter().filter(|&sizes| sizes != space.asked);
    let roomy = |cube: bool| others().find(|it| is_cube(it) == cube && least(it) > 8);
    telling.extend(roomy(true).into_iter().chain(roomy(false)).cloned());
    if telling.is_empty() {
        telling.extend(others().next_back().cloned());
    }

    let (mut findings, mut unprobed) = (Vec::<Finding>::new(), None);
    for sizes in telling {
        // With a wrong layout, unequal sizes only add its symptoms.
        let is_misplaced = (findings.iter()).any(|it| it.cause <= Cause::OperandTransposed);
        let (Err(charge), false) = (trials.outcome(&sizes)?, is_misplaced && !is_cube(&sizes))
        else {
            continue;
        };

        let found = match is_plain(&charge).then(|| trials.diagnose(&sizes)) {
            None => vec![confirmed(trials, &sizes, charge)?],
            Some(probed) => match probed? {
                Some(found) if !found.is_empty() || !findings.is_empty() => found,
                Some(_) => vec![confirmed(trials, &sizes, charge)?],
                None => {
                    unprobed.get_or_insert((sizes.clone(), charge));
                    Vec::new()
                }
            },
        };
        for finding in found {
            if findings.iter().all(|known| known.cause != finding.cause) {
                findings.push(placed(&sizes, finding));
            }
        }
    }
    if let (Some((sizes, charge)), []) = (unprobed, &findings[..]) {
        findings.push(placed(&sizes, confirmed(trials, &sizes, charge)?));
    }
    Ok(findings)
}

fn placed(sizes: &Sizes, finding: Finding) -> Finding {
    let evidence = format!("at {sizes}, {}", finding.evidence);
    Finding {
        evidence,
        ..finding
    }
}

/// Whether the failure is of a kind that the probes can repeat.
fn is_plain(charge: &Charge) -> bool {
    matches!(
        charge.objection.pass,
        Pass::Integers | Pass::Probe | Pass::Reals
    )
}

/// What `charge` shows, if verifying again at `sizes` ends in the same pass.
fn confirmed(
    trials: &mut Trials<'_>,
    sizes: &Sizes,
    charge: Charge,
) -> Result<Finding, CheckError> {
    let rigor = if is_plain(&charge) {
        charge.rigor
    } else {
        Rigor::Thorough
    };
    let first = &charge.message;
    Ok(match trials.again(sizes, rigor)? {
        Ok(_) => Cause::Varying.shown_by(format!(
            "the same inputs failed once and then passed: {first}"
        )),
        // Only a thorough verification tells apart the ways in which a pass is unusual.
        Err(again) if charge.rigor != rigor => return confirmed(trials, sizes, again),
        Err(again) if again.objection.pass == charge.objection.pass => shown_by(trials, &again),
        Err(again) => Cause::Varying.shown_by(format!(
            "it failed {first}, and the next time {}",
            again.message
        )),
    })
}

fn shown_by(trials: &Trials<'_>, charge: &Charge) -> Finding {
    let (objection, message) = (&charge.objection, &charge.message);
    if let Some(trespass) = &objection.trespass {
        return Finding::of(trespass).cause.shown_by(message);
    }
    let is_nan = (objection.element.as_ref()).is_some_and(|it| it.found == f64::NAN.to_string());
    let (cause, control) = match objection.pass {
        Pass::Probe | Pass::Reals if !is_nan => {
            (Cause::LoweredPrecision, "on small integers".into())
        }
        Pass::Integers | Pass::Probe | Pass::Reals => return Cause::Unknown.shown_by(message),
        Pass::Over(_) => (
            Cause::EarlierRuns,
            "on the same inputs in its first run".into(),
        ),
        Pass::Changed => (Cause::EarlierRuns, "on new inputs".into()),
        Pass::Sparse if is_nan => (Cause::Unwritten, "where no result is zero".into()),
        Pass::Sparse => (Cause::Zeros, "on inputs without zeros".into()),
        Pass::Large | Pass::Tiny | Pass::LargeAndTiny => (Cause::Range, "on numbers near 1".into()),
        Pass::NonFinite(_) => (Cause::NonFinite, "on finite numbers".into()),
        Pass::Factors => {
            let subject = trials.subject;
            let usual = subject.factors_in_words(subject.factors());
            match usual.is_empty() {
                true => (Cause::Range, "where the two are of one size".into()),
                false => (Cause::Factors, format!("with {usual}")),
            }
        }
    };
    cause.shown_by(format!("{message}; it is right {control}"))
}
