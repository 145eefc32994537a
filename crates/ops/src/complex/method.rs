//! Chooses how a complex form becomes real ones, and cuts it to fit the workspace.

use std::fmt;

use crosskern_core::{DType, DeviceInfo, Language};

use super::{paired, real};
use crate::array::device_may_flush;
use crate::form::{A, ALPHA, Axis, B, C, Factor, Form, K, M, N};
use crate::{Settings, gpu};

/// Up to this many terms, one launch beats two faster ones: on the CPU, and on a GPU.
const FEW_TERMS: [usize; 2] = [1 << 8, 1 << 16];
/// Work with at most this many terms for each element is bound by memory on any kernel.
const LITTLE_REUSE: usize = 4;
/// Work with more goes to the kernels for matrices, whatever its layout.
const MUCH_REUSE: usize = 128;
/// Each piece has launches of its own, so this bounds the plan.
const MOST_PIECES: u64 = 512;
/// Smaller pieces are not worth their launches.
const LEAST_ROOM: u64 = 4096;

/// A way to compute a complex form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// A copy of `c32` elements as the bits of `f64` ones, which the kernels for permutations can turn.
    Bits,
    /// One real form that treats both parts alike. At most one input is complex.
    Real,
    /// One program that holds each number as two.
    Paired,
    /// This input is staged as real 2 by 2 blocks, each of which multiplies by one of its elements. One
    /// real product then reads the other input, and writes the output, in place (Van Zee's 1m method).
    Blocks(usize),
    /// One real product stages the sums for each choice of parts, and a second step joins them.
    Parts,
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Bits => "as f64",
            Self::Real => "as reals",
            Self::Paired => "in pairs",
            Self::Blocks(A) => "a in blocks",
            Self::Blocks(_) => "b in blocks",
            Self::Parts => "by parts",
        })
    }
}

fn complex_inputs(work: &Form) -> impl Iterator<Item = usize> {
    (0..work.inputs).filter(|&input| work.operands[input].dtype.is_complex())
}

/// Whether the imaginary parts of the output follow from those of one input as the real parts do.
fn treats_parts_alike(work: &Form) -> bool {
    let is_real = !work.factors.contains(&Factor::Complex);
    let follows =
        |input: usize| work.operands[input].is_conjugated == work.operands[C].is_conjugated;
    match complex_inputs(work).count() {
        0 => is_real && work.inputs == 0 && work.factors[ALPHA] == Factor::Zero,
        1 => is_real && complex_inputs(work).all(follows),
        _ => false,
    }
}

impl Method {
    /// The method that moves least memory, of those whose pieces fit in `room` bytes.
    pub fn choose(info: &DeviceInfo, settings: &Settings, work: &Form, room: u64) -> Self {
        let is_alike = treats_parts_alike(work);
        if work.k.is_empty() {
            // Otherwise the real form's runs would have two elements.
            let merges = |axis: &Axis| {
                let mut complex = complex_inputs(work).chain([C]);
                complex.all(|operand| axis.strides[operand] == 1)
            };
            let is_copy = work.inputs == 1 && work.factors == [Factor::One, Factor::Zero];
            // A real number has the bits of a subnormal `f64`.
            let has_bits = work.dtype == DType::C32 && info.has_f64 && !device_may_flush(info);
            return match is_alike {
                true if work.output_axes().first().is_none_or(merges) => Self::Real,
                true if is_copy && has_bits => Self::Bits,
                _ => Self::Paired,
            };
        }
        if is_alike {
            return Self::Real;
        }
        let blocks = [A, B].map(Self::Blocks).into_iter();
        let staged = blocks
            .filter(|_| complex_inputs(work).count() == 2)
            .chain([Self::Parts]);
        let fits = |it: &Self| room >= LEAST_ROOM && it.stage_bytes(work) / room < MOST_PIECES;
        let is_for_tiles = work.terms() / MUCH_REUSE > work.elements();
        let needs_vectors = is_for_tiles
            || !gpu::takes_any_layout(info, settings, work.elements().saturating_mul(2));
        let extra_traffic = |it: &Self| it.extra_traffic(work, needs_vectors);
        let Some(best) = staged.filter(fits).min_by_key(extra_traffic) else {
            return Self::Paired;
        };
        let (terms, elements) = (work.terms(), work.elements());
        let is_small = terms <= FEW_TERMS[usize::from(info.language != Language::Rust)];
        // On the CPU a program of pairs is interpreted, which is slower than boxes in any layout.
        let is_dear = match info.language {
            Language::Rust => best.extra_traffic(work, false) > elements / 2,
            _ => true,
        };
        let is_stream =
            terms / LITTLE_REUSE <= elements && extra_traffic(&best) > elements && is_dear;
        match (is_small || is_stream) && settings.candidate.is_none() {
            true => Self::Paired,
            false => best,
        }
    }

    /// The operand that the stage stands for, and the real numbers there for each of its elements.
    fn staged(self, work: &Form) -> Option<(usize, usize)> {
        match self {
            Self::Bits | Self::Real | Self::Paired => None,
            Self::Blocks(input) => Some((input, 4)),
            Self::Parts => Some((C, 1 << complex_inputs(work).count())),
        }
    }

    /// The bytes of the temporary that `work` needs.
    pub fn stage_bytes(self, work: &Form) -> u64 {
        self.staged(work).map_or(0, |(operand, reals)| {
            let each = (reals * work.dtype.real().size()) as u64;
            (work.elements_of(operand) as u64).saturating_mul(each)
        })
    }

    /// The complex elements that it moves beyond the operands. If the kernel `needs_vectors`, an operand
    /// counts once more where its parts join another group than the one along which it is contiguous.
    fn extra_traffic(self, work: &Form, needs_vectors: bool) -> usize {
        let joins = match self {
            Self::Blocks(A) => [(B, K), (C, M)],
            Self::Blocks(_) => [(A, K), (C, N)],
            _ => [(A, M), (B, N)],
        };
        let is_broken = |&(operand, group): &(usize, usize)| {
            let is_dense = |axis: &Axis| axis.strides[operand] == 1;
            needs_vectors
                && work.operands[operand].dtype.is_complex()
                && work.axes().any(is_dense)
                && !work.groups()[group].iter().any(is_dense)
        };
        let broken = joins.iter().filter(|it| is_broken(it)).map(|it| (it.0, 1));
        (broken.chain(self.staged(work)))
            .map(|(operand, times)| work.elements_of(operand).saturating_mul(times))
            .fold(0, usize::saturating_add)
    }

    /// Pieces that together make `work`, and each stage at most `room` bytes.
    pub fn pieces(self, work: Form, room: u64) -> Vec<Form> {
        let (mut pending, mut done) = (vec![work], Vec::new());
        while let Some(piece) = pending.pop() {
            let Some((staged, _)) = self
                .staged(&piece)
                .filter(|_| self.stage_bytes(&piece) > room)
            else {
                done.push(piece);
                continue;
            };
            let groups = piece.groups().into_iter().enumerate();
            let axes = groups.flat_map(|(group, axes)| {
                let moving = axes
                    .iter()
                    .enumerate()
                    .filter(|it| it.1.strides[staged] != 0);
                // Of equal axes a kept one is cut, which adds no pass over the output.
                moving.map(move |(position, axis)| (axis.size, group != K, (group, position)))
            });
            let (size, _, place) = axes.max().expect("one element fits the least room");
            // A round cut keeps vectors aligned and tiles whole.
            let cut = (size / 2).next_multiple_of(if size >= 256 { 128 } else { 1 });
            pending.extend(piece.halves(place, cut).into_iter().rev());
        }
        done
    }

    /// The real forms of one piece, in the order in which they run.
    pub fn forms(self, work: &Form) -> Vec<Form> {
        match self {
            Self::Bits => vec![real::bits(work)],
            Self::Real => vec![real::alike(work)],
            Self::Paired => vec![paired::whole(work)],
            Self::Blocks(A) => Self::Blocks(B).forms(&work.swapped()),
            Self::Blocks(_) => {
                let (product, stage) = real::with_blocks(work);
                vec![paired::blocks(work, &stage), product]
            }
            Self::Parts => {
                let (product, stage) = real::by_parts(work);
                vec![product, paired::joining(work, &stage)]
            }
        }
    }
}
