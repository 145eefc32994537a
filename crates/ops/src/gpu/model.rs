//! Predicts the time of the tiled kernel.

use crosskern_core::Language;
use crosskern_kernels::gpu::{Access, Tile};

use super::access::straddles;
use super::arrange::Arrangement;
use super::catalog::Rated;
use super::machine::{CACHE_RATE, LATENCY, Machine};
use super::workspace::first_free;
use crate::form::{A, B, C, Form, extent};

/// Threads per multiprocessor that keep its arithmetic units busy.
const BUSY_THREADS: f64 = 256.0;
/// The most splits of k that are considered.
const MAX_SPLITS: usize = 1024;
/// What it adds to the time of the arithmetic to load an input element by element, under Vulkan and
/// elsewhere, and to look up the offsets of k.
const SCALAR_LOADS: [f64; 2] = [0.01, 0.06];
const GATHERED_K: f64 = 0.07;
/// What an input of 16 bits adds to that under CUDA.
const NARROW_SCALARS: f64 = 0.12;
/// The least that a slice takes, since the next one's loads start only one slice ahead.
const LEAST_SLICE: f64 = 1330.0;
/// What it adds to the stores of a thread with 64 sums that rows start between quads. It grows with
/// the square of the sums, which leave room for fewer threads.
const RAGGED_STORES: f64 = 0.68;

pub(super) fn tile_counts(work: &Form, tile: Tile) -> [usize; 2] {
    [(&work.m, tile.m), (&work.n, tile.n)]
        .map(|(group, size)| extent(group).div_ceil(size as usize))
}

pub(super) fn slices(work: &Form, tile: Tile) -> usize {
    extent(&work.k).div_ceil(tile.k as usize)
}

/// The time of the copies that precede a product.
pub(super) fn packing_cycles(machine: &Machine, packs: &[Form]) -> f64 {
    let cycles =
        |copy: &Form| machine.further_launch() + 1.2 * machine.memory_cycles(copy.elements());
    packs.iter().map(cycles).sum()
}

/// What an arrangement costs with any tile.
pub(super) struct Traffic {
    /// For `a`, `b` and `c`, the bytes moved for each byte used.
    waste: [f64; 3],
    /// The factor on the time of the arithmetic.
    slowdown: f64,
    has_ragged_rows: bool,
    memory_cycles: f64,
    packing_cycles: f64,
    /// The elements of the workspace that the copies take.
    packed: usize,
}

impl Traffic {
    pub fn new(machine: &Machine, way: &Arrangement) -> Self {
        let waste = [A, B, C].map(|operand| way.waste(operand));
        let scalar = |input| f64::from(way.access(machine, input) == Access::Scalars);
        let scalars = scalar(A) + scalar(B);
        let per_scalar = SCALAR_LOADS[usize::from(machine.info.language != Language::Wgsl)];
        let is_narrow = machine.dtype.size() == 2 && machine.info.language == Language::CudaC;
        let per_scalar = per_scalar + NARROW_SCALARS * f64::from(is_narrow);
        let gathered = GATHERED_K * f64::from(way.work.k.len() > 1) * (1.0 + scalars);
        Self {
            waste,
            slowdown: 1.0 + per_scalar * scalars + gathered,
            has_ragged_rows: straddles(&way.work, &way.work.n, C, 4 * machine.dtype.size()),
            memory_cycles: machine.traffic_cycles(&way.work, |operand| waste[operand]),
            packing_cycles: packing_cycles(machine, &way.packs),
            packed: first_free(&way.work),
        }
    }
}

/// Predicts the time of one tile shape on one problem.
pub(super) struct Model<'a> {
    machine: &'a Machine<'a>,
    rated: Rated,
    workgroups: usize,
    resident: usize,
    slices: usize,
    outputs: usize,
    /// Cycles of a multiprocessor per slice, and per tile stored.
    slice_cycles: f64,
    store_cycles: f64,
    traffic: &'a Traffic,
}

impl<'a> Model<'a> {
    pub fn new(machine: &'a Machine<'a>, work: &Form, traffic: &'a Traffic, rated: Rated) -> Self {
        let Tile { m, n, k, .. } = rated.tile;
        let cache_cycles = |operand: usize, elements: u32| {
            f64::from(elements) * traffic.waste[operand] * machine.dtype.size() as f64 / CACHE_RATE
        };
        let rate = machine.full_rate() * rated.efficiency / traffic.slowdown;
        let (arithmetic, loads) = (
            f64::from(m * n * k) / rate + f64::from(m * n * k) * machine.extra_cycles(),
            cache_cycles(A, m * k) + cache_cycles(B, n * k),
        );
        let sums = f64::from(rated.tile.thread_m * rated.tile.thread_n) / 64.0;
        let ragged = f64::from(traffic.has_ragged_rows) * RAGGED_STORES * sums * sums;
        let [tiles_m, tiles_n] = tile_counts(work, rated.tile);
        Self {
            machine,
            rated,
            resident: machine.resident(rated.tile),
            workgroups: tiles_m * tiles_n * extent(&work.batch),
            slices: slices(work, rated.tile),
            outputs: work.outputs(),
            slice_cycles: overlapped(arithmetic, loads),
            store_cycles: cache_cycles(C, m * n) * (1.0 + ragged),
            traffic,
        }
    }

    /// The counts worth trying: the first few, and those that just fill the multiprocessors.
    pub fn split_counts(&self) -> impl Iterator<Item = usize> {
        let most = self
            .machine
            .max_splits(self.traffic.packed, self.outputs, self.workgroups);
        let most = most.min(self.slices).min(MAX_SPLITS);
        let (units, workgroups, slices) = (self.machine.units(), self.workgroups, self.slices);
        let filling = (1..=self.resident).map(move |n| n * units / workgroups);
        // No split may be empty.
        let exact = move |splits: usize| slices.div_ceil(slices.div_ceil(splits.clamp(1, most)));
        let asked = self.machine.splits;
        (1..=4)
            .chain(filling)
            .map(move |n| exact(asked.unwrap_or(n)))
    }

    pub fn cycles(&self, splits: usize) -> f64 {
        self.cycles_of(
            (self.workgroups * splits).div_ceil(self.machine.units()),
            splits,
        )
    }

    /// The time if the last round is as long as the others. Long workgroups that start together also end
    /// together, so the first multiprocessors to come free take all that are left.
    pub fn crowded_cycles(&self, splits: usize) -> f64 {
        let each = (self.workgroups * splits).div_ceil(self.machine.units());
        let is_crowded = each > self.resident;
        self.cycles_of(
            if is_crowded {
                each.next_multiple_of(self.resident)
            } else {
                each
            },
            splits,
        )
    }

    /// With `each` workgroups for the busiest multiprocessor.
    fn cycles_of(&self, each: usize, splits: usize) -> f64 {
        let tile = self.rated.tile;
        let slices = self.slices.div_ceil(splits) as f64;
        // The time of `count` workgroups that share a multiprocessor.
        let round = |count: usize| {
            let count = count as f64;
            let busy = (count * f64::from(tile.threads()) / BUSY_THREADS).min(1.0);
            let pace = (2.0 * busy).min(0.7 + 0.3 * busy);
            let slice = (count * self.slice_cycles / pace).max(LEAST_SLICE);
            // The more workgroups there are, the better they hide each other's start and end.
            let ends = (2.0 + 6.0 / count) * LATENCY + (2.0 + count / 2.0) * self.store_cycles;
            slices * slice + ends
        };
        let resident = self.resident;
        let last = if each.is_multiple_of(resident) {
            0.0
        } else {
            round(each % resident)
        };
        let rounds = (each / resident) as f64 * round(resident) + last;
        let others = self.traffic.packing_cycles + self.machine.split_cycles(self.outputs, splits);
        overlapped(rounds, self.traffic.memory_cycles) + others
    }
}

/// The time of two things that overlap, but not wholly.
pub(super) fn overlapped(x: f64, y: f64) -> f64 {
    x.max(y) + 0.1 * x.min(y)
}

/// The same around tensor cores, whose pipelines lose more to each stall.
pub(super) fn contending(x: f64, y: f64) -> f64 {
    x.max(y) + 0.25 * x.min(y)
}
