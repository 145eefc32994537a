//! Plans contractions that sum nothing: streams, and permutations through local memory.

use std::fmt;

use crosskern_core::{Language, Step};
use crosskern_kernels::gpu::Kernel;

use super::access::{SECTOR, run, spacing, vectors_along, waste};
use super::machine::{LAUNCH, Machine};
use super::steps::{Builder, Excess, Extent, Piece};
use crate::contraction::{A, Axis, B, C, Contraction, Group, extent, sorted_for};

const THREADS: u32 = 256;
/// Without vectors, a thread takes this many elements, to have as many bytes in flight.
const SCALAR_ITEMS: u32 = 4;
/// The most instructions that an element's place along one axis costs.
const INSTRUCTIONS: f64 = 16.0;
/// The bytes of a cache line.
const LINE: u32 = 128;

/// How the elements are shared out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Path {
    /// In the output's order, four elements at a time.
    Vector,
    /// In the output's order, one element at a time.
    Scalar,
    /// In squares that are read in the order of an input.
    Permute,
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Vector => "vector",
            Self::Scalar => "scalar",
            Self::Permute => "permute",
        })
    }
}

pub(super) fn emit(
    builder: &mut Builder,
    piece: &Piece,
    forced: Option<Path>,
) -> Result<(), Excess> {
    let (step, path) = step(builder, piece, forced)?;
    builder.add(path.to_string(), [step]);
    Ok(())
}

/// The launch by the best path, or by `forced` if that can do the work.
pub(super) fn step(
    builder: &mut Builder,
    piece: &Piece,
    forced: Option<Path>,
) -> Result<(Step, Path), Excess> {
    let (machine, work) = (builder.machine(), piece.work.with_outputs_in_m());
    let squares = match forced {
        None => scattered_input(machine, &work).map(|input| in_squares(&work, input)),
        Some(Path::Permute) if work.inputs > 0 => Some(in_squares(&work, A)),
        _ => None,
    };
    // Squares that are mostly empty lose more than coalescing gains.
    let is_full = |it: &Contraction| extent(&it.m).min(extent(&it.n)) >= SECTOR;
    if let Some(work) = squares.filter(|it| forced.is_some() || is_full(it))
        && let Some((kernel, side)) = permute_kernel(machine, work.inputs, has_whole_lines(&work))
    {
        let workgroups = extent(&work.m).div_ceil(side) * extent(&work.n).div_ceil(side);
        let extent = Extent::unsplit(workgroups, cycles(machine, &work, [1.0; 3]));
        let step = builder.step(kernel, &piece.with(work), None, extent)?;
        return Ok((step, Path::Permute));
    }

    let allowed = forced != Some(Path::Scalar);
    let vectors = vectors_along(&work, &work.m).map(|vector| vector && allowed);
    let kernel = stream_kernel(machine, work.inputs, vectors);
    let (path, item) = match vectors[C] {
        true => (Path::Vector, 4),
        false => (Path::Scalar, 1),
    };
    let per_thread = item * stream_items(machine, vectors[C]);
    let workgroups = extent(&work.m).div_ceil((kernel.threads() * per_thread) as usize);
    let extent = Extent::unsplit(workgroups, stream_cycles(machine, &work));
    Ok((builder.step(kernel, &piece.with(work), None, extent)?, path))
}

/// The time of a launch that sums nothing, and whose accesses each cost `waste` times their bytes.
pub(super) fn cycles(machine: &Machine, work: &Contraction, waste: [f64; 3]) -> f64 {
    let outputs = work.outputs() as f64;
    let issue = machine.issue_cycles(outputs * INSTRUCTIONS * work.axes().count() as f64);
    let arithmetic = machine.arithmetic_cycles(3.0 * outputs);
    // The output may be read as well as written.
    let traffic = machine.traffic_cycles(work, waste) + machine.memory_cycles(work.outputs());
    LAUNCH + traffic.max(issue).max(arithmetic)
}

/// The same where threads go through `work`, which has its outputs in m, in the output's order.
pub(super) fn stream_cycles(machine: &Machine, work: &Contraction) -> f64 {
    let of = |operand| match spacing(&work.m, operand) {
        usize::MAX => 1.0,
        _ => waste(run(&work.m, operand, machine.subgroup())),
    };
    cycles(machine, work, [A, B, C].map(of))
}

pub(super) fn stream_kernel(machine: &Machine, inputs: usize, vectors: [bool; 3]) -> Kernel {
    Kernel::Elementwise {
        inputs: inputs as u32,
        vectors,
        threads: machine.threads(THREADS),
        items: stream_items(machine, vectors[C]),
    }
}

/// The items of one thread: twice as many of 16-bit elements, to have as many bytes in flight.
fn stream_items(machine: &Machine, in_vectors: bool) -> u32 {
    let items = if in_vectors { 1 } else { SCALAR_ITEMS };
    items * (4 / machine.dtype.size() as u32).max(1)
}

/// The permutation kernel that suits the device, and its square's side.
///
/// Vulkan has little local memory, and needs either small squares or many threads to each. Small ones
/// lose unless their runs are whole cache lines, which `is_aligned` says.
pub(super) fn permute_kernel(
    machine: &Machine,
    inputs: usize,
    is_aligned: bool,
) -> Option<(Kernel, usize)> {
    let size = machine.dtype.accumulator().size() as u32;
    let (run, per_thread) = match (machine.info.language, is_aligned) {
        (Language::Wgsl, true) => (LINE, 8),
        (Language::Wgsl, false) => (2 * LINE, 4),
        _ => (2 * LINE, 8),
    };
    let threads = |side: u32| machine.threads(side * side / per_thread);
    let fits = |&side: &u32| {
        let local_bytes = side * ((side + 1) * size + 32);
        u64::from(local_bytes) <= machine.local_bytes()
            && side >= per_thread
            && threads(side) >= side
    };
    let tile = [1, 2, 4]
        .into_iter()
        .map(|part| run / size / part)
        .find(fits)?;
    let (inputs, threads) = (inputs as u32, threads(tile));
    Some((
        Kernel::Permute {
            inputs,
            tile,
            threads,
        },
        tile as usize,
    ))
}

fn has_whole_lines(work: &Contraction) -> bool {
    let is_whole = |axis: &Axis| (axis.size * work.dtype.size()).is_multiple_of(LINE as usize);
    work.m.first().is_some_and(is_whole) && work.n.first().is_some_and(is_whole)
}

/// The largest input that is contiguous along some axis, but not in the output's order.
fn scattered_input(machine: &Machine, work: &Contraction) -> Option<usize> {
    let warp = machine.subgroup();
    let is_scattered = |&input: &usize| {
        let own = sorted_for(work.m.clone(), input);
        // A warp whose threads mostly read the same element costs little, wherever it lies.
        let is_broadcast = spacing(&work.m, input) == usize::MAX
            && work.m.first().is_some_and(|axis| axis.size >= SECTOR);
        let in_order = run(&work.m, input, warp);
        !is_broadcast && in_order < SECTOR && in_order < run(&own, input, warp)
    };
    let inputs = [A, B].into_iter().take(work.inputs).filter(is_scattered);
    inputs.max_by_key(|&input| work.elements_of(input))
}

/// `work` with `input` as `a`, and its axes dealt to m in the order of `a` and to n in that of `c`.
/// The group with fewer indices takes the next axis, so that both start with long runs.
fn in_squares(work: &Contraction, input: usize) -> Contraction {
    let mut work = match input {
        B => work.swapped().with_outputs_in_m(),
        _ => work.clone(),
    };
    let mut rest = std::mem::take(&mut work.m);
    while !rest.is_empty() {
        let (group, operand): (&mut Group, _) = match extent(&work.m) < extent(&work.n) {
            true => (&mut work.m, A),
            false => (&mut work.n, C),
        };
        rest = sorted_for(rest, operand);
        group.push(rest.remove(0));
    }
    work
}
