//! The options of one call.

/// How a product is combined with its output: `output = alpha * product + beta * output`.
///
/// As in BLAS, `alpha == 0` leaves the inputs unread and `beta == 0` leaves the output unread. Both
/// are rounded to the tensors' type.
#[derive(Clone, Debug, PartialEq)]
pub struct Options {
    pub(crate) alpha: f64,
    pub(crate) beta: f64,
}

impl Options {
    /// `alpha = 1` and `beta = 0`: the product overwrites the output.
    pub fn new() -> Self {
        Self {
            alpha: 1.0,
            beta: 0.0,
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
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}
