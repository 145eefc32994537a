//! Plans reductions that read straight from global memory: sums, maxima, matrix-vector and small
//! products, and rows that are reduced and then used.

use crosskern_core::{Source, Step};
use crosskern_kernels::gpu::{Vectors, Word};
use crosskern_kernels::program::Schedule;

use super::access::{SECTOR, has_aligned_vectors, in_blocks, run, spacing, waste};
use super::elementwise;
use super::family::{Family, Offer, SMALL_PRODUCT};
use super::limits::Excess;
use super::machine::{LATENCY, LAUNCH, Machine};
use super::model::overlapped;
use super::printed::{Traversal, affordable, items};
use super::steps::{Builder, Extent};
use super::workspace::{self, Order};
use crate::form::{A, Axis, B, C, Form, K, M, extent, led_by, sorted_for};

const NAMES: [&str; 2] = ["direct", "direct-split"];
const THREADS: u32 = 256;
/// The items that a thread has in flight, and at most keeps of a row.
const ITEMS: u32 = 8;
/// The registers that the values of a kept row may take in a thread.
const KEPT_REGISTERS: usize = 64;
/// Those that a thread needs besides these and its late loads, for a program of up to so many
/// instructions, and those of a multiprocessor.
const OTHER_REGISTERS: usize = 32;
const LIGHT_PROGRAM: u32 = 48;
const UNIT_REGISTERS: usize = 1 << 16;
/// The lanes that a row needs for the elements outside its whole vectors.
const LOOSE_LANES: usize = crosskern_kernels::gpu::LOOSE_LANES as usize;
/// Rows of fewer elements fill under a third of those lanes' items.
const SHORT_ROW: usize = 80;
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

pub(super) struct Direct;

impl Family for Direct {
    fn candidates(&self, _: &Machine) -> Vec<String> {
        NAMES.map(String::from).into()
    }

    fn offer(
        &self,
        machine: &Machine,
        work: &Form,
        demand: Option<&str>,
    ) -> Option<Box<dyn Offer>> {
        let sharing = || Box::new(Sharing::new(machine, work, demand == Some(NAMES[1]))) as _;
        (!work.k.is_empty()).then(sharing)
    }

    fn samples(&self, machine: &Machine) -> Vec<Source> {
        // The sum of a vector, and the products of a matrix and a vector in both orders.
        let forms = [(1, [1, 1 << 20], 0), (2, [33, 33], 0), (2, [1024, 1024], 1)];
        let source = |(inputs, [rows, terms], turned): (usize, [usize; 2], isize)| {
            let strides = [[terms as isize, 1], [1, rows as isize]][turned as usize];
            let m = Axis::new(rows, [strides[0], 0, 1]);
            let k = Axis::new(terms, [strides[1], inputs as isize - 1, 0]);
            let sharing = Sharing::unsplit(machine, &Form::of_axes(machine.dtype, inputs, [m, k]));
            Some(
                sharing
                    .traversal
                    .describe(machine, &sharing.work, 1)
                    .ok()?
                    .0
                    .source(),
            )
        };
        forms.into_iter().filter_map(source).collect()
    }
}

/// A way to run the printed kernel over rows.
struct Sharing {
    /// The problem, with all kept axes in `m` and the axis that neighbouring threads run along first
    /// in its group.
    work: Form,
    traversal: Traversal,
    along_k: bool,
    /// The passes over a row's terms.
    sweeps: usize,
    /// In items.
    outputs: usize,
    terms: usize,
    lanes: usize,
    splits: usize,
    cycles: f64,
}

/// The operands that are read or written for each term, the one that has most elements first.
fn streams(work: &Form) -> Vec<usize> {
    let mut all = match work.inputs {
        0 => Vec::from_iter(
            work.loaded()
                .chain([C])
                .filter(|&it| work.moves(&work.k, it)),
        ),
        inputs => [A, B][..inputs].into(),
    };
    all.sort_by_key(|&operand| std::cmp::Reverse(work.elements_of(operand)));
    all
}

/// Puts first the axis along which neighbouring threads should run, and says whether it is one of k,
/// and how many sectors a warp touches along it in all its loads and its store.
fn lead(machine: &Machine, work: &mut Form, streams: &[usize]) -> (bool, f64) {
    // An expression follows its largest operand whatever the sizes, and so keeps its kernel.
    if work.inputs == 0 {
        let walk = streams
            .first()
            .map_or(C, |&operand| work.operands[operand].walk);
        (work.m, work.k) = (
            sorted_for(work.m.clone(), walk),
            sorted_for(work.k.clone(), walk),
        );
        let along_k = streams.is_empty() || spacing(&work.k, walk) <= spacing(&work.m, walk);
        return (along_k, streams.len() as f64);
    }
    let terms = extent(&work.k);
    let sectors = |axis: &Axis| {
        let run = axis.size.min(SECTOR) as f64;
        let of = |operand: usize| {
            let spacing = axis.strides[operand].unsigned_abs().min(SECTOR) as f64;
            spacing.max(SECTOR as f64 / run)
        };
        streams.iter().map(|&x| of(x)).sum::<f64>() + of(C) / terms as f64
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
    if along_k && let Some(blocks) = in_blocks(&work.k, (A, SECTOR), (B, machine.subgroup())) {
        work.k = blocks;
    }
    (along_k, sectors)
}

fn vectors(machine: &Machine, work: &Form, streams: &[usize], group: usize) -> Vectors {
    let line = work.groups()[group];
    let is_unit = |&operand: &usize| {
        line.first()
            .is_some_and(|axis| work.stride(axis, operand) == 1)
    };
    if work.is_plain {
        let pays = work.terms() > SMALL_PRODUCT && has_aligned_vectors(work, line);
        return if pays {
            Vectors::Aligned(group)
        } else {
            Vectors::None
        };
    }
    let Some(largest) = streams.first().copied().filter(is_unit) else {
        return Vectors::None;
    };
    // A narrow output is slow to write singly.
    let anchor = Some(C).filter(is_unit).unwrap_or(largest);
    match (group, line.len()) {
        (M, _) => Vectors::Checked(M, None),
        // Many short rows would leave most of a thread's items empty. Few stay on the usual kernel.
        _ if extent(line) < SHORT_ROW && work.terms() > SMALL_PRODUCT => Vectors::None,
        (_, 1) if machine.threads(THREADS) as usize >= LOOSE_LANES => Vectors::Trimmed(K, anchor),
        _ => Vectors::Checked(K, Some(anchor)),
    }
}

impl Sharing {
    /// With `split`, k is split wherever that is possible.
    fn new(machine: &Machine, work: &Form, split: bool) -> Self {
        let mut sharing = Self::unsplit(machine, work);
        let (outputs, terms, elements) = (sharing.outputs, sharing.terms, work.outputs());
        let iterations = sharing.iterations();
        let (threads, busy) = (outputs * sharing.lanes, machine.units() * BUSY_THREADS);
        if threads < busy / 2 {
            let filling = busy.div_ceil(threads).min(iterations / MIN_ITERATIONS);
            sharing.splits = filling.max(iterations.div_ceil(MAX_ITERATIONS));
        }
        if split {
            sharing.splits = sharing.splits.max(3);
        }
        let most = match work.sole_reduction() {
            // In elements of the type that the machine counts partial results in.
            Some(_) => {
                let each = work
                    .partial_bytes()
                    .div_ceil(machine.dtype.accumulator().size());
                machine.max_splits(0, elements * each, sharing.blocks())
            }
            None => 1,
        };
        sharing.splits = machine.splits.unwrap_or(sharing.splits).clamp(1, most);
        sharing.splits = terms.div_ceil(terms.div_ceil(sharing.splits));

        let iterations = (sharing.iterations() * sharing.sweeps) as f64;
        let threads = threads * sharing.splits;
        let latency = threads.div_ceil(busy) as f64 * (LATENCY + iterations * WAIT);
        let each = INSTRUCTIONS[0] + iterations * INSTRUCTIONS[1];
        let issue = machine.issue_cycles(threads as f64 * each);
        sharing.cycles = ENDS
            + overlapped(sharing.cycles.max(issue), latency)
            + machine.split_cycles(elements, sharing.splits);
        sharing
    }

    fn unsplit(machine: &Machine, work: &Form) -> Self {
        let (mut work, warp) = (work.with_outputs_in_m(), machine.subgroup());
        let streams = streams(&work);
        let (along_k, sectors) = lead(machine, &mut work, &streams);
        let group = if along_k { K } else { M };
        let vectors = vectors(machine, &work, &streams, group);
        let [outputs, terms] = items(&work, vectors);
        let width = if vectors == Vectors::None { 1 } else { 4 };

        let program = work.kernel_program();
        let schedule = Schedule::new(&program, |operand| work.moves(&work.k, operand), true);
        let (sweeps, kept) = (schedule.sweeps(), schedule.most_kept(&program));
        let widest = program
            .nodes
            .iter()
            .map(|node| node.compute.dtype().size())
            .fold(4, usize::max);
        let wanted = match (work.is_plain, sweeps) {
            (true, _) => ITEMS,
            (false, 1) => ITEMS * 2 / streams.len().max(2) as u32,
            (false, _) => ITEMS.min((KEPT_REGISTERS / (width * kept.max(1) * widest / 4)) as u32),
        };
        let mut traversal = Traversal {
            threads: machine.threads(THREADS),
            items: affordable(machine, &program, vectors, wanted),
            keeps: false,
            is_solitary: false,
            resident: 1,
            vectors,
        };
        // Smaller workgroups wait less for each other, as long as they hold a row.
        let narrower = THREADS / 2;
        if sweeps > 1 && along_k && terms <= (narrower * traversal.items) as usize {
            traversal.threads = traversal.threads.min(narrower);
        }
        let fits = |it: Traversal| {
            it.describe(machine, &work, 1)
                .is_ok_and(|it| it.0.local_bytes() <= machine.local_bytes())
        };
        while !work.is_plain
            && traversal.threads as usize > warp.max(LOOSE_LANES)
            && !fits(traversal)
        {
            traversal.threads /= 2;
        }

        let threads = traversal.threads as usize;
        let useful = terms.div_ceil(4).next_power_of_two().min(threads);
        let (fewest, most) = match along_k {
            true => (
                terms.next_power_of_two().min(SECTOR).max(useful.min(warp)),
                threads,
            ),
            false => (1, threads / outputs.next_power_of_two().min(warp)),
        };
        let filling = (machine.units() * BUSY_THREADS / 2 / outputs).next_power_of_two();
        let mut lanes = filling.min(useful).max(fewest).min(most).max(1);
        if sweeps > 1 {
            let keeping = terms.div_ceil(traversal.items as usize).next_power_of_two();
            traversal.keeps = keeping <= most;
            // Left alone, a compiler spends registers on hoisted loads, and too few rows are in flight.
            if traversal.keeps && program.cost() <= LIGHT_PROGRAM && widest == 4 {
                let registers = traversal.items as usize * width * kept
                    + OTHER_REGISTERS
                    + 4 * work.dtype.size();
                traversal.resident = (UNIT_REGISTERS / (registers * threads))
                    .clamp(1, BUSY_THREADS / 2 / threads.max(64))
                    as u32;
            }
            lanes = filling.min(useful).max(keeping).min(most).max(1);
        }
        if let Vectors::Trimmed(..) = vectors {
            lanes = lanes.max(LOOSE_LANES);
        }

        let products = outputs as f64 * terms as f64;
        let sectors = if width == 4 { 2.0 * sectors } else { sectors };
        let issue = machine.issue_cycles(4.0 * products * (sectors + 2.0));
        let operations = if work.is_plain {
            1.0
        } else {
            f64::from(program.cost())
        };
        let slow =
            work.terms() as f64 * operations * machine.extra_cycles() / machine.units() as f64;
        let arithmetic = machine.issue_cycles(work.terms() as f64 * (operations - 1.0));
        Self {
            cycles: (issue + slow + arithmetic).max(traffic(machine, &work, &streams, group)),
            work,
            traversal,
            along_k,
            sweeps,
            outputs,
            terms,
            lanes,
            splits: 1,
        }
    }

    /// For the partial results of a split, which are often so few that one thread loads an output's at once.
    fn total(machine: &Machine, work: &Form) -> Self {
        let mut sharing = Self::unsplit(machine, work);
        let is_few = sharing.lanes == 1 || sharing.terms <= ITEMS as usize;
        if sharing.work.is_plain && !sharing.along_k && is_few {
            (sharing.lanes, sharing.traversal.is_solitary) = (1, true);
            sharing.traversal.threads = sharing.traversal.threads.min(THREADS / 2);
        }
        sharing
    }

    fn rows(&self) -> usize {
        self.traversal.threads as usize / self.lanes
    }

    /// The workgroups of one split.
    fn blocks(&self) -> usize {
        self.outputs.div_ceil(self.rows())
    }

    fn split_items(&self) -> usize {
        self.terms.div_ceil(self.splits)
    }

    /// Those of one pass, as if a thread had all its loads in flight.
    fn iterations(&self) -> usize {
        self.split_items().div_ceil(self.lanes * ITEMS as usize)
    }

    fn step(&self, machine: &Machine, work: &Form) -> Result<Step, Excess> {
        let turns = self
            .split_items()
            .div_ceil(self.lanes * self.traversal.items as usize);
        if turns * self.sweeps > machine.max_iterations() {
            return Err(Excess::Terms);
        }
        let extent = Extent {
            workgroups: self.blocks() * self.splits,
            splits: self.splits,
            cycles: self.cycles,
        };
        let below = |is_outer: bool, inner: usize| usize::from(is_outer) * inner.ilog2() as usize;
        self.traversal
            .step(machine, work, extent, |word| match word {
                Word::Lanes => self.lanes,
                Word::Rows => self.rows(),
                Word::LaneShift => below(!self.along_k, self.rows()),
                Word::RowShift => below(self.along_k, self.lanes),
                Word::Blocks => self.blocks(),
                Word::SplitItems => self.split_items(),
                Word::SplitStride => work.outputs(),
                other => unreachable!("{other:?} follows from the form"),
            })
    }
}

/// The time to move the operands, of which nothing is reused but what a warp reads together.
fn traffic(machine: &Machine, work: &Form, streams: &[usize], group: usize) -> f64 {
    let leading = work.groups()[group];
    let is_moving = |operand: usize| spacing(leading, work.operands[operand].walk) < usize::MAX;
    let loaded = work
        .terms()
        .saturating_mul(streams.iter().filter(|&&it| is_moving(it)).count());
    let of = |operand: usize| match is_moving(operand) {
        true => waste(run(
            leading,
            work.operands[operand].walk,
            machine.subgroup(),
        )),
        false => 1.0,
    };
    machine
        .cache_cycles(loaded)
        .max(machine.traffic_cycles(work, of))
}

impl Offer for Sharing {
    fn cycles(&self) -> f64 {
        self.cycles
    }

    fn emit(&self, builder: &mut Builder) -> Result<(), Excess> {
        let machine = builder.machine();
        // Few threads that each wait through long rows take longer than a split of each reduction.
        let is_idle = self.outputs * self.lanes < machine.units() * BUSY_THREADS / 8;
        let is_long = self.iterations() as f64 * WAIT > 2.0 * LAUNCH;
        if is_idle
            && is_long
            && self.work.sole_reduction().is_none()
            && !self.work.program.writes(B)
        {
            return Err(Excess::Reductions);
        }
        let steps = split_steps(machine, &self.work, self.splits, Order::AlongN, |work| {
            self.step(machine, work)
        })?;
        let lanes = match self.lanes {
            1 => "1 lane".into(),
            lanes => format!("{lanes} lanes"),
        };
        let (names, configuration) = match self.splits {
            1 if self.traversal.keeps => (1, format!("{}, {lanes}, rows in registers", NAMES[0])),
            1 => (1, format!("{}, {lanes}", NAMES[0])),
            splits => (2, format!("{}, {lanes}, {splits} splits", NAMES[1])),
        };
        builder.add(
            NAMES[..names].iter().map(|&it| it.into()).collect(),
            configuration,
            steps,
        );
        Ok(())
    }
}

/// The step that `first` makes of `work`. If k is split, it makes one of the partial results instead,
/// and a second step joins them and applies the epilogue. They are joined in a fixed order, so that
/// results repeat bit for bit.
pub(super) fn split_steps(
    machine: &Machine,
    work: &Form,
    splits: usize,
    order: Order,
    first: impl FnOnce(&Form) -> Result<Step, Excess>,
) -> Result<Vec<Step>, Excess> {
    if splits == 1 {
        return Ok(vec![first(work)?]);
    }
    let [partial, total] = workspace::split(work, splits, order);
    let total = Sharing::total(machine, &total);
    Ok(vec![first(&partial)?, total.step(machine, &total.work)?])
}

/// The launches of the `copies` that precede a product.
pub(super) fn packing_steps(machine: &Machine, copies: &[Form]) -> Result<Vec<Step>, Excess> {
    copies
        .iter()
        .map(|copy| Ok(elementwise::step(machine, copy, None)?.0))
        .collect()
}
