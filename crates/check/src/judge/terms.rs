//! Finds how often a kernel counts each term of a sum.

use crosskern_core::DType;
use crosskern_harness::rig::precision;

use super::model::Model;
use super::probe::{Prober, Trial};
use super::region::indices;
use super::survey::{Survey, sample};
use super::verdict::{Cause, Finding};
use crate::CheckError;

/// Each term of a run has its own digit in this base, and the digit is the term's count.
const BASE: f64 = 16.0;
/// Of longer sums only the number of terms is found.
const MOST_TERMS: usize = 640;

/// The terms that are missing or repeated in one element that is typical of the wrong ones.
pub(super) fn count(
    prober: &mut Prober<'_>,
    survey: &Survey,
    model: &Model,
) -> Result<Vec<Finding>, CheckError> {
    let terms = prober.problem.terms();
    let count = |at: usize| survey.on_ones[at] / survey.alpha;
    let is_off = |at: usize| count(at) != terms && count(at) >= 0.0 && count(at).fract() == 0.0;
    // Zeros surround the inputs, so even an element that reads outside them has a count.
    let counted = match survey.sound.contains(&true) {
        true => &survey.sound,
        false => &survey.written,
    };
    let off = Vec::from_iter((0..counted.len()).map(|at| counted[at] && is_off(at)));
    let (off, sound) = (sample(&off), sample(counted));
    let sum = |at| model.terms(&survey.inputs, at).sum::<f64>();
    let alike = |&at: &usize| {
        off.iter()
            .filter(|&&other| count(other) == count(at))
            .count()
    };
    let typical = off.iter().copied().max_by_key(alike);
    let wrong = sound.iter().copied().find(|&at| !survey.fits(&[at], sum));
    let Some(at) = typical.or(wrong) else {
        return Ok(Vec::new());
    };

    let element = prober.element(at);
    let counts = each_count(prober, model, survey.alpha, at)?;
    // The counts are evidence only if they also give the element on other inputs.
    let counts = counts.filter(|counts| {
        let weighted = |at| {
            model
                .terms(&survey.inputs, at)
                .zip(counts)
                .map(|(a, b)| a * b)
                .sum()
        };
        counts.iter().sum::<f64>() == count(at) && survey.fits(&[at], weighted)
    });
    let Some(counts) = counts else {
        // A count that most elements share is no accident of a race.
        let shared = [&sound, &sample(&survey.written)].into_iter().any(|among| {
            2 * among
                .iter()
                .filter(|&&other| count(other) == count(at))
                .count()
                > among.len()
        });
        if typical.is_none() || !shared {
            return Ok(Vec::new());
        }
        let (found, value) = (count(at), survey.on_ones[at]);
        let is_scaled = |&at: &usize| {
            let scaled = survey.alpha * sum(at) * found / terms;
            (survey.output[at] - scaled).abs() <= 1e-6 * scaled.abs()
        };
        if found > 0.0 && terms > 1.0 && sound.len() > 3 && sound.iter().all(is_scaled) {
            return Ok(vec![Cause::Unknown.shown_by(format!(
                "on inputs of ones, {element} and most others are {value}, as if they added up \
                 {found} terms, not {terms}; on other inputs too they are the right result times {}",
                found / terms
            ))]);
        }
        return Ok(vec![
            match (is_of_products(prober, at, value)?, found < terms) {
                (true, is_short) => [Cause::TermsRepeated, Cause::TermsMissing]
                    [usize::from(is_short)]
                .shown_by(format!(
                    "on inputs of ones, {element} and most others add up {found} terms, not {terms}"
                )),
                (false, _) => Cause::Unknown.shown_by(format!(
                    "on inputs of ones, {element} and most others are {value}, as if they added up \
                 {found} terms, not {terms}; but they are no sums of products, since they do not \
                 double with each input"
                )),
            },
        ]);
    };
    let missing: Vec<_> = counts.iter().map(|&count| count == 0.0).collect();
    let repeated: Vec<_> = counts.iter().map(|&count| count > 1.0).collect();
    let mut findings = Vec::new();
    for (cause, set, verb) in [
        (Cause::TermsMissing, missing, "lacks"),
        (Cause::TermsRepeated, repeated, "repeats"),
    ] {
        let number = set.iter().filter(|&&is| is).count();
        if number > 0 {
            let which = indices(&set);
            findings.push(cause.shown_by(format!(
                "{element} {verb} {number} of its {terms} terms: {which}"
            )));
        }
    }
    Ok(findings)
}

/// Whether the element at `position`, which is `on_ones` on inputs of ones, doubles with each input.
fn is_of_products(
    prober: &mut Prober<'_>,
    position: usize,
    on_ones: f64,
) -> Result<bool, CheckError> {
    for doubled in 0..prober.problem.inputs().len() {
        let inputs = prober.fill(|input, _| if input == doubled { 2.0 } else { 1.0 });
        // A race can read what the previous run left in local memory.
        prober.run(Trial::clean(&inputs))?;
        if prober.run(Trial::clean(&inputs))?[position] != 2.0 * on_ones {
            return Ok(false);
        }
    }
    Ok(true)
}

/// How often the element at `position` counts each term, if the probes give whole numbers.
fn each_count(
    prober: &mut Prober<'_>,
    model: &Model,
    alpha: f64,
    position: usize,
) -> Result<Option<Vec<f64>>, CheckError> {
    let terms = prober.problem.terms() as usize;
    let Some(probed) = model.input_with_all_terms().filter(|_| terms <= MOST_TERMS) else {
        return Ok(None);
    };
    let mut inputs = prober.fill(|_, _| 1.0);
    let term_at: Vec<_> = (0..inputs[probed].len())
        .map(|at| model.term(probed, at))
        .collect();
    let mut counts = Vec::new();
    // Two bits are for `alpha`, and the weights themselves must fit the inputs.
    let most = if prober.problem.dtype() == DType::F16 {
        4
    } else {
        5
    };
    let digits = ((precision(prober.problem.result_type()) as usize - 2) / 4).min(most);
    for first in (0..terms).step_by(digits) {
        let window = first..terms.min(first + digits);
        let weight = |term: &usize| match window.contains(term) {
            true => BASE.powi((term - first) as i32),
            false => 0.0,
        };
        inputs[probed] = term_at.iter().map(weight).collect();
        let mut digits = prober.run(Trial::clean(&inputs))?[position] / alpha;
        if digits < 0.0 || digits.fract() != 0.0 {
            return Ok(None);
        }
        for _ in window {
            counts.push(digits % BASE);
            digits = (digits / BASE).floor();
        }
    }
    Ok(Some(counts))
}
