//! Rewrites work so that part of it passes through the plan's temporaries.

use crosskern_core::DType;

use super::steps::Piece;
use crate::contraction::{A, Axis, B, C, Contraction, Group, extent};

/// Stands for the first temporary among a contraction's slots.
pub(super) const WORKSPACE: usize = usize::MAX;
/// The same, for partial sums, which it holds in the accumulator's type.
pub(super) const PARTIALS: usize = usize::MAX - 1;
/// The second temporary, in which the pieces of a 16-bit sum add up in the accumulator's type.
pub(super) const TOTALS: usize = usize::MAX - 2;
/// Regions of the temporary start at multiples of this many elements, which aligns them to lines.
const ALIGNMENT: usize = 64;

/// The temporary in which `operand` lies, if any.
pub(super) fn temporary(work: &Contraction, operand: usize) -> Option<usize> {
    match work.slots[operand] {
        WORKSPACE | PARTIALS => Some(0),
        TOTALS => Some(1),
        _ => None,
    }
}

/// The type in which `operand` is stored, and whose elements its offset and strides count.
pub(super) fn type_of(work: &Contraction, operand: usize) -> DType {
    match work.slots[operand] {
        PARTIALS | TOTALS => work.dtype.accumulator(),
        WORKSPACE => work.dtype,
        slot => work.operand_types[slot],
    }
}

/// Whether both inputs are stored in the type in which they are multiplied, as tensor cores need.
pub(super) fn has_plain_inputs(work: &Contraction) -> bool {
    [A, B].map(|input| type_of(work, input)) == [work.dtype; 2]
}

/// The first element of the temporary that the inputs of `work` leave free.
pub(super) fn first_free(work: &Contraction) -> usize {
    let packed = [A, B]
        .into_iter()
        .filter(|&input| work.slots[input] == WORKSPACE);
    let end = packed.map(|input| work.span(input).end).max();
    end.unwrap_or(0).next_multiple_of(ALIGNMENT)
}

/// Moves `operand` to the free part of the temporary, dense in the order of `groups` (positions in
/// [`Contraction::groups`]). Returns its axes, with their strides there in `a` and before in `c`.
fn relocate(work: &mut Contraction, operand: usize, groups: [usize; 3]) -> Group {
    (work.offsets[operand], work.slots[operand]) = (first_free(work), WORKSPACE);
    let mut moved = Group::new();
    for group in groups {
        let axes = work
            .groups_mut()
            .into_iter()
            .nth(group)
            .into_iter()
            .flatten();
        for axis in axes.filter(|axis| axis.strides[operand] != 0) {
            let dense = extent(&moved) as isize;
            let before = std::mem::replace(&mut axis.strides[operand], dense);
            let strides = [dense, 0, before];
            moved.push(Axis { strides, ..*axis });
        }
    }
    moved
}

/// Makes `work` read `input` from a copy that is contiguous along its rows, and returns the copying.
pub(super) fn pack(work: &mut Contraction, input: usize) -> Contraction {
    let before = work.place(input);
    let mut axes = relocate(work, input, [1 + input, 3, 0]);
    axes.iter_mut().for_each(|axis| axis.strides.swap(A, C));
    work.unary(axes, Group::new(), [before, work.place(input)])
}

/// Two pieces that do the work of `piece`: one writes `splits` partial results, and one adds them up.
/// The partial results are contiguous along n, or else `along_m`.
pub(super) fn split(piece: &Piece, splits: usize, along_m: bool) -> [Piece; 2] {
    let mut partial = piece.work.clone();
    let outputs = relocate(&mut partial, C, if along_m { [1, 2, 0] } else { [2, 1, 0] });
    partial.slots[C] = PARTIALS;
    partial.offsets[C] /= type_of(&partial, C).size() / partial.dtype.size();
    let across = Group::from_slice(&[Axis {
        size: splits,
        strides: [extent(&outputs) as isize, 0, 0],
    }]);
    let places = [partial.place(C), piece.work.place(C)];
    let total = partial.unary(outputs, across, places);
    [piece.with(partial), piece.with(total)]
}

/// Two pieces that do the work of `piece`: one sums into [`TOTALS`], and one rounds those into the output.
pub(super) fn through_totals(piece: &Piece) -> [Piece; 2] {
    let mut wide = piece.work.clone();
    let outputs = relocate(&mut wide, C, [2, 1, 0]);
    (wide.offsets[C], wide.slots[C]) = (0, TOTALS);
    let rounding = wide.unary(outputs, Group::new(), [wide.place(C), piece.work.place(C)]);
    [Piece::whole(&wide), piece.with(rounding)]
}
