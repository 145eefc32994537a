//! Turns a kernel and a piece of work into a step of a plan.

use std::ops::Range;
use std::sync::Arc;

use crosskern_core::{DType, Grid, Plan, Slot, Source, Step, Window};
use crosskern_kernels::gpu::{AxisEntry, Kernel, Problem, Ranks, Variant};
use parking_lot::Mutex;

use super::access::in_items;
use super::machine::{MAX_INDEX, Machine};
use super::watchdog;
use super::workspace::{TOTALS, temporary, type_of};
use crate::contraction::{A, ALPHA, Axis, B, BETA, C, Contraction, Group};

/// Groups of up to this many axes share one compiled kernel, and so do each further as many.
pub(super) const RANK_STEP: u32 = 4;

/// The position of the problem among the arguments of a kernel, after its three buffers.
pub(super) const PROBLEM: usize = 3;

/// What a piece has too much of for one launch.
#[derive(Clone, Copy, Debug)]
pub(super) enum Excess {
    /// The elements of this operand lie too far apart.
    Span(usize),
    /// The copies of this input do not fit the workspace.
    Rows(usize),
    Outputs,
    Workgroups,
    Terms,
    Axes,
}

/// How much one launch has to do.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub workgroups: usize,
    /// The copies of its output that it writes, one for each split of k.
    pub splits: usize,
    /// Its predicted time.
    pub cycles: f64,
}

impl Extent {
    pub fn unsplit(workgroups: usize, cycles: f64) -> Self {
        Self {
            workgroups,
            splits: 1,
            cycles,
        }
    }
}

/// A part of the operation.
#[derive(Clone)]
pub(super) struct Piece {
    pub work: Contraction,
    /// Whether an earlier piece has written the same outputs, so that this one adds to them.
    pub accumulates: bool,
}

impl Piece {
    pub fn whole(work: &Contraction) -> Self {
        Self {
            work: work.clone(),
            accumulates: false,
        }
    }

    pub fn with(&self, work: Contraction) -> Self {
        Self { work, ..*self }
    }
}

/// The window over the elements of `span`. It starts with the buffer where it can, which spares
/// OpenCL a sub-buffer.
pub(super) fn window(machine: &Machine, dtype: DType, span: Range<usize>) -> Window {
    let size = dtype.size() as u64;
    let (start, end) = (span.start as u64 * size, span.end as u64 * size);
    if end <= machine.binding_bytes(dtype) {
        return Window::first(end);
    }
    let alignment = machine.info.limits.binding_alignment.max(4 * size);
    let offset = start - start % alignment;
    Window {
        offset,
        bytes: end - offset,
    }
}

/// Collects the steps of a plan.
pub(super) struct Builder<'a> {
    machine: &'a Machine<'a>,
    steps: Vec<Step>,
    /// The bytes of each.
    temporaries: Vec<u64>,
    configurations: Vec<String>,
}

impl<'a> Builder<'a> {
    pub fn new(machine: &'a Machine<'a>) -> Self {
        Self {
            machine,
            steps: Vec::new(),
            temporaries: Vec::new(),
            configurations: Vec::new(),
        }
    }

    pub fn machine(&self) -> &'a Machine<'a> {
        self.machine
    }

    /// Adds the steps that compute one piece.
    pub fn add(&mut self, configuration: String, steps: impl IntoIterator<Item = Step>) {
        self.configurations.push(configuration);
        for step in steps {
            for slot in &step.args {
                if let &Slot::Temporary(nth, window) = slot {
                    let all = &mut self.temporaries;
                    all.resize(all.len().max(nth + 1), 0);
                    all[nth] = all[nth].max(window.offset + window.bytes);
                }
            }
            self.steps.extend(watchdog::in_ranges(self.machine, step));
        }
    }

    pub fn finish(self) -> Plan {
        let first = self.configurations.first().cloned().unwrap_or_default();
        Plan {
            steps: self.steps,
            temporaries: self.temporaries,
            configuration: match self.configurations.len() {
                1 => first,
                pieces => format!("{first}, in {pieces} pieces"),
            },
        }
    }

    /// A launch of `kernel` on `piece`.
    pub fn step(
        &mut self,
        kernel: Kernel,
        piece: &Piece,
        schedule: Option<&[u8]>,
        extent: Extent,
    ) -> Result<Step, Excess> {
        let (machine, vectors) = (self.machine, kernel.vectors());
        let (workgroups, splits) = (extent.workgroups, extent.splits);
        watchdog::check(machine, &piece.work, workgroups, extent.cycles)?;
        let work = &in_items(&piece.work, vectors);
        let item = |operand: usize| if vectors[operand] { 4 } else { 1 };
        let grid = grid(machine, workgroups, kernel.threads())?;
        let ranks = ranks(kernel, work)?;
        // A missing input is bound to another operand, which the kernel then leaves alone.
        let bound = [[C, C, C], [A, A, C], [A, B, C]][work.inputs];
        let windows = bound.map(|operand| {
            let Range { start, end } = work.span(operand);
            let copies = if operand == C { splits } else { 1 };
            let end = start + (end - start) * copies;
            window(
                machine,
                type_of(work, operand),
                start * item(operand)..end * item(operand),
            )
        });

        let origin = |index: usize| {
            let item_bytes = item(bound[index]) * type_of(work, bound[index]).size();
            work.offsets[bound[index]] as u64 - windows[index].offset / item_bytes as u64
        };
        let entry = |axis: &Axis| AxisEntry {
            size: axis.size as u32,
            strides: axis.strides.map(|stride| stride as i32),
        };
        let problem = Problem {
            origins: [A, B, C].map(origin),
            workgroups: workgroups as u32,
            groups: work.groups().map(|group| group.iter().map(entry).collect()),
        };

        let buffers = bound.into_iter().zip(windows);
        let buffers = buffers.map(|(operand, window)| match temporary(work, operand) {
            Some(nth) => Slot::Temporary(nth, window),
            None => Slot::Operand(work.slots[operand], window),
        });
        let constant = |value| Slot::Value(work.dtype.scalar(value).as_bytes().to_vec());
        let adds = piece.accumulates && (work.slots[C] == TOTALS || temporary(work, C).is_none());
        let scalars = match temporary(work, C) {
            Some(_) => [constant(1.0), constant(adds.into())],
            None if adds => [Slot::Scalar(ALPHA), constant(1.0)],
            None => [Slot::Scalar(ALPHA), Slot::Scalar(BETA)],
        };
        let takes_scalars = !matches!(kernel, Kernel::Map { .. });
        let args = buffers
            .chain([Slot::Value(problem.to_bytes(ranks))])
            .chain(schedule.map(|bytes| Slot::Value(bytes.to_vec())))
            .chain(scalars.into_iter().filter(|_| takes_scalars));

        let variant = Variant {
            language: machine.info.language,
            dtypes: bound.map(|operand| type_of(work, operand)),
            ranks,
            shares_buffer: bound[..2].iter().any(|&input| shares_buffer(work, input)),
        };
        let mut step = Step::new(source(kernel, variant), grid, args.collect());
        step.predicted = Some(machine.time(extent.cycles));
        Ok(step)
    }
}

/// The text of a kernel, which all plans share. Sizes are arguments, so the texts are few.
fn source(kernel: Kernel, variant: Variant) -> Arc<Source> {
    static KNOWN: Mutex<Vec<(Kernel, Variant, Arc<Source>)>> = Mutex::new(Vec::new());
    let mut known = KNOWN.lock();
    if let Some((.., source)) = known.iter().find(|it| (it.0, it.1) == (kernel, variant)) {
        return Arc::clone(source);
    }
    let source = Arc::new(kernel.source(variant));
    known.push((kernel, variant, Arc::clone(&source)));
    source
}

/// Whether `operand` lies in the output's buffer.
fn shares_buffer(work: &Contraction, operand: usize) -> bool {
    match [operand, C].map(|operand| temporary(work, operand)) {
        [None, None] => operand == C || work.shares_buffer,
        [input, output] => input == output,
    }
}

/// A grid of at least `workgroups`, with as few axes and spare workgroups as the limits allow.
pub(super) fn grid(machine: &Machine, workgroups: usize, threads: u32) -> Result<Grid, Excess> {
    let limit = |axis: usize| machine.info.limits.groups[axis].max(1) as usize;
    let rows = workgroups.div_ceil(limit(0));
    let z = rows.div_ceil(limit(1));
    let y = rows.div_ceil(z);
    let x = workgroups.div_ceil(y * z);
    if z > limit(2) || x * y * z > MAX_INDEX {
        return Err(Excess::Workgroups);
    }
    Ok(Grid::new([x, y, z].map(|n| n as u32), [threads, 1, 1]))
}

/// The shape of the table of axes, rounded up so that few kernels serve all problems.
fn ranks(kernel: Kernel, work: &Contraction) -> Result<Ranks, Excess> {
    let rounded = |group: &Group| match group.len() as u32 {
        0 | 1 => 1,
        rank => rank.next_multiple_of(RANK_STEP),
    };
    let mut ranks = work.groups().map(rounded);
    let has_several = |ranks: &[u32]| ranks.iter().any(|&rank| rank > 1);
    match kernel {
        // Their tables are made once per workgroup, so spare slots cost next to nothing.
        Kernel::Tiled { .. } | Kernel::Panel { .. } | Kernel::Mma(_) | Kernel::Permute { .. }
            if has_several(&ranks) =>
        {
            ranks[..3]
                .iter_mut()
                .for_each(|rank| *rank = RANK_STEP.max(*rank));
        }
        // The first two find their output once per thread, and the third is one kernel for all.
        Kernel::Direct { .. } | Kernel::Largest { .. } | Kernel::Map { .. } => {
            ranks[1] = RANK_STEP.max(ranks[1]);
        }
        _ => {}
    }
    match ranks.iter().sum::<u32>() > Ranks::MAX_SLOTS {
        true => Err(Excess::Axes),
        false => Ok(Ranks(ranks)),
    }
}
