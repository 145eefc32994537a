//! The Rust types of elements.

use std::fmt;

use bytemuck::{NoUninit, Pod, Zeroable};
pub use half::{bf16, f16};

use crate::{DType, Number, Result, host_buffer};

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that tensors can hold: any [`Element`], or `bool`. The trait is sealed.
pub trait Storable:
    sealed::Sealed + NoUninit + Zeroable + PartialEq + fmt::Debug + Send + Sync + 'static
{
    /// The same type at run time.
    const STORED_AS: DType;

    /// The type of a plain number to the left of an operator: `f32` for the 16-bit types, and
    /// otherwise the type itself.
    type Literal: Storable;

    /// The type of an expression's sum: `i64` for `u8` and `bool`, and otherwise the type itself.
    type Total: Storable;

    #[doc(hidden)]
    fn to_number(self) -> Number;

    /// Fills `host` from the bytes that `download` writes.
    #[doc(hidden)]
    fn download_with(
        host: &mut [Self],
        download: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()>;
}

/// A number that tensors can hold: `f32`, `f64`, [`f16`](struct@f16), [`bf16`], `i32`, `i64` or `u8`.
///
/// The trait is sealed, and more types may come. An operation that has no meaning for one is
/// [`Error::Unsupported`](crate::Error::Unsupported), as `f64` is on a device that lacks it.
pub trait Element: Storable + Pod {
    /// The same type at run time.
    const DTYPE: DType;

    /// The value of this type that is nearest to `value`.
    fn from_f64(value: f64) -> Self;

    /// The `f64` that is nearest to this value. For all types but `i64`, it is equal.
    fn to_f64(self) -> f64;
}

/// `f32`, `f64`, [`f16`](struct@f16) or [`bf16`].
pub trait FloatElement: Element<Total = Self> {}

/// `i32`, `i64` or `u8`.
pub trait IntegerElement: Element {}

/// Each row has the type, its kind, its [`DType`], its literals and totals, and its conversion.
macro_rules! elements {
    ($($type:ident: $kind:ident $number:ident, $dtype:ident, $literal:ty, $total:ty,
       |$value:ident| $from_f64:expr;)*) => {$(
        impl sealed::Sealed for $type {}
        impl $kind for $type {}

        impl Storable for $type {
            const STORED_AS: DType = DType::$dtype;
            type Literal = $literal;
            type Total = $total;

            #[inline]
            fn to_number(self) -> Number {
                Number::$number(self.into())
            }

            fn download_with(
                host: &mut [Self],
                download: impl FnOnce(&mut [u8]) -> Result<()>,
            ) -> Result<()> {
                download(bytemuck::cast_slice_mut(host))
            }
        }

        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn from_f64($value: f64) -> Self {
                $from_f64
            }

            #[inline]
            fn to_f64(self) -> f64 {
                self.to_number().to_f64()
            }
        }
    )*};
}

elements! {
    f32: FloatElement Float, F32, f32, f32, |value| value as f32;
    f64: FloatElement Float, F64, f64, f64, |value| value;
    f16: FloatElement Float, F16, f32, f16, |value| f16::from_f64(value);
    bf16: FloatElement Float, BF16, f32, bf16, |value| bf16::from_f64(value);
    i32: IntegerElement Integer, I32, i32, i32, |value| value.round_ties_even() as i32;
    i64: IntegerElement Integer, I64, i64, i64, |value| value.round_ties_even() as i64;
    u8: IntegerElement Integer, U8, u8, i64, |value| value.round_ties_even() as u8;
}

impl sealed::Sealed for bool {}

impl Storable for bool {
    const STORED_AS: DType = DType::Bool;
    type Literal = bool;
    type Total = i64;

    fn to_number(self) -> Number {
        Number::Integer(self.into())
    }

    /// Memory that another library has written may hold other bytes than 0 and 1.
    fn download_with(
        host: &mut [Self],
        download: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let mut bytes = host_buffer::<u8>(host.len())?;
        download(&mut bytes)?;
        (host.iter_mut().zip(bytes)).for_each(|(flag, byte)| *flag = byte != 0);
        Ok(())
    }
}
