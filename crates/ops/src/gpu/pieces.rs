//! Cuts a contraction into pieces that each fit one launch.

use crosskern_core::{Error, Result};
use crosskern_kernels::Formula;

use super::machine::{MAX_INDEX, Machine};
use super::steps::{Excess, Piece, window};
use super::workspace::{through_totals, type_of};
use crate::contraction::{A, Axis, B, C, Contraction, extent};

/// Far more than any real device needs. It bounds the planning under absurd limits.
const MAX_PIECES: usize = 1 << 16;
/// Totals for fewer outputs than this at a time would take too many pieces.
const FEWEST_TOTALS: usize = 1024;

/// Calls `emit` on pieces that together make `whole`, and cuts again each one that it refuses.
pub(super) fn cover(
    machine: &Machine,
    whole: Piece,
    emit: &mut dyn FnMut(&Piece) -> Result<(), Excess>,
) -> Result<()> {
    let refusal = || Error::Unsupported {
        device: machine.info.to_string(),
        what: format!(
            "an operation that needs over {MAX_PIECES} launches to stay within its limits"
        ),
    };
    let mut pending = vec![whole];
    let mut pieces = 1;
    while let Some(piece) = pending.pop() {
        let Err(excess) = check(machine, &piece.work).and_then(|()| emit(&piece)) else {
            continue;
        };
        pieces += 1;
        match cut(machine, &piece, excess) {
            Some([first, second]) if pieces <= MAX_PIECES => pending.extend([second, first]),
            _ => return Err(refusal()),
        }
    }
    Ok(())
}

/// Two pieces that come closer to the limits. A sum that is cut into a 16-bit output is rounded after
/// each piece, so that happens only where the workspace has no room for totals.
fn cut(machine: &Machine, piece: &Piece, excess: Excess) -> Option<[Piece; 2]> {
    let work = &piece.work;
    let (group, position) = axis_to_cut(work, excess)?;
    let wide = work.dtype.accumulator();
    let would_round = work.groups()[group][position].strides[C] == 0
        && work.formula == Formula::SumOfProducts
        && type_of(work, C) != wide;
    let room = machine.totals_bytes.min(machine.binding_bytes(wide)) as usize / wide.size();
    Some(match would_round {
        true if work.outputs() <= room => through_totals(piece),
        true if room >= FEWEST_TOTALS => halves(piece, axis_to_cut(work, Excess::Outputs)?),
        _ => halves(piece, (group, position)),
    })
}

fn check(machine: &Machine, work: &Contraction) -> Result<(), Excess> {
    for operand in [A, B].into_iter().take(work.inputs).chain([C]) {
        let (span, dtype) = (work.span(operand), type_of(work, operand));
        if span.len() > MAX_INDEX
            || window(machine, dtype, span).bytes > machine.binding_bytes(dtype)
        {
            return Err(Excess::Span(operand));
        }
    }
    match extent(&work.k) > MAX_INDEX {
        true => Err(Excess::Terms),
        false => Ok(()),
    }
}

/// The group and position of the axis whose halving does most against `excess`.
fn axis_to_cut(work: &Contraction, excess: Excess) -> Option<(usize, usize)> {
    let benefit = |axis: &Axis| match excess {
        Excess::Span(operand) => (axis.size - 1) * axis.strides[operand].unsigned_abs(),
        Excess::Rows(input) if axis.strides[input] != 0 && axis.strides[C] != 0 => axis.size,
        Excess::Rows(_) => 0,
        Excess::Outputs if axis.strides[C] != 0 => axis.size,
        Excess::Outputs => 0,
        Excess::Workgroups => (axis.size - 1) * axis.strides[C].unsigned_abs(),
        Excess::Terms if axis.strides[C] == 0 => axis.size,
        Excess::Terms => 0,
        Excess::Axes => usize::MAX - axis.size,
    };
    let groups = work.groups().into_iter().enumerate();
    let axes = groups.flat_map(|(group, axes)| {
        let axes = axes.iter().enumerate();
        axes.map(move |(position, axis)| (benefit(axis), (group, position)))
    });
    let (benefit, place) = axes.max()?;
    (benefit > 0).then_some(place)
}

fn halves(piece: &Piece, (group, position): (usize, usize)) -> [Piece; 2] {
    let axis = piece.work.groups()[group][position];
    // A round cut keeps vectors aligned and tiles whole.
    let mut roundings = [256, 4, 1].into_iter();
    let rounding = roundings.find(|rounding| axis.size >= 2 * rounding);
    let cut = (axis.size / 2).next_multiple_of(rounding.unwrap_or(1));
    let part = |first: usize, size: usize| {
        let mut part = piece.clone();
        part.work.advance(&axis, first);
        part.work.groups_mut()[group][position].size = size;
        part.work.tidy();
        part.accumulates |= first > 0 && axis.strides[C] == 0;
        part
    };
    [part(0, cut), part(cut, axis.size - cut)]
}

#[cfg(test)]
mod tests {
    use crosskern_core::{DType, DeviceInfo, Language};

    use super::*;
    use crate::Layout;
    use crate::contraction::Analysis;

    /// The pieces of a matmul on a device without a limit on bindings.
    fn pieces(a: &Layout, b: &Layout, c: &Layout) -> Result<Vec<Piece>> {
        let mut info = DeviceInfo::new("test", 0, "roomy", Language::CudaC);
        info.limits.binding_bytes = u64::MAX;
        let inputs = [(a, &[0, 2][..]), (b, &[2, 1])];
        let Analysis::Work(work) = Contraction::analyse("", DType::F32, &inputs, (c, &[0, 1]))?
        else {
            panic!("the product is empty");
        };
        let (machine, mut all) = (
            Machine::new(&info, DType::F32, &Default::default()),
            Vec::new(),
        );
        cover(&machine, Piece::whole(&work), &mut |piece| {
            all.push(piece.clone());
            Ok(())
        })?;
        Ok(all)
    }

    fn dense(shape: [usize; 2]) -> Layout {
        Layout::contiguous(&shape).unwrap()
    }

    #[test]
    fn an_output_beyond_32_bit_offsets_is_covered_once() {
        let (m, n) = (98_305, 65_536);
        let all = pieces(&dense([m, 16]), &dense([16, n]), &dense([m, n])).unwrap();
        let mut end = 0;
        for Piece { work, accumulates } in all {
            let span = work.span(C);
            assert_eq!((span.start, span.len()), (end, work.outputs()));
            assert_eq!(work.offsets[A] / 16, span.start / n);
            assert!(span.len() <= MAX_INDEX && !accumulates);
            end = span.end;
        }
        assert_eq!(end, m * n);
    }

    #[test]
    fn a_sum_beyond_32_bit_indices_accumulates_or_is_refused() {
        let dot = |k: usize| {
            let ones = |shape: [usize; 2]| dense([1, 1]).broadcast_to(&shape).unwrap();
            pieces(&ones([1, k]), &ones([k, 1]), &dense([1, 1]))
        };
        let all = dot((1 << 33) + 1).unwrap();
        let terms = || all.iter().map(|piece| extent(&piece.work.k));
        assert_eq!(terms().sum::<usize>(), (1 << 33) + 1);
        assert!(terms().all(|terms| terms <= MAX_INDEX));
        assert!(!all[0].accumulates && all[1..].iter().all(|piece| piece.accumulates));
        assert!(matches!(dot(1 << 56), Err(Error::Unsupported { .. })));
    }
}
