//! The largest input that is taken. Each limit is checked before the input is copied or quoted.

use crate::{Error, Result};

/// The most operands that one einsum takes.
pub const MAX_OPERANDS: usize = 64;
/// The most axes of an operand or of the output, and so the most labels of a term, as in NumPy.
pub const MAX_LABELS: usize = 64;
/// The longest spec, and the longest list of sizes. The largest spec of ASCII letters takes about half of this.
pub const MAX_TEXT_BYTES: usize = 8192;

pub(crate) fn text(what: &'static str, text: &str) -> Result<()> {
    match text.len() {
        0..=MAX_TEXT_BYTES => Ok(()),
        bytes => Err(Error::TextLimit { what, bytes }),
    }
}

/// Checks the number of operands, and the number of axes that each has.
pub(crate) fn operands(ranks: impl ExactSizeIterator<Item = usize>) -> Result<()> {
    let terms = ranks.len();
    if !(1..=MAX_OPERANDS).contains(&terms) {
        return Err(Error::OperandLimit { terms });
    }
    let mut ranks = ranks.enumerate();
    ranks.try_for_each(|(operand, axes)| rank(Some(operand), axes))
}

pub(crate) fn output(axes: usize) -> Result<()> {
    rank(None, axes)
}

fn rank(operand: Option<usize>, axes: usize) -> Result<()> {
    match axes {
        0..=MAX_LABELS => Ok(()),
        _ => Err(Error::RankLimit { operand, axes }),
    }
}
