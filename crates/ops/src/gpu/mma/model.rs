//! Predicts the time of the mma.sync kernel.

use crosskern_kernels::gpu::{Mma, MmaAccess, MmaOperands, MmaTile};

use crate::form::{A, B, C, Form, extent};
use crate::gpu::access::{CACHE_LINE, SECTOR, SECTOR_BYTES, run, straddles};
use crate::gpu::arrange::Arrangement;
use crate::gpu::machine::{CACHE_RATE, LATENCY, Machine};
use crate::gpu::model::{contending, overlapped, packing_cycles};
use crate::gpu::splits::{JoinSpace, Splits, cluster_places};
use crate::gpu::workspace::first_free;

/// Threads per multiprocessor that keep its tensor cores busy.
const BUSY_THREADS: f64 = 256.0;
/// The most share of a tile's rate for a workgroup that is alone where several fit, since nothing hides its barriers.
const LONE_PACE: f64 = 0.92;
/// The least share of the loads' time that is left when few multiprocessors use the cache.
const LEAST_LOADS: f64 = 0.85;
/// Copies that a multiprocessor starts per cycle, whatever their width.
const COPY_RATE: f64 = 5.0;
/// The least that a slice takes, since a workgroup copies, waits and multiplies in turn.
const LEAST_SLICE: f64 = 320.0;
/// The same where lone elements of 16 bits pass through registers, so that each slice waits for memory.
const LEAST_HELD_SLICE: f64 = 1850.0;
/// The factor on the time of memory in 16 bits, as measured on products that only stream an input.
const NARROW_DRAG: f64 = 1.65;
/// The factor on loads whose lines start inside the cache's.
const STRADDLING: f64 = 1.25;
/// Cycles to store an element of 2, 4 or 8 bytes where rows start inside sectors, or the output is
/// contiguous along m.
const RAGGED_STORES: [f64; 3] = [0.2, 0.2, 0.26];
/// Beside 64 sums in `f64`, a thread has registers for the offsets of this many rows. More slow each slice by the factor.
const MOST_HELD_ROWS: u32 = 12;
const SPILLING: f64 = 1.5;
/// Cycles from a launch to its first products, beyond those of the other kernels.
const START: f64 = 360.0;
/// The shared memory that the driver adds to each workgroup's.
const RESERVED_BYTES: u64 = 1 << 10;

/// The tiles along m and n, and the slices along k.
pub(super) fn tile_counts(work: &Form, tile: MmaTile) -> [usize; 3] {
    [(&work.m, tile.m), (&work.n, tile.n), (&work.k, tile.k)]
        .map(|(group, size)| extent(group).div_ceil(size as usize))
}

/// For `a`, `b` and `c`, the bytes moved for each byte used.
fn waste(work: &Form, kernel: Mma) -> [f64; 3] {
    let tile = kernel.tile;
    let loaded = |input, rows, size: u32| {
        run(rows, input, size as usize) * run(&work.k, input, tile.k as usize)
    };
    // A warp stores 8 rows by 8 columns at a time.
    let stored = run(&work.m, C, 8) * run(&work.n, C, 8);
    let sector = SECTOR_BYTES / work.dtype.size();
    [
        loaded(A, &work.m, tile.m),
        loaded(B, &work.n, tile.n),
        stored,
    ]
    .map(|run| sector as f64 / run.min(sector) as f64)
}

/// Predicts the time of one kernel on one arrangement.
pub(super) struct Model<'a> {
    machine: &'a Machine<'a>,
    work: &'a Form,
    kernel: Mma,
    workgroups: usize,
    resident: usize,
    slices: usize,
    /// Cycles of a multiprocessor per slice for its products, its copies and the cache; and per tile stored.
    arithmetic: f64,
    loads: [[f64; 2]; 2],
    store_cycles: f64,
    memory_cycles: f64,
    packing_cycles: f64,
}

impl<'a> Model<'a> {
    /// `rate` is the tile's, in multiply-adds per cycle.
    pub fn new(machine: &'a Machine<'a>, way: &'a Arrangement, kernel: Mma, rate: f64) -> Self {
        let (work, tile) = (&way.work, kernel.tile);
        let waste = waste(work, kernel);
        let cache_cycles = |operand: usize, elements: u32| {
            f64::from(elements) * waste[operand] * work.dtype.size() as f64 / CACHE_RATE
        };
        let loads = |input: usize, rows: u32| {
            let copies = f64::from(rows * tile.k / kernel.access[input].vector);
            let line = [way.rows(input), &work.k][usize::from(kernel.access[input].along_k)];
            let factor = match straddles(work, line, input, CACHE_LINE) {
                true => STRADDLING,
                false => 1.0,
            };
            [
                copies / COPY_RATE,
                factor * cache_cycles(input, rows * tile.k),
            ]
        };
        let held_rows = |(rows, access): (u32, MmaAccess)| {
            u32::from(access.along_k) * rows * tile.k / access.vector / tile.threads()
        };
        let held_rows: u32 = [tile.m, tile.n]
            .into_iter()
            .zip(kernel.access)
            .map(held_rows)
            .sum();
        let is_full = work.dtype.size() == 8 && tile.m * tile.n / tile.threads() >= 64;
        let spilling = match is_full && held_rows > MOST_HELD_ROWS {
            true => SPILLING,
            false => 1.0,
        };
        let arithmetic = spilling * f64::from(tile.m * tile.n * tile.k) / rate;
        let is_ragged =
            straddles(work, &work.n, C, SECTOR_BYTES) || run(&work.m, C, SECTOR) == SECTOR;
        let store_cycles = match is_ragged {
            true => f64::from(tile.m * tile.n) * RAGGED_STORES[work.dtype.size() / 4],
            false => cache_cycles(C, tile.m * tile.n),
        };
        let [tiles_m, tiles_n, slices] = tile_counts(work, tile);
        let fitting = (machine.info.limits.local_bytes + RESERVED_BYTES)
            / (u64::from(kernel.local_bytes()) + RESERVED_BYTES);
        let drag = match work.dtype.size() {
            2 => NARROW_DRAG,
            _ => 1.0,
        };
        Self {
            machine,
            work,
            kernel,
            workgroups: tiles_m * tiles_n * extent(&work.batch),
            resident: fitting.clamp(1, tile.resident.into()) as usize,
            slices,
            arithmetic,
            loads: [loads(A, tile.m), loads(B, tile.n)],
            store_cycles,
            memory_cycles: drag * machine.traffic_cycles(work, |operand| waste[operand]),
            packing_cycles: packing_cycles(machine, &way.packs),
        }
    }

    fn join_space(&self) -> JoinSpace {
        let tile = self.kernel.tile;
        JoinSpace {
            warps: tile.threads() / 32,
            sums_bytes: tile.m * tile.n * self.work.dtype.accumulator().size() as u32,
            room_bytes: self.kernel.stages_bytes(),
        }
    }

    /// The first few counts, and those that just fill the multiprocessors.
    pub fn splits(&self) -> Vec<Splits> {
        let (machine, workgroups) = (self.machine, self.workgroups);
        let most = machine.max_splits(first_free(self.work), self.work.outputs(), workgroups);
        let filling = (1..=self.resident).map(move |n| n * machine.units() / workgroups);
        let join_space = (self.kernel.operands != MmaOperands::Split).then(|| self.join_space());
        let counts = [workgroups, self.slices, self.resident];
        Splits::candidates(machine, counts, ((1..=4).chain(filling), most), join_space)
    }

    pub fn cycles(&self, splits: Splits) -> f64 {
        let slices = self.slices.div_ceil(splits.count) as f64;
        let is_held = |access: &MmaAccess| access.vector == 1 && self.work.dtype.size() == 2;
        let least = match self.kernel.access.iter().any(is_held) {
            true => LEAST_HELD_SLICE,
            false => LEAST_SLICE,
        };
        let share = (self.workgroups * splits.count) as f64 / self.machine.units() as f64;
        let load = |[copies, cache]: [f64; 2]| copies.max(cache * share.clamp(LEAST_LOADS, 1.0));
        let slice_cycles = overlapped(self.arithmetic, self.loads.map(load).iter().sum());
        // The time of `count` workgroups that share a multiprocessor.
        let round = |count: usize| {
            let most = if count == 1 && self.resident > 1 {
                LONE_PACE
            } else {
                1.0
            };
            let count = count as f64;
            let busy = (count * f64::from(self.kernel.tile.threads()) / BUSY_THREADS).min(1.0);
            let pace = (2.0 * busy).min(0.7 + 0.3 * busy).min(most);
            let slice = (count * slice_cycles / pace).max(least);
            slices * slice + 4.0 * LATENCY + (1.85 + count / 2.0) * self.store_cycles
        };
        let places = cluster_places(self.machine, splits.cluster());
        let each = (self.workgroups * splits.results()).div_ceil(places);
        let last = match each % self.resident {
            0 => 0.0,
            count => round(count),
        };
        let rounds = (each / self.resident) as f64 * round(self.resident) + last;
        let others = self.packing_cycles
            + splits.cycles(self.machine, self.work.outputs(), self.join_space());
        contending(rounds, self.memory_cycles) + START + others
    }
}
