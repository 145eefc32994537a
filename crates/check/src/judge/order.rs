//! Finds the order in which a kernel takes the axes of its operands.

use crosskern_ops::Layout;

use super::model::Model;
use super::probe::{Prober, Trial};
use super::survey::{Survey, sample, small};
use super::verdict::{Cause, Finding};
use crate::CheckError;

/// The fewest elements that tell one layout from another by more than chance.
const FEWEST: usize = 4;

/// The model that the output fits, or else the description's own, with the fault that it means.
pub(super) fn identify<'m>(
    prober: &mut Prober<'_>,
    survey: &Survey,
    models: &'m [Model],
) -> Result<(&'m Model, Option<Finding>), CheckError> {
    let positions = match sample(&survey.sound) {
        few if few.len() < FEWEST => sample(&survey.written),
        enough => enough,
    };
    if positions.len() < FEWEST {
        return Ok((&models[0], None));
    }
    let exact =
        |model: &&Model| survey.fits(&positions, |at| model.terms(&survey.inputs, at).sum());
    if let Some(model) = models.iter().find(exact) {
        return Ok((model, finding(prober, model, "exactly")));
    }

    // Other faults may spoil some elements, so most of them have to fit and not all.
    let counted = |&at: &usize| survey.on_ones[at].is_normal();
    let positions: Vec<_> = positions.into_iter().filter(counted).collect();
    let mut best = (&models[0], 0);
    for (number, model) in models.iter().enumerate() {
        let fitting = products(prober, survey, model, &positions)?;
        if number == 0 && 2 * fitting >= positions.len() {
            break;
        }
        if fitting > best.1 && fitting >= 2 * FEWEST && 4 * fitting >= 3 * positions.len() {
            best = (model, fitting);
        }
    }
    Ok((
        best.0,
        finding(prober, best.0, "on inputs that are constant along the sum"),
    ))
}

/// At how many `positions` the output is its count of terms times one product.
///
/// On inputs that are constant along the sum, that holds whichever terms the kernel takes.
fn products(
    prober: &mut Prober<'_>,
    survey: &Survey,
    model: &Model,
    positions: &[usize],
) -> Result<usize, CheckError> {
    let inputs = prober.fill(|input, at| small(input, model.element(input, at), 15));
    prober.run(Trial::clean(&inputs))?;
    let output = prober.run(Trial::clean(&inputs))?;
    let fits = |&&at: &&usize| {
        let term = model.terms(&inputs, at).next();
        term.is_some_and(|term| output[at] == survey.on_ones[at] * term)
    };
    Ok(positions.iter().filter(fits).count())
}

fn finding(prober: &Prober<'_>, model: &Model, how: &str) -> Option<Finding> {
    let names = prober.names();
    let operands = || names.iter().zip(&model.operands).zip(&model.flipped);
    let flipped: Vec<_> = operands()
        .filter(|it| *it.1)
        .map(|it| it.0.0.as_str())
        .collect();
    let output = prober.output();
    let (cause, what) = match flipped[..] {
        [] => return None,
        [only] if only == output => (
            Cause::Transposed,
            format!("{output} is the transpose of the right result"),
        ),
        [a, b, _] if names.len() == 3 => (
            Cause::SwappedOperands,
            format!(
                "{output} is what column-major and row-major arrays give when taken for each other, which for square matrices is {b} times {a}"
            ),
        ),
        _ => (
            Cause::OperandTransposed,
            format!(
                "{output} is the result with {} transposed",
                flipped.join(" and ")
            ),
        ),
    };
    let which = match column_major(model) {
        Some(_) => "",
        None => ", in the last two axes",
    };
    Some(cause.shown_by(format!("{what}{which} ({how})")))
}

/// Whether each operand of `model` is column-major, if the others are all row-major.
fn column_major(model: &Model) -> Option<Vec<bool>> {
    let is_reversed = |layout: &Layout| {
        let reversed: Vec<_> = (0..layout.rank()).rev().collect();
        layout.permute(&reversed).is_ok_and(|it| it.is_contiguous())
    };
    let of = |layout: &Layout| match layout.is_contiguous() {
        true => Some(false),
        false => is_reversed(layout).then_some(true),
    };
    model.operands.iter().map(|it| of(&it.layout)).collect()
}

/// The value of `--layout` that describes `model` with these inputs `conjugated`, if any does.
pub(super) fn flag(prober: &Prober<'_>, model: &Model, conjugated: &[bool]) -> Option<String> {
    let (names, columns) = (prober.names(), column_major(model)?);
    let is_all = !columns.contains(&false);
    let mut items = Vec::from_iter(is_all.then(|| "col".to_owned()));
    for (at, name) in names.iter().enumerate() {
        let words = match (columns[at] && !is_all, conjugated.get(at) == Some(&true)) {
            (true, true) => "col+conj",
            (true, false) => "col",
            (false, true) => "conj",
            (false, false) => continue,
        };
        items.push(format!("{name}={words}"));
    }
    Some(match items.is_empty() {
        true => "row".into(),
        false => items.join(","),
    })
}
