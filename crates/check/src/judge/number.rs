//! Numbers of any type that a file or a kernel's buffer can hold.

use bytemuck::pod_read_unaligned as read;
use crosskern_core::NumberType::{self, F16, F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};
use half::{bf16, f16};

use crate::npy::{Kind, Scalar};

/// The type of a file's elements.
pub(super) fn type_of(scalar: Scalar) -> NumberType {
    let by_size = match scalar.kind {
        Kind::Float => [F16, F16, F32, F64],
        Kind::Bfloat => return NumberType::BF16,
        Kind::Int => [I8, I16, I32, I64],
        Kind::Bool | Kind::Uint => [U8, U16, U32, U64],
    };
    by_size[scalar.size.ilog2().min(3) as usize]
}

/// One element, exactly.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Integer(i128),
    Real(f64),
}

impl Number {
    /// The elements that `bytes` hold.
    pub fn all(of: NumberType, bytes: &[u8]) -> Vec<Self> {
        let one = |bytes: &[u8]| match of {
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
        };
        bytes.chunks_exact(of.size()).map(one).collect()
    }

    /// The nearest `f64`.
    pub fn real(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Real(value) => value,
        }
    }

    /// Appends the value as a number of type `to`. An integer type keeps only what fits.
    pub fn write(self, to: NumberType, bytes: &mut Vec<u8>) {
        let whole = match self {
            Self::Integer(value) => value,
            Self::Real(value) => value as i128,
        };
        match (to, to.size()) {
            (F16, _) => bytes.extend(f16::from_f64(self.real()).to_ne_bytes()),
            (NumberType::BF16, _) => bytes.extend(bf16::from_f64(self.real()).to_ne_bytes()),
            (F32, _) => bytes.extend((self.real() as f32).to_ne_bytes()),
            (F64, _) => bytes.extend(self.real().to_ne_bytes()),
            (_, 1) => bytes.push(whole as u8),
            (_, 2) => bytes.extend((whole as u16).to_ne_bytes()),
            (_, 4) => bytes.extend((whole as u32).to_ne_bytes()),
            _ => bytes.extend((whole as u64).to_ne_bytes()),
        }
    }

    /// The value with no more digits than type `of` needs.
    pub fn text(self, of: NumberType) -> String {
        match self {
            Self::Integer(value) => value.to_string(),
            Self::Real(value) if of == F64 => value.to_string(),
            Self::Real(value) => (value as f32).to_string(),
        }
    }
}
