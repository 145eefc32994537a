//! Fills the arguments of a kernel's template from defines.

use super::outline::Declaration;
use super::tokens;

type Define = (String, String);

/// `text` with the value of each define in place of its name.
pub(super) fn substitute(text: &str, defines: &[Define]) -> String {
    let mut result = text.to_owned();
    for token in Vec::from_iter(tokens::of(text)).into_iter().rev() {
        if let Some((_, value)) = defines.iter().rfind(|(name, _)| name == token.text) {
            result.replace_range(token.range(), value);
        }
    }
    result
}

/// Each argument is the define that has its parameter's name, or else its default.
pub(super) fn arguments(kernel: &Declaration, defines: &[Define]) -> Result<String, String> {
    let (mut known, mut arguments) = (defines.to_vec(), Vec::new());
    let last_needed = kernel.template.iter().rposition(|parameter| {
        let is_defined = |(name, _): &Define| parameter.name.as_ref() == Some(name);
        parameter.default.is_none() || defines.iter().any(is_defined)
    });
    for parameter in &kernel.template[..last_needed.map_or(0, |last| last + 1)] {
        let name = parameter.name.clone().unwrap_or_default();
        let defined = defines.iter().rfind(|define| define.0 == name);
        let default = || Some(substitute(parameter.default.as_ref()?, &known));
        let Some(value) = defined.map(|define| define.1.clone()).or_else(default) else {
            let names = kernel.template.iter();
            let names: Vec<_> = names
                .map(|own| own.name.as_deref().unwrap_or("_"))
                .collect();
            return Err(format!(
                "`{0}` is a template, and its parameter `{name}` has no value; name the kernel as \
                 `{0}<{1}>` with values in their places, or give defines of these names",
                kernel.name,
                names.join(", ")
            ));
        };
        arguments.push(value.clone());
        known.push((name, value));
    }
    Ok(format!("<{}>", arguments.join(", ")))
}
