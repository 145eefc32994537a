//! Fits a launch's windows and grid to a device's limits, or says what there is too much of.

use std::ops::Range;

use crosskern_core::{DType, Grid, Window};

use super::machine::{MAX_INDEX, Machine};

/// What a form has too much of for one launch.
#[derive(Clone, Copy, Debug)]
pub(super) enum Excess {
    /// The elements of this operand lie too far apart.
    Span(usize),
    /// The copies of this input do not fit the workspace.
    Rows(usize),
    Outputs,
    Workgroups,
    Terms,
    Axes,
    /// Its rows are too few to keep the device busy, and it cannot be split. No cut helps.
    Reductions,
    /// It has too many operands, scalars or reductions. No cut helps.
    Operands,
}

/// The window of a hand-written kernel over the elements of `span`.
pub(super) fn window(machine: &Machine, dtype: DType, span: Range<usize>) -> Window {
    aligned_window(machine, dtype, span, machine.binding_bytes(dtype))
}

/// A window over `span`. It starts with the buffer if it then has at most `most` bytes, which spares
/// OpenCL a sub-buffer.
pub(super) fn aligned_window(
    machine: &Machine,
    dtype: DType,
    span: Range<usize>,
    most: u64,
) -> Window {
    let size = dtype.size() as u64;
    let (start, end) = (span.start as u64 * size, span.end as u64 * size);
    if end <= most {
        return Window::first(end);
    }
    let alignment = machine.info.limits.binding_alignment.max(4 * size);
    let offset = start - start % alignment;
    Window {
        offset,
        bytes: end - offset,
    }
}

/// A grid of at least `workgroups`, with as few axes and spare workgroups as the limits allow.
pub(super) fn grid(machine: &Machine, workgroups: usize, threads: u32) -> Result<Grid, Excess> {
    let limit = |axis: usize| machine.info.limits.groups[axis].max(1) as usize;
    let rows = workgroups.div_ceil(limit(0));
    let z = rows.div_ceil(limit(1));
    let y = rows.div_ceil(z);
    let x = workgroups.div_ceil(y * z);
    if z > limit(2) || x * y * z > MAX_INDEX {
        return Err(Excess::Workgroups);
    }
    Ok(Grid::new([x, y, z].map(|n| n as u32), [threads, 1, 1]))
}
