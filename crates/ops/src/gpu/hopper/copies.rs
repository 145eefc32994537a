//! Copies an input to the workspace in a form that the copy engine can read.

use super::matrices::ALIGNMENT;
use crate::contraction::{Axis, Contraction, Group};
use crate::gpu::access::CACHE_LINE;
use crate::gpu::workspace::{WORKSPACE, first_free};

/// The stride between lines of `len` elements. Long ones start on cache lines.
pub(super) fn pitch(len: usize, element_bytes: usize) -> usize {
    let is_long = len * element_bytes > 4 * CACHE_LINE;
    let unit = if is_long { CACHE_LINE } else { ALIGNMENT };
    len.next_multiple_of(unit / element_bytes)
}

/// Makes `work` read `input` from a copy in padded lines, which run along k or else along its rows,
/// and returns the copying.
pub(super) fn pack_in_lines(work: &mut Contraction, input: usize, along_k: bool) -> Contraction {
    let (from, to) = (
        (work.offsets[input], work.slots[input]),
        (first_free(work), WORKSPACE),
    );
    let element_bytes = work.dtype.size();
    let [batch, m, n, k] = work.groups_mut();
    let rows = if input == crate::contraction::A { m } else { n };
    let groups = if along_k {
        [k, rows, batch]
    } else {
        [rows, k, batch]
    };
    let (mut axes, mut stride) = (Group::new(), 1);
    for (position, group) in groups.into_iter().enumerate() {
        for axis in group {
            let before = std::mem::replace(&mut axis.strides[input], stride as isize);
            let strides = [before, 0, stride as isize];
            axes.push(Axis { strides, ..*axis });
            stride *= axis.size;
        }
        if position == 0 {
            stride = pitch(stride, element_bytes);
        }
    }
    (work.offsets[input], work.slots[input]) = to;
    work.unary(axes, Group::new(), [from, to])
}
