//! Plans for products that use each element many times, and so run on register tiles.

use crosskern_kernels::cpu::Matmul;

use super::blocking::{Chunk, Model, Packing, compact};
use super::builder::{Builder, Configuration};
use super::candidate::Candidate;
use super::machine::Machine;
use super::order::{axes, contiguous, even_run, in_strips, interleaved, leads, woven};
use super::vector;
use crate::form::{A, Axis, B, C, Form, Group, Home, Operand, extent, sorted_for};

/// Up to this many rows, packing `b` costs more than its few uses gain.
const FEW_ROWS: usize = 48;
/// A shorter run of the sum does not repay a tile's updates of the output.
const LONG_RUN: usize = 256;
/// From this many blocks of columns on, packing `a` once beats packing it for each.
const SHARING_BLOCKS: usize = 4;
/// An element that is used this often may be fetched in any order, as that costs little beside.
const MANY_USES: usize = 256;

/// The cycles of waiting for memory that arithmetic does not hide: for any element, for a new stretch, and for
/// the share of that which one element has at the most.
const ELEMENT_CYCLES: f64 = 0.35;
const STRETCH_CYCLES: f64 = 200.0;
const MOST_ELEMENT_CYCLES: f64 = 4.0;

/// A product with its loops ordered and its packing chosen.
pub(super) struct Product {
    work: Form,
    packing: Packing,
    /// The estimate for all of it on one thread.
    pub cycles: f64,
}

impl Product {
    /// The cheaper of the two ways round. `None` if there are not two inputs, or if `forced` needs
    /// scratch memory that there is no room for.
    pub fn new(builder: &Builder, work: &Form, forced: Option<Candidate>) -> Option<Self> {
        if work.inputs < 2 {
            return None;
        }
        let ways = [work.clone(), work.swapped()].into_iter();
        ways.filter_map(|work| Self::oriented(builder, work, forced))
            .min_by(|left, right| left.cycles.total_cmp(&right.cycles))
    }

    /// The product with vectors along `n`.
    fn oriented(builder: &Builder, mut work: Form, forced: Option<Candidate>) -> Option<Self> {
        let machine = builder.machine;
        order_loops(&mut work, machine.line());
        let required = match forced {
            Some(Candidate::Packed | Candidate::Shared) => Some(Packing { a: true, b: true }),
            Some(Candidate::Panel) => Some(Packing { a: false, b: true }),
            Some(Candidate::Direct) => Some(Packing { a: false, b: false }),
            _ => None,
        };
        let packing = required.unwrap_or_else(|| packing(machine, &work));
        let mut model = Model::new(builder, &work, packing);
        if model.lacks_scratch() {
            if required.is_some() {
                return None;
            }
            model.packing = Packing { a: false, b: false };
        }
        Some(Self {
            cycles: model.cycles(Chunk::whole(&work)),
            packing: model.packing,
            work,
        })
    }

    /// The estimate for operands that come from memory, where each short stretch waits for its first line.
    pub fn cycles_from_memory(&self, machine: &Machine) -> f64 {
        let Form { batch, m, n, k, .. } = &self.work;
        let waiting = |(operand, first, second): (usize, &Group, &Group)| {
            let (first, second) = match operand != C && leads(second, operand) {
                true => (second, first),
                false => (first, second),
            };
            let mut len = 1;
            for axis in first.iter().chain(second).chain(batch) {
                if axis.strides[operand] != len {
                    break;
                }
                len *= axis.size as isize;
            }
            let elements = self.work.elements_of(operand);
            let each = ELEMENT_CYCLES + (STRETCH_CYCLES / len as f64).min(MOST_ELEMENT_CYCLES);
            f64::from(elements > machine.near) * elements as f64 * each
        };
        self.cycles
            + [(A, k, m), (B, n, k), (C, n, m)]
                .into_iter()
                .map(waiting)
                .sum::<f64>()
    }

    /// Adds the steps, and returns the configuration.
    pub fn plan(mut self, builder: &mut Builder, forced: Option<Candidate>) -> Configuration {
        let shared = self.shares(builder, forced);
        if shared {
            self.pack_shared(builder);
        }
        let work = &self.work;
        let whole = Chunk::whole(work);
        // Scratch memory comes first, and the parts of the sum get what is left. A task's blocks
        // may be larger than those of the whole, which are cut to equal sizes.
        let mut model = Model::new(builder, work, self.packing);
        model.scratch = builder.reserve_scratch(2 * model.blocking(whole).scratch());
        let chunk = model.cut(builder.most_parts(work));
        let split = builder.split(work, whole.depth.div_ceil(chunk.depth), forced);
        let blocking = model.blocking(Chunk {
            depth: split.len.min(whole.depth),
            ..chunk
        });
        let line = builder.machine.line();
        // An input in place needs its runs whole.
        let room = |packed: bool, block: usize| if packed { block } else { usize::MAX };
        let depth_block = room(self.packing.a && self.packing.b, blocking.depth);
        vector::push(builder, work, split, self.cycles as usize, |work, frame| {
            let kernel = Matmul {
                batch: axes(&work.batch),
                rows: axes(&work.m),
                columns: in_strips(&work.n, B, room(blocking.pack_b, blocking.columns), line),
                depth: in_strips(&work.k, B, depth_block, line),
                chunk: [chunk.batch, chunk.rows, chunk.columns],
                blocking,
            };
            kernel.launch(frame)
        });
        let candidate = match self.packing {
            _ if shared => Candidate::Shared,
            Packing { a: true, .. } => Candidate::Packed,
            Packing { b: true, .. } => Candidate::Panel,
            Packing { .. } => Candidate::Direct,
        };
        let (tasks, blocks) = (
            (chunk.rows, chunk.columns),
            (blocking.depth, blocking.columns),
        );
        (
            candidate,
            split,
            format!(
                " tasks {}x{} blocks {}x{}",
                tasks.0, tasks.1, blocks.0, blocks.1
            ),
        )
    }

    /// Whether `a` is to be packed once for all threads.
    fn shares(&self, builder: &Builder, forced: Option<Candidate>) -> bool {
        let whole = Chunk::whole(&self.work);
        let blocking = Model::new(builder, &self.work, self.packing).blocking(whole);
        let wanted = match forced {
            Some(Candidate::Shared) => true,
            Some(Candidate::Packed) => false,
            _ => self.packing.a && whole.columns >= SHARING_BLOCKS * blocking.columns,
        };
        let scratch = blocking.scratch() * builder.machine.threads;
        wanted && self.shared_len(builder.machine).saturating_add(scratch) <= builder.room()
    }

    /// An odd number of lines, so that rows fall into different cache sets.
    fn shared_pitch(&self, machine: &Machine) -> usize {
        (extent(&self.work.k).div_ceil(machine.line()) | 1) * machine.line()
    }

    fn shared_len(&self, machine: &Machine) -> usize {
        let rows = extent(&self.work.batch) * extent(&self.work.m);
        rows.saturating_mul(self.shared_pitch(machine))
    }

    /// Adds a step that copies `a` to contiguous rows, which then take its place.
    fn pack_shared(&mut self, builder: &mut Builder) {
        let pitch = self.shared_pitch(builder.machine);
        let slot = builder.temporary(self.shared_len(builder.machine));
        let work = &mut self.work;
        // The copy can take any order, so the sum follows the other input.
        work.k = sorted_for(work.k.clone(), B);
        let mut moved = Group::new();
        let mut lay_out = |axes: &mut dyn Iterator<Item = &mut Axis>, mut stride: usize| {
            for axis in axes {
                moved.push(Axis::new(axis.size, [axis.strides[A], 0, stride as isize]));
                axis.strides[A] = stride as isize;
                stride *= axis.size;
            }
        };
        lay_out(&mut work.k.iter_mut(), 1);
        lay_out(&mut work.m.iter_mut().chain(&mut work.batch), pitch);
        let packed = Operand::new(A, Home::Temporary(slot), work.dtype, 0);
        let copy = work.copy(moved, [work.operands[A], packed]);
        work.operands[A] = packed;
        vector::elementwise(builder, &copy, None);
        self.packing.a = false;
    }
}

/// Puts first the axes along which packing and stores can move whole vectors.
fn order_loops(work: &mut Form, line: usize) {
    // Short sums spend their time on the output, whose order the rows then keep.
    let output_bound = extent(&work.n) >= MANY_USES.max(4 * extent(&work.k));
    if output_bound {
        work.m = interleaved(work.m.clone(), A, line);
    } else if contiguous(&work.m, A).is_some() {
        work.m = sorted_for(work.m.clone(), A);
        if contiguous(&work.m, C).is_some() {
            work.m = interleaved(work.m.clone(), C, line);
        }
    }
    work.n = match leads(&work.n, C) {
        true => interleaved(work.n.clone(), B, line),
        false => sorted_for(work.n.clone(), B),
    };
    work.k = match leads(&work.k, A) {
        true => interleaved(work.k.clone(), B, line),
        false => sorted_for(work.k.clone(), B),
    };
}

/// Packs an input unless the tile can read it in place as fast.
fn packing(machine: &Machine, work: &Form) -> Packing {
    let Chunk {
        rows,
        columns,
        depth,
        ..
    } = Chunk::whole(work);
    let width = machine.target.tile_columns();
    let long_runs = |operand: usize| even_run(&work.k, operand) >= depth.min(LONG_RUN);
    // Strips suit `b` but cut the runs of `a`.
    let strips = woven(&work.k, B) && rows < 8 * MANY_USES && !compact(machine, work, B);
    let along_rows = work
        .k
        .first()
        .is_none_or(|axis| axis.strides[A].unsigned_abs() <= 1);
    let a_in_place = long_runs(A) && !strips && (along_rows || compact(machine, work, A));
    let whole_panels = leads(&work.n, B) && (work.n[0].size == columns || work.n[0].size >= width);
    let cached = work.n.len() <= 1 && compact(machine, work, B);
    let b_in_place = a_in_place && long_runs(B) && whole_panels && (rows <= FEW_ROWS || cached);
    Packing {
        a: !a_in_place,
        b: !b_in_place,
    }
}
