//! Powers of two by which an operand's elements are multiplied.

use super::pattern::random;
use crate::wide::power_of_two;

/// A seeded exponent for each index along one axis. Half of them are at the ends of their range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Exponents {
    pub seed: u64,
    pub least: i32,
    pub most: i32,
    /// 1 or -1. Two operands with opposite signs along a summed axis leave its terms as they were.
    pub sign: i32,
}

impl Exponents {
    #[inline]
    fn at(&self, index: usize) -> i32 {
        let bits = random(self.seed, index as u64);
        let choices = u64::from(self.most.abs_diff(self.least)) + 1;
        let between = self.least + (((bits >> 32) * choices) >> 32) as i32;
        self.sign * [self.least, self.most, between, between][bits as usize % 4]
    }
}

/// Exponents along one axis of a dense operand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Along {
    pub exponents: Exponents,
    /// The position of the operand's first element.
    pub origin: usize,
    pub stride: usize,
    pub size: usize,
}

/// The exponent of an element is the constant plus one exponent for each axis.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Scale {
    pub constant: i32,
    pub axes: Vec<Along>,
}

impl Scale {
    pub fn is_one(&self) -> bool {
        *self == Self::default()
    }

    /// Multiplies the `values` from position `first` on by their scales, or with a `sign` of -1
    /// divides them.
    pub fn apply(&self, sign: i32, first: usize, values: &mut [f64]) {
        let multiply = |values: &mut [f64], exponent: i32| {
            let factor = power_of_two(sign * exponent);
            values.iter_mut().for_each(|value| *value *= factor);
        };
        if self.constant != 0 {
            multiply(values, self.constant);
        }
        for axis in &self.axes {
            let offset = first - axis.origin;
            let mut index = offset / axis.stride % axis.size;
            let (mut rest, mut run) = (&mut *values, axis.stride - offset % axis.stride);
            while !rest.is_empty() {
                let (same, later) = rest.split_at_mut(run.min(rest.len()));
                multiply(same, axis.exponents.at(index));
                index = if index + 1 == axis.size { 0 } else { index + 1 };
                (rest, run) = (later, axis.stride);
            }
        }
    }
}
