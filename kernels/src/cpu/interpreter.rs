//! Computes any [`Program`] a tile at a time. Each node is one loop over a register, a block of memory
//! that stays in the nearest caches, so operands pass through memory once.
//!
//! A tile is some rows by some of their terms, with whichever are contiguous in memory innermost.

mod ahead;
mod compiled;
mod memory;
mod reduce;
mod registers;
mod tile;

use std::cell::RefCell;

use crosskern_core::{Grid, Source, Workgroup};

use super::axes::{blocks, part};
use super::simd::{Target, Vector, WithVector};
use compiled::Compiled;
pub use compiled::{Interpreter, Strided};
use registers::Line;
use tile::Tile;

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
        // SAFETY: the caller vouches for the instructions, the registers' memory and the operands.
        let mut tile = unsafe { Tile::<V>::new(self, group, memory) };
        for number in (group.id()[0] as usize..tasks).step_by(group.count()[0] as usize) {
            let which = number / per_part;
            for rows in blocks(part(rows, chunk, number % per_part), self.shape[0]) {
                // SAFETY: the ranges lie within the axes, and belong to this task alone.
                unsafe { tile.run(rows, part(terms, part_len, which), which * part_stride) };
            }
        }
        if self.kernel.uncached {
            // SAFETY: the caller vouches for the instructions.
            unsafe { V::fence() };
        }
    }
}
