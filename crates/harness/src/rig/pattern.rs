//! Seeded values as a function of the position, so that the host keeps no copy of an input.

use crosskern_core::DType;

use super::elements::{exponents, round_all};
use crate::wide::power_of_two;

/// The random bits behind each magnitude, and behind the choice of zeros.
const BITS: u32 = 52;
/// Added to an integer below `2^BITS`, this puts it into the low bits of an `f64`.
const OFFSET: f64 = (1_u64 << BITS) as f64;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// Value number `index` of the SplitMix64 sequence that starts at `seed`.
#[inline(always)]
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
    /// What each magnitude is multiplied by, at even positions and at odd ones.
    scales: [f64; 2],
    /// What is added to each value that is not zero.
    centre: f64,
    /// The least magnitude, which keeps a value from being rounded to zero.
    least: f64,
    /// Of `2^BITS` values, this many are not zero.
    kept: u64,
    /// The one position, if any is so high, whose value is not the seed's.
    changed: usize,
    pub dtype: DType,
}

impl Pattern {
    fn new(dtype: DType, seed: u64, bits: u32, scale: f64) -> Self {
        Self {
            seed,
            shift: BITS - bits,
            scales: [scale; 2],
            centre: 0.0,
            least: power_of_two(exponents(dtype).0),
            kept: 1 << BITS,
            changed: usize::MAX,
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
        self.scales = self.scales.map(|scale| scale * factor);
        self
    }

    /// Multiplies those at odd positions, which are a complex operand's imaginary parts, by `factor`.
    pub fn with_odd_ones_scaled(mut self, factor: f64) -> Self {
        self.scales[1] *= factor;
        self
    }

    /// Adds `centre` to the values. It must be beyond them, so that none comes near zero.
    pub fn shifted(mut self, centre: f64) -> Self {
        self.centre = centre;
        self
    }

    /// Keeps the share `density` of the values, and makes the others zero.
    pub fn thinned(mut self, density: f64) -> Self {
        self.kept = (self.kept as f64 * density.min(1.0)) as u64;
        self
    }

    /// Negates the value at `position`, or makes it 1 if it is zero.
    pub fn changed_at(mut self, position: usize) -> Self {
        self.changed = position;
        self
    }

    /// It has no branch and no conversion that vectors lack.
    #[inline(always)]
    fn unrounded(&self, position: usize) -> f64 {
        let bits = random(self.seed, position as u64);
        let steps = (bits >> (64 - BITS)).wrapping_shr(self.shift);
        let steps = f64::from_bits(OFFSET.to_bits() | steps) - (OFFSET - 1.0);
        let [even, odd] = self.scales;
        let magnitude = steps * if position & 1 == 0 { even } else { odd };
        let magnitude = if magnitude < self.least {
            self.least
        } else {
            magnitude
        };
        let signed = f64::from_bits(magnitude.to_bits() | bits << 63) + self.centre;
        let is_kept = bits.wrapping_mul(GOLDEN_RATIO) >> (64 - BITS) < self.kept;
        let (value, changed) = if is_kept {
            (signed, -signed)
        } else {
            (0.0, 1.0)
        };
        if position == self.changed {
            changed
        } else {
            value
        }
    }

    /// The value at `position`, which the element type holds exactly.
    pub fn at(&self, position: usize) -> f64 {
        self.dtype.round(self.unrounded(position))
    }

    /// Fills `values` with those from `first` on, before they are rounded to the element type.
    pub fn fill(&self, first: usize, values: &mut [f64]) {
        generate(self, first, 1, values);
    }

    /// Fills `values` with those from `first` on that are `stride` apart.
    pub fn gather(&self, first: usize, stride: isize, values: &mut [f64]) {
        generate(self, first, stride, values);
        round_all(self.dtype, values);
    }
}

vectorised! {
    fn generate(pattern: &Pattern, first: usize, stride: isize, values: &mut [f64]) {
        let (pattern, mut position) = (*pattern, first);
        for value in values {
            *value = pattern.unrounded(position);
            position = position.wrapping_add_signed(stride);
        }
    }
}
