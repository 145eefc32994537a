//! The interpreter's parameters, and the tiles and registers that follow from them.

use std::sync::Arc;

use crosskern_core::DType;

use super::registers::Registers;
use crate::cpu::axes::Axes;
use crate::program::{Program, Schedule};

/// The values in a tile, and in one of whole short rows, where more share the cost of its passes.
const TILE: usize = 1024;
const ROWS_TILE: usize = 4096;
/// The rows of a tile whose terms are not innermost.
const ACROSS: usize = 512;
/// The most bytes that the registers take together, if they keep a row's values for a later pass.
const KEPT_BYTES: usize = 1 << 21;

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
    /// Whether it is stored, and the next store goes to the element behind each of its own, as the parts of a
    /// complex number do.
    pub leads_pair: bool,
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
    /// Whether the operands pass the caches' size, so that they are prefetched.
    pub is_large: bool,
    /// Whether results go around the caches. No input may then lie in an output's buffer.
    pub uncached: bool,
}

/// An interpreter with all that follows from it.
pub(super) struct Compiled {
    pub kernel: Interpreter,
    pub schedule: Schedule,
    pub registers: Registers,
    /// The most rows and terms of a tile.
    pub shape: [usize; 2],
    /// The tiles of one row whose values the registers keep from pass to pass.
    pub blocks: usize,
}

impl Interpreter {
    pub(super) fn operand(&self, operand: usize) -> &Strided {
        self.operands[operand]
            .as_ref()
            .expect("the planner places each operand of the program")
    }

    pub(super) fn compile(self) -> Compiled {
        let (rows, terms) = (
            self.chunk.min(self.sizes[0]),
            self.part_len.min(self.sizes[1]),
        );
        let schedule = |keeps| Schedule::new(&self.program, |it| self.operand(it).has_terms, keeps);
        let (kept, again) = (schedule(true), schedule(false));
        let shape = match (kept.sweeps(), self.along_terms) {
            (0, _) => [rows.min(TILE), 1],
            (_, true) if terms <= TILE => [rows.min(ROWS_TILE / terms), terms],
            (_, true) => [1, TILE],
            (_, false) => [rows.min(ACROSS), terms.min(2 * TILE / rows.min(ACROSS))],
        };
        let (values, blocks) = (shape[0] * shape[1], terms.div_ceil(shape[1]));
        let fits = || {
            Registers::new(&self.program, &kept, (values * blocks).min(KEPT_BYTES)).bytes()
                <= KEPT_BYTES
        };
        let (schedule, blocks) =
            match blocks == 1 || self.along_terms && kept.sweeps() > 1 && fits() {
                true => (kept, blocks),
                false => (again, 1),
            };
        Compiled {
            registers: Registers::new(&self.program, &schedule, values * blocks),
            kernel: self,
            schedule,
            shape,
            blocks,
        }
    }
}
