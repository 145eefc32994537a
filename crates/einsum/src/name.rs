//! Labels as users write them.

use std::fmt;
use std::sync::Arc;

/// Whether `symbol` is a label of the string form: an ASCII letter, or any character from `À` (U+00C0) on.
///
/// opt_einsum's `get_symbol` counts through all of those characters, whether or not they are letters.
pub fn is_label(symbol: char) -> bool {
    symbol.is_ascii_alphabetic() || symbol >= 'À'
}

/// A label as the user knows it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Name {
    /// An axis of the broadcast ellipsis, counted from the left. It prints as `...0`, `...1` and so on.
    Ellipsis(u32),
    /// A letter of the string form.
    Letter(char),
    /// An integer label.
    Number(u32),
    /// Any other text, as a network file may have it.
    Word(Arc<str>),
}

impl Name {
    /// The label whose [`spelling`](Self::spelling) is `text`.
    pub fn new(text: &str) -> Self {
        let number = |digits: &str| {
            digits
                .parse()
                .ok()
                .filter(|it: &u32| it.to_string() == digits)
        };
        let letter = text.parse().ok().filter(|&it| is_label(it));
        (letter.map(Self::Letter))
            .or_else(|| number(text).map(Self::Number))
            .or_else(|| number(text.strip_prefix("...")?).map(Self::Ellipsis))
            .unwrap_or_else(|| Self::Word(text.into()))
    }

    /// The label as it stands in a file. For people, it displays with control characters escaped.
    pub fn spelling(&self) -> String {
        match self {
            Self::Word(word) => word.to_string(),
            other => other.to_string(),
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ellipsis(axis) => write!(f, "...{axis}"),
            Self::Letter(letter) => write!(f, "{letter}"),
            Self::Number(number) => write!(f, "{number}"),
            Self::Word(word) => write!(f, "{}", word.escape_debug()),
        }
    }
}

/// Letters run together; anything else needs spaces to stay readable.
pub(crate) fn join_names(names: &[Name]) -> String {
    let letters = names.iter().all(|name| matches!(name, Name::Letter(_)));
    let names: Vec<_> = names.iter().map(Name::to_string).collect();
    names.join(if letters { "" } else { " " })
}
