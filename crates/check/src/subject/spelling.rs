//! `--args` in full and in the signature's order, with what names and kinds make plain filled in.

use crosskern_core::{Language, Parameter, ParameterKind};

use super::complex::{is_pair, joined};
use crate::Description;
use crate::argument::{Argument, FACTORS, Number, arrays};
use crate::expression::resolve;
use crate::operation::{Kind, Term};
use crate::recipe::Recipe;

/// One item for each parameter, or `None` if there is no plain way to match them.
pub(super) fn spell(
    description: &Description,
    recipe: &Recipe,
    parameters: &[Parameter],
) -> Option<Vec<String>> {
    // One item may stand for both parts of a factor, where those are two parameters.
    let (mut fewer, mut rest) = (Vec::new(), parameters);
    while let [first, others @ ..] = rest {
        let both = others.first().and_then(|next| joined(first, next, recipe));
        rest = &others[usize::from(both.is_some())..];
        fewer.push((both.is_some(), both.unwrap_or_else(|| first.clone())));
    }
    let (is_joined, fewer): (Vec<_>, Vec<_>) = fewer.into_iter().unzip();
    let apart = |(item, is_joined): (String, bool)| match is_joined {
        false => Some(vec![item]),
        true if is_factor(&item) => Some(vec![format!("{item}.re"), format!("{item}.im")]),
        true => None,
    };
    let spelt = one_by_one(description, recipe, &fewer).and_then(|items| {
        let items: Option<Vec<_>> = items.into_iter().zip(is_joined).map(apart).collect();
        Some(items?.concat())
    });
    spelt.or_else(|| one_by_one(description, recipe, parameters))
}

fn is_factor(item: &str) -> bool {
    let mut names = FACTORS.iter().chain(&["a"]);
    names.any(|name| name.eq_ignore_ascii_case(item))
}

/// The same, where no item stands for two parameters.
fn one_by_one(
    description: &Description,
    recipe: &Recipe,
    parameters: &[Parameter],
) -> Option<Vec<String>> {
    let items = &recipe.arguments.items;
    let is_wgsl = recipe.program.language == Language::Wgsl;
    if description.args.is_some() && !is_wgsl {
        // `--local-bytes` alone may stand for the `__local` parameters.
        let lacks_locals = items.len() != parameters.len() && description.local_bytes.is_some();
        let mut items = items.iter();
        let spelt = parameters.iter().map(|parameter| match parameter.kind {
            ParameterKind::Local if lacks_locals => Some("local".into()),
            _ => items
                .next()
                .map(|item| promoted(item, parameter, parameters, recipe)),
        });
        return spelt.collect::<Option<_>>().filter(|_| items.len() == 0);
    }
    // WGSL has no order between buffers and numbers, so only that within each counts.
    let (numbers, buffers): (Vec<_>, Vec<_>) = items
        .iter()
        .partition(|it| matches!(it.1, Argument::Number(_)));
    let is_buffer = |it: &&Parameter| matches!(it.kind, ParameterKind::Buffer { .. });
    let takers: Vec<_> = parameters.iter().filter(is_buffer).collect();
    let buffers = match description.args {
        Some(_) => buffers.iter().map(|it| it.0.clone()).collect(),
        None => operands(description, recipe, &takers)?,
    };
    if buffers.len() != takers.len() {
        return None;
    }
    let omitted = parameters.len().checked_sub(takers.len() + numbers.len())?;
    let padding = parameters
        .iter()
        .filter(|it| !is_buffer(it) && is_padding(it))
        .count();
    // A struct such as `{ size: vec2f, numbers: array<f32> }` starts with its matrix's shape.
    let header = |parameter: &Parameter| {
        let beside = |it: &&Parameter| it.binding.is_some() && it.binding == parameter.binding;
        let operand = &buffers[takers.iter().position(beside)?];
        let term =
            (recipe.operation.terms.iter()).find(|it| it.name.eq_ignore_ascii_case(operand))?;
        let fields = parameters.iter().filter(|it| beside(it) && !is_buffer(it));
        let fields: Vec<_> = fields.filter(|it| !is_padding(it)).collect();
        let axis = fields.iter().position(|it| *it == parameter)?;
        size_of_axis(recipe, term, axis).filter(|_| fields.len() == term.labels.len())
    };
    let is_plain = |it: &&Parameter| matches!(it.kind, ParameterKind::Value { number: Some(it), .. } if !it.is_float());
    let is_alone = parameters
        .iter()
        .filter(is_plain)
        .filter(|it| !is_padding(it))
        .count()
        == 1;
    let (mut given, mut buffers_left) = (numbers.iter(), buffers.iter());
    let spelt = parameters.iter().map(|parameter| match parameter.kind {
        ParameterKind::Buffer { .. } => buffers_left.next().cloned(),
        ParameterKind::Local => description.local_bytes.as_ref().map(|_| "local".into()),
        _ if is_wgsl && omitted > 0 && is_padding(parameter) => Some("0".into()),
        _ => (header(parameter).filter(|_| omitted > padding))
            .or_else(|| {
                given
                    .next()
                    .map(|item| promoted(item, parameter, parameters, recipe))
            })
            .or_else(|| {
                by_name(parameter, parameters, recipe, is_alone).filter(|_| numbers.is_empty())
            }),
    });
    spelt.collect::<Option<_>>().filter(|_| given.len() == 0)
}

/// The last part of a parameter's name, in lower case.
fn field(parameter: &Parameter) -> String {
    let name = parameter.name.as_deref().unwrap_or_default();
    name.rsplit('.').next().unwrap_or(name).to_lowercase()
}

fn is_padding(parameter: &Parameter) -> bool {
    let name = parameter.name.as_deref().unwrap_or_default().to_lowercase();
    name.contains("._") || name.contains("pad") || name.contains("unused")
}

/// Whether the parameter takes a float, or in a complex operation both parts of a number.
fn is_fractional(parameter: &Parameter, recipe: &Recipe) -> bool {
    matches!(parameter.kind, ParameterKind::Value { number: Some(it), .. } if it.is_float())
        || (recipe.operation.is_complex && is_pair(parameter.kind))
}

/// Whether the parameter is a float beside another, so that it may be one part of a complex number.
fn may_be_part(parameter: &Parameter, all: &[Parameter], recipe: &Recipe) -> bool {
    let is_alike = |it: &&Parameter| it.kind == parameter.kind && !is_padding(it);
    recipe.operation.is_complex
        && !is_pair(parameter.kind)
        && all.iter().filter(is_alike).count() > 1
}

/// The part of a factor that the parameter takes, by its name and its neighbour's.
fn part_by_name(parameter: &Parameter, all: &[Parameter], recipe: &Recipe) -> Option<String> {
    all.windows(2).find_map(|two| {
        let part = ["re", "im"][two.iter().position(|it| it == parameter)?];
        let name = field(&joined(&two[0], &two[1], recipe)?);
        Some(format!("{}.{part}", FACTORS[usize::from(name == "beta")]))
    })
}

/// A literal in the place of a factor stands for that factor, whose value the judge chooses. A
/// literal 0 would otherwise have `0 * c` blamed for the NaN that an unread output starts with.
fn promoted(
    (text, argument): &(String, Argument),
    parameter: &Parameter,
    all: &[Parameter],
    recipe: &Recipe,
) -> String {
    let literal = match argument {
        Argument::Number(Number::Real(value)) => Some(*value),
        Argument::Number(Number::Complex(value)) => Some(value.l1_norm()),
        _ => text.parse().ok(),
    };
    let literal = literal.filter(|_| is_fractional(parameter, recipe) && !is_padding(parameter));
    match (recipe.operation.kind, literal, &*field(parameter)) {
        (Kind::Data, ..) | (_, None, _) => text.clone(),
        (_, _, name @ ("alpha" | "beta")) => name.into(),
        _ if may_be_part(parameter, all, recipe) => {
            part_by_name(parameter, all, recipe).unwrap_or_else(|| text.clone())
        }
        (Kind::Saxpy, ..) => "alpha".into(),
        (_, Some(0.0), _) => "beta".into(),
        _ => text.clone(),
    }
}

fn size_of_axis(recipe: &Recipe, term: &Term, axis: usize) -> Option<String> {
    let size = (recipe.operation.sizes.iter()).nth(*term.labels.get(axis)? as usize)?;
    Some(size.0.into())
}

/// The number that a parameter's name asks for. `is_alone` says that it is the only integer.
fn by_name(
    parameter: &Parameter,
    all: &[Parameter],
    recipe: &Recipe,
    is_alone: bool,
) -> Option<String> {
    let (name, operation) = (field(parameter), &recipe.operation);
    let is_fractional = is_fractional(parameter, recipe);
    let leading = name.strip_prefix("ld");
    if let Some(term) = operation.terms.iter().find(|it| Some(&*it.name) == leading) {
        return size_of_axis(recipe, term, usize::from(!term.is_column_major));
    }
    match (operation.kind, &*name) {
        (Kind::Data, "alpha" | "beta") => None,
        (_, "alpha" | "beta") => Some(name),
        (Kind::Saxpy, _) if is_fractional => {
            (!may_be_part(parameter, all, recipe)).then(|| "alpha".into())
        }
        (Kind::Saxpy, "incx" | "incy") => Some("1".into()),
        (Kind::Saxpy | Kind::Matmul, _) if is_alone && !is_fractional => Some("n".into()),
        _ => resolve(&name, &operation.scope()).map(String::from),
    }
}

/// The array for each buffer: by name, or else in order if just the last is written.
fn operands(
    description: &Description,
    recipe: &Recipe,
    buffers: &[&Parameter],
) -> Option<Vec<String>> {
    let mut arrays = arrays(description, &recipe.operation);
    if recipe.operation.kind == Kind::Saxpy && buffers.len() == 3 {
        arrays.push("out".into());
    }
    let named = buffers.iter().map(|it| {
        let name = field(it).replace("matrix", "").replace("mat", "");
        let is_named = |array: &&String| name.split('_').any(|word| word == *array);
        arrays.iter().find(is_named).cloned()
    });
    let named: Option<Vec<_>> = named.collect();
    let is_read = |it: &&Parameter| {
        matches!(
            it.kind,
            ParameterKind::Buffer {
                read_only: true,
                ..
            }
        )
    };
    let (last, inputs) = buffers.split_last()?;
    let is_in_order = inputs.iter().all(is_read) && !is_read(last);
    let named = named.filter(|named| arrays.iter().all(|it| named.contains(it)));
    named.or(is_in_order.then_some(arrays))
}
