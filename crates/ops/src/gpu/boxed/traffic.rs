//! What one box of an operand costs in global memory, and a quick guess at its cost in local memory.

use crosskern_kernels::gpu::{Boxed, Staging, Transfer, Wavefronts};

use crate::form::{BATCH, C, K, M};
use crate::gpu::access::{CACHE_LINE, SECTOR_BYTES};

/// One box of an operand in global memory.
#[derive(Clone, Copy)]
pub(super) struct Footprint {
    /// The bytes of the whole operand.
    pub all_bytes: f64,
    pub bytes: f64,
    /// The bytes of each of its contiguous runs.
    pub run: f64,
    /// The sectors and the cache lines that it touches, in the mean.
    pub sectors: f64,
    pub lines: f64,
    /// The sectors that it covers only in part.
    pub ragged: f64,
}

impl Footprint {
    pub fn new(boxed: &Boxed, operand: usize) -> Self {
        let moving = || boxed.axes.iter().filter(|axis| axis.strides[operand] != 0);
        let stride = |axis: &crosskern_kernels::gpu::BoxAxis| axis.strides[operand].unsigned_abs();
        let (mut run, mut reached) = (1, 1);
        while let Some(axis) = moving()
            .find(|axis| stride(axis) == reached)
            .filter(|_| run == reached)
        {
            (run, reached) = (run * axis.extent, reached * axis.size);
        }
        // Runs start and end on multiples of this many bytes.
        let outer = moving().map(stride).filter(|&it| it >= reached);
        let bits = outer.fold(run | reached | CACHE_LINE, |bits, it| bits | it);
        let aligned = (1 << bits.trailing_zeros()) * boxed.element_bytes;
        let elements: usize = moving().map(|axis| axis.extent).product();
        let (runs, run) = ((elements / run) as f64, (run * boxed.element_bytes) as f64);
        let touched =
            |unit: usize| runs * (run + unit.saturating_sub(aligned) as f64) / unit as f64;
        let ends = 2.0 * (1.0 - aligned as f64 / SECTOR_BYTES as f64).max(0.0);
        Self {
            all_bytes: (boxed.elements(operand) * boxed.element_bytes) as f64,
            bytes: runs * run,
            run,
            sectors: touched(SECTOR_BYTES),
            lines: touched(CACHE_LINE),
            ragged: (runs * ends).min(touched(SECTOR_BYTES)),
        }
    }
}

/// One operand's way through local memory.
pub(super) struct Passage {
    pub transfer: Transfer,
    /// Its elements there.
    pub size: usize,
    /// For its transfer, and for the threads' tiles.
    pub moving: Wavefronts,
    pub using: Wavefronts,
}

impl Passage {
    pub fn of(staging: &Staging) -> [Self; 3] {
        staging.operands.each_ref().map(|it| Self {
            transfer: it.transfer.clone(),
            size: it.size,
            moving: it.moving,
            using: it.using,
        })
    }

    /// What [`Staging`] is likely to find, in a hundredth of its time.
    pub fn guess(boxed: &Boxed, operand: usize) -> Self {
        let (extents, widest) = (boxed.extents(), boxed.widest());
        let words = boxed.element_bytes as f64 / 4.0;
        let mut transfer = boxed.transfer(operand, widest);
        let first = transfer.axes.first().map(|&it| boxed.axes[it]);
        let (group, extent) = first.map_or((BATCH, 1), |axis| (axis.group, axis.extent));
        let (is_along, conflicts, size, using);
        if operand == C {
            let sums = (boxed.tile[0] * boxed.tile[1]) as f64;
            let width = if group == BATCH {
                1
            } else {
                boxed.widest_chunk(group - M)
            };
            (is_along, conflicts) = (true, if group == BATCH { 2.0 } else { 1.3 });
            size = extents[..K].iter().product::<usize>() * boxed.k_lanes * 17 / 16;
            using = Wavefronts {
                passes: 1.2 * sums * words,
                instructions: sums / width as f64,
            };
        } else {
            let (terms, rows) = (boxed.step_terms(), M + operand);
            let (line, across, unit) = match boxed.along_k[operand] {
                true => (K, rows, terms),
                false => (rows, K, boxed.widest_chunk(operand)),
            };
            is_along = group == line;
            if boxed.loading.is_async && !is_along && transfer.vector > 1 {
                transfer = boxed.transfer(operand, 1);
            }
            conflicts = if is_along {
                1.1
            } else {
                1.2 * ((unit * extent.min(32)) as f64 / 32.0).max(1.2)
            };
            size = extents[BATCH] * extents[across] * (extents[line].next_multiple_of(unit) + unit);
            let steps = extents[K].div_ceil(boxed.k_lanes * terms);
            let read = (steps * terms * boxed.tile[operand]) as f64;
            let is_halved = boxed.are_paired()[operand] && unit as f64 * words > 1.0;
            using = Wavefronts {
                passes: read * words * if is_halved { 0.55 } else { 1.05 },
                instructions: (steps * boxed.reads(operand) * if line == K { 1 } else { terms })
                    as f64,
            };
        }
        let copies = if operand == C { boxed.k_lanes } else { 1 };
        let warps = transfer.accesses.div_ceil(32) as f64 / boxed.threads().div_ceil(32) as f64;
        let accesses = warps * (transfer.repeats * copies) as f64;
        let moving = Wavefronts {
            passes: accesses * transfer.vector as f64 * words * conflicts,
            instructions: accesses
                * if is_along {
                    1.0
                } else {
                    transfer.vector as f64
                },
        };
        Self {
            transfer,
            size,
            moving,
            using,
        }
    }
}
