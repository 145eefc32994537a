//! Chooses the vector type at run time.

use crosskern_core::DType;

#[cfg(target_arch = "aarch64")]
use super::neon;
#[cfg(target_arch = "x86_64")]
use super::x86;
use super::{Vector, portable};

/// An instruction set that the kernels are compiled for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Set {
    #[cfg(target_arch = "x86_64")]
    Avx512,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "aarch64")]
    Neon,
    Portable,
}

/// An instruction set that this processor has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd(Set);

/// Something to do with whichever vector type is chosen at run time.
pub(in crate::cpu) trait WithVector {
    type Output;

    fn with<V: Vector>(self) -> Self::Output;
}

impl Simd {
    /// The names of the paths of all architectures.
    pub const NAMES: [&str; 4] = ["avx512", "avx2", "neon", "portable"];
    /// The path that every processor has.
    pub const PORTABLE: Self = Self(Set::Portable);

    /// The paths that this processor can run, fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let fused = is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma");
        let sets = [
            #[cfg(target_arch = "x86_64")]
            (Set::Avx512, fused && is_x86_feature_detected!("avx512f")),
            #[cfg(target_arch = "x86_64")]
            (Set::Avx2, fused),
            #[cfg(target_arch = "aarch64")]
            (Set::Neon, std::arch::is_aarch64_feature_detected!("neon")),
            (Set::Portable, true),
        ];
        let present = |(set, present): (Set, bool)| present.then_some(Self(set));
        sets.into_iter().filter_map(present)
    }

    /// One of [`NAMES`](Self::NAMES).
    pub fn name(self) -> &'static str {
        match self.0 {
            #[cfg(target_arch = "x86_64")]
            Set::Avx512 => "avx512",
            #[cfg(target_arch = "x86_64")]
            Set::Avx2 => "avx2",
            #[cfg(target_arch = "aarch64")]
            Set::Neon => "neon",
            Set::Portable => "portable",
        }
    }
}

/// An instruction set with an element type: what a kernel is made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    simd: Simd,
    double: bool,
}

impl Target {
    /// `None` if there are no kernels for `dtype`.
    pub fn new(simd: Simd, dtype: DType) -> Option<Self> {
        let double = dtype == DType::F64;
        (double || dtype == DType::F32).then_some(Self { simd, double })
    }

    /// The instruction set.
    pub fn simd(self) -> Simd {
        self.simd
    }

    /// The elements in a vector.
    pub fn lanes(self) -> usize {
        self.select(Shape).0
    }

    /// The columns of the register tile.
    pub fn tile_columns(self) -> usize {
        let (lanes, vectors) = self.select(Shape);
        lanes * vectors
    }

    /// Runs `action` with the target's vector, whose instructions the processor is known to have.
    pub(in crate::cpu) fn select<A: WithVector>(self, action: A) -> A::Output {
        match (self.simd.0, self.double) {
            #[cfg(target_arch = "x86_64")]
            (Set::Avx512, false) => action.with::<x86::F32x16>(),
            #[cfg(target_arch = "x86_64")]
            (Set::Avx512, true) => action.with::<x86::F64x8>(),
            #[cfg(target_arch = "x86_64")]
            (Set::Avx2, false) => action.with::<x86::F32x8>(),
            #[cfg(target_arch = "x86_64")]
            (Set::Avx2, true) => action.with::<x86::F64x4>(),
            #[cfg(target_arch = "aarch64")]
            (Set::Neon, false) => action.with::<neon::F32x4>(),
            #[cfg(target_arch = "aarch64")]
            (Set::Neon, true) => action.with::<neon::F64x2>(),
            (Set::Portable, false) => action.with::<portable::Lanes<f32, 4>>(),
            (Set::Portable, true) => action.with::<portable::Lanes<f64, 2>>(),
        }
    }
}

struct Shape;

impl WithVector for Shape {
    type Output = (usize, usize);

    fn with<V: Vector>(self) -> Self::Output {
        (V::LANES, V::TILE_VECTORS)
    }
}
