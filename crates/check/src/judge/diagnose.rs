//! Finds the causes of a failure at one size, from runs on designed inputs.
//!
//! Each probe is blind to the faults that it does not test. The output starts as zero, so a missing
//! clear does not show; zeros surround the inputs, so a stray read does not; inputs of ones hide
//! every layout; and inputs that are constant along the sum hide which terms are taken.

use crosskern_core::c64;

use super::model::Model;
use super::probe::{Prober, Trial};
use super::survey::{OLD, Survey, small};
use super::verdict::{Cause, Finding};
use super::{complex, old_output, order, precision, terms};
use crate::CheckError;

/// The runs on the same inputs that are compared with the first.
const REPEATS: usize = 4;

fn differences(a: &[c64], b: &[c64]) -> Vec<bool> {
    let differ = |(a, b): (&c64, &c64)| a != b && !(a.is_nan() && b.is_nan());
    a.iter().zip(b).map(differ).collect()
}

/// The largest input whose sums stay exact in the element type, if any does.
fn largest_input(prober: &Prober<'_>) -> Option<u64> {
    let problem = prober.problem;
    let is_exact = |&most: &u64| {
        let product = (most as f64).powi(problem.inputs().len() as i32);
        let odd = 4.0 * problem.alpha().abs() * problem.terms() * product + 1.0;
        problem.result_type().round(odd) == odd
    };
    [7, 3, 2, 1].into_iter().find(is_exact)
}

/// The causes that have evidence, the most explanatory first; `None` if no input keeps sums exact.
pub(super) fn diagnose(prober: &mut Prober<'_>) -> Result<Option<Vec<Finding>>, CheckError> {
    let Some(most) = largest_input(prober) else {
        return Ok(None);
    };
    let (problem, name) = (prober.problem, &prober.output());
    let mut findings = Vec::new();
    let inputs = prober.fill(|input, at| small(input, at, most));
    let ones = prober.fill(|_, _| 1.0);

    // A race can read what the previous run left in local memory. So the same inputs follow
    // different ones here, and the run on ones that counts follows runs on ones.
    let in_both_parts = Trial {
        turns: &[c64::new(1.0, 1.0)],
        ..Trial::clean(&inputs)
    };
    let mut output = prober.run_complex(in_both_parts)?;
    let mut varies = vec![false; output.len()];
    for repeat in 0..REPEATS {
        if repeat % 2 == 1 {
            prober.run(Trial::clean(&ones))?;
        }
        let again = differences(&output, &prober.run_complex(in_both_parts)?);
        varies
            .iter_mut()
            .zip(again)
            .for_each(|(it, now)| *it |= now);
    }
    if varies.contains(&true) {
        findings.push(Cause::Varying.shown_by(format!(
            "{} differed among {} runs on the same small integers, whose sums are exact in any \
             order; look for a missing barrier, a race, or a variable or local memory that is read \
             before it is written",
            prober.region(&varies),
            REPEATS + 1
        )));
    }

    let is_steady = !varies.contains(&true);
    if problem.dtype().is_complex() {
        output = prober.run_complex(Trial::clean(&inputs))?;
        if let Some(leak) = complex::leak(prober, &output) {
            findings.extend(is_steady.then_some(leak));
            findings.append(&mut prober.trespasses);
            return Ok(Some(findings));
        }
    }
    let output = Vec::from_iter(output.iter().map(|it| it.re));

    let over_old = prober.run(Trial::over(OLD, &inputs))?;
    let kept = (output.iter().zip(&over_old)).map(|(&a, &b)| (a, b) == (0.0, OLD));
    let mut unwritten = vec![Vec::from_iter(kept)];
    unwritten.extend(complex::unwritten(prober, &inputs)?);
    let is_whole = |at: usize| unwritten.iter().all(|part| !part[at]);
    let written = Vec::from_iter((0..output.len()).map(is_whole));
    if written.contains(&false) {
        let place = prober.region_of_parts(&unwritten);
        let evidence = format!("{place} kept what was there before the run");
        findings.push(Cause::Unwritten.shown_by(evidence));
    }

    prober.run(Trial::clean(&ones))?;
    let on_ones = prober.run(Trial::clean(&ones))?;
    let mut sound = written.clone();
    let mut reached = Vec::new();
    for input in 0..inputs.len() {
        let poisoned = prober.run_complex(Trial {
            poisoned: Some(input),
            ..Trial::clean(&ones)
        })?;
        let tainted: Vec<_> = (poisoned.iter().zip(&on_ones))
            .map(|(a, b)| a.is_nan() && !b.is_nan())
            .collect();
        if tainted.contains(&true) {
            let (input, place) = (problem.name(input), prober.region(&tainted));
            reached.push(format!("NaN placed just outside {input} reached {place}"));
        }
        sound
            .iter_mut()
            .zip(tainted)
            .for_each(|(it, tainted)| *it &= !tainted);
    }
    if !reached.is_empty() {
        findings.push(Cause::OutOfBoundsRead.shown_by(reached.join("; ")));
    }

    let mut survey = Survey {
        inputs,
        output,
        on_ones,
        alpha: problem.alpha(),
        sound,
        written,
    };
    if survey.alpha != 1.0 {
        let boosted = prober.run(Trial {
            boost: 2.0,
            ..Trial::clean(&ones)
        })?;
        if boosted == survey.on_ones && boosted.iter().any(|&value| value != 0.0) {
            let evidence = format!(
                "{name} is the same with alpha = {} and {}",
                survey.alpha,
                2.0 * survey.alpha
            );
            findings.push(Cause::AlphaIgnored.shown_by(evidence));
            survey.alpha = 1.0;
        }
    }
    let of_old = old_output::examine(prober, &survey, &over_old)?;
    let is_old_sound = of_old.is_empty();
    findings.extend(of_old);
    let models = Model::all(problem);
    let (model, misplaced) = order::identify(prober, &survey, &models)?;
    findings.extend(misplaced);
    let mut conjugated = prober.conjugated();
    if problem.dtype().is_complex() && is_steady {
        findings.extend(complex::products(prober, &survey, &mut conjugated)?);
        if is_old_sound {
            findings.extend(complex::old_output(prober, &survey)?);
        }
    }
    let is_of_layout = |it: &&mut Finding| it.cause <= Cause::Conjugate;
    if let Some(first) = findings.iter_mut().find(is_of_layout) {
        first.layout = order::flag(prober, model, &conjugated);
    }
    // A kernel that mixes up parts takes the zeros among them for elements, and seems to skip terms.
    if findings.iter().all(|it| it.cause != Cause::Parts) {
        findings.extend(terms::count(prober, &survey, model)?);
    }
    // That probe compares runs with each other, which says nothing where they differ anyway.
    if is_steady {
        findings.extend(precision::measure(prober, model)?);
    }
    findings.append(&mut prober.trespasses);

    // Long sums that lose bits count wrongly without skipping anything.
    let has = |findings: &[Finding], cause| findings.iter().any(|it| it.cause == cause);
    if has(&findings, Cause::LoweredPrecision) && problem.terms() > 256.0 {
        findings.retain(|it| !matches!(it.cause, Cause::TermsMissing | Cause::TermsRepeated));
    }
    findings.sort_by_key(|finding| finding.cause);
    // A race loses and repeats terms, so it explains those, and not the reverse.
    let of_terms = |it: &Finding| matches!(it.cause, Cause::TermsMissing | Cause::TermsRepeated);
    let race = findings.iter().position(|it| it.cause == Cause::Varying);
    if let Some((terms, race)) = findings.iter().position(of_terms).zip(race) {
        findings[terms.min(race)..=race].rotate_right(1);
    }
    Ok(Some(findings))
}
