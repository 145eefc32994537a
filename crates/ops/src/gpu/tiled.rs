//! Plans products through the tiled kernel: which tile, which way round, and how many splits of k.

use crosskern_core::{Language, Step};
use crosskern_kernels::gpu::{Access, Kernel, Tile, TiledSchedule};

use super::catalog::{self, Rated};
use super::direct::split_steps;
use super::machine::{CACHE_RATE, LATENCY, Machine};
use super::steps::{Builder, Excess, Piece, has_vectors};
use crate::contraction::{A, Axis, B, C, Contraction, extent};

/// Threads per multiprocessor that keep its arithmetic units busy.
const BUSY_THREADS: f64 = 256.0;
/// The most splits of k that are considered.
const MAX_SPLITS: usize = 1024;

/// A way to run the tiled kernel.
pub(super) struct Choice {
    work: Contraction,
    tile: Tile,
    splits: usize,
    is_split_forced: bool,
    pub cycles: f64,
}

impl Choice {
    /// The fastest way, with `tile` if one is given. With `split`, k is split if that is possible.
    pub fn best(
        machine: &Machine,
        work: &Contraction,
        tile: Option<Tile>,
        split: bool,
    ) -> Option<Self> {
        if work.inputs != 2 {
            return None;
        }
        let ways = [work.clone(), work.swapped()].map(arranged);
        let tiles = match tile {
            Some(tile) => Vec::from_iter(catalog::tiles(machine).find(|rated| rated.tile == tile)),
            None => catalog::preferred_tiles(machine),
        };
        let mut best: Option<((bool, f64), _, _, _)> = None;
        for rated in tiles {
            for work in &ways {
                let model = Model::new(machine, work, rated);
                for splits in model.split_counts() {
                    let rank = (split && splits == 1, model.cycles(splits));
                    if best.is_none_or(|(best, ..)| rank < best) {
                        best = Some((rank, work, rated.tile, splits));
                    }
                }
            }
        }
        best.map(|((_, cycles), work, tile, splits)| Self {
            work: work.clone(),
            tile,
            splits,
            is_split_forced: split,
            cycles,
        })
    }

    pub fn emit(self, builder: &mut Builder, piece: &Piece) -> Result<(), Excess> {
        let piece = piece.with(self.work.clone());
        let steps = split_steps(builder, piece, self.splits, |builder, piece| {
            self.step(builder, piece)
        })?;
        let Self { tile, splits, .. } = self;
        let configuration = match splits {
            _ if self.is_split_forced => format!("tiled-split, {tile}, {splits} splits"),
            1 => format!("tiled-{tile}"),
            _ => format!("tiled-{tile}, {splits} splits"),
        };
        builder.add(configuration, steps);
        Ok(())
    }

    fn step(&self, builder: &mut Builder, piece: &Piece) -> Result<Step, Excess> {
        let (work, tile) = (&piece.work, self.tile);
        let slices = slices(work, tile).div_ceil(self.splits);
        if slices > builder.machine().max_iterations() {
            return Err(Excess::Terms);
        }
        let machine = builder.machine();
        let access = [(&work.m, A), (&work.n, B)];
        let access = access.map(|(group, input)| access_to(machine, work, group, input));
        let vector = has_vectors(work, &work.n, C);
        let by_rows = access.map(|access| access == Access::RowVectors);
        let along_k = |group, operand| spacing(&work.k, operand) < spacing(group, operand);
        let tiles = tile_counts(work, tile);
        let schedule = TiledSchedule {
            along_k: [along_k(&work.m, A), along_k(&work.n, B)].map(u32::from),
            spread: [!by_rows[A], !by_rows[B] && !vector].map(u32::from),
            tiles: tiles.map(|count| count as u32),
            k_per_split: slices as u32 * tile.k,
            split_stride: work.outputs() as i32,
        };
        let workgroups = tiles[0] * tiles[1] * extent(&work.batch) * self.splits;
        let schedule = Some(bytemuck::bytes_of(&schedule));
        let kernel = Kernel::Tiled {
            tile,
            access,
            vector,
        };
        builder.step(kernel, piece, schedule, workgroups, self.splits)
    }
}

fn access_to(machine: &Machine, work: &Contraction, group: &[Axis], input: usize) -> Access {
    if has_vectors(work, group, input) {
        Access::RowVectors
    } else if machine.info.language != Language::Wgsl && has_vectors(work, &work.k, input) {
        Access::TermVectors
    } else {
        Access::Scalars
    }
}

/// How far apart neighbouring indices of `group` lie in `operand`; the most if they do not move it.
fn spacing(group: &[Axis], operand: usize) -> usize {
    let stride = group.first().map_or(0, |axis| axis.strides[operand]);
    stride.unsigned_abs().wrapping_sub(1).saturating_add(1)
}

/// Orders m and n for the input that they move, unless the output is contiguous along them.
fn arranged(mut work: Contraction) -> Contraction {
    for (group, input) in [(&mut work.m, A), (&mut work.n, B)] {
        if spacing(group, C) > 1 {
            group.sort_by_key(|axis| spacing(&[*axis], input));
        }
    }
    work
}

fn tile_counts(work: &Contraction, tile: Tile) -> [usize; 2] {
    [(&work.m, tile.m), (&work.n, tile.n)]
        .map(|(group, size)| extent(group).div_ceil(size as usize))
}

fn slices(work: &Contraction, tile: Tile) -> usize {
    extent(&work.k).div_ceil(tile.k as usize)
}

/// Predicts the time of one tile shape on one problem.
struct Model<'a> {
    machine: &'a Machine<'a>,
    rated: Rated,
    workgroups: usize,
    resident: usize,
    slices: usize,
    outputs: usize,
    /// Cycles of a multiprocessor per slice, and per tile stored.
    slice_cycles: f64,
    store_cycles: f64,
    memory_cycles: f64,
}

impl<'a> Model<'a> {
    fn new(machine: &'a Machine<'a>, work: &Contraction, rated: Rated) -> Self {
        let Tile { m, n, k, .. } = rated.tile;
        let cache_cycles =
            |elements: u32| f64::from(elements) * machine.dtype.size() as f64 / CACHE_RATE;
        let arithmetic = f64::from(m * n * k) / (machine.arithmetic_rate() * rated.efficiency);
        // A warp stores whole lines along n, but only parts of sectors along m.
        let scatter = match (spacing(&work.n, C), spacing(&work.m, C)) {
            (1, _) => 1.0,
            (_, 1) => 4.0,
            _ => 8.0,
        };
        let [tiles_m, tiles_n] = tile_counts(work, rated.tile);
        Self {
            machine,
            rated,
            resident: machine.resident(rated.tile),
            workgroups: tiles_m * tiles_n * extent(&work.batch),
            slices: slices(work, rated.tile),
            outputs: work.outputs(),
            slice_cycles: arithmetic.max(cache_cycles((m + n) * k)),
            store_cycles: scatter * cache_cycles(m * n),
            memory_cycles: machine.memory_cycles(work.elements()),
        }
    }

    /// The counts worth trying: the first few, and those that just fill the multiprocessors.
    fn split_counts(&self) -> impl Iterator<Item = usize> {
        let most = self.machine.max_splits(self.outputs, self.workgroups);
        let most = most.min(self.slices).min(MAX_SPLITS);
        let (units, workgroups, slices) = (self.machine.units(), self.workgroups, self.slices);
        let filling = (1..=self.resident).map(move |n| n * units / workgroups);
        // No split may be empty.
        let exact = move |splits: usize| slices.div_ceil(slices.div_ceil(splits.clamp(1, most)));
        (1..=4).chain(filling).map(exact)
    }

    fn cycles(&self, splits: usize) -> f64 {
        let tile = self.rated.tile;
        let slices = self.slices.div_ceil(splits) as f64;
        // The time of `count` workgroups that share a multiprocessor.
        let round = |count: usize| {
            let count = count as f64;
            let busy = (count * f64::from(tile.threads()) / BUSY_THREADS).min(1.0);
            let pace = (2.0 * busy).min(0.7 + 0.3 * busy);
            let slice = (count * self.slice_cycles / pace).max(LATENCY);
            4.0 * LATENCY + slices * slice + count * self.store_cycles
        };
        let each = (self.workgroups * splits).div_ceil(self.machine.units());
        let resident = self.resident;
        let last = if each.is_multiple_of(resident) {
            0.0
        } else {
            round(each % resident)
        };
        let rounds = (each / resident) as f64 * round(resident) + last;
        // Waiting for memory and computing overlap, but not wholly.
        let overlapped = rounds.max(self.memory_cycles) + 0.1 * rounds.min(self.memory_cycles);
        overlapped + self.machine.split_cycles(self.outputs, splits)
    }
}
