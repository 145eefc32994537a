//! The ways to multiply `f32` and `f64`.

use std::fmt;

use crate::DType;

/// How the products of `f32` or `f64` tensors are computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// In the tensors' own type.
    #[default]
    Full,
    /// On tensor cores, from inputs rounded to 11 significant bits, with sums in `f32`.
    Tf32,
    /// On tensor cores, from inputs split into two narrow parts, with at most 1.25 times the error of `f32`.
    F32Split,
    /// For `f64`: on tensor cores, from exact products of bytes, with no more error than `f64`. Where the data or the sizes
    /// do not suit that, it is the same as [`Full`](Self::Full).
    F64Split,
}

impl Precision {
    /// Its name in messages and, but for `full`, in workload names.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Tf32 => "tf32",
            Self::F32Split => "f32-split",
            Self::F64Split => "f64-split",
        }
    }

    /// What a device needs for it, in words.
    #[doc(hidden)]
    pub const fn needs(self) -> &'static str {
        match self {
            Self::Tf32 | Self::F32Split => {
                "CUDA and compute capability 8.0, or cooperative matrices on wgpu"
            }
            Self::Full | Self::F64Split => "CUDA and compute capability 8.0",
        }
    }

    /// The real and the complex type that it is for, unless it is for all.
    #[doc(hidden)]
    pub const fn types(self) -> Option<[DType; 2]> {
        match self {
            Self::Full => None,
            Self::Tf32 | Self::F32Split => Some([DType::F32, DType::C32]),
            Self::F64Split => Some([DType::F64, DType::C64]),
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
