//! Vectors as arrays, which the compiler maps to whatever the target always has.

use std::array;

use super::{Real, Vector};

#[derive(Clone, Copy)]
#[repr(transparent)]
pub(super) struct Lanes<T, const N: usize>([T; N]);

impl<T: Real, const N: usize> Vector for Lanes<T, N> {
    type Real = T;
    const TILE_VECTORS: usize = 2;
    const FUSES: bool = false;

    #[inline(never)]
    unsafe fn enter<R>(body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    unsafe fn splat(value: T) -> Self {
        Self([value; N])
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        Self(array::from_fn(|lane| self.0[lane] + other.0[lane]))
    }

    #[inline(always)]
    unsafe fn mul(self, other: Self) -> Self {
        Self(array::from_fn(|lane| self.0[lane] * other.0[lane]))
    }

    /// Not fused: without the instruction, that would be a library call for each lane.
    #[inline(always)]
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
        // SAFETY: these need no instruction set.
        unsafe { self.mul(factor).add(addend) }
    }

    #[inline(always)]
    unsafe fn zip(self, other: Self) -> [Self; 2] {
        let pair = [self.0, other.0];
        let half = |first: usize| Self(array::from_fn(|lane| pair[lane % 2][first + lane / 2]));
        [half(0), half(N / 2)]
    }
}
