//! Finds what a kernel makes of the values that its output held.

use super::probe::{Prober, Trial};
use super::survey::{OLD, Survey, sample};
use super::verdict::{Cause, Finding};
use crate::CheckError;

/// The causes that show over an old output. `over_old` is the output on the survey's inputs there.
pub(super) fn examine(
    prober: &mut Prober<'_>,
    survey: &Survey,
    over_old: &[f64],
) -> Result<Vec<Finding>, CheckError> {
    let (problem, name) = (prober.problem, prober.output());
    let (zeros, positions) = (prober.fill(|_, _| 0.0), sample(&survey.written));
    let mostly = |holds: &dyn Fn(usize) -> bool| {
        2 * positions.iter().filter(|&&at| holds(at)).count() > positions.len()
    };
    // A race can read what the previous run left in local memory.
    prober.run(Trial::clean(&zeros))?;
    let on_zeros = prober.run(Trial::over(OLD, &zeros))?;
    let is_kept = mostly(&|at| on_zeros[at] == OLD);
    let beta = problem.beta();
    let own_beta = if problem.reads_output() { beta } else { 0.0 };
    let mut findings = Vec::new();

    if is_kept && own_beta != 1.0 {
        findings.push(
            if mostly(&|at| over_old[at] == survey.output[at] + own_beta * OLD) {
                Cause::Unwritten.shown_by(format!(
                    "where a sum is zero, {name} is not written and keeps what it held"
                ))
            } else if mostly(&|at| over_old[at] == OLD) {
                Cause::EarlierRuns.shown_by(format!(
                    "{name} is written over zeros, and left as it is over other numbers"
                ))
            } else if own_beta == 0.0 {
                Cause::NotCleared.shown_by(format!(
                    "the result is added to what {name} held before the run; start each sum at zero"
                ))
            } else {
                Cause::BetaIgnored.shown_by(format!(
                    "what {name} held is added as it is, and not times beta = {beta}"
                ))
            },
        );
    } else if own_beta != 0.0 && mostly(&|at| on_zeros[at] == 0.0) {
        findings.push(Cause::BetaIgnored.shown_by(format!(
            "what {name} held is overwritten, where {beta} times it should be added"
        )));
    } else if own_beta == 0.0 {
        let spoilt = prober.run(Trial::over(f64::NAN, &zeros))?;
        if (positions.iter()).any(|&at| spoilt[at].is_nan() && on_zeros[at].is_finite()) {
            findings.push(Cause::NotCleared.shown_by(format!(
                "NaN that {name} held before the run stays in elements that are written"
            )));
        }
    }

    if beta != own_beta {
        let (addend, clean) = (OLD.into(), Trial::clean(&zeros));
        let added = prober.run(Trial { addend, ..clean })?;
        if mostly(&|at| added[at] == 0.0) {
            let name = problem.name(problem.inputs().len());
            findings.push(Cause::BetaIgnored.shown_by(format!("{name} is not added")));
        }
    }
    Ok(findings)
}
