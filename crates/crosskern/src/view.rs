//! Views: the same elements under another layout.

use std::ops::RangeBounds;

use crosskern_core::{Result, Storable};
use crosskern_ops::Layout;

use crate::Tensor;

impl<T: Storable> Tensor<T> {
    fn view(&self, derive: impl FnOnce(&Layout) -> Result<Layout>) -> Result<Self> {
        let array = self.array().view(derive(self.array().layout())?)?;
        Ok(Self::new(self.device(), array))
    }

    /// A view with the last two axes swapped. A vector or scalar stays as it is.
    #[must_use = "a view leaves this tensor as it is"]
    pub fn t(&self) -> Self {
        Self::new(self.device(), self.array().transpose())
    }

    /// A view whose axis `i` is this tensor's axis `order[i]`.
    ///
    /// # Errors
    ///
    /// [`Error::Shape`](crate::Error::Shape) unless `order` names each axis once.
    pub fn permute(&self, order: impl AsRef<[usize]>) -> Result<Self> {
        self.view(|layout| layout.permute(order.as_ref()))
    }

    /// A view of `range` along `axis`.
    ///
    /// # Errors
    ///
    /// [`Error::Shape`](crate::Error::Shape) if there is no such axis, or `range` does not lie
    /// within it.
    pub fn slice(&self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self> {
        self.view(|layout| layout.slice(axis, range, 1))
    }

    /// A view of every `step`-th index along `axis`, from the first on.
    ///
    /// # Errors
    ///
    /// [`Error::Shape`](crate::Error::Shape) if there is no such axis, or `step` is 0.
    pub fn step_by(&self, axis: usize, step: usize) -> Result<Self> {
        self.view(|layout| layout.slice(axis, .., step))
    }

    /// A view with `axis` fixed at `index`, and so one axis fewer.
    ///
    /// # Errors
    ///
    /// [`Error::Shape`](crate::Error::Shape) if there is no such axis or index.
    pub fn select(&self, axis: usize, index: usize) -> Result<Self> {
        self.view(|layout| layout.select(axis, index))
    }

    /// A view with `axis` reversed.
    ///
    /// # Errors
    ///
    /// [`Error::Shape`](crate::Error::Shape) if there is no such axis.
    pub fn flip(&self, axis: usize) -> Result<Self> {
        self.view(|layout| layout.flip(axis))
    }

    /// A view that repeats axes of size 1, and adds leading axes, to reach `shape`.
    ///
    /// # Errors
    ///
    /// [`Error::Shape`](crate::Error::Shape) if that cannot give `shape`.
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        self.view(|layout| layout.broadcast_to(shape.as_ref()))
    }

    /// A view of the elements, in row-major order, under another shape. It never copies.
    ///
    /// ```
    /// # let dev = crosskern::Device::best()?;
    /// let x = dev.upload(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0], [6])?.reshape([2, 3])?;
    /// assert!(x.t().reshape([6]).is_err());
    /// assert_eq!(x.t().copy()?.reshape([6])?.slice(0, ..3)?.to_vec()?, [1.0, 4.0, 2.0]);
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Shape`](crate::Error::Shape) if the number of elements differs, or no strides give
    /// that shape. A [`copy`](Self::copy) takes any shape of its size.
    pub fn reshape(&self, shape: impl AsRef<[usize]>) -> Result<Self> {
        self.view(|layout| layout.reshape(shape.as_ref()))
    }

    /// A view with any shape and strides, from this view's first element on.
    ///
    /// # Errors
    ///
    /// [`Error::Shape`](crate::Error::Shape) unless each axis has one stride, and the view stays
    /// inside the tensor that the elements were allocated for.
    pub fn as_strided(
        &self,
        shape: impl AsRef<[usize]>,
        strides: impl AsRef<[isize]>,
    ) -> Result<Self> {
        self.view(|layout| Layout::strided(shape.as_ref(), strides.as_ref(), layout.offset()))
    }
}
