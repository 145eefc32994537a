//! A fixed stream of random numbers. Orders decide how sums round, so the stream must not change with a dependency.

/// A 64-bit linear congruential generator, of which only the high bits are used.
pub(super) struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15))
    }

    /// 32 bits.
    #[inline(always)]
    pub fn next(&mut self) -> u64 {
        self.0 = self
            .0
            .wrapping_mul(6_364_136_223_846_793_005)
            .wrapping_add(1_442_695_040_888_963_407);
        self.0 >> 32
    }

    /// A number in `0..bound`, for a bound under 2^32.
    pub fn below(&mut self, bound: usize) -> usize {
        ((self.next() * bound as u64) >> 32) as usize
    }

    /// A number in `0.0..1.0`.
    pub fn unit(&mut self) -> f64 {
        self.next() as f64 / (1u64 << 32) as f64
    }
}
