//! Orders the axes of a group so that blocks of it cover whole cache lines.

use crate::contraction::{Axis, Group};

/// `group` with the axis at `position` innermost.
pub(super) fn led_by(mut group: Group, position: usize) -> Group {
    if position > 0 {
        group[..=position].rotate_right(1);
    }
    group
}

/// The position of the axis along which `operand` is contiguous.
pub(super) fn contiguous(group: &[Axis], operand: usize) -> Option<usize> {
    group.iter().position(|axis| axis.strides[operand] == 1)
}

/// Whether `operand` is contiguous along the group's innermost axis.
pub(super) fn leads(group: &[Axis], operand: usize) -> bool {
    contiguous(group, operand) == Some(0)
}

/// `group` in the order of `operand`'s memory.
pub(super) fn sorted_for(mut group: Group, operand: usize) -> Group {
    group.sort_by_key(|axis| axis.strides[operand].unsigned_abs().wrapping_sub(1));
    group
}

/// Keeps the innermost axis, which suits one operand, but follows a short stretch of it with the
/// axis along which `other` is contiguous. A block then uses whole lines of both.
pub(super) fn interleaved(mut group: Group, other: usize, line: usize) -> Group {
    let Some(position @ 1..) = contiguous(&group, other) else {
        return group;
    };
    let (first, second) = (group[0], group.remove(position));
    let stretch = (line..=4 * line).find(|&len| first.size % len == 0);
    if let Some(stretch) = stretch.filter(|&len| len < first.size) {
        group[0].size = stretch;
        let rest = Axis {
            size: first.size / stretch,
            strides: first.strides.map(|stride| stride * stretch as isize),
        };
        group.insert(1, rest);
    }
    group.insert(1, second);
    group
}
