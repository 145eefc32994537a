//! What a rig puts into an operand, or around it.

use std::sync::Arc;

use crosskern_core::DType;

use super::elements::{encode, encoded};
use super::pattern::Pattern;
use super::scale::Scale;

/// Seeded values are computed this many at a time.
const RUN: usize = 512;
/// The elements after which the contents of a guard zone repeat. No tile is a multiple of it.
const PERIOD: usize = 61;

/// Bytes for each position of an operand or of a guard zone.
#[derive(Clone, Debug, PartialEq)]
pub struct Contents(Source);

#[derive(Clone, Debug, PartialEq)]
enum Source {
    Seeded(Pattern, Scale),
    /// These bytes over and over, from the start of the buffer.
    Repeated(Vec<u8>),
    /// The bytes from the operand's lowest element to its highest.
    Given(Arc<Vec<u8>>),
}

impl Contents {
    /// `value` in each element.
    pub fn number(dtype: DType, value: f64) -> Self {
        Self(Source::Repeated(encoded(dtype, &[value])))
    }

    /// `byte` throughout.
    pub fn byte(byte: u8) -> Self {
        Self(Source::Repeated(vec![byte]))
    }

    /// The bytes from an operand's lowest element to its highest.
    pub fn bytes(bytes: Arc<Vec<u8>>) -> Self {
        Self(Source::Given(bytes))
    }

    /// The `values` from an operand's lowest element to its highest.
    pub fn values(dtype: DType, values: &[f64]) -> Self {
        Self::bytes(Arc::new(encoded(dtype, values)))
    }

    /// What belongs around an output. NaN there would hide a stray update, since NaN plus anything
    /// is NaN, and one value would hide a stray copy of a neighbour.
    pub fn marks(dtype: DType) -> Self {
        let mut values = [0.0; PERIOD];
        Pattern::reals(dtype, 0).fill(0, &mut values);
        Self(Source::Repeated(encoded(dtype, &values)))
    }

    pub(crate) fn seeded(pattern: Pattern, scale: Scale) -> Self {
        Self(Source::Seeded(pattern, scale))
    }

    /// Fills `bytes` with the elements of `size` bytes from position `first` of the buffer on. The
    /// operand's lowest element is at position `lowest`.
    pub(super) fn paint(&self, size: usize, lowest: usize, first: usize, bytes: &mut [u8]) {
        match &self.0 {
            Source::Seeded(pattern, scale) => {
                let mut values = [0.0; RUN];
                for (bytes, first) in bytes.chunks_mut(RUN * size).zip((first..).step_by(RUN)) {
                    let values = &mut values[..bytes.len() / size];
                    pattern.fill(first, values);
                    scale.apply(1, first, values);
                    encode(pattern.dtype, values, bytes);
                }
            }
            Source::Repeated(period) => {
                let cycle = period.iter().cycle().skip(first * size % period.len());
                let mut done = period.len().min(bytes.len());
                (bytes[..done].iter_mut().zip(cycle)).for_each(|(to, from)| *to = *from);
                while done < bytes.len() {
                    let more = done.min(bytes.len() - done);
                    bytes.copy_within(..more, done);
                    done += more;
                }
            }
            Source::Given(all) => {
                bytes.copy_from_slice(&all[(first - lowest) * size..][..bytes.len()]);
            }
        }
    }
}
