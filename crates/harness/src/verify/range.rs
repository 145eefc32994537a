//! Spreads integer contents over the range of their type, in ways that keep every sum exact.
//!
//! An input's elements are scaled by a power of two for each index along one of the output's axes,
//! which scales those slices of the output likewise. Along a summed axis, what one input gains the
//! other loses. Subnormal numbers are never reached, since some languages may flush them.

use crosskern_core::{DType, Precision};

use super::Pass;
use super::reference::Reference;
use super::tolerance::TF32_BITS;
use crate::rig::{Along, Exponents, Scale, exponents, has_no_gaps, precision, random};
use crate::{Operand, Problem};

/// An input leaves this many bits above its scale, for its integer and for `alpha`.
const HEADROOM: i32 = 8;
/// `f32-split` is far slower below 2^-110, and has conformance cases of its own there.
const LEAST_WHEN_SPLIT: i32 = -108;
/// Integers of up to this many bits become residues.
pub(super) const RESIDUE_BITS: u32 = 51;

impl Problem {
    /// The type whose range the data spans: the inputs' own or, under a user's tolerance, the
    /// narrowest that is precise enough for that.
    pub fn range_type(&self) -> DType {
        let meets = |dtype: &DType| {
            let roundoff = (-f64::from(precision(*dtype))).exp2();
            self.leeway.tolerance.is_some_and(|share| share >= roundoff)
        };
        let narrower = [DType::F16, DType::F32].into_iter();
        let mut narrower = narrower.filter(|dtype| dtype.size() < self.dtype.real().size());
        narrower.find(meets).unwrap_or(self.dtype)
    }
}

/// Integers of this many bits are exact in the result and in every intermediate, or under a user's
/// tolerance are nearer to the result than any other integer is.
pub(super) fn exact_bits(problem: &Problem) -> u32 {
    let bits = match (problem.is_one_step(), problem.precision) {
        (true, _) => precision(problem.result_type),
        (false, Precision::Tf32) => TF32_BITS,
        (false, _) => precision(problem.dtype),
    };
    let tolerated = |share: f64| ((0.4 / share).log2() as u32).max(2);
    bits.min(problem.leeway.tolerance.map_or(RESIDUE_BITS, tolerated))
        .min(RESIDUE_BITS)
}

/// The least and the greatest exponent for the scale of an input, and for that of a result.
fn room(problem: &Problem) -> [(i32, i32); 2] {
    let narrowest = problem.range_type();
    let is_own = narrowest == problem.dtype && problem.is_one_step();
    let of_sums = if is_own {
        problem.result_type
    } else {
        narrowest
    };
    let floor = |least: i32| match problem.precision {
        Precision::F32Split => LEAST_WHEN_SPLIT,
        _ => least,
    };
    let ((least, most), (least_sum, most_sum)) = (exponents(narrowest), exponents(of_sums));
    // Partial sums of `bf16` are in `f32`, and may be far larger than the whole.
    let bits = match of_sums {
        DType::BF16 => precision(DType::F32),
        _ => exact_bits(problem),
    };
    [
        (floor(least), most - HEADROOM),
        (floor(least_sum), most_sum - bits as i32),
    ]
}

/// Whether an index along each axis follows from the position of an element alone.
fn is_plain(operand: &Operand) -> bool {
    let (layout, labels) = (&operand.layout, &operand.labels);
    let mut axes = layout.shape().iter().zip(layout.strides());
    let is_distinct = (1..labels.len()).all(|axis| !labels[..axis].contains(&labels[axis]));
    is_distinct && has_no_gaps(layout) && axes.all(|(&size, &stride)| size == 1 || stride > 0)
}

/// The scales of the inputs, and then of the output, in `pass`.
pub(super) fn scales(reference: &Reference, pass: Pass, seed: u64) -> Vec<Scale> {
    let problem = &reference.problem;
    let (inputs, sizes) = (problem.inputs().len(), reference.sizes());
    let [of_input, of_sum] = room(problem);
    let mut scales = vec![Scale::default(); inputs + 1];
    // The exponents of `count` inputs add up in the output.
    let share = |count: usize| {
        let count = count.max(1) as i32;
        (
            of_input.0.max(of_sum.0 / count),
            of_input.1.min(of_sum.1 / count),
        )
    };
    let is_plain = problem.operands.iter().all(is_plain) && problem.host_of_output.is_none();
    let constant = match pass {
        Pass::LargeAndTiny if is_plain && !sizes.contains(&0) => None,
        Pass::LargeAndTiny | Pass::Large => Some(share(inputs).1),
        Pass::Tiny => Some(share(inputs).0),
        _ => Some(0),
    };
    if let Some(constant) = constant {
        scales.iter_mut().for_each(|it| it.constant = constant);
        scales[inputs].constant *= inputs as i32;
        return scales;
    }

    let rank = reference.shape().len();
    let moves = |operand: usize, axis: usize| reference.places[operand].1[axis] != 0;
    let mut spread = |operand: usize, axis: usize, exponents: Exponents| {
        let (origin, strides) = &reference.places[operand];
        scales[operand].axes.push(Along {
            exponents,
            origin: *origin as usize,
            stride: strides[axis] as usize,
            size: sizes[axis],
        });
    };
    let between = |stream: usize, (least, most)| Exponents {
        seed: random(!seed, stream as u64),
        least,
        most,
        sign: 1,
    };
    let (scaled, mut used) = (inputs.min(2), (0, 0));
    for input in 0..scaled {
        let kept = (0..problem.part_axis().unwrap_or(rank)).filter(|&axis| moves(input, axis));
        if let Some(axis) = kept.max_by_key(|&axis| sizes[axis]) {
            used = share(scaled);
            spread(input, axis, between(input, used));
            spread(inputs, axis, between(input, used));
        }
    }
    let summed = (rank..sizes.len()).filter(|&axis| sizes[axis] > 1);
    if let Some(axis) = summed.max_by_key(|&axis| sizes[axis])
        && inputs == 2
        && problem.is_one_step()
    {
        let reach = (of_input.1 - used.1).min(used.0 - of_input.0);
        let exponents = between(2, (-reach, reach));
        spread(0, axis, exponents);
        let sign = -1;
        spread(1, axis, Exponents { sign, ..exponents });
    }
    scales
}
