//! Holds input against the limits, before it is copied or quoted.

use crate::{Error, MAX_LABELS, MAX_OPERANDS, MAX_TEXT_BYTES, Result};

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
