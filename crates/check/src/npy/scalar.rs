//! The element types of `.npy` files, and their conversion to floats and complex numbers.

use std::fmt;
use std::str::FromStr;

use bytemuck::cast_slice_mut;
use crosskern_core::{DType, Element};

/// The family of an element type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// One byte, zero or not.
    Bool,
    /// Signed integers.
    Int,
    /// Unsigned integers.
    Uint,
    /// IEEE floats.
    Float,
    /// Two IEEE floats: the real part, then the imaginary one.
    Complex,
    /// bfloat16. NumPy has no code for it, so ml_dtypes and JAX save it as two raw bytes, `V2`. The
    /// file does not prove the type, so a reader should have the user's word for it.
    Bfloat,
}

/// A type that can be converted. It prints as NumPy names it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scalar {
    /// Its family.
    pub kind: Kind,
    /// In bytes: 1, 2, 4, 8 or 16.
    pub size: usize,
    pub(super) is_big_endian: bool,
}

impl Scalar {
    /// Whether `f32` holds every value of the type, or of its parts.
    pub fn fits_f32(self) -> bool {
        let Self { kind, size, .. } = self.part();
        size <= if kind == Kind::Float { 4 } else { 2 }
    }

    /// The type of a complex number's parts. Any other type is its own.
    pub fn part(self) -> Self {
        match self.kind {
            Kind::Complex => Self {
                kind: Kind::Float,
                size: self.size / 2,
                ..self
            },
            _ => self,
        }
    }

    /// Turns elements into those of the other byte order. The parts of a complex one keep their places.
    pub(super) fn swap_bytes(self, bytes: &mut [u8]) {
        (bytes.chunks_exact_mut(self.part().size)).for_each(<[u8]>::reverse);
    }

    /// Fills `elements` from `bytes`, and gives the first value that this changes. Complex numbers
    /// need complex `elements`.
    pub(super) fn convert<T: Element>(
        self,
        bytes: &mut [u8],
        elements: &mut [T],
    ) -> Option<String> {
        if self.is_big_endian {
            self.swap_bytes(bytes);
        }
        self.decode(bytes, elements)
    }

    /// The same for `bytes` that are little-endian.
    fn decode<T: Element>(self, bytes: &[u8], elements: &mut [T]) -> Option<String> {
        match (self.kind, self.size) {
            (Kind::Bool, _) => each(bytes, elements, |[byte]| i128::from(byte != 0)),
            (Kind::Int, 1) => each(bytes, elements, |it| i128::from(i8::from_le_bytes(it))),
            (Kind::Int, 2) => each(bytes, elements, |it| i128::from(i16::from_le_bytes(it))),
            (Kind::Int, 4) => each(bytes, elements, |it| i128::from(i32::from_le_bytes(it))),
            (Kind::Int, _) => each(bytes, elements, |it| i128::from(i64::from_le_bytes(it))),
            (Kind::Uint, 1) => each(bytes, elements, |[byte]| i128::from(byte)),
            (Kind::Uint, 2) => each(bytes, elements, |it| i128::from(u16::from_le_bytes(it))),
            (Kind::Uint, 4) => each(bytes, elements, |it| i128::from(u32::from_le_bytes(it))),
            (Kind::Uint, _) => each(bytes, elements, |it| i128::from(u64::from_le_bytes(it))),
            (Kind::Float, 2) => each(bytes, elements, |it| half::f16::from_le_bytes(it).to_f64()),
            (Kind::Float, 4) => each(bytes, elements, |it| f64::from(f32::from_le_bytes(it))),
            (Kind::Float, _) => each(bytes, elements, f64::from_le_bytes),
            (Kind::Complex, _) => match T::DTYPE.real() {
                DType::F32 => self.part().decode::<f32>(bytes, cast_slice_mut(elements)),
                _ => self.part().decode::<f64>(bytes, cast_slice_mut(elements)),
            },
            (Kind::Bfloat, _) => each(bytes, elements, |it| half::bf16::from_le_bytes(it).to_f64()),
        }
    }
}

/// A type that holds every value of some file types.
trait Exact: Copy + fmt::Debug {
    fn nearest(self) -> f64;
    fn equals(self, float: f64) -> bool;
}

impl Exact for i128 {
    fn nearest(self) -> f64 {
        self as f64
    }

    fn equals(self, float: f64) -> bool {
        float as Self == self
    }
}

impl Exact for f64 {
    fn nearest(self) -> f64 {
        self
    }

    fn equals(self, float: f64) -> bool {
        float == self || self.is_nan()
    }
}

fn each<T: Element, V: Exact, const SIZE: usize>(
    bytes: &[u8],
    elements: &mut [T],
    decode: impl Fn([u8; SIZE]) -> V,
) -> Option<String> {
    let mut rounded = None;
    for (element, &bytes) in elements.iter_mut().zip(bytes.as_chunks().0) {
        let value = decode(bytes);
        *element = T::from_f64(value.nearest());
        if rounded.is_none() && !value.equals(element.to_f64()) {
            rounded = Some(format!("{value:?}"));
        }
    }
    rounded
}

/// From a header's `descr`, such as `<f4`. An error is a sentence less its subject.
impl FromStr for Scalar {
    type Err = String;

    fn from_str(descr: &str) -> Result<Self, String> {
        let quoted: String = descr.chars().take(32).collect();
        let refused = |what: &str, cure: &str| Err(format!("holds {what} ({quoted:?}); {cure}"));
        let valid = "only floats, complex numbers, integers and booleans can be used";
        let mut code = descr
            .strip_prefix(['<', '>', '|', '='])
            .unwrap_or(descr)
            .chars();
        let (kind, size) = match (code.next(), code.as_str().parse()) {
            (Some('b'), Ok(1)) => (Kind::Bool, 1),
            (Some('i'), Ok(size @ (1 | 2 | 4 | 8))) => (Kind::Int, size),
            (Some('u'), Ok(size @ (1 | 2 | 4 | 8))) => (Kind::Uint, size),
            (Some('f'), Ok(size @ (2 | 4 | 8))) => (Kind::Float, size),
            (Some('c'), Ok(size @ (8 | 16))) => (Kind::Complex, size),
            (Some('V'), Ok(2)) => (Kind::Bfloat, 2),
            (Some('f'), Ok(12 | 16)) => return refused("long doubles", "save it as float64"),
            (Some('c'), Ok(24 | 32)) => {
                return refused("complex long doubles", "save it as complex128");
            }
            (Some('O'), _) => return refused("pickled Python objects", valid),
            (Some('S' | 'U'), _) => return refused("strings", valid),
            (Some('M' | 'm'), _) => return refused("dates or times", valid),
            _ => return refused("an unknown type", valid),
        };
        let is_native = !descr.starts_with(['<', '>']);
        let is_big_endian = descr.starts_with('>') || (is_native && cfg!(target_endian = "big"));
        Ok(Self {
            kind,
            size,
            is_big_endian,
        })
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let bits = 8 * self.size;
        match self.kind {
            Kind::Bool => write!(f, "bool"),
            Kind::Int => write!(f, "int{bits}"),
            Kind::Uint => write!(f, "uint{bits}"),
            Kind::Float => write!(f, "float{bits}"),
            Kind::Complex => write!(f, "complex{bits}"),
            Kind::Bfloat => write!(f, "bfloat{bits}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use crosskern_core::{c32, c64};

    use super::*;

    #[test]
    fn each_part_of_a_complex_number_is_converted_in_its_place() {
        let scalar: Scalar = ">c16".parse().unwrap();
        let bytes = || [2.0, 0.1].map(f64::to_be_bytes).concat();
        let (mut narrow, mut wide) = ([c32::ZERO], [c64::ZERO]);
        assert_eq!(scalar.convert(&mut bytes(), &mut narrow).unwrap(), "0.1");
        assert_eq!(scalar.convert(&mut bytes(), &mut wide), None);
        assert_eq!((narrow, wide), ([c32::new(2.0, 0.1)], [c64::new(2.0, 0.1)]));
        assert!("<c32".parse::<Scalar>().unwrap_err().contains("complex128"));
    }
}
