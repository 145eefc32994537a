//! Computes any [`Program`] a tile at a time. Each node is one loop over a register, a block of memory
//! that stays in the nearest caches, so operands pass through memory once.
//!
//! A tile is some rows by some of their terms, with whichever are contiguous in memory innermost.

mod memory;
mod reduce;
mod registers;
mod tile;

use std::cell::RefCell;
use std::sync::Arc;

use crosskern_core::{DType, Grid, Source, Workgroup};

use super::axes::{Axes, blocks, part};
use super::simd::{Target, Vector, WithVector};
use crate::program::{Program, Schedule};
use registers::{Line, Registers};
use tile::Tile;

/// The values in a tile where nothing is reduced, and else.
const MAP_TILE: usize = 512;
const TILE: usize = 2048;
/// A row of up to this many terms is one tile, if a later pass reads its values again.
const LONGEST_KEPT: usize = 8192;
/// The most bytes that the registers of such a row take together.
const KEPT_BYTES: usize = 1 << 20;

/// Where an operand lies. The first of the strides of its axes are its own.
#[derive(Clone, Debug)]
pub struct Strided {
    /// The argument that holds it; none for an operand that is only a position.
    pub argument: Option<usize>,
    /// The type of its elements.
    pub dtype: DType,
    /// Its position at index zero, in elements.
    pub origin: usize,
    /// The kept axes.
    pub rows: Axes,
    /// The reduced axes.
    pub terms: Axes,
    /// Whether it moves along those.
    pub has_terms: bool,
}

/// The kernel for any program. Its arguments are buffers, and then the program's scalars.
#[derive(Clone, Debug)]
pub struct Interpreter {
    /// What it computes.
    pub program: Arc<Program>,
    /// Each operand of the program, at its position.
    pub operands: Vec<Option<Strided>>,
    /// The number of arguments before the scalars, which follow in the order of their nodes.
    pub buffers: usize,
    /// The indices of the kept axes, and of the reduced ones.
    pub sizes: [usize; 2],
    /// Whether a tile's terms are innermost, and not its rows.
    pub along_terms: bool,
    /// The rows of one task.
    pub chunk: usize,
    /// The terms in one part of the reduction. Each part has its own tasks.
    pub part_len: usize,
    /// The distance in the outputs from one part's results to the next one's.
    pub part_stride: usize,
}

/// An interpreter with all that follows from it.
struct Compiled {
    kernel: Interpreter,
    schedule: Schedule,
    registers: Registers,
    /// The most rows and terms of a tile.
    shape: [usize; 2],
}

thread_local! {
    static MEMORY: RefCell<Vec<Line>> = const { RefCell::new(Vec::new()) };
}

impl Interpreter {
    /// The kernel under the name `label`, and its grid of at most `max_groups`.
    pub fn launch(self, label: &str, target: Target, max_groups: u32) -> (Source, Grid) {
        let tasks = self.sizes[0].div_ceil(self.chunk) * self.sizes[1].div_ceil(self.part_len);
        let source = target.select(self.compile());
        let grid = Grid::linear(tasks.min(max_groups as usize) as u32, 1);
        (source.with_label(label), grid)
    }

    fn operand(&self, operand: usize) -> &Strided {
        self.operands[operand]
            .as_ref()
            .expect("the planner places each operand of the program")
    }

    fn compile(self) -> Compiled {
        let (rows, terms) = (
            self.chunk.min(self.sizes[0]),
            self.part_len.min(self.sizes[1]),
        );
        let schedule = |keeps| Schedule::new(&self.program, |it| self.operand(it).has_terms, keeps);
        let (kept, again) = (schedule(true), schedule(false));
        let kept_bytes = |values: usize| Registers::new(&self.program, &kept, values).bytes();
        let longest = match kept.sweeps() > 1 && kept_bytes(terms.min(LONGEST_KEPT)) <= KEPT_BYTES {
            true if terms <= LONGEST_KEPT => terms.max(TILE),
            _ => TILE,
        };
        let shape = match (kept.sweeps(), self.along_terms) {
            (0, _) => [rows.min(MAP_TILE), 1],
            (_, true) => [rows.min((TILE / terms).max(1)), terms.min(longest)],
            (_, false) => [rows.min(MAP_TILE), terms.min(TILE / rows.min(MAP_TILE))],
        };
        let schedule = if shape[1] == terms { kept } else { again };
        Compiled {
            registers: Registers::new(&self.program, &schedule, shape[0] * shape[1]),
            kernel: self,
            schedule,
            shape,
        }
    }
}

impl WithVector for Compiled {
    type Output = Source;

    fn with<V: Vector>(self) -> Source {
        Source::rust("interpreter", move |group: &Workgroup<'_>| {
            MEMORY.with_borrow_mut(|memory| {
                let lines = self.registers.bytes() / size_of::<Line>();
                memory.resize(lines.max(memory.len()), Line::ZERO);
                // SAFETY: the target has `V`'s instructions, the memory holds the registers, and
                // whoever launches the kernel vouches for the operands.
                unsafe { self.run::<V>(group, memory.as_mut_ptr().cast()) }
            })
        })
    }
}

impl Compiled {
    /// Runs the tasks of `group`, which no other workgroup has.
    ///
    /// # Safety
    ///
    /// As for [`Tile::new`].
    unsafe fn run<V: Vector>(&self, group: &Workgroup<'_>, memory: *mut u8) {
        let Interpreter {
            sizes: [rows, terms],
            chunk,
            part_len,
            part_stride,
            ..
        } = self.kernel;
        let per_part = rows.div_ceil(chunk);
        let tasks = per_part * terms.div_ceil(part_len);
        // SAFETY: the caller's promises are passed on.
        let mut tile = unsafe { Tile::<V>::new(self, group, memory) };
        for number in (group.id()[0] as usize..tasks).step_by(group.count()[0] as usize) {
            let which = number / per_part;
            for rows in blocks(part(rows, chunk, number % per_part), self.shape[0]) {
                // SAFETY: the ranges lie within the axes, and belong to this task alone.
                unsafe { tile.run(rows, part(terms, part_len, which), which * part_stride) };
            }
        }
    }
}
