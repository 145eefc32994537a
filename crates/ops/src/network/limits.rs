//! Where the numbers of a network's steps end, in a type and on a device.

use crosskern_core::{DType, Precision};

use crate::Planner;
use crate::array::device_may_flush;

/// The limits of the type in which steps compute. Exponents are powers of two.
#[derive(Clone, Copy, Debug)]
pub struct FloatLimits {
    /// The largest finite number.
    pub largest: f64,
    /// The exponent of the least normal number.
    pub normal: f64,
    /// The binary digits.
    pub digits: f64,
}

impl FloatLimits {
    /// Those of a network in `dtype`.
    pub fn of(dtype: DType) -> Self {
        let (largest, least, digits) = match dtype.real() {
            DType::F64 => (f64::MAX, f64::MIN_POSITIVE, f64::MANTISSA_DIGITS),
            _ => (
                f32::MAX.into(),
                f32::MIN_POSITIVE.into(),
                f32::MANTISSA_DIGITS,
            ),
        };
        Self {
            largest,
            normal: least.log2(),
            digits: digits.into(),
        }
    }
}

/// Whether the steps of a network in `dtype` may take subnormal numbers for 0.
pub(super) fn may_flush(planner: &Planner, dtype: DType) -> bool {
    device_may_flush(&planner.info)
        || dtype == DType::BF16
        || planner.settings().precision != Precision::Full
}

/// The exponent of the least term with which a step loses no more than its rounding.
///
/// One that flushes would lose the lesser part of a complex term, or what is left of a difference, so it needs the type's digits to spare.
pub(super) fn lowest_term(planner: &Planner, dtype: DType) -> f64 {
    let FloatLimits { normal, digits, .. } = FloatLimits::of(dtype);
    match may_flush(planner, dtype) {
        true => normal + digits,
        false => normal,
    }
}

/// The exponent of the least magnitude of which two still have such a term.
pub fn safe_magnitude(planner: &Planner, dtype: DType) -> f64 {
    (lowest_term(planner, dtype) / 2.0).ceil()
}
