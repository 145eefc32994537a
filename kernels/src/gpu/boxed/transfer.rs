//! How a workgroup's threads move one operand's box between global and local memory.
//!
//! Together they cover a part of the box: its innermost axes, and some indices of the next. A thread has a
//! few slots in that part, whose offsets it computes once. The part then repeats across the box, at offsets
//! that are constants, so an element costs no arithmetic.

use std::cmp::Ordering;

use super::Boxed;

/// A slot costs about as much as this many accesses.
const SLOT_COST: usize = 3;
const MOST_SLOTS: usize = 12;

/// The threads' places in the box of one operand.
#[derive(Clone, Debug)]
pub struct Transfer {
    /// The axes of which the box has several indices, innermost in the operand first.
    pub axes: Vec<usize>,
    /// The elements of one access, which lie along the first of them.
    pub vector: usize,
    /// The axes that the part covers whole.
    pub whole: usize,
    /// Its accesses along the next axis.
    pub partial: usize,
    /// Its accesses in all.
    pub accesses: usize,
    /// Those of one thread.
    pub slots: usize,
    /// How often it repeats.
    pub repeats: usize,
}

impl Boxed {
    /// The axes of the box of `operand`, innermost first.
    pub(super) fn in_order_of(&self, operand: usize) -> Vec<usize> {
        let is_in_box = |&it: &usize| self.axes[it].extent > 1 && self.axes[it].belongs_to(operand);
        let mut axes = Vec::from_iter((0..self.axes.len()).filter(is_in_box));
        axes.sort_by_key(|&it| {
            self.axes[it].strides[operand]
                .unsigned_abs()
                .wrapping_sub(1)
        });
        axes
    }

    /// The transfer of `operand`, in vectors as wide as global memory allows, up to `widest` elements.
    pub fn transfer(&self, operand: usize, widest: usize) -> Transfer {
        let axes = self.in_order_of(operand);
        let vector = match axes.first() {
            Some(&first) if self.axes[first].strides[operand] == 1 => {
                let own = self.axes[first].size | self.axes[first].extent;
                let others = self.axes.iter().enumerate().filter(|it| it.0 != first);
                let bits = others
                    .fold(own | widest | self.alignment[operand], |bits, (_, axis)| {
                        bits | axis.strides[operand].unsigned_abs()
                    });
                1 << bits.trailing_zeros()
            }
            _ => 1,
        };
        let mut best = Transfer {
            axes,
            vector,
            whole: 0,
            partial: 1,
            accesses: 1,
            slots: 1,
            repeats: 1,
        };
        let all: usize = (0..best.axes.len())
            .map(|it| best.length(self, it))
            .product();
        let (threads, mut inner, mut least) = (self.threads(), 1_usize, usize::MAX);
        for whole in 0..best.axes.len() {
            let length = best.length(self, whole);
            for most in inner.div_ceil(threads)..=MOST_SLOTS {
                let fitting = length.min(most * threads / inner);
                let steps = length.div_ceil(fitting);
                // Whole warps stay on whole sectors, and otherwise equal parts leave none ragged.
                let partial = match whole == 0 && !length.is_multiple_of(steps) {
                    true => fitting,
                    false => length.div_ceil(steps),
                };
                let slots = (inner * partial).div_ceil(threads);
                let repeats = steps * (all / inner / length);
                if slots * (repeats + SLOT_COST) < least {
                    least = slots * (repeats + SLOT_COST);
                    (best.whole, best.partial, best.accesses) = (whole, partial, inner * partial);
                    (best.slots, best.repeats) = (slots, repeats);
                }
                if steps == 1 {
                    break;
                }
            }
            inner *= length;
        }
        best
    }
}

impl Transfer {
    /// The accesses along the axis at `position`.
    pub(super) fn length(&self, boxed: &Boxed, position: usize) -> usize {
        boxed.axes[self.axes[position]].extent / self.width(position)
    }

    /// The indices of that axis in one access.
    pub(super) fn width(&self, position: usize) -> usize {
        if position == 0 { self.vector } else { 1 }
    }

    /// The part's accesses along each axis that it touches.
    pub(super) fn radices(&self, boxed: &Boxed) -> Vec<usize> {
        let whole = (0..self.whole).map(|position| self.length(boxed, position));
        whole.chain([self.partial]).take(self.axes.len()).collect()
    }

    /// The part's repeats along each axis. About `most` accesses of a thread are unrolled, and a loop
    /// does the rest.
    pub(super) fn repeats_along(&self, boxed: &Boxed, most: usize) -> Vec<Repeats> {
        let mut room = (most / self.slots).max(1);
        let along = |position: usize| {
            let length = self.length(boxed, position);
            let step = match position.cmp(&self.whole) {
                Ordering::Less => length,
                Ordering::Equal => self.partial,
                Ordering::Greater => 1,
            };
            let steps = length.div_ceil(step);
            // A round costs about as much as two accesses, and those past the end cost too.
            let cost = |unrolled: &usize| {
                steps.div_ceil(*unrolled) * (unrolled + 2)
                    + 2 * (steps.next_multiple_of(*unrolled) - steps)
            };
            let unrolled = (1..=room.min(steps)).min_by_key(cost).unwrap_or(1);
            room /= unrolled;
            Repeats {
                axis: self.axes[position],
                step: step * self.width(position),
                unrolled,
                rounds: steps.div_ceil(unrolled),
                has_index: position <= self.whole,
            }
        };
        (0..self.axes.len()).map(along).collect()
    }
}

/// How a transfer's part repeats along one axis.
#[derive(Clone, Copy)]
pub(super) struct Repeats {
    pub axis: usize,
    /// The indices from one to the next.
    pub step: usize,
    /// Those in the body of a loop, and the rounds of that.
    pub unrolled: usize,
    pub rounds: usize,
    /// Whether the threads differ along the axis.
    pub has_index: bool,
}
