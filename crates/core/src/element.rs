//! Element types, at run time and at compile time.

use std::fmt;

pub use half::{bf16, f16};

/// The element type of an array.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// IEEE single precision.
    F32,
    /// IEEE double precision.
    F64,
    /// IEEE half precision, with sums in `f32`.
    F16,
    /// bfloat16, with sums in `f32`.
    BF16,
}

/// How the products of `f32` tensors are computed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Precision {
    /// In the tensors' own type.
    #[default]
    Full,
    /// On tensor cores, from inputs rounded to 11 significant bits, with sums in `f32`.
    Tf32,
    /// On tensor cores, from inputs split into two TF32 parts, as accurately as in `f32`.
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

impl DType {
    /// Bytes per element.
    pub const fn size(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F64 => 8,
            Self::F16 | Self::BF16 => 2,
        }
    }

    /// The type of sums, and of the factors `alpha` and `beta`.
    pub const fn accumulator(self) -> Self {
        match self {
            Self::F64 => Self::F64,
            Self::F32 | Self::F16 | Self::BF16 => Self::F32,
        }
    }

    /// The type's name in Rust and in workload names.
    pub const fn name(self) -> &'static str {
        match self {
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
        }
    }

    /// The nearest value of this type.
    #[doc(hidden)]
    pub fn round(self, value: f64) -> f64 {
        match self {
            Self::F32 => f64::from(value as f32),
            Self::F64 => value,
            Self::F16 => f16::from_f64(value).to_f64(),
            Self::BF16 => bf16::from_f64(value).to_f64(),
        }
    }

    /// `value`, rounded to this type's [`accumulator`](Self::accumulator), as a kernel argument.
    #[doc(hidden)]
    pub fn scalar(self, value: f64) -> Scalar {
        match self {
            Self::F32 | Self::F16 | Self::BF16 => (value as f32).into(),
            Self::F64 => value.into(),
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for f32 {}
    impl Sealed for f64 {}
    impl Sealed for super::f16 {}
    impl Sealed for super::bf16 {}
}

/// A Rust type that tensors can hold: `f32`, `f64`, [`f16`](struct@f16) or [`bf16`].
///
/// The trait is sealed, and more types may come that are not floating-point numbers. An operation
/// that has no meaning for one will be [`Error::Unsupported`](crate::Error::Unsupported), as `f64` is
/// on a device that lacks it.
pub trait Element:
    sealed::Sealed + bytemuck::Pod + PartialEq + fmt::Debug + Send + Sync + 'static
{
    /// The same type at run time.
    const DTYPE: DType;

    /// The value of this type that is nearest to `value`.
    fn from_f64(value: f64) -> Self;

    /// The `f64` that is nearest to this value. For the four floating-point types, it is equal.
    fn to_f64(self) -> f64;
}

impl Element for f32 {
    const DTYPE: DType = DType::F32;

    #[inline]
    fn from_f64(value: f64) -> Self {
        value as f32
    }

    #[inline]
    fn to_f64(self) -> f64 {
        self.into()
    }
}

impl Element for f64 {
    const DTYPE: DType = DType::F64;

    #[inline]
    fn from_f64(value: f64) -> Self {
        value
    }

    #[inline]
    fn to_f64(self) -> f64 {
        self
    }
}

macro_rules! half_element {
    ($($half:ident => $dtype:ident),*) => {$(
        impl Element for $half {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn from_f64(value: f64) -> Self {
                $half::from_f64(value)
            }

            #[inline]
            fn to_f64(self) -> f64 {
                self.into()
            }
        }
    )*};
}

half_element!(f16 => F16, bf16 => BF16);

/// A number as the bytes that a kernel receives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Scalar {
    bytes: [u8; 8],
    len: u8,
}

impl Scalar {
    /// The value in the host's byte order.
    #[inline]
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes[..usize::from(self.len)]
    }
}

macro_rules! scalar_from {
    ($($number:ty),*) => {$(
        impl From<$number> for Scalar {
            fn from(value: $number) -> Self {
                const LEN: usize = size_of::<$number>();
                let mut bytes = [0; 8];
                bytes[..LEN].copy_from_slice(&value.to_ne_bytes());
                Self { bytes, len: LEN as u8 }
            }
        }
    )*};
}

scalar_from!(i32, u32, i64, u64, f32, f64);
