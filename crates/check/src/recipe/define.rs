//! One entry of `-D`.

use crosskern_core::Language;
use crosskern_core::preprocess::split_word;

use crate::CheckError;
use crate::expression::{Expression, Scope, resolve};
use crate::program::{Given, is_word_part};

#[derive(Clone, Debug)]
pub(super) struct Define {
    pub name: String,
    /// The name with the parameters of a function-like macro.
    pub head: String,
    pub text: String,
    /// Present if the text is an expression in names that have values.
    pub expression: Option<Expression>,
}

impl Define {
    pub fn parse(entry: &str, scope: &Scope, language: Language) -> Result<Self, CheckError> {
        let (head, text) = entry.split_once('=').unwrap_or((entry, "1"));
        let ((name, list), text) = (split_word(head.trim()), text.trim());
        let parameters = list
            .trim()
            .strip_prefix('(')
            .and_then(|it| it.strip_suffix(')'));
        let is_list = |list: &str| {
            list.chars()
                .all(|it| is_word_part(it) || ",. ".contains(it))
        };
        let is_name = name.starts_with(|it: char| !it.is_ascii_digit());
        let problem = if !is_name || !(list.is_empty() || parameters.is_some_and(is_list)) {
            Some(format!(
                "-D takes NAME, NAME=VALUE or NAME(a,b)=TEXT, not `{entry}`"
            ))
        } else if text.contains(['\n', '\r']) || text.ends_with('\\') {
            Some(format!(
                "-D {name}: a value is one line, with no backslash at its end"
            ))
        } else if parameters.is_some() && language == Language::Wgsl {
            Some(format!(
                "-D {name}: WGSL has no macros; write a function in the shader"
            ))
        } else {
            None
        };
        if let Some(problem) = problem {
            return Err(CheckError::Input(problem));
        }
        // In `-D SIZE=N`, the `N` may be a macro of the file's, so letter case counts here.
        let is_known =
            |it: &&str| scope.get(it).is_some() || (*it == name && resolve(it, scope).is_some());
        let expression = Expression::parse("-D", text)
            .ok()
            .filter(|_| parameters.is_none());
        Ok(Self {
            expression: expression.filter(|it| it.names().iter().all(is_known)),
            name: name.into(),
            head: format!("{name}{}", list.trim()),
            text: text.into(),
        })
    }

    /// Whether its value is worked out from other names, and so can change.
    pub fn is_computed(&self) -> bool {
        (self.expression.as_ref()).is_some_and(|it| !it.names().is_empty())
    }

    pub fn given(&self) -> Given<'_> {
        Given {
            head: &self.head,
            text: (!self.is_computed()).then_some(&self.text),
        }
    }
}
