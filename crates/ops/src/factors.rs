//! Checks the caller's numbers against an element type.

use crosskern_core::{DType, DeviceInfo, Error, Language, Number, Result, Scalar};

/// `value` as a number of the kind of `dtype`. A float type rounds it later, and any other must hold it.
pub(crate) fn held(operation: &'static str, dtype: DType, value: Number) -> Result<Number> {
    let Some(range) = dtype.range() else {
        return Ok(value);
    };
    let whole = match value {
        Number::Integer(whole) => Some(whole),
        Number::Float(float) => i64::try_from(float as i128)
            .ok()
            .filter(|&whole| whole as f64 == float),
    };
    whole
        .filter(|whole| range.contains(whole))
        .map(Number::Integer)
        .ok_or_else(|| Error::Invalid {
            operation,
            problem: format!("{dtype} cannot hold the number {value}"),
        })
}

/// The scalars `alpha` and `beta` of a job in `dtype`.
///
/// Kernels leave out an `alpha` of 1 and a `beta` of 0, and in WGSL a NaN can pass for either. A
/// `beta` of 1 takes the branch that computes, and beside a NaN the output's old bits, written or
/// not, change nothing.
pub(crate) fn factors(
    info: &DeviceInfo,
    operation: &'static str,
    dtype: DType,
    alpha: Number,
    beta: f64,
) -> Result<[Scalar; 2]> {
    let has_nan = alpha.to_f64().is_nan() || beta.is_nan();
    if has_nan && info.language == Language::Wgsl && dtype.is_float() {
        return Ok([f64::NAN, 1.0].map(|factor| dtype.scalar(factor)));
    }
    // Bytes wrap around, so a negative factor subtracts.
    let holder = if dtype == DType::U8 {
        DType::I32
    } else {
        dtype
    };
    Ok([
        dtype.scalar(held(operation, holder, alpha)?),
        dtype.scalar(held(operation, holder, beta.into())?),
    ])
}
