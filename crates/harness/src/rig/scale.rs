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
    /// The power of two for `index`.
    #[inline(always)]
    fn at(&self, index: usize) -> f64 {
        let bits = random(self.seed, index as u64);
        let choices = u64::from(self.most.abs_diff(self.least)).wrapping_add(1);
        let between = ((bits >> 32).wrapping_mul(choices) >> 32) as i32;
        let end = if bits & 1 == 0 { self.least } else { self.most };
        let exponent = if bits & 2 == 0 {
            end
        } else {
            self.least.wrapping_add(between)
        };
        power_of_two(exponent.wrapping_mul(self.sign))
    }
}

vectorised! {
    /// Multiplies each of `values` by the power for its own index, counted from `first`.
    fn multiply_each(exponents: Exponents, first: usize, values: &mut [f64]) {
        for (index, value) in values.iter_mut().enumerate() {
            *value *= exponents.at(first.wrapping_add(index));
        }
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
        let multiply = |values: &mut [f64], by: f64| values.iter_mut().for_each(|it| *it *= by);
        if self.constant != 0 {
            multiply(values, power_of_two(sign * self.constant));
        }
        for axis in &self.axes {
            let exponents = Exponents {
                sign: sign * axis.exponents.sign,
                ..axis.exponents
            };
            let (mut rest, mut offset) = (&mut *values, first - axis.origin);
            while !rest.is_empty() {
                // A run is the rest of a line along the axis, or of the elements with one index.
                let index = offset / axis.stride % axis.size;
                let len = match axis.stride {
                    1 => axis.size - index,
                    stride => stride - offset % stride,
                };
                let (run, later) = rest.split_at_mut(len.min(rest.len()));
                match axis.stride {
                    1 => multiply_each(exponents, index, run),
                    _ => multiply(run, exponents.at(index)),
                }
                (rest, offset) = (later, offset + len);
            }
        }
    }
}
