//! The tiles of the Hopper kernel, and the time that each is predicted to take.

use crosskern_core::{DType, Precision, Source};
use crosskern_kernels::gpu::{Hopper, HopperOperands, HopperTile, Kernel, split_planes};

use super::copies::ALIGNMENT;
use super::matrices::{Matrices, Way, is_narrow};
use crate::TensorCores;
use crate::form::{A, B, C, Form, extent};
use crate::gpu::access::{
    SECTOR, SECTOR_BYTES, aligned_run, is_stored_along_m, run, straddles, waste,
};
use crate::gpu::machine::{LAUNCH, Machine};
use crate::gpu::model::{contending, overlapped, packing_cycles};
use crate::gpu::splits::{JoinSpace, Splits, cluster_places};
use crate::gpu::steps::plain_variant;

/// Rows, columns and cluster. Every fourth is compiled as a sample with split operands, and so is
/// at most 128 wide.
const TILES: [[u32; 3]; 14] = [
    [128, 256, 2],
    [128, 256, 1],
    [128, 192, 2],
    [128, 128, 2],
    [128, 192, 1],
    [128, 128, 1],
    [128, 64, 1],
    [128, 96, 1],
    [64, 128, 1],
    [64, 64, 1],
    [64, 32, 1],
    [64, 16, 1],
    [128, 160, 1],
    [128, 144, 1],
];

/// Bytes per cycle into a multiprocessor, and out of the last cache for each.
const LOAD_RATE: f64 = 68.0;
const CACHE_RATE: f64 = 45.0;
/// The share of the loads of `b` that count there. It is fitted; neighbouring workgroups ask for the same lines at once.
const B_SHARE: f64 = 0.56;
/// The factor on the cache's time where lines do not start on its own.
const STRADDLING: f64 = 1.5;
/// Cycles for a line that is as wide as its whole matrix, and so ends before the tile does.
const SHORT_LINE: f64 = 8.0;
/// The share of the cache's time that is lost to its power, even where the products hide it.
const CACHE_DRAG: f64 = 0.16;
/// The share of the operands' passage through memory that falls within the kernel's rounds.
const MEMORY_SHARE: f64 = 0.92;
/// Cycles from a launch to its first products, for each workgroup of a cluster.
const START: f64 = 3000.0;
/// Cycles in each slice for which a warpgroup with `a` in registers leaves its tensor cores idle.
const TURNAROUND: f64 = 75.0;
/// Cycles for a warp to store 32 columns: through TMA, in pairs, along n, and along m; and in vectors, along n and along m.
const CHUNK_CYCLES: [f64; 4] = [150.0, 330.0, 670.0, 950.0];
const VECTOR_CHUNK_CYCLES: [f64; 2] = [480.0, 275.0];
/// Vectors along n cost as much as this many more columns, for the ends of each row.
const ROW_ENDS: f64 = 64.0;
/// The factor on a warp's own stores where they start inside sectors.
const RAGGED_STORES: f64 = 1.5;
/// The instructions of an epilogue that a multiprocessor gets through in a cycle, with its few warps.
const EPILOGUE_RATE: f64 = 96.0;
/// The factor on the time for that and for the store, where half of them do it all.
const LONE_FINISHING: f64 = 1.5;
/// The sums of 128 rows of this width fit in the registers of one warpgroup.
const WIDEST_HIDING: u32 = 192;
/// In shorter sums of widely spread numbers, TF32 parts come near the error of plain `f32` unless their steps are added in pairs.
const SHORT_SUM: usize = 768;
/// Cycles for 64 terms in `f16` parts, alone and in a cluster; to undo a tile's scales; and the launches around the product.
const HALVED_SLICE: [f64; 2] = [1850.0, 1750.0];
const UNSCALING: f64 = 1000.0;
const HALVED_LAUNCHES: f64 = 5.0;

/// What the kernel would multiply for this machine, if it can run there.
pub(super) fn operands(machine: &Machine) -> Option<HopperOperands> {
    match (machine.dtype, machine.precision) {
        _ if machine.tensor_cores < TensorCores::Wgmma => None,
        (DType::F16, _) => Some(HopperOperands::F16),
        (DType::BF16, _) => Some(HopperOperands::BF16),
        (_, Precision::Tf32) => Some(HopperOperands::Tf32),
        (_, Precision::F32Split) => Some(HopperOperands::Split),
        _ => None,
    }
}

/// The tiles whose sums fit in registers.
pub(super) fn tiles(machine: &Machine) -> impl Iterator<Item = HopperTile> + use<> {
    let widest = operands(machine).map_or(0, |operands| 256 / operands.planes());
    let tile = |[m, n, cluster]: [u32; 3]| HopperTile { m, n, cluster };
    TILES.into_iter().map(tile).filter(move |it| it.n <= widest)
}

/// The kernel for `work`, whose inputs are those of `way`, if this tile can serve.
pub(super) fn kernel(
    machine: &Machine,
    way: &Way,
    work: &Form,
    tile: HopperTile,
    splits: Splits,
) -> Option<Hopper> {
    let (join, results) = (splits.cluster() as u32, splits.results());
    let operands = operands(machine)?;
    let along_k = way.inputs.map(|input| input.along_k);
    let is_wide = tile.n.is_multiple_of(64);
    let c_along_m = is_stored_along_m(work);
    // Split sums are looked at before they are stored.
    let has_rows = is_wide && !c_along_m && operands != HopperOperands::Split;
    // TMA writes parts of sectors where rows start inside them, which memory takes slowly. Vectors do so only at a tile's edges.
    let wants_vectors = work.is_plain
        && results == 1
        && machine.wants_rows_in_order(work)
        && straddles(work, &work.n, C, SECTOR_BYTES);
    let c_mapped = has_rows && !wants_vectors && Matrices::of_output(work, results).is_some();
    let has_halves = work.operands[C].dtype.is_16_bit_float() && results == 1;
    let kernel = Hopper {
        operands,
        tile,
        along_k,
        c_mapped,
        c_along_m,
        c_pairs: has_rows && !c_mapped && has_halves && aligned_run(work, &work.n, C) >= 2,
        c_vectors: !c_mapped && operands != HopperOperands::Split && has_output_vectors(work),
        join,
        is_short: operands == HopperOperands::Split && extent(&work.k) < SHORT_SUM,
        hides_epilogue: c_mapped
            && join == 1
            && tile.m == 128
            && tile.n <= WIDEST_HIDING
            && epilogue_instructions(work, results) > 0.0
            && !is_a_in_registers(operands, work, along_k),
    };
    let limits = &machine.info.limits;
    let fits = u64::from(kernel.local_bytes()) <= limits.local_bytes
        && kernel.threads() <= machine.max_threads();
    (fits && (is_wide || along_k[B])).then_some(kernel)
}

/// Whether the threads can store 16 bytes at a time.
pub(super) fn has_output_vectors(work: &Form) -> bool {
    match is_stored_along_m(work) {
        true => aligned_run(work, &work.m, C) * work.operands[C].dtype.size() >= ALIGNMENT,
        false => matches!(work.n[..], [only] if only.strides[C] == 1),
    }
}

pub(super) fn join_space(kernel: Hopper) -> JoinSpace {
    JoinSpace {
        warps: kernel.tile.m / 16,
        sums_bytes: 4 * kernel.tile.m * kernel.tile.n,
        room_bytes: kernel.stages_bytes(),
    }
}

fn is_a_in_registers(operands: HopperOperands, work: &Form, along_k: [bool; 2]) -> bool {
    operands == HopperOperands::Split || (work.dtype.size() == 4 && !along_k[A])
}

/// Those for one sum. After a split, the epilogue is another kernel's.
fn epilogue_instructions(work: &Form, splits: usize) -> f64 {
    f64::from(work.program.cost()) * f64::from(!work.is_plain && splits == 1)
}

/// How a product falls into clusters' tiles and into slices.
#[derive(Clone, Copy)]
pub(super) struct Counts {
    pub tiles: [usize; 2],
    /// The tiles of all matrices.
    pub items: usize,
    pub slices: usize,
    /// The clusters that run at once.
    pub places: usize,
}

impl Counts {
    pub fn new(machine: &Machine, work: &Form, tile: HopperTile) -> Self {
        let tiles = [(&work.m, tile.m * tile.cluster), (&work.n, tile.n)]
            .map(|(group, size)| extent(group).div_ceil(size as usize));
        Self {
            tiles,
            items: tiles[0] * tiles[1] * extent(&work.batch),
            slices: (extent(&work.k) * work.dtype.size()).div_ceil(Hopper::LINE_BYTES as usize),
            places: cluster_places(machine, tile.cluster as usize).max(1),
        }
    }
}

pub(super) fn cycles(machine: &Machine, way: &Way, kernel: Hopper, splits: Splits) -> f64 {
    let (work, tile, results) = (&way.work, kernel.tile, splits.results());
    let counts = Counts::new(machine, work, tile);
    let items = counts.items * splits.count;
    let busy = (items as f64 / counts.places as f64).min(1.0);
    let [m, n, cluster, planes] =
        [tile.m, tile.n, tile.cluster, kernel.operands.planes()].map(f64::from);

    // A wgmma takes a cycle for two columns, or else as long as it reads shared memory.
    let is_split = kernel.operands == HopperOperands::Split;
    let in_registers = is_a_in_registers(kernel.operands, work, kernel.along_k);
    let products = if is_split { 12.0 } else { 4.0 };
    let own = products * (n / 2.0).max(16.0 + n / 4.0);
    let alone = own + f64::from(in_registers) * TURNAROUND * planes;
    let line = f64::from(Hopper::LINE_BYTES);
    let straddling = |input: usize| match way.inputs[input].has_whole_lines() {
        true => 1.0,
        false => STRADDLING,
    };
    let cached_lines = m * straddling(A) + B_SHARE * planes * n / cluster * straddling(B);
    let cache = cached_lines * line / CACHE_RATE * busy;
    let terms = Hopper::LINE_BYTES as usize / work.dtype.size();
    let narrow = [A, B].into_iter().filter(|&input| is_narrow(work, input));
    let short_lines = narrow.count() * terms;
    let loads = cache.max((m + planes * n) * line / LOAD_RATE);
    let loads = loads.max(short_lines as f64 * SHORT_LINE);
    let slice = contending(alone.max(own * m / 64.0), loads) + CACHE_DRAG * cache;

    let scatter = waste(run(&work.m, C, 16).max(run(&work.n, C, 32)).min(SECTOR));
    let scatter = if results == 1 { scatter } else { 1.0 };
    let ends = ROW_ENDS * f64::from(kernel.c_vectors && !kernel.c_along_m);
    let store = ((n + ends) / 32.0).ceil() * chunk_cycles(work, kernel, results) * scatter;
    let epilogue = epilogue_instructions(work, results) * m * n / EPILOGUE_RATE;
    let (summing, finishing) = (
        counts.slices.div_ceil(splits.count) as f64 * slice,
        store + epilogue,
    );
    let rounds = items.div_ceil(counts.places) as f64;
    // One warpgroup alone takes longer over a tile, and nothing hides the last one.
    let alone = LONE_FINISHING * finishing;
    let item = match kernel.hides_epilogue {
        true => summing.max((summing + alone) / 2.0) + alone / rounds,
        false => summing + finishing,
    };
    let memory =
        machine.traffic_cycles(work, |operand| [1.0, planes * 2.0 - 1.0, scatter][operand]);

    let splitting = LAUNCH + machine.memory_cycles(3 * work.elements_of(B));
    overlapped(rounds * item, MEMORY_SHARE * memory)
        + START * cluster
        + packing_cycles(machine, &way.packs)
        + f64::from(is_split) * splitting
        + splits.cycles(machine, work.outputs(), join_space(kernel))
}

/// The time of a product through `f16` parts, in so many `pieces` along each group, of these `sizes`.
pub(super) fn halved_cycles(
    machine: &Machine,
    way: &Way,
    kernel: Hopper,
    [batch, m, n, k]: [usize; 4],
    pieces: [usize; 4],
) -> f64 {
    let (work, cluster) = (&way.work, kernel.tile.cluster as usize);
    let items = batch * m.div_ceil(128 * cluster) * n.div_ceil(128);
    let rounds = items.div_ceil(Counts::new(machine, work, kernel.tile).places) as f64;
    let scatter = waste(run(&work.m, C, 16).max(run(&work.n, C, 32)).min(SECTOR));
    let epilogue = epilogue_instructions(work, 1) * 128.0 * 128.0 / EPILOGUE_RATE;
    let store = UNSCALING + 4.0 * chunk_cycles(work, kernel, 1) * scatter + epilogue;
    let adding = 4.0 * CHUNK_CYCLES[3] * (1.0 - 1.0 / pieces[3] as f64);
    let item = k.div_ceil(64) as f64 * HALVED_SLICE[cluster - 1] + store + adding;
    let passes = |input: usize| 2 + usize::from(!kernel.along_k[input]);
    let halving = machine.memory_cycles(batch * k * (passes(A) * m + passes(B) * n));
    let memory = machine.memory_cycles(batch * (k * (m + n) + m * n));
    let piece = contending(rounds * item, MEMORY_SHARE * memory)
        + START * cluster as f64
        + halving
        + HALVED_LAUNCHES * LAUNCH;
    piece * pieces.iter().product::<usize>() as f64
        + packing_cycles(machine, &way.packs) * (pieces[1] * pieces[2]) as f64
}

/// The time for a warp to store 32 columns of a contiguous output.
fn chunk_cycles(work: &Form, kernel: Hopper, splits: usize) -> f64 {
    let [mapped, in_pairs, along_n, along_m] = CHUNK_CYCLES;
    let [ring, turned] = VECTOR_CHUNK_CYCLES;
    let (cycles, line) = match (kernel.c_vectors, kernel.c_along_m) {
        _ if kernel.c_mapped => return mapped,
        (true, false) => return ring,
        (true, true) => (turned, &work.m),
        _ if kernel.c_pairs => (in_pairs, &work.n),
        (false, true) => (along_m, &work.m),
        (false, false) => (along_n, &work.n),
    };
    match splits == 1 && straddles(work, line, C, SECTOR_BYTES) {
        true => cycles * RAGGED_STORES,
        false => cycles,
    }
}

/// The kernels in the machine's type, of a list that has every tile and every value of the other
/// parameters, if the device can run them.
pub(super) fn samples(machine: &Machine) -> Vec<Source> {
    use HopperOperands::{BF16, F16, Split, Tf32};
    let sample = |(nth, [m, n, cluster]): (usize, [u32; 3])| {
        let (operands, dtype) = match nth % 4 {
            0 => (BF16, DType::BF16),
            1 => (Tf32, DType::F32),
            2 => (F16, DType::F16),
            _ => (Split, DType::F32),
        };
        let is_wide = n.is_multiple_of(64);
        let kernel = Hopper {
            operands,
            tile: HopperTile { m, n, cluster },
            along_k: [nth % 3 != 1, !is_wide || nth % 4 > 0],
            c_mapped: is_wide && nth % 3 == 0 && operands != Split,
            c_along_m: nth % 3 == 1,
            c_pairs: is_wide && nth % 3 == 2 && dtype.is_16_bit_float(),
            c_vectors: nth % 3 > 0 && operands != Split,
            join: if nth > 8 && operands != Split { 2 } else { 1 },
            hides_epilogue: false,
            is_short: nth == 3,
        };
        (dtype == machine.dtype).then_some(Kernel::Hopper(kernel))
    };
    if machine.tensor_cores < TensorCores::Wgmma {
        return Vec::new();
    }
    let lines = (machine.dtype == DType::BF16).then_some(super::copies::LINES);
    let kernels = TILES
        .into_iter()
        .enumerate()
        .filter_map(sample)
        .chain(lines);
    let sources = kernels.map(|kernel| kernel.source(&plain_variant(machine)));
    sources
        .chain((machine.dtype == DType::F32).then(split_planes))
        .collect()
}
