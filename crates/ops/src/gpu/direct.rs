//! Plans sums and maxima that are read straight from global memory.

use crosskern_core::Step;
use crosskern_kernels::Formula;
use crosskern_kernels::gpu::{DIRECT_TERMS, DirectSchedule, Kernel};

use super::SMALL_PRODUCT;
use super::access::{SECTOR, in_blocks, run, spacing, vectors_along, waste};
use super::machine::{LATENCY, Machine};
use super::model::overlapped;
use super::steps::{Builder, Excess, Extent, Piece};
use super::workspace;
use crate::contraction::{A, Axis, B, C, Contraction, extent, led_by};

pub(super) const THREADS: u32 = 256;
/// Threads per multiprocessor that hide the latency of memory.
const BUSY_THREADS: usize = 2048;
/// A split runs this many iterations at the least, to be worth its partial result.
const MIN_ITERATIONS: usize = 4;
/// And at the most, which keeps sums accurate and the load even.
const MAX_ITERATIONS: usize = 16;
/// Cycles for the start and the end of the kernel, and of a thread's wait in each iteration.
const ENDS: f64 = 5000.0;
const WAIT: f64 = 850.0;
/// The instructions of a thread to find and store its outputs, and for each iteration.
const INSTRUCTIONS: [f64; 2] = [220.0, 160.0];

/// A way to run the direct kernel.
pub(super) struct Choice {
    /// The problem, with all outputs in `m` and the axis that neighbouring threads run along first
    /// in its group.
    work: Contraction,
    along_k: bool,
    vectors: [bool; 3],
    /// In items: fours along the axis of the vectors.
    outputs: usize,
    terms: usize,
    threads: usize,
    lanes: usize,
    splits: usize,
    pub cycles: f64,
}

impl Choice {
    /// With `split`, k is split wherever that is possible.
    pub fn new(machine: &Machine, work: &Contraction, split: bool) -> Self {
        let mut choice = Self::unsplit(machine, work);
        let (outputs, terms, elements) = (choice.outputs, choice.terms, work.outputs());
        let iterations = choice.iterations();
        let (threads, busy) = (outputs * choice.lanes, machine.units() * BUSY_THREADS);
        if threads < busy / 2 {
            let filling = busy.div_ceil(threads).min(iterations / MIN_ITERATIONS);
            choice.splits = filling.max(iterations.div_ceil(MAX_ITERATIONS));
        }
        if split {
            choice.splits = choice.splits.max(3);
        }
        choice.splits = machine.splits.unwrap_or(choice.splits).max(1);
        choice.splits = choice
            .splits
            .min(machine.max_splits(0, elements, choice.blocks()));
        choice.splits = terms.div_ceil(terms.div_ceil(choice.splits));

        let (threads, iterations) = (threads * choice.splits, choice.iterations() as f64);
        let latency = threads.div_ceil(busy) as f64 * (LATENCY + iterations * WAIT);
        let each = INSTRUCTIONS[0] + iterations * INSTRUCTIONS[1];
        let issue = machine.issue_cycles(threads as f64 * each);
        choice.cycles = ENDS
            + overlapped(choice.cycles.max(issue), latency)
            + machine.split_cycles(elements, choice.splits);
        choice
    }

    fn unsplit(machine: &Machine, work: &Contraction) -> Self {
        let (mut work, warp) = (work.with_outputs_in_m(), machine.subgroup());
        let (outputs, terms) = (extent(&work.m), extent(&work.k));
        // The sectors that a warp touches along an axis, in all its loads and its store.
        let sectors = |axis: &Axis| {
            let run = axis.size.min(SECTOR) as f64;
            let of = |operand: usize| {
                let spacing = axis.strides[operand].unsigned_abs().min(SECTOR) as f64;
                spacing.max(SECTOR as f64 / run)
            };
            [A, B][..work.inputs].iter().map(|&x| of(x)).sum::<f64>() + of(C) / terms as f64
        };
        let best = |group: &[Axis]| {
            let costs = group.iter().map(sectors).enumerate();
            costs.min_by(|x, y| x.1.total_cmp(&y.1))
        };
        let (along_k, (position, sectors)) = match (best(&work.m), best(&work.k)) {
            (Some(m), Some(k)) if k.1 < m.1 => (true, k),
            (Some(m), _) => (false, m),
            (None, k) => (true, k.unwrap_or((0, 1.0))),
        };
        let leading = if along_k { &mut work.k } else { &mut work.m };
        *leading = led_by(std::mem::take(leading), position);
        if along_k && let Some(blocks) = in_blocks(&work.k, (A, SECTOR), (B, warp)) {
            work.k = blocks;
        }

        // Nothing is reused but what a warp reads together.
        let leading = if along_k { &work.k } else { &work.m };
        let moving = [A, B].map(|input| usize::from(spacing(leading, input) < usize::MAX));
        let loaded = (outputs * terms).saturating_mul(moving[A] + moving[B]);
        let waste = [A, B, C].map(|operand| match spacing(leading, operand) {
            usize::MAX => 1.0,
            _ => waste(run(leading, operand, warp)),
        });
        let traffic = machine
            .cache_cycles(loaded)
            .max(machine.traffic_cycles(&work, waste));

        let has_vectors = work.formula != Formula::Largest && outputs * terms > SMALL_PRODUCT;
        let vectors = vectors_along(&work, leading);
        let vectors = vectors.map(|vector| vector && has_vectors);
        let (outputs, terms, sectors) = match (vectors.contains(&true), along_k) {
            (false, _) => (outputs, terms, sectors),
            (true, false) => (outputs / 4, terms, 2.0 * sectors),
            (true, true) => (outputs, terms / 4, 2.0 * sectors),
        };

        let threads = machine.threads(THREADS) as usize;
        let useful = terms.div_ceil(4).next_power_of_two().min(threads);
        let (fewest, most) = match along_k {
            true => (
                terms.next_power_of_two().min(SECTOR).max(useful.min(warp)),
                threads,
            ),
            false => (1, threads / outputs.next_power_of_two().min(warp)),
        };
        let filling = (machine.units() * BUSY_THREADS / 2 / outputs).next_power_of_two();
        let lanes = filling.min(useful).max(fewest).min(most).max(1);

        let products = outputs as f64 * terms as f64;
        let issue = machine.issue_cycles(4.0 * products * (sectors + 2.0));
        let terms_in_all = extent(&work.m) as f64 * extent(&work.k) as f64;
        let slow = terms_in_all * machine.extra_cycles() / machine.units() as f64;
        Self {
            cycles: (issue + slow).max(traffic),
            work,
            along_k,
            vectors,
            outputs,
            terms,
            threads,
            lanes,
            splits: 1,
        }
    }

    /// The workgroups of one split.
    fn blocks(&self) -> usize {
        self.outputs.div_ceil(self.threads / self.lanes)
    }

    fn k_per_split(&self) -> usize {
        self.terms.div_ceil(self.splits)
    }

    fn iterations(&self) -> usize {
        let per_iteration = self.lanes * DIRECT_TERMS as usize;
        self.k_per_split().div_ceil(per_iteration)
    }

    pub fn emit(self, builder: &mut Builder, piece: &Piece) -> Result<(), Excess> {
        let piece = piece.with(self.work.clone());
        let steps = split_steps(builder, piece, self.splits, false, |builder, piece| {
            self.step(builder, piece)
        })?;
        let name = match self.work.formula {
            Formula::Largest => "largest",
            _ => "direct",
        };
        let lanes = match self.lanes {
            1 => "1 lane".into(),
            lanes => format!("{lanes} lanes"),
        };
        let configuration = match self.splits {
            1 => format!("{name}, {lanes}"),
            splits => format!("{name}-split, {lanes}, {splits} splits"),
        };
        builder.add(configuration, steps);
        Ok(())
    }

    fn step(&self, builder: &mut Builder, piece: &Piece) -> Result<Step, Excess> {
        if self.iterations() > builder.machine().max_iterations() {
            return Err(Excess::Terms);
        }
        let schedule = DirectSchedule {
            lanes: self.lanes as u32,
            along_k: self.along_k.into(),
            k_per_split: self.k_per_split() as u32,
            split_stride: self.outputs as i32,
        };
        let threads = self.threads as u32;
        let kernel = match self.work.formula {
            Formula::Largest => Kernel::Largest { threads },
            _ => Kernel::Direct {
                inputs: self.work.inputs as u32,
                vectors: self.vectors,
                threads,
            },
        };
        let workgroups = self.blocks() * self.splits;
        let schedule = Some(bytemuck::bytes_of(&schedule));
        let extent = Extent {
            workgroups,
            splits: self.splits,
            cycles: self.cycles,
        };
        builder.step(kernel, piece, schedule, extent)
    }
}

/// The step that `first` makes, and after it, if k is split, the one that adds up the splits. They
/// are added in a fixed order, so that results repeat bit for bit.
pub(super) fn split_steps(
    builder: &mut Builder,
    piece: Piece,
    splits: usize,
    along_m: bool,
    first: impl FnOnce(&mut Builder, &Piece) -> Result<Step, Excess>,
) -> Result<Vec<Step>, Excess> {
    if splits == 1 {
        return Ok(vec![first(builder, &piece)?]);
    }
    let [partial, total] = workspace::split(&piece, splits, along_m);
    let sum = Choice::unsplit(builder.machine(), &total.work);
    let total = total.with(sum.work.clone());
    Ok(vec![first(builder, &partial)?, sum.step(builder, &total)?])
}
