//! The kernel's own parameter names in expressions. Each stands for what `--args` gives it.

use crosskern_core::{Parameter, ParameterKind};

use crate::Description;
use crate::argument::FACTORS;
use crate::expression::{Expression, names_in, resolve, rewrite};
use crate::recipe::Recipe;

/// Makes `items`, one for each parameter, the description's `args`, and rewrites every expression
/// so that it names no parameter.
pub(super) fn substitute(
    description: &mut Description,
    recipe: &Recipe,
    parameters: &[Parameter],
    items: &[String],
) {
    let is_new = |word: &str| resolve(word, &recipe.names).is_none();
    // One item may name another's parameter, as in `lda` receiving `numCols`.
    let given = received(parameters, items);
    let is_plain = |item: &&str| !names_in(item).any(is_new);
    let items = Vec::from_iter(items.iter().map(|item| {
        rewrite(item, |word| {
            let found = lookup(&given, word, true).filter(is_plain);
            found.filter(|_| recipe.unresolved.iter().any(|it| it == word))
        })
    }));

    // `N` can be the size `n` in another letter case, or a parameter that receives `m`. It is the
    // parameter, unless `--args` itself spells the size that way.
    let given = received(parameters, &items);
    let is_size = |word: &str| {
        let mut spelt = items.iter().flat_map(|item| names_in(item));
        recipe.names.get(word).is_some() || (!is_new(word) && spelt.any(|it| it == word))
    };
    let meaning = |word: &str| lookup(&given, word, is_new(word)).filter(|_| !is_size(word));
    for text in description.expressions_mut() {
        *text = rewrite(text, meaning);
    }
    description.args = Some(items.join(","));
}

/// The name of each parameter that receives a whole number, and that number's expression.
fn received<'a>(parameters: &'a [Parameter], items: &'a [String]) -> Vec<(&'a str, &'a str)> {
    let named = |(parameter, item): (&'a Parameter, &'a String)| {
        let is_number = matches!(parameter.kind, ParameterKind::Value { .. })
            && !(item.to_lowercase().split('.').next()).is_some_and(|it| FACTORS.contains(&it))
            && Expression::parse("", item).is_ok();
        Some((parameter.name.as_deref().filter(|_| is_number)?, &**item))
    };
    parameters.iter().zip(items).filter_map(named).collect()
}

/// What the parameter `word` receives, unless several that differ have that name. A field of a WGSL
/// uniform is `dims.rows` or just `rows`.
fn lookup<'a>(given: &[(&str, &'a str)], word: &str, in_any_case: bool) -> Option<&'a str> {
    let only = |is_same: fn(&str, &str) -> bool| {
        let is_meant = |name: &str| {
            is_same(name, word) || name.rsplit_once('.').is_some_and(|it| is_same(it.1, word))
        };
        let mut found = given.iter().filter(|it| is_meant(it.0)).map(|it| it.1);
        found.next().filter(|first| found.all(|it| it == *first))
    };
    only(|a, b| a == b).or_else(|| only(str::eq_ignore_ascii_case).filter(|_| in_any_case))
}
