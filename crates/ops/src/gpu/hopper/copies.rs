//! Copies an input to the workspace in a form that TMA can read.

use crosskern_core::Step;
use crosskern_kernels::gpu::Kernel;

use crate::form::{A, Axis, C, Form, Group, extent};
use crate::gpu::access::CACHE_LINE;
use crate::gpu::elementwise;
use crate::gpu::limits::Excess;
use crate::gpu::machine::Machine;
use crate::gpu::steps::{self, Extent};
use crate::gpu::workspace::relocate;

/// TMA's addresses and strides are multiples of this many bytes.
pub(super) const ALIGNMENT: usize = 16;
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
pub(super) fn pack_in_lines(work: &mut Form, input: usize, along_k: bool) -> Form {
    let groups = if along_k {
        [3, 1 + input, 0]
    } else {
        [1 + input, 3, 0]
    };
    let line = pitch(extent(work.groups()[groups[0]]), work.dtype.size());
    let mut strides = [1, line];
    relocate(work, input, groups, |nth, axis| {
        let stride = &mut strides[nth.min(1)];
        *stride *= axis.size;
        Some(*stride / axis.size)
    })
}

/// The launch that makes a `copy` from [`pack_in_lines`].
pub(super) fn step(machine: &Machine, copy: &Form) -> Result<Step, Excess> {
    let Some(work) = in_lines(copy) else {
        return Ok(elementwise::step(machine, copy, None)?.0);
    };
    let pieces = (extent(&work.m) * work.dtype.size()).div_ceil(ALIGNMENT) * extent(&work.n);
    let workgroups = pieces.div_ceil(LINES.threads() as usize);
    let extent = Extent::unsplit(workgroups, elementwise::cycles(machine, &work, |_| 1.0));
    steps::step(machine, LINES, &work, None, extent)
}

/// `copy` with one line in m and the lines in n, if [`LINES`] can make it.
fn in_lines(copy: &Form) -> Option<Form> {
    let (line, others) = copy.m.split_first()?;
    let is_aligned = |axis: &Axis| {
        (axis.strides[C].unsigned_abs() * copy.dtype.size()).is_multiple_of(ALIGNMENT)
    };
    let is_contiguous = line.strides[A] == 1 && line.strides[C] == 1;
    (copy.dtype.size() == 2 && is_contiguous && others.iter().all(is_aligned)).then(|| Form {
        m: Group::from_slice(&[*line]),
        n: Group::from_slice(others),
        ..copy.clone()
    })
}
