//! Predicts the time of the boxed kernel.
//!
//! A workgroup uses four resources: the issue of instructions, the unit that serves local memory and the
//! first cache, the last cache, and memory. It also has a time of its own, in which it waits for each of its
//! phases. The workgroups that share a multiprocessor take a soft maximum of the five.

use crosskern_kernels::gpu::Boxed;

use super::costs::Costs;
use super::traffic::{Footprint, Passage};
use crate::form::{A, B, C, K};

/// The schedulers of a multiprocessor, each of which has its own warps and registers.
const SCHEDULERS: usize = 4;
const UNIT_REGISTERS: usize = 1 << 16;
const UNIT_THREADS: usize = 2048;
const UNIT_WORKGROUPS: usize = 32;
/// The driver's own local memory for each workgroup.
const RESERVED_BYTES: usize = 1024;
/// Local memory is carved out of the first cache in such steps, and leaves it about one.
const CARVED_BYTES: usize = 32 << 10;
/// An operand of this size just stays in the last cache.
const CACHED_BYTES: f64 = 20e6;
/// A thread's loads of a box of terms, and its sums. All are unrolled, and more take too long to compile.
const MOST_LOADS: usize = 72;
const MOST_SUMS: usize = 128;

/// What the model knows of a device.
#[derive(Clone, Copy, Debug)]
pub(super) struct Hardware {
    pub units: usize,
    pub threads: usize,
    pub registers: usize,
    /// For one workgroup, and for all on a multiprocessor.
    pub local_bytes: usize,
    pub unit_local_bytes: usize,
    pub has_async_copies: bool,
    /// The issue slots that a multiply-add takes, and the cycles of a multiprocessor for a warp's slot.
    pub slots_per_product: f64,
    pub cycles_per_slot: f64,
    /// Bytes per cycle and multiprocessor.
    pub memory_rate: f64,
    /// The most turns of a workgroup's loop.
    pub turns: usize,
    /// The most splits that the workspace has room for, and their number if the settings ask for one.
    pub most_splits: usize,
    pub splits: Option<usize>,
    pub costs: Costs,
}

#[derive(Clone, Copy)]
pub(super) struct Prediction {
    pub cycles: f64,
    pub splits: usize,
    /// The workgroups that share a multiprocessor.
    pub resident: usize,
}

/// The cycles of a multiprocessor that some part of a workgroup's work takes.
#[derive(Clone, Copy, Default)]
struct Load {
    issue: f64,
    local: f64,
    cache: f64,
    /// If nothing else runs.
    alone: f64,
}

fn soft_maximum<const N: usize>(all: [f64; N], power: f64) -> f64 {
    all.map(|it| it.powf(power))
        .iter()
        .sum::<f64>()
        .powf(1.0 / power)
}

fn registers(boxed: &Boxed, passages: &[Passage; 3]) -> usize {
    let mut fragments = [A, B].map(|it| {
        boxed.tile[it]
            * if boxed.along_k[it] {
                boxed.step_terms()
            } else {
                2
            }
    });
    if boxed.along_k == [true; 2] {
        fragments = [fragments[A].min(fragments[B]), 2 * boxed.step_terms()];
    }
    let inputs = || passages[..C].iter().map(|it| &it.transfer);
    let held =
        inputs().map(|it| usize::from(!boxed.loading.is_async) * it.slots * it.repeats * it.vector);
    let (held, words) = (held.sum::<usize>(), boxed.element_bytes / 4);
    let multiplying = (boxed.tile[0] * boxed.tile[1] + fragments[A] + fragments[B]) * words;
    let own = match boxed.boxes()[1] {
        1 => multiplying.max(held * words),
        _ => multiplying + held * words + inputs().map(|it| 3 * it.slots).sum::<usize>() + 4,
    };
    (own + 18).next_multiple_of(8)
}

fn local_bytes(boxed: &Boxed, passages: &[Passage; 3]) -> usize {
    boxed.local_bytes(passages.each_ref().map(|it| it.size))
}

/// The workgroups that fit a multiprocessor, if the device can run one.
fn resident(hardware: &Hardware, boxed: &Boxed, passages: &[Passage; 3]) -> Option<usize> {
    let (threads, registers) = (boxed.threads(), registers(boxed, passages));
    let local_bytes = local_bytes(boxed, passages);
    let loads = passages[..C]
        .iter()
        .map(|it| it.transfer.slots * it.transfer.repeats);
    let is_short = loads.sum::<usize>() <= MOST_LOADS && boxed.tile[0] * boxed.tile[1] <= MOST_SUMS;
    let fits = threads <= hardware.threads
        && registers <= hardware.registers
        && local_bytes <= hardware.local_bytes;
    let warps = UNIT_REGISTERS / SCHEDULERS / (32 * registers) * SCHEDULERS;
    let by_local = (hardware.unit_local_bytes / (local_bytes + RESERVED_BYTES)).max(1);
    let most = ((32 * warps).min(UNIT_THREADS) / threads)
        .min(by_local)
        .min(UNIT_WORKGROUPS);
    // Wide asynchronous copies are slow where the halves of a sector go to different lines.
    let halves_sectors = |it: &Passage| {
        it.transfer.vector == boxed.widest()
            && boxed.axes[it.transfer.axes[0]].extent == boxed.widest()
    };
    let is_slow = boxed.loading.is_async
        && boxed.loading.stages == 1
        && passages[..C].iter().any(halves_sectors);
    (fits && is_short && !is_slow && most > 0).then_some(most)
}

/// The time of `boxed` with the best number of splits, if it fits the device.
pub(super) fn predict(
    hardware: &Hardware,
    boxed: &Boxed,
    passages: &[Passage; 3],
) -> Option<Prediction> {
    let resident = resident(hardware, boxed, passages)?;
    let (costs, [outputs, terms]) = (&hardware.costs, boxed.boxes());
    let footprints = [A, B, C].map(|operand| Footprint::new(boxed, operand));
    let taken = resident * (local_bytes(boxed, passages) + RESERVED_BYTES);
    let cache_steps = 1 + hardware.unit_local_bytes.saturating_sub(taken) / CARVED_BYTES;
    let [turn, ends] = loads(hardware, boxed, passages, &footprints, cache_steps as f64);
    let (units, warps) = (hardware.units, boxed.threads().div_ceil(32));
    let memory_rate = hardware.memory_rate * units as f64;
    let memory = memory_bytes(costs, &footprints, (outputs * terms) as f64) / memory_rate;

    let with = |splits: usize| {
        let (turns, workgroups) = (terms as f64 / splits as f64, outputs * splits);
        let most_turns = terms.div_ceil(splits) as f64;
        let turns = turns + costs.uneven * (most_turns - turns);
        let whole = |part: fn(&Load) -> f64| turns * part(&turn) + part(&ends);
        let partial_bytes = f64::from(splits > 1) * splits as f64 * footprints[C].all_bytes;
        let memory = memory + partial_bytes / memory_rate;
        let round = |count: usize| {
            let balanced = (count * warps).next_multiple_of(SCHEDULERS) as f64 / warps as f64;
            let count = count as f64;
            let issue = (count + costs.imbalance * (balanced - count)) * whole(|it| it.issue);
            let share = (count * units as f64 / workgroups as f64).min(1.0);
            let inner = (issue.powi(4) + (count * whole(|it| it.local)).powi(4))
                .sqrt()
                .sqrt();
            let outer = count * whole(|it| it.cache) + share * memory;
            soft_maximum([inner, outer, whole(|it| it.alone)], costs.power)
        };
        let each = workgroups.div_ceil(units);
        let mut cycles = round(each.min(resident));
        if each > resident {
            let last = Some(each % resident)
                .filter(|&it| it > 0)
                .map_or(0.0, round);
            let stepped = (each / resident) as f64 * cycles + last;
            let smooth = (workgroups as f64 / (units * resident) as f64 + costs.tail) * cycles;
            cycles = smooth + costs.stepped * (stepped - smooth);
        }
        let joining =
            f64::from(splits > 1) * costs.join + costs.join_bytes * partial_bytes / memory_rate;
        Prediction {
            cycles: cycles + joining,
            splits,
            resident,
        }
    };
    let fewest = terms.div_ceil(hardware.turns);
    let most = hardware.most_splits.min(terms);
    let filling = [1, 2].map(|rounds| rounds * resident * units / outputs);
    let counts = [1, 2, 3, filling[0], filling[1]]
        .map(|it| hardware.splits.unwrap_or(it).min(most).max(fewest));
    let is_new = |&(nth, count): &(usize, usize)| count <= most && !counts[..nth].contains(&count);
    let all = counts
        .into_iter()
        .enumerate()
        .filter(is_new)
        .map(|it| with(it.1));
    all.min_by(|x, y| x.cycles.total_cmp(&y.cycles))
}

/// The bytes whose time memory takes, where `boxes` of each input are loaded.
fn memory_bytes(costs: &Costs, footprints: &[Footprint; 3], boxes: f64) -> f64 {
    let read = footprints[..C].iter().map(|it| {
        let uncached = (it.all_bytes / CACHED_BYTES).min(1.0);
        let again = (boxes * it.bytes - it.all_bytes).max(0.0) * costs.read_again * uncached;
        it.all_bytes * (costs.read + uncached * costs.read_run / (it.run + costs.least_run)) + again
    });
    let c = &footprints[C];
    let each = costs.written
        + costs.written_run / (c.run + costs.least_run)
        + costs.written_ragged * c.ragged / c.sectors;
    read.sum::<f64>() + c.all_bytes * each
}

/// What one turn of a workgroup takes, and what its start and end take.
fn loads(
    hardware: &Hardware,
    boxed: &Boxed,
    passages: &[Passage; 3],
    footprints: &[Footprint; 3],
    cache_steps: f64,
) -> [Load; 2] {
    let (costs, loading) = (&hardware.costs, boxed.loading);
    let warps = boxed.threads().div_ceil(32) as f64;
    let accesses = passages
        .each_ref()
        .map(|it| (it.transfer.slots * it.transfer.repeats) as f64);
    let requests = passages
        .each_ref()
        .map(|it| (it.transfer.accesses.div_ceil(32) * it.transfer.repeats) as f64);
    let cut = |is_reduced: bool| {
        boxed
            .axes
            .iter()
            .filter(move |it| it.boxes() > 1 && (it.group == K) == is_reduced)
    };
    let masks = |is_reduced: bool| f64::from(cut(is_reduced).any(|it| it.overlaps()));

    let sums = (boxed.tile[0] * boxed.tile[1]) as f64;
    let stride = boxed.k_lanes * boxed.step_terms();
    let terms = match boxed.k_lanes {
        1 => boxed.extents()[K],
        _ => boxed.extents()[K].div_ceil(stride) * boxed.step_terms(),
    };
    let k_vectors = boxed.along_k.map(f64::from);
    let product = costs.product + costs.along_k * (k_vectors[A] + k_vectors[B]);
    let mut turn = Load::default();
    let mut instructions = sums * terms as f64 * product * hardware.slots_per_product;
    let mut copying = costs.turn + costs.turn_axis * cut(true).count() as f64;
    for input in [A, B] {
        let (passage, footprint) = (&passages[input], &footprints[input]);
        instructions += costs.local_read * passage.using.instructions;
        copying += accesses[input] * (costs.copy + costs.mask * masks(true))
            + costs.turn_slot * passage.transfer.slots as f64;
        let (stash, pass) = match loading.is_async {
            true => (0.0, costs.async_pass),
            false => (costs.stash, costs.stash_pass),
        };
        copying += stash * passage.moving.instructions;
        turn.local +=
            warps * (costs.read_pass * passage.using.passes + pass * passage.moving.passes);
        turn.local += costs.request * requests[input] + costs.loaded_line * footprint.lines;
        let missed = if boxed.is_small(input) {
            costs.small_input
        } else {
            1.0
        };
        turn.cache += missed
            * (costs.loaded_sector * footprint.sectors + costs.cached_line * footprint.lines);
        // Each request holds its lines of the first cache until they arrive. Only wide asynchronous ones pass it by.
        let passes_by =
            loading.is_async && passage.transfer.vector == boxed.widest() && !boxed.is_small(input);
        let held = f64::from(!passes_by) * (footprint.lines + costs.held_request * requests[input]);
        let distant = (footprint.all_bytes / CACHED_BYTES).min(1.0);
        turn.cache +=
            missed * held * (costs.held_line + costs.held_distant * distant) / cache_steps;
    }
    turn.issue = warps * (instructions + copying) * hardware.cycles_per_slot;

    let (c, footprint) = (&passages[C], &footprints[C]);
    let indices = passages
        .iter()
        .map(|it| (it.transfer.slots * (it.transfer.whole + 1)) as f64);
    let starting =
        costs.start + costs.index * indices.sum::<f64>() + costs.axis * cut(false).count() as f64;
    let ending = costs.staged * (c.using.instructions + c.moving.instructions)
        + accesses[C] * (costs.store + costs.store_mask * masks(false))
        + costs.sum * sums;
    let mut ends = Load {
        issue: warps * (starting + ending) * hardware.cycles_per_slot,
        local: costs.output_pass * warps * (c.using.passes + c.moving.passes)
            + costs.stored_request * requests[C]
            + costs.stored_line * footprint.lines,
        cache: costs.stored_sector * footprint.sectors
            + costs.ragged_sector * footprint.ragged
            + costs.written_line * footprint.lines,
        alone: 0.0,
    };

    // A lone warp waits for its own results, and more than one for each scheduler take turns.
    let pace = (warps / SCHEDULERS as f64).max(1.0) * 4.0 * hardware.cycles_per_slot;
    let multiplying = pace * instructions * (costs.lone_product + costs.lone_few_sums / sums)
        + costs.lone_local * turn.local;
    let arriving = costs.latency + costs.lone_cache * turn.cache;
    let ahead = if loading.is_async {
        loading.stages.max(2) - 1
    } else {
        1
    } as f64;
    let stashing = if loading.is_async {
        0.0
    } else {
        costs.lone_stash / loading.stages as f64
    };
    turn.alone = costs.barrier + stashing + pace * costs.lone_copy * copying;
    turn.alone += match boxed.boxes()[1] {
        1 => multiplying,
        _ => multiplying.hypot(costs.waiting * arriving / ahead),
    };
    ends.alone = costs.lone_start
        + arriving
        + pace * costs.lone_ends * (starting + ending)
        + costs.lone_store * (ends.cache + ends.local);
    [turn, ends]
}
