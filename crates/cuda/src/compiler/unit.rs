//! Makes a translation unit of a source: its defines, its line numbers and its entry.

use crosskern_core::Source;

use super::outline::{self, Declaration, Outline};
use super::signature::PRELUDE;
use super::tokens;

type Define = (String, String);

pub(super) struct Unit {
    pub text: String,
    /// The name under which messages refer to the text.
    pub file: String,
    /// The kernel as C++ names it, with namespaces and template arguments.
    pub entry: String,
    pub parameter_names: Vec<Option<String>>,
    /// The names of all kernels, for a message.
    pub kernels: Vec<String>,
}

impl Unit {
    /// A source that is written for its defines, and names its entry in full.
    pub fn verbatim(source: &Source) -> Self {
        let code = outline::plain(source.code());
        Self::new(source, source.defines(), &code, source.entry().into())
    }

    /// A file as its author has it. A define that has the name of a template's parameter is an
    /// argument for that, and no macro.
    pub fn adapted(source: &Source) -> Result<Self, String> {
        let code = outline::plain(source.code());
        let outline = Outline::of(&code, source.include_dirs());
        let is_macro = |define: &&Define| !outline.template_parameters.contains(&define.0);
        let macros = Vec::from_iter(source.defines().iter().filter(is_macro).cloned());
        let given = source.entry().trim();
        let (name, arguments) = given.split_at(given.find('<').unwrap_or(given.len()));
        let kernel = outline.find(name.trim());
        let arguments = match kernel {
            Some(kernel) if arguments.is_empty() && !kernel.template.is_empty() => {
                template_arguments(kernel, source.defines())?
            }
            _ => substitute(arguments, source.defines()),
        };
        let entry = kernel.map_or(name, |kernel| &kernel.name).to_owned() + arguments.as_str();
        Ok(Self {
            parameter_names: kernel.map_or(Vec::new(), |kernel| kernel.parameters.clone()),
            kernels: outline.names(),
            ..Self::new(source, &macros, &code, entry)
        })
    }

    fn new(source: &Source, macros: &[Define], code: &str, entry: String) -> Self {
        let file = source.label().replace('\\', "/").replace(['"', '\n'], "_");
        let define = |(name, value): &Define| format!("#define {name} {value}\n");
        let macros: String = macros.iter().map(define).collect();
        Self {
            text: format!("{PRELUDE}{macros}#line 1 \"{file}\"\n{code}\n"),
            file,
            entry,
            parameter_names: Vec::new(),
            kernels: Vec::new(),
        }
    }
}

fn substitute(text: &str, defines: &[Define]) -> String {
    let mut result = text.to_owned();
    for token in tokens::of(text).into_iter().rev() {
        if let Some((_, value)) = defines.iter().rfind(|(name, _)| name == token.text) {
            result.replace_range(token.range(), value);
        }
    }
    result
}

/// Each argument is the define that has its parameter's name, or else its default.
fn template_arguments(kernel: &Declaration, defines: &[Define]) -> Result<String, String> {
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
