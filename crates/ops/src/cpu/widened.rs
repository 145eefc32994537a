//! Plans for 16-bit products that use each element many times.
//!
//! The inputs are widened into the workspace, the `f32` kernels multiply them there, and a last step
//! rounds the result. Work that is too large for that goes in pieces, and the pieces of a sum add up
//! in `f32`.

use crosskern_core::{DType, DeviceInfo, Plan, Result, Slot};

use super::builder::FIRST_TEMPORARY;
use super::machine::Machine;
use super::mixed;
use crate::Settings;
use crate::contraction::{A, ALPHA, Axis, B, C, Contraction, Group, extent};

pub(super) const NAME: &str = "widened";

/// Each piece has launches of its own, so this bounds the plan.
const MOST_PIECES: usize = 4096;
/// The temporaries for `a`, `b` and `c` come before those of the `f32` kernels.
const STAGES: usize = 3;

/// Whether the copies cost less than the `f32` kernels gain.
pub(super) fn pays(work: &Contraction) -> bool {
    work.outputs() * extent(&work.k) / 2 > work.elements()
}

/// `None` if there are not two inputs, or if the workspace is too small.
pub(super) fn plan(
    (info, settings): (&DeviceInfo, &Settings),
    machine: &Machine,
    work: &Contraction,
) -> Result<Option<Plan>> {
    // The other half is for the `f32` kernels.
    let room = (settings.workspace_bytes / 2).min(machine.max_buffer_bytes);
    let Some(largest) = largest_piece(work, room).filter(|_| work.inputs == 2) else {
        return Ok(None);
    };
    let stages = [A, B, C].map(|operand| bytes(largest.elements_of(operand)));
    let mut inner = settings.clone();
    inner.workspace_bytes -= stages.iter().sum::<u64>();
    loop {
        let mut plan = Plan {
            temporaries: stages.into(),
            ..Plan::default()
        };
        add_pieces(&mut plan, (info, &inner), machine, work, &largest)?;
        if plan.workspace_bytes() <= settings.workspace_bytes {
            return Ok(Some(plan));
        }
        // Pieces that each keep to the limit can pass it together, by cutting it up differently.
        inner.workspace_bytes /= 2;
    }
}

fn bytes(elements: usize) -> u64 {
    (elements as u64).saturating_mul(size_of::<f32>() as u64)
}

/// The number of pieces along each axis.
fn counts(work: &Contraction, largest: &Contraction) -> impl Iterator<Item = usize> {
    (work.axes().zip(largest.axes())).map(|(whole, piece)| whole.size.div_ceil(piece.size))
}

/// `work` with axes halved until it fits in `room`: batches first, then the longest side.
fn largest_piece(work: &Contraction, room: u64) -> Option<Contraction> {
    let mut piece = work.clone();
    while bytes(piece.elements()) > room {
        let [batch, m, n, k] = piece.groups_mut();
        let group = match extent(batch) {
            1 => [k, n, m].into_iter().max_by_key(|group| extent(group))?,
            _ => batch,
        };
        let axis = group.iter_mut().rfind(|axis| axis.size > 1)?;
        axis.size = axis.size.div_ceil(2);
    }
    (counts(work, &piece).product::<usize>() <= MOST_PIECES).then_some(piece)
}

/// Piece number `number`. The summed axes count fastest.
fn piece(work: &Contraction, largest: &Contraction, mut number: usize) -> Contraction {
    let mut piece = largest.clone();
    let mut origin = work.clone();
    let groups = piece.groups_mut().into_iter().zip(work.groups()).rev();
    for (axis, whole) in groups.flat_map(|(group, whole)| group.iter_mut().zip(whole)) {
        let count = whole.size.div_ceil(axis.size);
        let first = number % count * axis.size;
        origin.advance(whole, first);
        axis.size = axis.size.min(whole.size - first);
        number /= count;
    }
    piece.offsets = origin.offsets;
    piece
}

fn add_pieces(
    plan: &mut Plan,
    (info, settings): (&DeviceInfo, &Settings),
    machine: &Machine,
    work: &Contraction,
    largest: &Contraction,
) -> Result<()> {
    let pieces: usize = counts(work, largest).product();
    let of_outputs = work.axes().count() - work.k.len();
    let per_sum: usize = counts(work, largest).skip(of_outputs).product();
    let mut held = [None, None];
    for number in 0..pieces {
        let piece = piece(work, largest, number);
        let mut wide = Contraction {
            dtype: DType::F32,
            operand_types: [DType::F32; 3],
            offsets: [0; 3],
            slots: [A, B, C],
            shares_buffer: false,
            ..piece.clone()
        };
        let [a, b, c] = [A, B, C].map(|operand| stage(&piece, &mut wide, operand));
        for (copy, held) in [a, b].into_iter().zip(&mut held) {
            let contents = Some((copy.offsets, copy.m.clone()));
            if *held != contents {
                plan.steps.push(mixed::step(machine, &copy, 1));
                *held = contents;
            }
        }
        wide.tidy();
        let product = super::plan(info, settings, &wide)?;
        if number == 0 {
            plan.configuration = match pieces {
                1 => format!("{NAME} for {}", product.configuration),
                _ => format!("{NAME} in {pieces} pieces for {}", product.configuration),
            };
        }
        append(plan, product, number % per_sum > 0);
        if (number + 1) % per_sum == 0 {
            plan.steps.push(mixed::step(machine, &c, 1));
        }
    }
    Ok(())
}

/// Makes `operand` dense in `wide`, in the order of its memory, and returns the copy that fills an
/// input's stage or empties the output's.
fn stage(piece: &Contraction, wide: &mut Contraction, operand: usize) -> Contraction {
    let axes = wide.groups_mut().into_iter().flatten();
    let mut moving: Vec<_> = axes.filter(|axis| axis.strides[operand] != 0).collect();
    moving.sort_by_key(|axis| axis.strides[operand].unsigned_abs());
    let (mut m, mut dense) = (Group::new(), 1);
    for axis in moving {
        let [from, to] = ends(operand, axis.strides[operand], dense);
        let strides = [from, 0, to];
        m.push(Axis { strides, ..*axis });
        axis.strides[operand] = dense;
        dense *= axis.size as isize;
    }
    let places = ends(
        operand,
        piece.place(operand),
        (0, FIRST_TEMPORARY + operand),
    );
    piece.unary(m, Group::new(), places)
}

/// The source and the target of a stage's copy: an input goes from `narrow` to `wide`, the output back.
fn ends<T>(operand: usize, narrow: T, wide: T) -> [T; 2] {
    match operand {
        C => [wide, narrow],
        _ => [narrow, wide],
    }
}

/// Adds the steps of `product`, which works on the stages, and `adds` to the output's or replaces it.
fn append(plan: &mut Plan, product: Plan, adds: bool) {
    let count = plan
        .temporaries
        .len()
        .max(STAGES + product.temporaries.len());
    plan.temporaries.resize(count, 0);
    for (shared, bytes) in plan.temporaries[STAGES..]
        .iter_mut()
        .zip(product.temporaries)
    {
        *shared = bytes.max(*shared);
    }
    for mut step in product.steps {
        for slot in &mut step.args {
            *slot = match *slot {
                Slot::Operand(index, window) => Slot::Temporary(index, window),
                Slot::Temporary(index, window) => Slot::Temporary(STAGES + index, window),
                Slot::Scalar(index) => mixed::constant(f32::from(index == ALPHA || adds)),
                Slot::Value(_) => continue,
            };
        }
        plan.steps.push(step);
    }
}
