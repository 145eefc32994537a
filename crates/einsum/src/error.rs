//! What can be wrong with a spec, its shapes, an order or a file.

use std::fmt;
use std::ops::Range;

use crate::{MAX_LABELS, MAX_OPERANDS, MAX_TEXT_BYTES, Name};

/// The result of this crate's functions.
pub type Result<T> = std::result::Result<T, Error>;

/// A fault in the input. Operands and axes count from 0.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its fields")]
pub enum Error {
    #[error("bad einsum spec: {problem}{at}")]
    Syntax { problem: String, at: Marked },
    #[error("label {label} appears twice in the output{at}")]
    OutputLabelRepeated { label: Name, at: Marked },
    #[error("output label {label} appears in no operand{at}")]
    OutputLabelUnknown { label: Name, at: Marked },
    #[error("einsum takes 1 to {MAX_OPERANDS} operands, and the spec has {terms}")]
    OperandLimit { terms: usize },
    #[error("the {what} has {bytes} bytes, over the limit of {MAX_TEXT_BYTES}")]
    TextLimit { what: &'static str, bytes: usize },
    #[error(
        "{} has {axes} axes, over the limit of {MAX_LABELS}",
        .operand.map_or("the output".into(), |operand| format!("operand {operand}"))
    )]
    RankLimit { operand: Option<usize>, axes: usize },
    #[error("the spec `{spec}` takes {}, but got {given}", counted(*.terms, "operand", "operands"))]
    OperandCount {
        spec: String,
        terms: usize,
        given: usize,
    },
    #[error(
        "operand {operand} has {} (shape {shape:?}), but its term `{term}` has {}{at}",
        counted(.shape.len(), "axis", "axes"),
        counted(*.labels, "label", "labels")
    )]
    Rank {
        operand: usize,
        shape: Vec<usize>,
        term: String,
        labels: usize,
        at: Marked,
    },
    #[error(
        "the ellipsis stands for {}, which the output leaves out; add `...` to it, or use labels to sum them{at}",
        counted(*.width, "axis", "axes")
    )]
    EllipsisDropped { width: usize, at: Marked },
    #[error(
        "label {label} has size {} in operand {} (axis {}) but size {} in operand {} (axis {}); {}",
        .sizes[0], .operands[0], .axes[0], .sizes[1], .operands[1], .axes[1],
        if .operands[0] == .operands[1] { "a diagonal needs equal sizes" } else { "sizes must be equal, or 1" }
    )]
    Mismatch {
        label: Name,
        operands: [usize; 2],
        axes: [usize; 2],
        sizes: [usize; 2],
    },
    #[error("bad sizes: {problem}{at}")]
    Sizes { problem: String, at: Marked },
    #[error("bad order: {0}")]
    Path(String),
    #[error("bad network file: {0}")]
    File(String),
}

/// `text`, with its middle left out if it would fill more than a few lines of a message.
pub(crate) fn abridged(text: &str) -> String {
    const END: usize = 100;
    let head = text.char_indices().nth(END).map(|it| it.0);
    let tail = text.char_indices().nth_back(END).map(|it| it.0);
    match head.zip(tail).filter(|(head, tail)| head < tail) {
        Some((head, tail)) => format!("{}[..]{}", &text[..head], &text[tail..]),
        None => text.to_owned(),
    }
}

pub(crate) fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// The text that holds a fault. It prints as two further lines, the text and a mark under the fault, or as nothing
/// for a spec of integer labels, which has no text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Marked(Option<(Box<str>, Range<usize>)>);

impl Marked {
    /// `span` is in bytes, on character boundaries.
    pub(crate) fn new(text: &str, span: Range<usize>) -> Self {
        Self(Some((text.into(), span)))
    }

    /// The bytes of the text that are at fault.
    pub fn span(&self) -> Option<Range<usize>> {
        self.0.as_ref().map(|(_, span)| span.clone())
    }
}

/// Printable ASCII only, so that each character takes one column and none can steer a terminal.
pub(crate) fn escaped(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        match c {
            ' '..='~' => shown.push(c),
            _ => shown.extend(c.escape_default()),
        }
    }
    shown
}

impl fmt::Display for Marked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A line that wraps would leave the mark under the wrong place.
        const BEFORE: usize = 40;
        const FROM: usize = 30;
        let Some((text, span)) = &self.0 else {
            return Ok(());
        };
        let mut before = escaped(&text[..span.start]);
        if before.len() > BEFORE {
            before.replace_range(..before.len() - BEFORE, "[..]");
        }
        let mut rest = escaped(&text[span.start..]);
        if rest.len() > FROM {
            rest.replace_range(FROM.., "[..]");
        }
        let mark = "^".repeat(escaped(&text[span.clone()]).len().clamp(1, FROM));
        write!(
            f,
            "\n  {before}{rest}\n  {}{mark}",
            " ".repeat(before.len())
        )
    }
}
