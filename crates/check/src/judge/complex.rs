//! Finds what a complex kernel makes of imaginary parts. The other probes see only real ones.
//!
//! A result is linear in each input, so an input times `i` gives the result times `i`, or times `-i`
//! if the kernel conjugates it. That holds whichever elements and terms the kernel takes, so these
//! probes compare runs with each other, and with no reference.

use crosskern_core::c64;

use super::probe::{Prober, Trial};
use super::survey::{OLD, Survey, sample};
use super::verdict::{Cause, Finding};
use crate::CheckError;
use crate::subject::factors::in_words;

const INTERLEAVED: &str = "each element is its real part followed by its imaginary one";
/// What a result may be multiplied by, when inputs are multiplied by `i`.
const UNITS: [(c64, &str); 5] = [
    (c64::ONE, "1"),
    (c64::new(-1.0, 0.0), "-1"),
    (c64::I, "i"),
    (c64::new(0.0, -1.0), "-i"),
    (c64::ZERO, "0"),
];

fn name_of(unit: c64) -> &'static str {
    UNITS.iter().find(|it| it.0 == unit).map_or("", |it| it.1)
}

/// Whether `holds` at three in four of `positions`. Other faults may spoil the rest.
fn mostly(positions: &[usize], holds: impl Fn(usize) -> bool) -> bool {
    let count = positions.iter().filter(|&&at| holds(at)).count();
    count > 0 && 4 * count >= 3 * positions.len()
}

/// The fault of a kernel whose `output` on real inputs is not real. Its real parts then tell nothing.
pub(super) fn leak(prober: &Prober<'_>, output: &[c64]) -> Option<Finding> {
    let set = Vec::from_iter(output.iter().map(|it| it.im.is_normal()));
    let at = set.iter().position(|&is| is)?;
    Some(Cause::Parts.shown_by(format!(
        "on real inputs, the imaginary part of {} is not 0, and {} is {}; {INTERLEAVED}",
        prober.region(&set),
        prober.element(at),
        in_words(prober.problem.dtype(), output[at])
    )))
}

/// Whether the imaginary part at each position keeps two different old values. That cannot be told where
/// it would look like adding 0 to them.
pub(super) fn unwritten(
    prober: &mut Prober<'_>,
    inputs: &[Vec<f64>],
) -> Result<Option<Vec<bool>>, CheckError> {
    let problem = prober.problem;
    if !problem.dtype().is_complex() || (problem.reads_output() && problem.beta() == 1.0) {
        return Ok(None);
    }
    let mut kept = vec![true; problem.output().layout.len()];
    for old in [0.0, OLD] {
        let output = prober.run_complex(Trial {
            turns: &[c64::I],
            ..Trial::over(c64::new(0.0, old), inputs)
        })?;
        (kept.iter_mut().zip(output)).for_each(|(is_kept, it)| *is_kept &= it.im == old);
    }
    Ok(Some(kept))
}

/// Multiplies each input by `i`, and then each two, and holds the results against that on reals.
///
/// `conjugated` says which inputs the kernel should conjugate, and is corrected to those that it does.
pub(super) fn products(
    prober: &mut Prober<'_>,
    survey: &Survey,
    conjugated: &mut [bool],
) -> Result<Option<Finding>, CheckError> {
    let (count, names, meant) = (survey.inputs.len(), prober.names(), conjugated.to_vec());
    let is_telling = |at: usize| survey.sound[at] && survey.output[at].is_normal();
    let positions = sample(&Vec::from_iter((0..survey.output.len()).map(is_telling)));
    let singles = (0..count).map(|input| vec![input]);
    let pairs = (0..count).flat_map(|second| (0..second).map(move |first| vec![first, second]));
    for turned in singles.chain(pairs) {
        // Which of `candidates` the output is multiplied by, when those inputs are multiplied by `by`.
        let mut response = |by: c64, candidates: &[c64]| {
            let mut turns = vec![c64::ONE; count];
            turned.iter().for_each(|&input| turns[input] = by);
            let trial = Trial {
                turns: &turns,
                ..Trial::clean(&survey.inputs)
            };
            // A race can read what the previous run left in local memory.
            prober.run(trial)?;
            let output = prober.run_complex(trial)?;
            let fits = |by: &c64| mostly(&positions, |at| output[at] == by * survey.output[at]);
            Ok::<_, CheckError>(candidates.iter().copied().find(fits))
        };
        let unit = |&input: &usize| if conjugated[input] { -c64::I } else { c64::I };
        let right: c64 = turned.iter().map(unit).product();
        let inputs = Vec::from_iter(turned.iter().map(|&input| &*names[input])).join(" and ");
        let (output, two) = (&names[count], c64::from(2.0));
        let evidence = match (response(c64::I, &UNITS.map(|it| it.0))?, &turned[..]) {
            (Some(seen), _) if seen == right => continue,
            (Some(seen), &[input]) if seen == -right => {
                conjugated[input] ^= true;
                continue;
            }
            (Some(seen), _) => format!(
                "multiplying {inputs} by i multiplies {output} by {}, not by {}; the product of \
                 p + qi and r + si is pr - qs + (ps + qr)i",
                name_of(seen),
                name_of(right)
            ),
            (None, [_]) if response(two, &[two])?.is_some() => format!(
                "{output} doubles with {inputs}, but multiplying {inputs} by i does not multiply it \
                 by {}; {INTERLEAVED}",
                name_of(right)
            ),
            // What is not even linear in real numbers has some other fault.
            (None, _) => return Ok(None),
        };
        return Ok(Some(Cause::Parts.shown_by(evidence)));
    }
    let differing = (0..count).filter(|&input| conjugated[input] != meant[input]);
    let faults = Vec::from_iter(differing.map(|input| match meant[input] {
        true => format!("{} is not conjugated, and should be", names[input]),
        false => format!("{} is conjugated, and should not be", names[input]),
    }));
    Ok((!faults.is_empty()).then(|| {
        Cause::Conjugate.shown_by(format!(
            "{} (imaginary numbers there give the result with the other sign)",
            faults.join("; ")
        ))
    }))
}

/// What becomes of imaginary old values, on inputs of zero.
pub(super) fn old_output(
    prober: &mut Prober<'_>,
    survey: &Survey,
) -> Result<Option<Finding>, CheckError> {
    let (problem, zeros, old) = (prober.problem, prober.fill(|_, _| 0.0), c64::new(0.0, OLD));
    let trial = Trial {
        addend: old,
        ..Trial::over(old, &zeros)
    };
    prober.run(trial)?;
    let (output, positions) = (prober.run_complex(trial)?, sample(&survey.sound));
    let right = old * problem.beta();
    let is_usual = |&it: &c64| it != right && mostly(&positions, |at| output[at] == it);
    let Some(seen) = positions.iter().map(|&at| output[at]).find(is_usual) else {
        return Ok(None);
    };
    let cause = match seen {
        _ if seen == right.conj() => Cause::Conjugate,
        _ if seen == old && problem.beta() == 0.0 => Cause::NotCleared,
        _ => Cause::Parts,
    };
    let [old, seen, right] = [old, seen, right].map(|it| in_words(problem.dtype(), it));
    Ok(Some(cause.shown_by(format!(
        "where {} holds {old} before the run and the product is 0, the result is {seen}, not {right}",
        problem.name(problem.inputs().len())
    ))))
}
