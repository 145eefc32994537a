//! How well the order of a form's axes suits the layout of an operand.

use crate::form::{A, Axis, B, C, Form, Group, sorted_for};

/// Elements that memory delivers at the least: 32 bytes of `f32`.
pub(super) const SECTOR: usize = 8;
/// The least that memory delivers, in any type.
pub(super) const SECTOR_BYTES: usize = 32;
pub(super) const CACHE_LINE: usize = 128;

/// How far apart neighbouring indices of `group` lie in `operand`; the most if they do not move it.
pub(super) fn spacing(group: &[Axis], operand: usize) -> usize {
    let stride = group.first().map_or(0, |axis| axis.strides[operand]);
    stride.unsigned_abs().wrapping_sub(1).saturating_add(1)
}

/// Whether a warp's 16 rows of the output have longer runs than its 32 columns.
pub(super) fn is_stored_along_m(work: &Form) -> bool {
    run(&work.m, C, 16) > run(&work.n, C, 32)
}

/// The length of the contiguous runs of `operand` among the first `indices` of `group`.
pub(super) fn run(group: &[Axis], operand: usize, indices: usize) -> usize {
    let mut run = 1;
    loop {
        let continues = |axis: &Axis| axis.strides[operand].unsigned_abs() == run;
        let Some(position) = group.iter().position(continues) else {
            return run;
        };
        let inner: usize = group[..position].iter().map(|axis| axis.size).product();
        let (size, reached) = (group[position].size, (indices / inner).max(1));
        run *= size.min(reached);
        if reached < size {
            return run;
        }
    }
}

/// How many times its own bytes it costs to move data in runs of this length.
pub(super) fn waste(run: usize) -> f64 {
    SECTOR as f64 / run.min(SECTOR) as f64
}

/// `group` in blocks of a run of one operand by a run of another, each of about the given length, if
/// the two are contiguous along different axes of it. The rest of the first one's run follows at
/// once, so that neighbouring blocks complete its cache lines.
pub(super) fn in_blocks(
    group: &Group,
    first: (usize, usize),
    second: (usize, usize),
) -> Option<Group> {
    let mut rest = sorted_for(group.clone(), second.0);
    if spacing(&rest, second.0) > 1 || spacing(&rest, first.0) == 1 {
        return None;
    }
    let mut blocks = Group::new();
    for (operand, length) in [first, second, (first.0, usize::MAX)] {
        loop {
            let reached = run(&blocks, operand, usize::MAX);
            let continues = |axis: &Axis| axis.strides[operand].unsigned_abs() == reached;
            let Some(position) = rest.iter().position(continues).filter(|_| reached < length)
            else {
                break;
            };
            let (inner, outer) = divide(rest.remove(position), length.div_ceil(reached));
            blocks.push(inner);
            rest.insert_many(position, outer);
        }
    }
    blocks.extend(rest);
    (spacing(&blocks, first.0) == 1).then_some(blocks)
}

/// `axis` as an inner one of about `wanted` indices and an outer one, or whole if nothing divides it.
fn divide(axis: Axis, wanted: usize) -> (Axis, Option<Axis>) {
    if axis.size <= wanted {
        return (axis, None);
    }
    let sizes = (wanted..=2 * wanted).chain((wanted.div_ceil(2).max(2)..wanted).rev());
    let sizes = sizes.filter(|&size| size < axis.size && axis.size.is_multiple_of(size));
    // Whole sectors come first, then whole vectors.
    let Some(size) = sizes.min_by_key(|size| (size % SECTOR != 0, size % 4 != 0)) else {
        return (axis, None);
    };
    let outer = Axis {
        size: axis.size / size,
        strides: axis.strides.map(|stride| stride * size as isize),
    };
    (Axis { size, ..axis }, Some(outer))
}

/// The most elements, a power of two, of aligned vectors of `operand` along the first axis of `group`.
pub(super) fn aligned_run(work: &Form, group: &[Axis], operand: usize) -> usize {
    let Some(first) = group.first().filter(|axis| axis.strides[operand] == 1) else {
        return 1;
    };
    let others = work.axes().filter(|axis| !std::ptr::eq(*axis, first));
    let bits = others.fold(first.size | work.operands[operand].offset, |bits, axis| {
        bits | axis.strides[operand].unsigned_abs()
    });
    1 << bits.trailing_zeros()
}

/// Whether `operand` is contiguous along `group`, in lines that do not all start on `bytes`.
pub(super) fn straddles(work: &Form, group: &[Axis], operand: usize, bytes: usize) -> bool {
    run(group, operand, SECTOR) >= SECTOR
        && aligned_run(work, group, operand) * work.operands[operand].dtype.size() < bytes
}

/// Whether `operand` can be read in aligned vectors of four along the first axis of `group`.
pub(super) fn has_vectors(work: &Form, group: &[Axis], operand: usize) -> bool {
    let is_run = |axis: &Axis| axis.strides[operand] == 1 && axis.size.is_multiple_of(4);
    let unaligned = work.axes().filter(|axis| axis.strides[operand] % 4 != 0);
    group.first().is_some_and(is_run)
        && unaligned.count() == 1
        && work.operands[operand].offset.is_multiple_of(4)
}

/// Whether each operand of a plain form stands still along the first axis of `group`, or has such vectors.
pub(super) fn has_aligned_vectors(work: &Form, group: &[Axis]) -> bool {
    let suits =
        |operand: usize| spacing(group, operand) == usize::MAX || has_vectors(work, group, operand);
    let moves = |operand: usize| spacing(group, operand) < usize::MAX;
    [A, B, C].into_iter().all(suits) && [A, B, C].into_iter().any(moves)
}
