//! How far guard zones reach around a user's kernel.
//!
//! An overrun beyond them may crash a software device, in place of being reported.

use crosskern_harness::{Operand, Problem};

/// The rows and columns by which a tile may stick out of a matrix.
const TILE: usize = 128;
/// Caps the allowance for a wrong stride or a surplus of groups, in elements.
const MOST_ASTRAY: usize = 1 << 20;
/// Caps a guard zone, in elements.
const MOST: usize = 1 << 22;

/// The elements that each guard zone takes, for arrays of these shapes.
pub(super) fn guard_len<'a>(shapes: impl Iterator<Item = &'a [usize]>) -> usize {
    let room = |shape: &[usize]| {
        let len: usize = shape.iter().product();
        let longest = shape.iter().copied().fold(1, usize::max);
        let rows = if shape.len() > 1 { longest } else { 0 };
        let astray = len.max(rows.saturating_mul(rows)).min(MOST_ASTRAY);
        astray.max(TILE.saturating_mul(rows + TILE)).min(MOST)
    };
    shapes.map(room).fold(0, usize::max)
}

/// The operands of `problem`: its inputs, then its output.
pub(super) fn operands(problem: &Problem) -> impl Iterator<Item = &Operand> {
    problem.inputs().iter().chain([problem.output()])
}

/// The elements that each guard zone of `problem` takes.
pub(crate) fn guard_of(problem: &Problem) -> usize {
    guard_len(operands(problem).map(|operand| operand.layout.shape()))
}
