//! Cuts a form into pieces that each fit one launch.

use crosskern_core::Error;

use super::limits::{Excess, window};
use super::machine::{MAX_INDEX, Machine};
use super::workspace::through_totals;
use crate::form::{Axis, C, Form, Home, K, Obstacle, extent};

/// Far more than any real device needs. It bounds the planning under absurd limits.
const MAX_PIECES: usize = 1 << 16;

/// Calls `emit` on pieces that together make `whole`, and cuts again each one that it refuses.
pub(super) fn cover(
    machine: &Machine,
    whole: &Form,
    emit: &mut dyn FnMut(&Form) -> Result<(), Excess>,
) -> Result<(), Obstacle> {
    let mut pending = vec![whole.clone()];
    let mut pieces = 1;
    while let Some(piece) = pending.pop() {
        let Err(excess) = check(machine, &piece).and_then(|()| emit(&piece)) else {
            continue;
        };
        pieces += 1;
        match cut(machine, &piece, excess)? {
            Some([first, second]) if pieces <= MAX_PIECES => pending.extend([second, first]),
            _ => {
                let what = format!(
                    "an operation that needs over {MAX_PIECES} launches to stay within its limits"
                );
                return Err(Error::Unsupported {
                    device: machine.info.to_string(),
                    what,
                }
                .into());
            }
        }
    }
    Ok(())
}

/// Two pieces that come closer to the limits. The pieces of a reduction are joined in its output where
/// that loses nothing, and else in totals, to which its epilogue is then applied once.
fn cut(machine: &Machine, work: &Form, excess: Excess) -> Result<Option<[Form; 2]>, Obstacle> {
    let place = match excess {
        Excess::Reductions => return Err(Obstacle::Fusion),
        Excess::Operands => return Err(Obstacle::Size),
        _ => axis_to_cut(work, excess),
    };
    if place.is_none_or(|(group, _)| group != K) || work.can_accumulate() {
        return Ok(place.map(|place| halves(work, place)));
    }
    if work.sole_reduction().is_none() {
        return Err(Obstacle::Fusion);
    }
    let room = machine.totals_bytes.min(machine.info.limits.binding_bytes) as usize;
    Ok(match work.outputs() <= room / work.partial_bytes() {
        true => Some(through_totals(work)),
        false => axis_to_cut(work, Excess::Outputs).map(|place| halves(work, place)),
    })
}

fn check(machine: &Machine, work: &Form) -> Result<(), Excess> {
    for operand in work.program.operands() {
        let (span, own) = (work.span(operand), work.operands[operand]);
        let is_bound = own.home != Home::Nowhere;
        if span.len() > MAX_INDEX
            || is_bound && window(machine, own.dtype, span).bytes > machine.binding_bytes(own.dtype)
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
fn axis_to_cut(work: &Form, excess: Excess) -> Option<(usize, usize)> {
    let benefit = |axis: &Axis, is_kept: bool| match excess {
        Excess::Span(operand) => (axis.size - 1) * work.stride(axis, operand).unsigned_abs(),
        Excess::Rows(input) if is_kept && axis.strides[input] != 0 => axis.size,
        Excess::Outputs if is_kept => axis.size,
        Excess::Workgroups if is_kept => (axis.size - 1) * axis.strides[C].unsigned_abs(),
        Excess::Terms if !is_kept => axis.size,
        Excess::Axes => usize::MAX - axis.size,
        _ => 0,
    };
    let groups = work.groups().into_iter().enumerate();
    let axes = groups.flat_map(|(group, axes)| {
        let axes = axes.iter().enumerate();
        axes.map(move |(position, axis)| (benefit(axis, group != K), (group, position)))
    });
    let (benefit, place) = axes.max()?;
    (benefit > 0).then_some(place)
}

fn halves(work: &Form, (group, position): (usize, usize)) -> [Form; 2] {
    let size = work.groups()[group][position].size;
    // A round cut keeps vectors aligned and tiles whole.
    let rounding = [256, 4, 1]
        .into_iter()
        .find(|rounding| size >= 2 * rounding);
    work.halves(
        (group, position),
        (size / 2).next_multiple_of(rounding.unwrap_or(1)),
    )
}

#[cfg(test)]
mod tests {
    use crosskern_core::{DType, DeviceInfo, Language};

    use super::*;
    use crate::Layout;
    use crate::form::{A, Analysis};

    /// The pieces of a matmul on a device without a limit on bindings.
    fn pieces(a: &Layout, b: &Layout, c: &Layout) -> Result<Vec<Form>, Obstacle> {
        let mut info = DeviceInfo::new("test", 0, "roomy", Language::CudaC);
        info.limits.binding_bytes = u64::MAX;
        let inputs = [(a, &[0, 2][..]), (b, &[2, 1])];
        let Analysis::Work(work) = Form::analyse("", DType::F32, &inputs, (c, &[0, 1]))? else {
            panic!("the product is empty");
        };
        let (machine, mut all) = (
            Machine::new(&info, DType::F32, &Default::default()),
            Vec::new(),
        );
        cover(&machine, &work, &mut |piece| {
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
        for work in all {
            let span = work.span(C);
            assert_eq!((span.start, span.len()), (end, work.outputs()));
            assert_eq!(work.operands[A].offset / 16, span.start / n);
            assert!(span.len() <= MAX_INDEX && !work.accumulates);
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
        let terms = || all.iter().map(|piece| extent(&piece.k));
        assert_eq!(terms().sum::<usize>(), (1 << 33) + 1);
        assert!(terms().all(|terms| terms <= MAX_INDEX));
        assert!(!all[0].accumulates && all[1..].iter().all(|piece| piece.accumulates));
        assert!(matches!(
            dot(1 << 56),
            Err(Obstacle::Error(Error::Unsupported { .. }))
        ));
    }
}
