//! `c = alpha * a + beta * c` for a permutation that passes the caches, where both operands have long runs.
//!
//! A strip is two cache lines of the output's run. For it, that many runs of the input are read side by side,
//! each in order, and every square of them is turned in registers and written at once. So reads and writes
//! overlap with no buffer between them. Where an output run starts inside a line, a strip's last elements wait
//! for the next strip, so that only whole lines go around the caches.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

use crosskern_core::{Grid, Source};

use super::axes::{A, Axes, C, blocks, part};
use super::launch::{Frame, Task, Tasks, launch};
use super::operands::{Operands, Update};
use super::simd::{LINE_BYTES, MAX_LANES, Vector};

/// The lines of a strip. The hardware follows no more streams than these have elements.
const LINES: usize = 2;
/// The elements of the input's run that a strip takes, and the bytes by which prefetches run ahead in it.
const BLOCK: usize = 2048;
const AHEAD: usize = 256;
const MOST_ROWS: usize = LINES * MAX_LANES;

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(
    #[expect(dead_code, reason = "it is reached through pointers")] MaybeUninit<[u8; LINE_BYTES]>,
);

/// For each of a line of output runs, the line that has waited and then a strip.
type Turned = [[Line; 1 + LINES]; MAX_LANES];

/// The kernel for permutations in strips.
#[derive(Clone, Debug)]
pub struct Strips {
    /// The axes along which the output is contiguous.
    pub written: Axes,
    /// Those along which the input is.
    pub read: Axes,
    /// All others.
    pub outer: Axes,
    /// About how many tasks there should be.
    pub tasks: usize,
}

impl Strips {
    /// The kernel and its grid.
    pub fn launch(self, frame: Frame) -> (Source, Grid) {
        launch(self, frame)
    }

    /// The elements of the output's run in one panel, which is a block of the input's run wide.
    fn segment(&self) -> usize {
        let whole = self.outer.len() * self.read.len().div_ceil(BLOCK);
        self.written
            .len()
            .div_ceil(self.tasks.div_ceil(whole))
            .next_multiple_of(MOST_ROWS)
    }

    /// The panels along the output's run, along the input's, and in all.
    fn panels(&self) -> [usize; 3] {
        let [segments, blocks] = [
            self.written.len().div_ceil(self.segment()),
            self.read.len().div_ceil(BLOCK),
        ];
        [segments, blocks, segments * blocks * self.outer.len()]
    }

    /// The input's runs for the elements `strip` of the output's. The last one stands in for those past the end.
    fn rows<T>(&self, from: *const T, strip: Range<usize>) -> [*const T; MOST_ROWS] {
        let (mut offsets, mut row) = (self.written.offsets(strip), from);
        std::array::from_fn(|_| {
            row = offsets.next().map_or(row, |it| from.wrapping_offset(it[A]));
            row
        })
    }

    /// # Safety
    ///
    /// As for [`Tasks::run`], with `at` at index zero of both runs.
    #[inline(always)]
    unsafe fn panel<V: Vector>(
        &self,
        at: Operands<V::Real>,
        segment: Range<usize>,
        block: Range<usize>,
        update: Update<V::Real>,
    ) {
        let size = size_of::<V::Real>();
        let (line, ahead) = (LINE_BYTES / size, AHEAD / size);
        let (height, from) = (LINES * line, at.a.wrapping_add(block.start));
        let mut waiting = [Line(MaybeUninit::uninit()); BLOCK];
        let mut both: [Turned; 2] = [[[Line(MaybeUninit::uninit()); 1 + LINES]; MAX_LANES]; 2];
        let mut targets = [ptr::null_mut(); BLOCK];
        for (target, offsets) in targets.iter_mut().zip(self.read.offsets(block.clone())) {
            *target = at.c.wrapping_offset(offsets[C]);
        }
        // The elements of an output run's line that come before a strip.
        let early = |column: usize| targets[column].addr() % LINE_BYTES / size;
        for strip in blocks(segment.clone(), height) {
            let rows = self.rows(from, strip.clone());
            let following = match strip.end < segment.end {
                true => self.rows(from, strip.end..segment.end.min(strip.end + height)),
                false => rows,
            };
            let ends = [strip.start == segment.start, strip.end == segment.end];
            // A square is written while the next is turned, since a load across two stores waits for both.
            // So an empty square follows the last.
            let mut due = 0..0;
            for (nth, columns) in blocks(0..block.len(), line)
                .chain(std::iter::once(0..0))
                .enumerate()
            {
                let (soon, there) = match columns.start + ahead {
                    column if column < block.len() => (&rows, column),
                    column => (&following, column - block.len()),
                };
                soon[..height].iter().for_each(|row| {
                    // SAFETY: the caller vouches for the instructions.
                    unsafe { V::prefetch_far(row.wrapping_add(there)) }
                });
                let turned = &mut both[nth % 2];
                // SAFETY: the rows hold the block.
                unsafe {
                    match columns.len() == line {
                        true => turn::<V>(&rows, columns.start, line, turned),
                        false => turn::<V>(&rows, columns.start, columns.len(), turned),
                    }
                }
                // The last line of the strip before goes in front of this strip, whose own last line waits.
                for (own, column) in turned.iter_mut().zip(columns.clone()) {
                    if early(column) > 0 {
                        own[0] = std::mem::replace(&mut waiting[column], own[LINES]);
                    }
                }
                for (own, column) in both[1 - nth % 2].iter().zip(due) {
                    let [before, after] = ends.map(|is_end| if is_end { 0 } else { early(column) });
                    // SAFETY: the values are the strip's, and after the first strip those that have waited.
                    // They belong to the segment.
                    unsafe {
                        let values = own.as_ptr().cast::<V::Real>().add(line - before);
                        let to = targets[column].add(strip.start - before);
                        match ends == [false; 2] && !update.reads_output() {
                            true => send::<V>(values, to, height, update),
                            false => emit::<V>(values, to, before + strip.len() - after, update),
                        }
                    }
                }
                due = columns;
            }
        }
    }
}

/// Turns `count` elements from `first` on of each of a strip's `rows`, at most a line of them.
///
/// # Safety
///
/// The rows must have these elements, and the processor `V`'s instructions.
#[inline(always)]
unsafe fn turn<V: Vector>(
    rows: &[*const V::Real; MOST_ROWS],
    first: usize,
    count: usize,
    turned: &mut Turned,
) {
    let line = LINE_BYTES / size_of::<V::Real>();
    for top in (0..LINES * line).step_by(V::LANES) {
        for columns in blocks(0..count, V::LANES) {
            // SAFETY: the columns are among those of the caller, and each of `turned` has room for a strip.
            unsafe {
                let mut square = [V::zero(); MAX_LANES];
                for (lane, row) in square[..V::LANES].iter_mut().enumerate() {
                    *row = V::read(
                        rows[top + lane].add(first + columns.start),
                        1,
                        columns.len(),
                    );
                }
                V::transpose(&mut square);
                for (lane, column) in square[..V::LANES].iter().enumerate() {
                    column.store(
                        turned[columns.start + lane]
                            .as_mut_ptr()
                            .cast::<V::Real>()
                            .add(line + top),
                    );
                }
            }
        }
    }
}

/// Replaces whole lines at `to`, around the caches.
///
/// # Safety
///
/// As for [`Update::apply_run`], with `to` aligned to a line.
#[inline(always)]
unsafe fn send<V: Vector>(
    values: *const V::Real,
    to: *mut V::Real,
    len: usize,
    update: Update<V::Real>,
) {
    for vector in 0..len / V::LANES {
        // SAFETY: the vector lies in both ranges, and is aligned in the output.
        unsafe {
            let (value, to) = (
                V::load(values.add(vector * V::LANES)),
                to.add(vector * V::LANES),
            );
            update.result(value, to, 1, V::LANES).store_uncached(to);
        }
    }
}

/// Updates `len` elements at `to`. Whole lines that replace the output go around the caches.
///
/// # Safety
///
/// As for [`Update::apply_run`].
#[inline(always)]
unsafe fn emit<V: Vector>(
    values: *const V::Real,
    to: *mut V::Real,
    len: usize,
    update: Update<V::Real>,
) {
    let line = LINE_BYTES / size_of::<V::Real>();
    let head = match update.reads_output() {
        true => len,
        false => len.min(to.addr().wrapping_neg() % LINE_BYTES / size_of::<V::Real>()),
    };
    let tail = len - (len - head) % line;
    // SAFETY: the three parts make up the range, and the middle one is aligned.
    unsafe {
        send::<V>(values.add(head), to.add(head), tail - head, update);
        for part in [0..head, tail..len] {
            if !part.is_empty() {
                update.apply_run::<V>(values.add(part.start), to.add(part.start), 1, part.len());
            }
        }
    }
}

impl Tasks for Strips {
    const NAME: &str = "permute";

    fn tasks(&self) -> usize {
        let all = self.panels()[2];
        all.div_ceil(all.div_ceil(self.tasks))
    }

    unsafe fn run<V: Vector>(&self, task: &Task<V::Real>) {
        let [segments, blocks, all] = self.panels();
        for number in part(all, all.div_ceil(self.tasks), task.index) {
            let segment = part(self.written.len(), self.segment(), number % segments);
            let block = part(self.read.len(), BLOCK, number / segments % blocks);
            let at = task
                .operands
                .at(self.outer.run_at(number / segments / blocks).offsets);
            // SAFETY: the panel lies within the axes, for which the caller vouches.
            unsafe {
                V::enter(
                    #[inline(always)]
                    || self.panel::<V>(at, segment, block, task.update),
                );
            }
        }
        // SAFETY: the caller vouches for the instructions.
        unsafe { V::fence() };
    }
}
