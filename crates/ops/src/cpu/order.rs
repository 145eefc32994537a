//! Orders the axes of a group so that blocks of it cover whole cache lines.

use crosskern_kernels::cpu::Axes;

use crate::form::{Axis, Group, extent};

/// The group as one index.
pub(super) fn axes(group: &[Axis]) -> Axes {
    Axes::new(group.iter().map(|axis| (axis.size, axis.main_strides())))
}

/// The position of the axis along which `operand` is contiguous.
pub(super) fn contiguous(group: &[Axis], operand: usize) -> Option<usize> {
    group.iter().position(|axis| axis.strides[operand] == 1)
}

/// Whether `operand` is contiguous along the group's innermost axis.
pub(super) fn leads(group: &[Axis], operand: usize) -> bool {
    contiguous(group, operand) == Some(0)
}

/// Keeps the innermost axis, which suits one operand, and follows it with the axis along which
/// `other` is contiguous. In strips, a block then uses whole lines of both.
///
/// An innermost axis that is shorter than a line keeps the axes behind it that fill the line.
pub(super) fn interleaved(mut group: Group, other: usize, line: usize) -> Group {
    if let Some(position @ 1..) = contiguous(&group, other) {
        let filled = (1..position).find(|&count| extent(&group[..count]) >= line / 4);
        group[filled.unwrap_or(position)..=position].rotate_right(1);
    }
    group
}

/// Whether `operand` is contiguous along the group's second axis.
pub(super) fn woven(group: &[Axis], operand: usize) -> bool {
    contiguous(group, operand) == Some(1)
}

/// The width of the strips into which the group is cut if it is [`woven`] for `operand`: whole lines,
/// so that a block of `block` indices is about square.
pub(super) fn strip(group: &[Axis], operand: usize, block: usize, line: usize) -> usize {
    match woven(group, operand) && group[0].size * line.min(group[1].size) > block {
        true => line << (block.isqrt() / line).max(1).ilog2(),
        false => usize::MAX,
    }
}

/// The group as one index, in such strips.
pub(super) fn in_strips(group: &[Axis], operand: usize, block: usize, line: usize) -> Axes {
    axes(group).in_strips(strip(group, operand, block, line))
}

/// How many of the group's first indices `operand` moves through with one stride.
pub(super) fn even_run(group: &[Axis], operand: usize) -> usize {
    let continues = |pair: &[Axis]| {
        pair[0].strides[operand] * pair[0].size as isize == pair[1].strides[operand]
    };
    match group.windows(2).all(continues) {
        true => extent(group),
        false => group[0].size,
    }
}
