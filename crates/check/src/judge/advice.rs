//! Changes to the description under which a wrong kernel is right. Each is tried before it is given.

use crosskern_harness::Problem;

use super::sizes::Space;
use super::trials::{FEWEST_REMAINDERS, Trials};
use super::verdict::{Cause, Finding};
use super::with_space;
use crate::expression::items;
use crate::{CheckError, Description, Sizes, Subject};

/// Larger steps are no tile's.
const LARGEST_STEP: usize = 1024;
/// Multiples of a step are not tried beyond this many multiplications.
const MOST_POINTS: f64 = (1_u64 << 29) as f64;

/// Adds the advice that holds to the `findings` or the `notes`, or gives the step for `--multiple-of`.
pub(super) fn advise(
    trials: &mut Trials<'_>,
    space: &Space<'_>,
    findings: &mut [Finding],
    notes: &mut Vec<String>,
) -> Result<Option<usize>, CheckError> {
    for finding in &mut *findings {
        let mut changed = trials.subject.description().clone();
        changed.layout = finding.layout.take();
        if let Some(layout) = &changed.layout
            && holds(trials, &changed, space.asked)
        {
            finding.evidence += &format!("; if that is meant, say --layout {layout}");
            return Ok(None);
        }
    }
    let has = |causes: &[Cause]| findings.iter().any(|it| causes.contains(&it.cause));
    let (subject, description) = (trials.subject, trials.subject.description());
    let mut changes = Vec::new();
    if has(&[Cause::NotCleared, Cause::Unwritten]) && !description.cleared {
        let mut cleared = description.clone();
        cleared.cleared = true;
        let output = subject.problem(space.asked)?;
        let output = output.name(output.output_place());
        let note =
            format!("it is right over zeros; if its host clears {output} first, say --cleared");
        changes.push((cleared, note));
    }
    if has(&[
        Cause::Unwritten,
        Cause::OutOfBoundsWrite,
        Cause::OutOfBoundsRead,
    ]) {
        changes.extend(swapped(description));
    }
    // A complex kernel that is taken for a real one writes twice as much as it should.
    if let Some(complex) = subject.dtype().complex()
        && has(&[Cause::OutOfBoundsWrite])
    {
        let mut changed = description.clone();
        changed.dtype = Some(complex.to_string());
        let note =
            format!("it is right on complex numbers; if that is meant, say --type {complex}");
        changes.push((changed, note));
    }
    if has(&[Cause::SwappedOperands]) {
        changes.extend(exchanged(description, &subject.problem(space.asked)?));
    }
    for (changed, note) in changes {
        if holds(trials, &changed, space.asked) {
            notes.push(note);
            return Ok(None);
        }
    }
    match trials.tried(true).contains(space.asked) {
        true => restriction(trials, space),
        false => Ok(None),
    }
}

/// The description with the two inputs of `problem` in each other's places among the arguments.
fn exchanged(description: &Description, problem: &Problem) -> Option<(Description, String)> {
    let mut arguments = items(description.args.as_deref()?);
    let place =
        |input| (arguments.iter()).position(|it| it.eq_ignore_ascii_case(&problem.name(input)));
    let (first, second) = (place(0)?, place(1)?);
    arguments.swap(first, second);
    let (mut changed, text) = (description.clone(), arguments.join(","));
    let note = format!("it is right with its inputs exchanged: --args {text}");
    changed.args = Some(text);
    Some((changed, note))
}

/// The description with the first two axes of its launch in each other's places, if they differ.
fn swapped(description: &Description) -> Option<(Description, String)> {
    let mut changed = description.clone();
    let (flag, text) = match (&mut changed.global, &mut changed.groups) {
        (Some(text), _) => ("--global", text),
        (_, text) => ("--groups", text.as_mut()?),
    };
    let mut axes = items(text);
    axes.get(1).filter(|&&second| second != axes[0])?;
    axes.swap(0, 1);
    *text = axes.join(",");
    let note =
        format!("it is right with the first two axes of its launch swapped: {flag} '{text}'");
    Some((changed, note))
}

/// Whether the kernel is right under `description`, where it failed and at the other sizes of a check.
fn holds(trials: &mut Trials<'_>, description: &Description, asked: &Sizes) -> bool {
    let (device, failing) = (trials.device, trials.tried(false));
    let Ok(subject) = Subject::new(device, description, trials.subject.tuning()) else {
        return false;
    };
    let mut trials = Trials::new(device, &subject, trials.progress);
    let passes = |trials: &mut Trials<'_>, sizes: &Sizes| trials.fails(sizes) == Ok(false);
    let mut others = failing.iter().filter(|&sizes| sizes != asked);
    others.all(|sizes| passes(&mut trials, sizes))
        && with_space(device, &subject, asked, |space| trials.try_all(space)).is_ok()
        && trials.tried(false).is_empty()
        && trials.outcome(asked).is_ok_and(|it| it.is_ok())
}

/// The smallest step that divides the sizes asked for, with which a check finds no fault.
fn restriction(trials: &mut Trials<'_>, space: &Space<'_>) -> Result<Option<usize>, CheckError> {
    'steps: for step in 2..=LARGEST_STEP {
        let divides = |sizes: &Sizes| sizes.iter().all(|it| it.1.is_multiple_of(step));
        let failing = trials.tried(false);
        if !divides(space.asked) || failing.iter().any(divides) {
            continue;
        }
        let allows = |sizes: &Sizes| divides(sizes) && (space.allows)(sizes);
        let restricted = Space {
            allows: &allows,
            ..*space
        };
        // A fault that is no matter of remainders shows again close to where it did.
        let up = |sizes: &Sizes| {
            let rounded = |(name, size): (_, usize)| (name, size.next_multiple_of(step));
            sizes.iter().map(rounded).collect::<Sizes>()
        };
        let multiples = [[1, 1, 1], [3, 3, 3], [1, 3, 2], [3, 2, 1]];
        let multiples = multiples.map(|by| space.map(|axis, _| step * by[axis % 3]));
        let all = failing
            .iter()
            .map(up)
            .chain(multiples)
            .chain(restricted.awkward());
        let all = Vec::from_iter(all.filter(|it| allows(it) && (space.points)(it) <= MOST_POINTS));
        for sizes in &all {
            if trials.fails(sizes)? {
                continue 'steps;
            }
        }
        for sizes in restricted.remainders(FEWEST_REMAINDERS) {
            trials.glance(&sizes)?;
        }
        if !all.is_empty() && !trials.tried(false).iter().any(divides) {
            return Ok(Some(step));
        }
    }
    Ok(None)
}
