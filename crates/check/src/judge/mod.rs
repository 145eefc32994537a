//! Decides whether a kernel is right, and if not, why.
//!
//! The harness's verifier alone decides between right and wrong. The probes here only explain a
//! failure, and a cause is named only if something shows it.

mod advice;
mod complex;
mod data;
mod diagnose;
mod explain;
mod guard;
mod model;
mod number;
mod old_output;
mod order;
mod precision;
mod probe;
mod region;
mod sizes;
mod survey;
mod terms;
#[cfg(test)]
mod tests;
mod trials;
mod verdict;

use crosskern_core::Executor;
use crosskern_harness::Rigor;

pub use data::Data;
pub(crate) use data::buffers_of;
pub(crate) use guard::guard_of;
pub use verdict::{Cause, Correctness, Fault, Finding, Right, WrongElement};

use crate::{CheckError, Sizes, Subject};
use explain::explain;
use sizes::Space;
use trials::{Trials, loop_cap, points, verify};

/// Verifies at one size on fresh buffers. It gives the relative error, or what is wrong.
pub fn quick(
    device: &dyn Executor,
    subject: &Subject,
    sizes: &Sizes,
) -> Result<Result<f64, String>, CheckError> {
    if subject.description().is_data() {
        return Ok(match Data::load(device, subject)?.judge()? {
            Correctness::Right(right) => Ok(right.rel_error),
            Correctness::Wrong(fault) => Err(format!("{}: {}", fault.cause, fault.evidence)),
        });
    }
    let outcome = verify(device, subject, sizes, Rigor::Standard)?.map_err(|it| it.message);
    Ok(
        outcome.map_err(|message| match loop_cap(device, subject, sizes) {
            Some(cap) => {
                format!("{message}, perhaps since this driver ends loops after {cap} iterations")
            }
            None => message,
        }),
    )
}

/// Calls `body` with the sizes at which `subject` may be tried.
fn with_space<T>(
    device: &dyn Executor,
    subject: &Subject,
    asked: &Sizes,
    body: impl FnOnce(&Space<'_>) -> T,
) -> T {
    body(&Space {
        asked,
        allows: &|it| subject.grid(it).is_ok() && loop_cap(device, subject, it).is_none(),
        points: &|it| (subject.problem(it)).map_or(f64::INFINITY, |problem| points(&problem)),
    })
}

/// Awkward values of the `free` sizes of a kernel that files judge.
pub(crate) fn awkward_sizes(subject: &Subject, free: &Sizes) -> Vec<Sizes> {
    let space = Space {
        asked: free,
        allows: &|it| subject.suits_files_of(it),
        points: &|it| it.iter().map(|size| size.1 as f64).product(),
    };
    space.awkward()
}

/// Verifies at the sizes `asked` and at awkward ones, and explains a failure.
///
/// `progress` is told each size before the kernel runs at it.
pub fn judge(
    device: &dyn Executor,
    subject: &Subject,
    asked: &Sizes,
    progress: &mut dyn FnMut(&Sizes),
) -> Result<Correctness, CheckError> {
    subject.grid(asked)?;
    if subject.description().is_data() {
        progress(asked);
        return Data::load(device, subject)?.judge();
    }
    let mut trials = Trials::new(device, subject, progress);
    with_space(device, subject, asked, |space| {
        // An awkward size can bring the device down, so a failure as asked is explained beforehand.
        let early = match trials.outcome(asked)? {
            Err(charge) if loop_cap(device, subject, asked).is_none() => {
                Some((explain(&mut trials, space)?, charge.element()))
            }
            _ => None,
        };
        match (sweep(&mut trials, space), early) {
            (Err(CheckError::Device(error)), Some((findings, element))) => {
                let notes = vec![format!("the search for smaller sizes ended early: {error}")];
                let fault = Fault::new(findings, asked.clone(), element, notes);
                Ok(Correctness::Wrong(fault.into()))
            }
            (verdict, _) => verdict,
        }
    })
}

/// Tries the awkward sizes, and concludes from all outcomes.
fn sweep(trials: &mut Trials<'_>, space: &Space<'_>) -> Result<Correctness, CheckError> {
    let (device, subject, asked) = (trials.device, trials.subject, space.asked);
    trials.try_all(space)?;
    trials.deepen()?;
    let as_asked = trials.outcome(asked)?;

    let mut notes = Vec::new();
    if let (Err(_), Some(cap)) = (&as_asked, loop_cap(device, subject, asked)) {
        let note = format!(
            "the result at {asked} is wrong, but that is no evidence against the kernel: this driver silently ends a work item's loops after {cap} iterations"
        );
        trials.outcomes.retain(|(sizes, _)| sizes != asked);
        space
            .likeness()
            .filter(|it| it != asked)
            .map(|it| trials.fails(&it))
            .transpose()?;
        if trials.tried(false).is_empty() {
            return Err(CheckError::Input(format!(
                "{note}; choose a smaller --size or another device"
            )));
        }
        notes.push(note);
    }
    if let Ok(rel_error) = as_asked
        && trials.tried(false).is_empty()
    {
        let sizes = [trials.tried(true), trials.glanced.clone()].concat();
        if sizes.len() == 1 {
            notes.push("no other size can be launched, so only this one was verified".into());
        }
        notes.extend(subject.narrowings());
        return Ok(Correctness::Right(Right {
            rel_error,
            sizes,
            notes,
        }));
    }

    let smallest = |all: Vec<Sizes>| {
        let all = all.into_iter();
        all.min_by(|a, b| (space.points)(a).total_cmp(&(space.points)(b)))
    };
    // A kernel that counts its runs fails at whatever size comes next, and the size is not the cause.
    if let Some(passed) = smallest(trials.tried(true))
        && let Err(charge) = trials.again(&passed, Rigor::Standard)?
    {
        let evidence = format!(
            "at {passed} it passed at first, and later failed {}",
            charge.message
        );
        let findings = vec![Cause::Varying.shown_by(evidence)];
        let fault = Fault::new(findings, passed, charge.element(), notes);
        return Ok(Correctness::Wrong(fault.into()));
    }

    let mut findings = explain(trials, space)?;
    let failing = smallest(trials.tried(false)).unwrap_or_else(|| asked.clone());
    let sizes = space.shrink(failing, &mut |sizes| trials.fails(sizes))?;
    let element = trials.outcome(&sizes)?.err().and_then(|it| it.element());
    let multiple_of = advice::advise(trials, space, &mut findings, &mut notes)?;
    let fault = Fault {
        right_as_asked: as_asked.is_ok(),
        multiple_of,
        ..Fault::new(findings, sizes, element, notes)
    };
    Ok(Correctness::Wrong(fault.into()))
}
