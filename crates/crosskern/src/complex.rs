//! The conjugates and the parts of complex tensors, as views.

use crosskern_core::{ComplexElement, Element, Result};

use crate::Tensor;

impl<T: Element> Tensor<T> {
    /// A view of the conjugates, which every operation reads and writes in place. A real tensor is its own.
    ///
    /// ```
    /// # use crosskern::c32;
    /// # let dev = crosskern::Device::best()?;
    /// let z = dev.upload(&[c32::new(3.0, 4.0), c32::I], [2])?;
    /// assert_eq!(z.conj().dot(&z)?.item()?, c32::new(26.0, 0.0));
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    ///
    /// Its memory holds the numbers as they were, so a [launch](crate::Device::launch) of your own kernel and
    /// [`address`](crate::AnyTensor::address) refuse it. They take a [`copy`](Self::copy).
    #[must_use = "a view leaves this tensor as it is"]
    pub fn conj(&self) -> Self {
        Self::new(self.device(), self.array().conjugated())
    }
}

impl<T: ComplexElement> Tensor<T> {
    /// A view of the real parts.
    ///
    /// ```
    /// # use crosskern::c32;
    /// # let dev = crosskern::Device::best()?;
    /// let z = dev.full(c32::new(1.0, 2.0), [2])?;
    /// z.imag()?.saxpy(3.0, &z.real())?;
    /// assert_eq!(z.to_vec()?, [c32::new(1.0, 5.0); 2]);
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    #[must_use = "a view leaves this tensor as it is"]
    pub fn real(&self) -> Tensor<T::Real> {
        Tensor::new(self.device(), self.array().part(0))
    }

    /// A view of the imaginary parts.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`](crate::Error::Invalid) for a [conjugated](Self::conj) view, whose imaginary parts
    /// are in no memory. [`Expr::imag`](crate::Expr::imag) computes them.
    pub fn imag(&self) -> Result<Tensor<T::Real>> {
        self.array().check_unconjugated("imag")?;
        Ok(Tensor::new(self.device(), self.array().part(1)))
    }
}
