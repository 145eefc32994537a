//! Finds the least magnitude but 0 in runs of contiguous elements, at the speed of reading them.

use std::ops::Range;
use std::slice::from_raw_parts;

use bytemuck::Pod;
use crosskern_core::{Source, Workgroup};

use super::simd::{Target, Vector, WithVector};

/// The kernel. Its first argument has a real number for each run, which it lowers. A complex element counts as its larger part.
#[derive(Clone, Debug)]
pub struct Least {
    /// Whether the elements are pairs.
    pub is_complex: bool,
    /// The position of the first run's number.
    pub first: usize,
    /// The argument that holds each run, and the run's elements in it.
    pub runs: Vec<(usize, Range<usize>)>,
}

/// The bits of a float. Without the sign they are in the order of the magnitudes, with NaN last.
trait Bits: Pod + Ord {
    const ZERO_RANK: Self;

    fn magnitude(self) -> Self;
    /// A magnitude's place in an order that has 0 last.
    fn rank(self) -> Self;
    fn of_rank(rank: Self) -> Self;
}

macro_rules! bits {
    ($($type:ty),*) => {$(
        impl Bits for $type {
            const ZERO_RANK: Self = Self::MAX;

            #[inline(always)]
            fn magnitude(self) -> Self {
                self & (Self::MAX >> 1)
            }

            #[inline(always)]
            fn rank(self) -> Self {
                self.wrapping_sub(1)
            }

            fn of_rank(rank: Self) -> Self {
                rank.wrapping_add(1)
            }
        }
    )*};
}

bits!(u32, u64);

impl Least {
    /// The kernel, whose workgroups take the runs in equal shares.
    pub fn source(self, target: Target) -> Source {
        target.select(self)
    }

    /// # Safety
    ///
    /// Nothing may write the runs meanwhile, or touch their numbers.
    #[inline(always)]
    unsafe fn run<T: Bits, const PARTS: usize>(&self, group: &Workgroup<'_>) {
        let (share, found) = (
            self.runs.len().div_ceil(group.count()[0] as usize),
            group.buffer::<T>(0),
        );
        assert!(self.first + self.runs.len() <= found.len());
        let runs = self.runs.iter().zip(self.first..);
        for ((argument, elements), at) in runs.skip(group.id()[0] as usize * share).take(share) {
            let all = group.buffer::<T>(*argument);
            // SAFETY: these are an argument's bytes, which nothing writes.
            let all = unsafe { from_raw_parts(all.cast::<T>(), all.len()) };
            let mut least = T::ZERO_RANK;
            for element in &all.as_chunks::<PARTS>().0[elements.clone()] {
                let larger = element[0].magnitude().max(element[PARTS - 1].magnitude());
                least = least.min(larger.rank());
            }
            // SAFETY: the number is within its buffer, and belongs to this run alone.
            let number = unsafe { &mut *found.cast::<T>().add(at) };
            *number = T::of_rank(least.min(number.rank()));
        }
    }
}

impl WithVector for Least {
    type Output = Source;

    fn with<V: Vector>(self) -> Source {
        // SAFETY: the target vouches for the instructions, and whoever launches the kernel for the arguments.
        Source::rust("probe", move |group: &Workgroup<'_>| unsafe {
            V::enter(
                #[inline(always)]
                || match (size_of::<V::Real>(), self.is_complex) {
                    (4, false) => self.run::<u32, 1>(group),
                    (4, true) => self.run::<u32, 2>(group),
                    (_, false) => self.run::<u64, 1>(group),
                    (_, true) => self.run::<u64, 2>(group),
                },
            )
        })
    }
}
