//! Carries rows of results from a buffer to columns that lie anywhere in the output.

use std::mem::MaybeUninit;
use std::ops::Range;

use super::axes::{Axes, C};
use super::operands::Update;
use super::simd::{LINE_BYTES, Vector};

/// Columns that are neighbours in the output.
#[derive(Clone, Copy)]
struct Stretch {
    offset: isize,
    len: usize,
}

/// Where up to `N` consecutive columns lie in a row of the output.
pub(super) struct Outlet<const N: usize> {
    /// The first `count` are set.
    stretches: [MaybeUninit<Stretch>; N],
    count: usize,
    columns: usize,
}

impl<const N: usize> Outlet<N> {
    #[inline(always)]
    pub fn new() -> Self {
        Self {
            stretches: [MaybeUninit::uninit(); N],
            count: 0,
            columns: 0,
        }
    }

    /// Points the outlet at `columns`, of which there is at least one.
    #[inline(always)]
    pub fn aim(&mut self, axes: &Axes, columns: Range<usize>) {
        (self.count, self.columns) = (0, columns.len());
        let most = if axes.strides()[C] == 1 { N } else { 1 };
        let mut open = Stretch { offset: 0, len: 0 };
        for piece in axes.pieces(columns, most) {
            if self.count == 0 || piece.offsets[C] != open.offset + open.len as isize {
                (open.offset, open.len) = (piece.offsets[C], 0);
                self.count += 1;
            }
            open.len += piece.len;
            self.stretches[self.count - 1].write(open);
        }
    }

    #[inline(always)]
    fn stretches(&self) -> &[Stretch] {
        // SAFETY: `aim` has set that many.
        unsafe { std::slice::from_raw_parts(self.stretches.as_ptr().cast(), self.count) }
    }

    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The offset of the first column, if all the others follow it in memory.
    #[inline(always)]
    pub fn contiguous(&self) -> Option<isize> {
        (self.count == 1).then(|| self.stretches()[0].offset)
    }

    /// Starts to load the lines that [`write`](Self::write) stores to through the caches.
    ///
    /// # Safety
    ///
    /// The processor must have `V`'s instructions.
    #[inline(always)]
    pub unsafe fn prefetch<V: Vector>(&self, rows: &[*mut V::Real], uncached: bool) {
        let line = LINE_BYTES / size_of::<V::Real>();
        for stretch in self.stretches() {
            for row in rows {
                let first = row.wrapping_offset(stretch.offset);
                let end = first.wrapping_add(stretch.len);
                // SAFETY: the caller's; any address will do.
                unsafe {
                    if !uncached {
                        let mut at = first;
                        while at < end {
                            V::prefetch_far(at);
                            at = at.wrapping_add(line);
                        }
                    } else if !first.addr().is_multiple_of(LINE_BYTES) {
                        V::prefetch_far(first);
                    }
                    if !end.addr().is_multiple_of(LINE_BYTES) {
                        V::prefetch_far(end);
                    }
                }
            }
        }
    }

    /// Updates the columns of `rows` from values that lie `pitch` apart by row. With `uncached`,
    /// whole lines go around the caches, and the thread must call `V::fence` afterwards.
    ///
    /// # Safety
    ///
    /// The processor must have `V`'s instructions, and both must be valid for the block's size.
    #[inline(always)]
    pub unsafe fn write<V: Vector>(
        &self,
        (values, pitch): (*const V::Real, usize),
        rows: &[*mut V::Real],
        update: Update<V::Real>,
        uncached: bool,
    ) {
        for (index, row) in rows.iter().enumerate() {
            let mut from = values.wrapping_add(index * pitch);
            for &Stretch { offset, len } in self.stretches() {
                // SAFETY: the stretch lies in the block, for which the caller vouches.
                unsafe { write::<V>(from, row.wrapping_offset(offset), len, update, uncached) };
                from = from.wrapping_add(len);
            }
        }
    }
}

/// Updates `len` neighbours in the output from consecutive values.
///
/// # Safety
///
/// As for [`Outlet::write`].
#[inline(always)]
pub(super) unsafe fn write<V: Vector>(
    from: *const V::Real,
    to: *mut V::Real,
    len: usize,
    update: Update<V::Real>,
    uncached: bool,
) {
    let line = LINE_BYTES / size_of::<V::Real>();
    // SAFETY: the three parts make up `len`, and the head aligns the stores that go around the caches.
    unsafe {
        if len == 1 {
            update.apply_one(*from, to);
        } else if uncached && len >= line {
            let head = to.addr().wrapping_neg() % LINE_BYTES / size_of::<V::Real>();
            let tail = len - (len - head) % line;
            update.apply_run::<V>(from, to, 1, head);
            for at in (head..tail).step_by(V::LANES) {
                let (value, to) = (V::load(from.add(at)), to.add(at));
                update.result(value, to, 1, V::LANES).store_uncached(to);
            }
            update.apply_run::<V>(from.add(tail), to.add(tail), 1, len - tail);
        } else {
            update.apply_run::<V>(from, to, 1, len);
        }
    }
}
