//! The kernels that a file declares, read from its text: compilers tell neither parameter names nor
//! templates without instances. Macros are not expanded, and both sides of a condition count.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use crosskern_core::Source;
use crosskern_core::preprocess::{self, plain};

use super::tokens::{self, Token};

/// The most tokens that are read of one declaration.
const LONGEST_DECLARATION: usize = 1 << 16;
/// Words that qualify a parameter's type.
const QUALIFIERS: [&str; 6] = [
    "const",
    "volatile",
    "struct",
    "__restrict__",
    "__restrict",
    "__grid_constant__",
];
/// Words that can end a type of several words.
const TYPE_ENDS: [&str; 5] = ["char", "short", "int", "long", "double"];

/// A `__global__` function.
pub(super) struct Declaration {
    /// With its namespaces.
    pub name: String,
    /// Empty unless it is a template.
    pub template: Vec<TemplateParameter>,
    pub parameters: Vec<Option<String>>,
}

pub(super) struct TemplateParameter {
    pub name: Option<String>,
    pub default: Option<String>,
}

#[derive(Default)]
pub(super) struct Outline {
    /// In the order of the text, each name once.
    pub kernels: Vec<Declaration>,
    /// The names of the parameters of all templates, kernels or not.
    pub template_parameters: HashSet<String>,
    seen: HashSet<PathBuf>,
}

impl Outline {
    /// Reads the text of `source`, and the files that it includes from its folders.
    pub fn of(source: &Source) -> Self {
        let mut outline = Self::default();
        outline.read(&plain(source.code()), None, source.include_dirs());
        outline
    }

    pub fn names(&self) -> Vec<String> {
        self.kernels.iter().map(|own| own.name.clone()).collect()
    }

    /// The kernel of this name, or else the only one that has it inside a namespace.
    pub fn find(&self, name: &str) -> Option<&Declaration> {
        let suffix = format!("::{name}");
        let mut inner = self.kernels.iter().filter(|k| k.name.ends_with(&suffix));
        let exact = self.kernels.iter().find(|kernel| kernel.name == name);
        exact.or_else(|| inner.next().filter(|_| inner.next().is_none()))
    }

    fn read(&mut self, code: &str, own_folder: Option<&Path>, folders: &[PathBuf]) {
        for token in tokens::of(code) {
            if let Some(("include", operand)) = preprocess::directive(token.text)
                && let Some(file) = preprocess::included_name(operand)
            {
                self.include(file, own_folder, folders);
            }
        }
        // Tokens take far more memory than their text, so only those of one declaration are kept.
        let mut tokens = tokens::of(code).filter(|token| !token.text.starts_with('#'));
        // One entry for each open brace: the namespace's name with `::`, or nothing.
        let mut scopes = Vec::new();
        let (mut namespace, mut template) = (String::new(), Vec::new());
        while let Some(token) = tokens.next() {
            let rest = || {
                let statement = tokens.clone().take_while(|token| token.text != ";");
                Vec::from_iter(statement.take(LONGEST_DECLARATION))
            };
            match token.text {
                "namespace" => {
                    let path = tokens.clone().take_while(|t| t.is_name() || t.text == ":");
                    let names = path.filter(|part| part.is_name());
                    namespace = names.map(|part| format!("{}::", part.text)).collect();
                }
                "template" if tokens.clone().next().is_some_and(|next| next.text == "<") => {
                    let rest = rest();
                    let items = tokens::list(&rest).0;
                    template = items.into_iter().map(template_parameter).collect();
                    let names = template.iter().filter_map(|own| own.name.clone());
                    self.template_parameters.extend(names);
                }
                "__global__" => {
                    if let Some((name, parameters)) = function(&rest()) {
                        self.add(Declaration {
                            name: scopes.concat() + name.as_str(),
                            template: std::mem::take(&mut template),
                            parameters,
                        });
                    }
                }
                "{" | "}" | ";" => {
                    match token.text {
                        "{" => scopes.push(namespace.clone()),
                        "}" => drop(scopes.pop()),
                        _ => {}
                    }
                    namespace.clear();
                    template.clear();
                }
                _ => {}
            }
        }
    }

    /// A later declaration, which is usually the definition, has the better parameter names.
    fn add(&mut self, kernel: Declaration) {
        match self.kernels.iter_mut().find(|own| own.name == kernel.name) {
            None => self.kernels.push(kernel),
            Some(own) if kernel.parameters.iter().any(Option::is_some) => {
                own.parameters = kernel.parameters;
            }
            Some(_) => {}
        }
    }

    fn include(&mut self, file: &str, own_folder: Option<&Path>, folders: &[PathBuf]) {
        let places = (own_folder.into_iter()).chain(folders.iter().map(PathBuf::as_path));
        let mut paths = places.filter_map(|folder| folder.join(file).canonicalize().ok());
        if let Some(path) = paths.find(|path| path.is_file())
            && self.seen.insert(path.clone())
            && let Ok(bytes) = fs::read(&path)
        {
            let code = plain(&String::from_utf8_lossy(&bytes));
            self.read(&code, path.parent(), folders);
        }
    }
}

/// The name and the parameter names of the function whose declaration `tokens` are inside.
///
/// Attributes such as `__launch_bounds__(256)` look like functions, so the last list counts.
fn function(mut tokens: &[Token<'_>]) -> Option<(String, Vec<Option<String>>)> {
    let (mut name, mut found) = (String::new(), None);
    while let [token, rest @ ..] = tokens {
        match token.text {
            "{" | ";" => break,
            "<" => tokens = tokens::list(tokens).1,
            "(" => {
                let (items, after) = tokens::list(tokens);
                let is_attribute = name.starts_with("__") && name.ends_with("__");
                if !is_attribute && name != "noexcept" {
                    let items = items
                        .into_iter()
                        .filter(|i| i.len() > 1 || i[0].text != "void");
                    found = Some((name.clone(), items.map(declared_name).collect()));
                }
                tokens = after;
            }
            text => {
                if text != ":" && !name.ends_with(':') {
                    name.clear();
                }
                name.push_str(text);
                tokens = rest;
            }
        }
    }
    found
}

fn declared_name(item: &[Token<'_>]) -> Option<String> {
    let declarator = item.iter().take_while(|t| !matches!(t.text, "=" | "["));
    let is_telling = |t: &&Token<'_>| !QUALIFIERS.contains(&t.text) && t.text != ")";
    match declarator.filter(is_telling).collect::<Vec<_>>()[..] {
        [.., before, last]
            if last.is_name() && before.text != ":" && !TYPE_ENDS.contains(&last.text) =>
        {
            Some(last.text.into())
        }
        _ => None,
    }
}

fn template_parameter(item: &[Token<'_>]) -> TemplateParameter {
    let equals = item.iter().position(|token| token.text == "=");
    TemplateParameter {
        name: declared_name(item),
        default: equals.map(|at| {
            let mut text = String::new();
            for pair in item[at..].windows(2) {
                if pair[0].range().end < pair[1].start {
                    text.push(' ');
                }
                text.push_str(pair[1].text);
            }
            text
        }),
    }
}
