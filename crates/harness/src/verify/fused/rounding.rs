//! The last step of a formula: its value becomes an element of the output.

use crosskern_core::DType;

use super::values::Bounded;
use crate::rig::{exponents, precision};
use crate::wide::{Wide, power_of_two};

/// What an element type's own rounding explains.
pub(super) struct Rounding {
    /// The unit roundoff of the type that computes.
    pub unit: f64,
    /// That of the result, if it is narrower, and else 0.
    narrow_unit: f64,
    /// That of the result.
    least_normal: f64,
    /// That of the type that computes.
    underflow: f64,
}

impl Rounding {
    pub fn new(dtype: DType) -> Self {
        let unit = |dtype| power_of_two(-(precision(dtype) as i32));
        Self {
            unit: unit(dtype.accumulator()),
            narrow_unit: f64::from(dtype != dtype.accumulator()) * unit(dtype),
            least_normal: power_of_two(exponents(dtype).0),
            underflow: power_of_two(exponents(dtype.accumulator()).0),
        }
    }

    /// Half a unit in the last place of a 16-bit result.
    #[inline]
    pub fn of_result(&self, found: f64) -> f64 {
        let binade = f64::from_bits(found.to_bits() & f64::INFINITY.to_bits());
        self.narrow_unit * binade.max(self.least_normal)
    }

    /// Subnormal numbers have fewer bits than the bounds assume, and some languages flush them to 0.
    #[inline]
    pub fn allows(&self, found: f64, right: Bounded<Wide>) -> bool {
        let slack = match found {
            0.0 => self.least_normal,
            _ if found.abs() <= self.underflow => self.underflow,
            _ => self.of_result(found),
        };
        found.is_finite() && right.value.distance(found) <= right.error + slack
    }
}
