//! Numbers of any type that a file or a kernel's buffer can hold.

use bytemuck::pod_read_unaligned as read;
use crosskern_core::NumberType::{self, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
use crosskern_core::{DType, host_buffer};
use crosskern_harness::rig::readable;
use half::{bf16, f16};

use crate::npy::{Kind, Scalar};

/// The type of a file's elements, or of their parts if they are complex.
pub(super) fn type_of(scalar: Scalar) -> NumberType {
    let by_size = match scalar.kind {
        Kind::Float | Kind::Complex => [F16, F16, F32, F64],
        Kind::Bfloat => return NumberType::BF16,
        Kind::Int => [I8, I16, I32, I64],
        Kind::Bool | Kind::Uint => [U8, U16, U32, U64],
    };
    by_size[scalar.part().size.ilog2().min(3) as usize]
}

/// One element, exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Integer(i128),
    Real(f64),
}

impl Number {
    /// Element `index` of those that `bytes` hold.
    #[inline]
    pub fn at(of: NumberType, bytes: &[u8], index: usize) -> Self {
        let bytes = &bytes[index * of.size()..][..of.size()];
        match of {
            F16 => Self::Real(f16::from_bits(read(bytes)).into()),
            NumberType::BF16 => Self::Real(bf16::from_bits(read(bytes)).into()),
            F32 => Self::Real(read::<f32>(bytes).into()),
            F64 => Self::Real(read(bytes)),
            I8 => Self::Integer(read::<i8>(bytes).into()),
            I16 => Self::Integer(read::<i16>(bytes).into()),
            I32 => Self::Integer(read::<i32>(bytes).into()),
            I64 => Self::Integer(read::<i64>(bytes).into()),
            U8 => Self::Integer(bytes[0].into()),
            U16 => Self::Integer(read::<u16>(bytes).into()),
            U32 => Self::Integer(read::<u32>(bytes).into()),
            _ => Self::Integer(read::<u64>(bytes).into()),
        }
    }

    /// The elements that `bytes` hold.
    pub fn all(of: NumberType, bytes: &[u8]) -> impl Iterator<Item = Self> + Clone {
        (0..bytes.len() / of.size()).map(move |index| Self::at(of, bytes, index))
    }

    /// The bytes of `count` `values` as numbers of type `to`.
    pub fn collect(
        to: NumberType,
        count: usize,
        values: impl Iterator<Item = Self>,
    ) -> crosskern_core::Result<Vec<u8>> {
        let mut bytes = host_buffer(count * to.size())?;
        (values.zip(bytes.chunks_exact_mut(to.size()))).for_each(|(it, bytes)| it.write(to, bytes));
        Ok(bytes)
    }

    /// The nearest `f64`.
    pub fn real(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Real(value) => value,
        }
    }

    /// Writes the value as a number of type `to`. An integer type keeps only what fits.
    #[inline]
    fn write(self, to: NumberType, bytes: &mut [u8]) {
        let whole = match self {
            Self::Integer(value) => value,
            Self::Real(value) => value as i128,
        };
        match (to, to.size()) {
            (F16, _) => bytes.copy_from_slice(&f16::from_f64(self.real()).to_ne_bytes()),
            (NumberType::BF16, _) => {
                bytes.copy_from_slice(&bf16::from_f64(self.real()).to_ne_bytes())
            }
            (F32, _) => bytes.copy_from_slice(&(self.real() as f32).to_ne_bytes()),
            (F64, _) => bytes.copy_from_slice(&self.real().to_ne_bytes()),
            (_, 1) => bytes[0] = whole as u8,
            (_, 2) => bytes.copy_from_slice(&(whole as u16).to_ne_bytes()),
            (_, 4) => bytes.copy_from_slice(&(whole as u32).to_ne_bytes()),
            _ => bytes.copy_from_slice(&(whole as u64).to_ne_bytes()),
        }
    }

    /// The value with no more digits than type `of` needs.
    pub fn text(self, of: NumberType) -> String {
        match self {
            Self::Integer(value) => value.to_string(),
            Self::Real(value) if of == F64 => readable(DType::F64, value),
            Self::Real(value) => readable(DType::F32, value),
        }
    }
}
