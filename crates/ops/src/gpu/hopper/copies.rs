//! Copies an input to the workspace in a form that TMA can read.

use crosskern_core::Step;
use crosskern_kernels::gpu::Kernel;

use super::matrices::ALIGNMENT;
use crate::contraction::{A, Axis, C, Contraction, Group, extent};
use crate::gpu::access::CACHE_LINE;
use crate::gpu::elementwise;
use crate::gpu::steps::{Builder, Excess, Extent, Piece};
use crate::gpu::workspace::{WORKSPACE, first_free};

/// Copies 16-bit lines. One by one, so small elements cost more in instructions than in traffic.
pub(super) const LINES: Kernel = Kernel::Lines { threads: 256 };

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
    let rows = if input == A { m } else { n };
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

/// The launch that makes a `copy` from [`pack_in_lines`].
pub(super) fn step(builder: &mut Builder, copy: &Contraction) -> Result<Step, Excess> {
    let Some(work) = in_lines(copy) else {
        return Ok(elementwise::step(builder, &Piece::whole(copy), None)?.0);
    };
    let pieces = (extent(&work.m) * work.dtype.size()).div_ceil(ALIGNMENT) * extent(&work.n);
    let workgroups = pieces.div_ceil(LINES.threads() as usize);
    let cycles = elementwise::cycles(builder.machine(), &work, [1.0; 3]);
    let extent = Extent::unsplit(workgroups, cycles);
    builder.step(LINES, &Piece::whole(&work), None, extent)
}

/// `copy` with one line in m and the lines in n, if [`LINES`] can make it.
fn in_lines(copy: &Contraction) -> Option<Contraction> {
    let (line, others) = copy.m.split_first()?;
    let is_aligned = |axis: &Axis| {
        (axis.strides[C].unsigned_abs() * copy.dtype.size()).is_multiple_of(ALIGNMENT)
    };
    let is_contiguous = line.strides[A] == 1 && line.strides[C] == 1;
    (copy.dtype.size() == 2 && is_contiguous && others.iter().all(is_aligned)).then(|| {
        Contraction {
            m: Group::from_slice(&[*line]),
            n: Group::from_slice(others),
            ..copy.clone()
        }
    })
}
