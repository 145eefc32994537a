//! What a kernel reads and writes, and how results reach the output.

use std::ptr;

use super::axes::{A, B, C, Offsets};
use super::simd::{Real, Vector};

/// A position in each operand. A missing input points to a 1, and all its strides are 0.
#[derive(Clone, Copy)]
pub(super) struct Operands<T> {
    pub a: *const T,
    pub b: *const T,
    pub c: *mut T,
}

impl<T> Operands<T> {
    #[inline(always)]
    pub fn at(self, offsets: Offsets) -> Self {
        Self {
            a: self.a.wrapping_offset(offsets[A]),
            b: self.b.wrapping_offset(offsets[B]),
            c: self.c.wrapping_offset(offsets[C]),
        }
    }
}

/// The rule `c = alpha * value + beta * c`.
#[derive(Clone, Copy)]
pub(super) struct Update<T> {
    alpha: T,
    beta: T,
    mode: Mode,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    /// No arithmetic, which would quiet a signalling NaN.
    Copy,
    /// The output is not read.
    Scale,
    Blend,
}

impl<T: Real> Update<T> {
    pub const COPY: Self = Self {
        alpha: T::ONE,
        beta: T::ZERO,
        mode: Mode::Copy,
    };

    pub fn new(alpha: T, beta: T) -> Self {
        let mode = match (alpha == T::ONE, beta == T::ZERO) {
            (true, true) => Mode::Copy,
            (false, true) => Mode::Scale,
            (_, false) => Mode::Blend,
        };
        Self { alpha, beta, mode }
    }

    /// The rule for further terms of a sum whose first ones are in the output.
    pub fn continued(self) -> Self {
        Self::new(self.alpha, T::ONE)
    }

    #[inline(always)]
    pub fn reads_output(self) -> bool {
        self.mode == Mode::Blend
    }

    /// The new value of `count` elements of the output that lie `stride` apart.
    ///
    /// # Safety
    ///
    /// As for [`Vector::read`].
    #[inline(always)]
    pub unsafe fn result<V>(self, value: V, c: *const T, stride: isize, count: usize) -> V
    where
        V: Vector<Real = T>,
    {
        // SAFETY: the caller's.
        unsafe {
            match self.mode {
                Mode::Copy => value,
                Mode::Scale => value.mul(V::splat(self.alpha)),
                Mode::Blend => {
                    let old = V::read(c, stride, count).mul(V::splat(self.beta));
                    value.mul_add(V::splat(self.alpha), old)
                }
            }
        }
    }

    /// Updates `count` elements of the output that lie `stride` apart.
    ///
    /// # Safety
    ///
    /// As for [`Vector::write`].
    #[inline(always)]
    pub unsafe fn apply<V>(self, value: V, c: *mut T, stride: isize, count: usize)
    where
        V: Vector<Real = T>,
    {
        // SAFETY: the caller's.
        unsafe { self.result(value, c, stride, count).write(c, stride, count) }
    }

    /// Updates the first `rows` contiguous rows at `c`, whose last vectors have `last` lanes.
    ///
    /// # Safety
    ///
    /// As for [`Vector::write`].
    #[inline(always)]
    pub unsafe fn apply_tile<V, const ROWS: usize, const VECTORS: usize>(
        self,
        values: &[[V; VECTORS]; ROWS],
        rows: usize,
        c: &[*mut T],
        last: usize,
    ) where
        V: Vector<Real = T>,
    {
        // With the mode as a constant, the loops unroll and the values stay in registers.
        macro_rules! apply_as {
            ($mode:expr) => {
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        let count = if vector + 1 == VECTORS {
                            last
                        } else {
                            V::LANES
                        };
                        let (update, value) = (
                            Self {
                                mode: $mode,
                                ..self
                            },
                            values[row][vector],
                        );
                        if row < rows {
                            // SAFETY: the caller's.
                            unsafe { update.apply(value, c[row].add(vector * V::LANES), 1, count) };
                        }
                    }
                }
            };
        }
        match self.mode {
            Mode::Copy | Mode::Scale => apply_as!(Mode::Scale),
            Mode::Blend => apply_as!(Mode::Blend),
        }
    }

    /// Updates one element.
    ///
    /// # Safety
    ///
    /// `c` must be valid.
    #[inline(always)]
    pub unsafe fn apply_one(self, value: T, c: *mut T) {
        // SAFETY: the caller's.
        unsafe {
            let result = match self.mode {
                Mode::Copy => value,
                Mode::Scale => self.alpha * value,
                Mode::Blend => self.alpha * value + self.beta * *c,
            };
            ptr::write(c, result);
        }
    }

    /// Updates `len` elements that lie `stride` apart from consecutive values.
    ///
    /// # Safety
    ///
    /// Both ranges must be valid, and the processor must have `V`'s instructions.
    #[inline(always)]
    pub unsafe fn apply_run<V>(self, values: *const T, c: *mut T, stride: isize, len: usize)
    where
        V: Vector<Real = T>,
    {
        // SAFETY: the caller's.
        unsafe {
            if stride != 1 {
                for index in 0..len {
                    self.apply_one(*values.add(index), c.offset(index as isize * stride));
                }
                return;
            }
            let mut done = 0;
            while done + V::LANES <= len {
                self.apply(V::load(values.add(done)), c.add(done), 1, V::LANES);
                done += V::LANES;
            }
            if done < len {
                self.apply(
                    V::load_first(values.add(done), len - done),
                    c.add(done),
                    1,
                    len - done,
                );
            }
        }
    }
}
