//! The options of one call.

use crosskern_core::{DType, Error, Precision, Result};
use crosskern_ops::Planner;

/// How a product is combined with its output: `output = alpha * product + beta * output`.
///
/// As in BLAS, `alpha == 0` leaves the inputs unread and `beta == 0` leaves the output unread. Both
/// are rounded to the type of the sums: `f64` for `f64` tensors, and `f32` for other floats.
/// For integer tensors they must be whole.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub(crate) alpha: f64,
    pub(crate) beta: f64,
    pub(crate) precision: Option<Precision>,
}

impl Options {
    /// `alpha = 1` and `beta = 0`: the product overwrites the output.
    pub fn new() -> Self {
        Self {
            alpha: 1.0,
            beta: 0.0,
            precision: None,
        }
    }

    /// Sets the factor of the product.
    #[must_use]
    pub fn alpha(mut self, alpha: impl Into<f64>) -> Self {
        self.alpha = alpha.into();
        self
    }

    /// Sets the factor of the output's old contents.
    #[must_use]
    pub fn beta(mut self, beta: impl Into<f64>) -> Self {
        self.beta = beta.into();
        self
    }

    /// Sets how this call multiplies `f32` tensors. Without it, that is [`Precision::Full`], or the
    /// precision of the [plan](crate::PlanOptions::precision) that is run.
    ///
    /// With any but the full one, the call is [`Error::Invalid`] on tensors of another type, and
    /// [`Error::Unsupported`] on a device that does not [offer](crate::DeviceInfo::offers) it.
    #[must_use]
    pub fn precision(mut self, precision: Precision) -> Self {
        self.precision = Some(precision);
        self
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

/// The planner for `operation` on tensors of `dtype` in `precision`.
pub(crate) fn planner_in<'a>(
    planner: &'a Planner,
    operation: &'static str,
    dtype: DType,
    precision: Precision,
) -> Result<&'a Planner> {
    check_precision(operation, dtype, precision)?;
    planner.with_precision(precision)
}

pub(crate) fn check_precision(
    operation: &'static str,
    dtype: DType,
    precision: Precision,
) -> Result<()> {
    if precision == Precision::Full || dtype == DType::F32 {
        return Ok(());
    }
    let problem = format!("the precision {precision} is for f32 tensors, not for {dtype}");
    Err(Error::Invalid { operation, problem })
}
