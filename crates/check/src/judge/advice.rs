//! Changes to the description under which a wrong kernel is right. Each is tried before it is given.

use super::sizes::Space;
use super::trials::Trials;
use super::verdict::{Cause, Fault};
use super::with_space;
use crate::expression::items;
use crate::{CheckError, Description, Sizes, Subject};

/// Larger steps are no tile's.
const LARGEST_STEP: usize = 1024;
/// Multiples of a step are not tried beyond this many multiplications.
const MOST_POINTS: f64 = (1_u64 << 29) as f64;

/// Adds the advice that holds to `fault`.
pub(super) fn advise(
    trials: &mut Trials<'_>,
    space: &Space<'_>,
    fault: &mut Fault,
) -> Result<(), CheckError> {
    let has = |causes: &[Cause]| fault.causes().any(|cause| causes.contains(&cause));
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
    for (changed, note) in changes {
        if holds(trials, &changed, space.asked) {
            fault.notes.push(note);
            return Ok(());
        }
    }
    if fault.right_as_asked {
        fault.multiple_of = restriction(trials, space)?;
    }
    Ok(())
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
    let awkward = with_space(device, &subject, asked, |space| space.awkward());
    let mut others = failing
        .iter()
        .chain(&awkward)
        .filter(|&sizes| sizes != asked);
    others.all(|sizes| trials.fails(sizes) == Ok(false))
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
        if !all.is_empty() {
            return Ok(Some(step));
        }
    }
    Ok(None)
}
