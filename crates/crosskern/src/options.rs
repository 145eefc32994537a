//! The options of one call.

use crosskern_core::{ComplexElement, DType, Error, Number, Precision, Result};
use crosskern_ops::Planner;

/// A factor such as `alpha`: whatever converts to an `f64`, or a [`c32`](crate::c32) or
/// [`c64`](crate::c64). The compiler finds `Kind`, which tells the two apart. The trait is sealed.
///
/// With real tensors, a factor whose imaginary part is not 0 is [`Error::Invalid`].
pub trait Factor<Kind>: sealed::Converts<Kind> {}

impl<Kind, T: sealed::Converts<Kind>> Factor<Kind> for T {}

pub(crate) mod sealed {
    use super::{ComplexElement, Number};

    pub trait Converts<Kind> {
        fn into_number(self) -> Number;
    }

    #[derive(Debug)]
    pub enum Real {}
    #[derive(Debug)]
    pub enum Complex {}

    impl<T: Into<f64>> Converts<Real> for T {
        fn into_number(self) -> Number {
            Number::Float(self.into())
        }
    }

    impl<T> Converts<Complex> for crosskern_core::Complex<T>
    where
        Self: ComplexElement,
    {
        fn into_number(self) -> Number {
            crosskern_core::Storable::to_number(self)
        }
    }
}

/// How a product is combined with its output: `output = alpha * product + beta * output`.
///
/// As in BLAS, `alpha == 0` leaves the inputs unread and `beta == 0` leaves the output unread. Both
/// are rounded to the type of the sums: `f64` for `f64` tensors, and `f32` for other floats.
/// For complex tensors they may be complex, and for integer tensors they must be whole.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub(crate) alpha: Number,
    pub(crate) beta: Number,
    pub(crate) precision: Option<Precision>,
}

impl Options {
    /// `alpha = 1` and `beta = 0`: the product overwrites the output.
    pub fn new() -> Self {
        Self {
            alpha: 1.0.into(),
            beta: 0.0.into(),
            precision: None,
        }
    }

    /// Sets the factor of the product.
    #[must_use]
    pub fn alpha<Kind>(mut self, alpha: impl Factor<Kind>) -> Self {
        self.alpha = alpha.into_number();
        self
    }

    /// Sets the factor of the output's old contents.
    #[must_use]
    pub fn beta<Kind>(mut self, beta: impl Factor<Kind>) -> Self {
        self.beta = beta.into_number();
        self
    }

    /// Sets how this call multiplies `f32` or `c32` tensors. Without it, that is [`Precision::Full`], or the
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
    let Some([real, complex]) = precision.types().filter(|it| !it.contains(&dtype)) else {
        return Ok(());
    };
    let problem =
        format!("the precision {precision} is for {real} and {complex} tensors, not for {dtype}");
    Err(Error::Invalid { operation, problem })
}
