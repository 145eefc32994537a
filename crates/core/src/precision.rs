//! The ways to multiply `f32`.

use std::fmt;

/// How the products of `f32` tensors are computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// In the tensors' own type.
    #[default]
    Full,
    /// On tensor cores, from inputs rounded to 11 significant bits, with sums in `f32`.
    Tf32,
    /// On tensor cores, from inputs split into two TF32 parts, with at most 1.25 times the error of `f32`.
    F32Split,
}

impl Precision {
    /// Its name in messages and, but for `full`, in workload names.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Full => "full",
            Self::Tf32 => "tf32",
            Self::F32Split => "f32-split",
        }
    }
}

impl fmt::Display for Precision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
