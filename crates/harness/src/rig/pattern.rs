//! Seeded values as a function of the position, so that the host keeps no copy of an input.

use crosskern_core::DType;

use super::elements::exponents;
use crate::wide::power_of_two;

/// The random bits behind each magnitude, and behind the choice of zeros.
const BITS: u32 = 53;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// Value number `index` of the SplitMix64 sequence that starts at `seed`.
#[inline]
pub fn random(seed: u64, index: u64) -> u64 {
    let z = seed.wrapping_add(index.wrapping_add(1).wrapping_mul(GOLDEN_RATIO));
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// Independent values of either sign, one for each position in a buffer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pattern {
    seed: u64,
    /// How many of the random bits a magnitude drops.
    shift: u32,
    /// What each magnitude is multiplied by.
    scale: f64,
    /// The least magnitude, which keeps a value from being rounded to zero.
    least: f64,
    /// Of `2^BITS` values, this many are not zero.
    kept: u64,
    /// The one position whose value is not the seed's.
    changed: Option<usize>,
    pub dtype: DType,
}

impl Pattern {
    fn new(dtype: DType, seed: u64, bits: u32, scale: f64) -> Self {
        Self {
            seed,
            shift: BITS - bits,
            scale,
            least: power_of_two(exponents(dtype).0),
            kept: 1 << BITS,
            changed: None,
            dtype,
        }
    }

    /// Integers of magnitude 1 to `2^bits`.
    pub fn integers(dtype: DType, seed: u64, bits: u32) -> Self {
        Self::new(dtype, seed, bits, 1.0)
    }

    /// Reals between -1 and 1 that use all the bits of their type. None is zero.
    pub fn reals(dtype: DType, seed: u64) -> Self {
        Self::fractions(dtype, seed, BITS)
    }

    /// Multiples of `2^-bits` between -1 and 1.
    pub fn fractions(dtype: DType, seed: u64, bits: u32) -> Self {
        Self::new(dtype, seed, bits, 1.0 / (1_u64 << bits) as f64)
    }

    /// Multiplies the values by `factor`.
    pub fn scaled(mut self, factor: f64) -> Self {
        self.scale *= factor;
        self
    }

    /// Keeps the share `density` of the values, and makes the others zero.
    pub fn thinned(mut self, density: f64) -> Self {
        self.kept = (self.kept as f64 * density.min(1.0)) as u64;
        self
    }

    /// Negates the value at `position`, or makes it 1 if it is zero.
    pub fn changed_at(mut self, position: usize) -> Self {
        self.changed = Some(position);
        self
    }

    #[inline]
    fn unrounded(&self, position: usize) -> f64 {
        let bits = random(self.seed, position as u64);
        let steps = ((bits >> (64 - BITS) >> self.shift) as i64).wrapping_add(1);
        let magnitude = (steps as f64 * self.scale).max(self.least);
        let is_kept = bits.wrapping_mul(GOLDEN_RATIO) >> (64 - BITS) < self.kept;
        let value = (magnitude.to_bits() | bits << 63) * u64::from(is_kept);
        match (f64::from_bits(value), self.changed == Some(position)) {
            (value, false) => value,
            (0.0, true) => 1.0,
            (value, true) => -value,
        }
    }

    /// The value at `position`, which the element type holds exactly.
    #[inline]
    pub fn at(&self, position: usize) -> f64 {
        let value = self.unrounded(position);
        match self.dtype {
            DType::F32 => f64::from(value as f32),
            DType::F64 => value,
            other => other.round(value),
        }
    }

    /// Fills `values` with those from `first` on, before they are rounded to the element type.
    pub fn fill(&self, first: usize, values: &mut [f64]) {
        for (value, position) in values.iter_mut().zip(first..) {
            *value = self.unrounded(position);
        }
    }
}
