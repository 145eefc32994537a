//! Spreads a box's traffic with memory over the arithmetic of its neighbours, so that neither waits for the
//! other: its lines are prefetched during the box before, and its output is written during the one after.

use super::footprint::Footprint;
use crate::cpu::operands::Update;
use crate::cpu::outlet::write;
use crate::cpu::simd::{LINE_BYTES, Real, Vector};

/// The output of a box, of which `done` elements have been written.
struct Output<'a, T> {
    ordered: *const T,
    origin: *mut T,
    /// The starts of the stretches that are left, and the length of each.
    stretches: &'a [isize],
    len: usize,
    /// The elements between two of them in the ordered output.
    gap: usize,
    done: usize,
    streams: bool,
}

/// The traffic that is still to come.
pub(super) struct Traffic<'a, T> {
    /// For each operand, its origin and the offsets of the lines to prefetch.
    lines: [(*const T, &'a [isize]); 3],
    output: Option<Output<'a, T>>,
    update: Update<T>,
    /// The lines that a tick prefetches, and the elements that it writes.
    shares: [usize; 2],
    /// What earlier ticks have written beyond their shares.
    surplus: usize,
}

impl<'a, T: Real> Traffic<'a, T> {
    pub fn new(update: Update<T>) -> Self {
        Self {
            lines: [(std::ptr::null(), &[]); 3],
            output: None,
            update,
            shares: [0; 2],
            surplus: 0,
        }
    }

    /// Shares `lines`, and the output that is waiting, among about so many `ticks`.
    pub fn start(&mut self, lines: [(*const T, &'a [isize]); 3], ticks: usize) {
        let count: usize = lines.iter().map(|it| it.1.len()).sum();
        let left = self
            .output
            .as_ref()
            .map_or(0, |it| it.stretches.len() * it.len);
        self.shares = [count, left].map(|all| all.div_ceil(ticks.max(1)));
        (self.lines, self.surplus) = (lines, 0);
    }

    /// Takes on the output of a box, from its `ordered` values. With `uncached`, the whole lines of long
    /// stretches go around the caches.
    pub fn send(
        &mut self,
        footprint: &'a Footprint,
        ordered: *const T,
        origin: *mut T,
        uncached: bool,
    ) {
        assert!(self.output.is_none());
        self.output = Some(Output {
            ordered,
            origin,
            stretches: &footprint.stretches,
            len: footprint.stretch,
            gap: footprint.pitch - footprint.stretch,
            done: 0,
            streams: uncached && footprint.ends.is_some(),
        });
    }

    /// Does one share.
    ///
    /// # Safety
    ///
    /// The processor must have `V`'s instructions, and the output that was sent must still be valid.
    #[inline(always)]
    pub unsafe fn tick<V: Vector<Real = T>>(&mut self) {
        // SAFETY: the caller vouches for both.
        unsafe { self.advance::<V>(self.shares) }
    }

    /// Does all that is left.
    ///
    /// # Safety
    ///
    /// As for [`tick`](Self::tick).
    pub unsafe fn finish<V: Vector<Real = T>>(&mut self) {
        // SAFETY: the caller vouches for the instructions and the output.
        unsafe { self.advance::<V>([usize::MAX / 2; 2]) }
    }

    #[inline(always)]
    unsafe fn advance<V: Vector<Real = T>>(&mut self, [mut fetched, written]: [usize; 2]) {
        // SAFETY: a prefetch takes any address, and each piece lies in a stretch of the output.
        unsafe {
            V::enter(
                #[inline(always)]
                || {
                    for (origin, lines) in &mut self.lines {
                        let (now, later) = lines.split_at(lines.len().min(fetched));
                        for &offset in now {
                            V::prefetch_far(origin.wrapping_offset(offset));
                        }
                        (*lines, fetched) = (later, fetched - now.len());
                    }
                    let Some(output) = &mut self.output else {
                        return;
                    };
                    let line = LINE_BYTES / size_of::<T>();
                    while self.surplus < written {
                        let Some((&start, later)) = output.stretches.split_first() else {
                            self.output = None;
                            return;
                        };
                        // A piece ends with its stretch, or on a line.
                        let to = output.origin.offset(start).add(output.done);
                        let before = to.addr() % LINE_BYTES / size_of::<T>();
                        let wanted = (written - self.surplus)
                            .max(8 * line)
                            .next_multiple_of(line);
                        let (piece, left) = (wanted - before, output.len - output.done);
                        let len = if left < piece + 2 * line { left } else { piece };
                        write::<V>(output.ordered, to, len, self.update, output.streams);
                        output.ordered = output.ordered.add(len);
                        output.done += len;
                        if len == left {
                            (output.stretches, output.done) = (later, 0);
                            output.ordered = output.ordered.wrapping_add(output.gap);
                        }
                        self.surplus += len;
                    }
                    self.surplus -= written;
                },
            );
        }
    }
}
