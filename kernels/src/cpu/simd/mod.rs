//! The vector operations that every kernel is written in, and the instruction sets that have them.

/// Methods of [`Vector`] whose bodies are nothing but intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($(fn $name:ident $parameters:tt $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        unsafe fn $name $parameters $(-> $result)? {
            // SAFETY: the trait's conditions are those of the intrinsics.
            unsafe { $body }
        }
    )*};
}

#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
mod target;
#[cfg(target_arch = "x86_64")]
mod x86;

use std::ops::{Add, Mul};
use std::ptr;

use crosskern_core::Element;

pub(super) use target::WithVector;
pub use target::{Simd, Target};

/// The most lanes that any vector has.
pub(super) const MAX_LANES: usize = 16;

/// The size of a cache line.
pub(super) const LINE_BYTES: usize = 64;

/// An element with its arithmetic.
pub(super) trait Real: Element + Add<Output = Self> + Mul<Output = Self> {
    const ZERO: Self;
    const ONE: Self;
}

impl Real for f32 {
    const ZERO: Self = 0.0;
    const ONE: Self = 1.0;
}

impl Real for f64 {
    const ZERO: Self = 0.0;
    const ONE: Self = 1.0;
}

/// One register of `LANES` elements.
///
/// Every method needs a processor with the type's instruction set, and those with a pointer need it
/// to be valid for the lanes that they touch. No other alignment than the element's is needed.
pub(super) trait Vector: Copy + 'static {
    type Real: Real;
    const LANES: usize = size_of::<Self>() / size_of::<Self::Real>();
    /// Vectors in a row of the register tile: 4 with 32 registers, 2 with 16.
    const TILE_VECTORS: usize;
    /// Whether [`mul_add`](Self::mul_add) is one instruction.
    const FUSES: bool = true;

    /// Runs `body` in a function of its own that is compiled for the instruction set. The closure
    /// and all vector code that it calls must be `#[inline(always)]`.
    unsafe fn enter<R>(body: impl FnOnce() -> R) -> R;

    unsafe fn splat(value: Self::Real) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    /// `self * factor + addend`, fused where the instruction set can.
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// Interleaves the lower halves, and the upper halves.
    unsafe fn zip(self, other: Self) -> [Self; 2];

    #[inline(always)]
    unsafe fn zero() -> Self {
        // SAFETY: the caller's.
        unsafe { Self::splat(Self::Real::ZERO) }
    }

    #[inline(always)]
    unsafe fn load(from: *const Self::Real) -> Self {
        // SAFETY: a vector is its lanes in order.
        unsafe { from.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut Self::Real) {
        // SAFETY: as for `load`.
        unsafe { to.cast::<Self>().write_unaligned(self) }
    }

    /// Loads `count` lanes, at most `LANES`, and zeroes the others.
    #[inline(always)]
    unsafe fn load_first(from: *const Self::Real, count: usize) -> Self {
        // SAFETY: only `count` elements are read.
        unsafe {
            match count == Self::LANES {
                true => Self::load(from),
                false => Self::gather(from, 1, count),
            }
        }
    }

    /// Stores `count` lanes, at most `LANES`.
    #[inline(always)]
    unsafe fn store_first(self, to: *mut Self::Real, count: usize) {
        // SAFETY: only `count` elements are written.
        unsafe {
            match count == Self::LANES {
                true => self.store(to),
                false => self.scatter(to, 1, count),
            }
        }
    }

    /// Stores around the caches, to an address that is a multiple of the vector's size. The thread
    /// must call `fence` before anything else touches that memory.
    #[inline(always)]
    unsafe fn store_uncached(self, to: *mut Self::Real) {
        // SAFETY: the caller's.
        unsafe { self.store(to) }
    }

    #[inline(always)]
    unsafe fn fence() {}

    /// Starts to load a line into the nearest cache. Any address will do.
    #[inline(always)]
    unsafe fn prefetch(_: *const Self::Real) {}

    /// Starts to load a line into the second cache. Any address will do.
    #[inline(always)]
    unsafe fn prefetch_far(_: *const Self::Real) {}

    /// Loads `count` elements that lie `stride` apart, and zeroes the other lanes.
    #[inline(always)]
    unsafe fn gather(from: *const Self::Real, stride: isize, count: usize) -> Self {
        let mut lanes = [Self::Real::ZERO; MAX_LANES];
        // SAFETY: only `count` elements are read, and `lanes` holds a vector.
        unsafe {
            for (index, lane) in lanes[..Self::LANES].iter_mut().enumerate() {
                if index < count {
                    *lane = *from.offset(index as isize * stride);
                }
            }
            Self::load(lanes.as_ptr())
        }
    }

    /// Stores `count` lanes `stride` apart.
    #[inline(always)]
    unsafe fn scatter(self, to: *mut Self::Real, stride: isize, count: usize) {
        let lanes = ptr::from_ref(&self).cast::<Self::Real>();
        for index in (0..Self::LANES).take_while(|&index| index < count) {
            // SAFETY: a vector is its lanes in order, and only `count` elements are written.
            unsafe { *to.offset(index as isize * stride) = *lanes.add(index) };
        }
    }

    /// As `gather`, by the fastest means. With a stride of 0, all lanes hold the element.
    #[inline(always)]
    unsafe fn read(from: *const Self::Real, stride: isize, count: usize) -> Self {
        // SAFETY: the caller's.
        unsafe {
            match stride {
                1 if count == Self::LANES => Self::load(from),
                1 => Self::load_first(from, count),
                0 => Self::splat(*from),
                _ => Self::gather(from, stride, count),
            }
        }
    }

    /// As `scatter`, by the fastest means.
    #[inline(always)]
    unsafe fn write(self, to: *mut Self::Real, stride: isize, count: usize) {
        // SAFETY: the caller's.
        unsafe {
            match stride {
                1 if count == Self::LANES => self.store(to),
                1 => self.store_first(to, count),
                _ => self.scatter(to, stride, count),
            }
        }
    }

    /// Transposes the square of the first `LANES` vectors.
    #[inline(always)]
    unsafe fn transpose(square: &mut [Self; MAX_LANES]) {
        // Each perfect shuffle rotates the bits of an element's position by one.
        for _ in 0..Self::LANES.ilog2() {
            let before = *square;
            for pair in 0..Self::LANES / 2 {
                // SAFETY: the caller vouches for the instructions.
                [square[2 * pair], square[2 * pair + 1]] =
                    unsafe { before[pair].zip(before[pair + Self::LANES / 2]) };
            }
        }
    }

    /// The sum of the lanes.
    #[inline(always)]
    unsafe fn total(mut self) -> Self::Real {
        // SAFETY: the caller's, and a vector starts with its first lane.
        unsafe {
            for _ in 0..Self::LANES.ilog2() {
                let [low, high] = self.zip(self);
                self = low.add(high);
            }
            *ptr::from_ref(&self).cast()
        }
    }
}
