//! Conversions to and from ndarray.

use std::cmp::Reverse;

use crosskern_core::{Element, Error, Result};
use crosskern_ops::host_buffer;
use ndarray::{Array, ArrayRef, ArrayViewD, ArrayViewMut, Axis, Dimension, ShapeError};

use crate::{Device, Tensor};

impl Device {
    /// A tensor with the shape and the values of any array or view of ndarray 0.17. It needs the
    /// feature `ndarray`.
    ///
    /// The tensor keeps the array's order in memory, so nothing is rearranged on the way: a
    /// column-major array arrives column-major, and a reversed axis stays reversed. A broadcast axis
    /// stays one too, so that tensor can be read but not written. [`Tensor::copy`] makes any of them
    /// row-major. Only a view whose elements have gaps or overlap is first packed on the host.
    ///
    /// ```
    /// use ndarray::{array, s};
    ///
    /// # let dev = crosskern::Device::best()?;
    /// let a = array![[1.0_f32, 2.0, 3.0], [4.0, 5.0, 6.0]];
    /// let transposed = dev.upload_ndarray(&a.t())?;
    /// assert_eq!(transposed.shape(), [3, 2]);
    /// assert_eq!(transposed.to_vec()?, [1.0, 4.0, 2.0, 5.0, 3.0, 6.0]);
    /// let corners = dev.upload_ndarray(&a.slice(s![..;-1, ..;2]))?;
    /// assert_eq!(corners.to_vec()?, [4.0, 6.0, 1.0, 3.0]);
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Shape`] if the array has too many axes, or its size overflows. [`Error::OutOfMemory`]
    /// if the host has no memory to pack it.
    pub fn upload_ndarray<T: Element, D: Dimension>(
        &self,
        array: &ArrayRef<T, D>,
    ) -> Result<Tensor<T>> {
        // The elements go up as they lie in memory, and views on the device undo these three steps.
        let mut stored = array.view().into_dyn();
        let mut reversed = Vec::new();
        for axis in array.axes().filter(|axis| axis.len > 1) {
            if axis.stride == 0 {
                stored.collapse_axis(axis.axis, 0);
            } else if axis.stride < 0 {
                stored.invert_axis(axis.axis);
                reversed.push(axis.axis.index());
            }
        }
        let mut order = Vec::from_iter(0..stored.ndim());
        order.sort_by_key(|&axis| Reverse(stored.stride_of(Axis(axis))));
        let mut inverse = Vec::from_iter(0..order.len());
        inverse.sort_by_key(|&position| order[position]);

        let tensor = upload_packed(self, &stored.permuted_axes(order))?;
        let flip = |tensor: Tensor<T>, axis| tensor.flip(axis);
        (reversed.into_iter())
            .try_fold(tensor.permute(inverse)?, flip)?
            .broadcast_to(array.shape())
    }
}

impl<T: Element> Tensor<T> {
    /// Waits for the device and returns the elements as a row-major array of ndarray 0.17. It needs
    /// the feature `ndarray`.
    ///
    /// ```
    /// use ndarray::{Array2, Ix3, IxDyn, array};
    ///
    /// # let dev = crosskern::Device::best()?;
    /// let host = array![[1.0_f32, 2.0], [3.0, 4.0]];
    /// let a = dev.upload_ndarray(&host)?;
    /// let square: Array2<f32> = a.matmul(&a)?.to_ndarray()?;
    /// assert_eq!(square, host.dot(&host));
    /// assert_eq!(a.to_ndarray::<IxDyn>()?, host.into_dyn());
    /// assert!(a.to_ndarray::<Ix3>().is_err());
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`to_vec`](Self::to_vec). [`Error::Shape`] if `D` has another number of axes than the
    /// tensor; `IxDyn` takes any.
    pub fn to_ndarray<D: Dimension>(&self) -> Result<Array<T, D>> {
        let (operation, shape) = ("to_ndarray", self.shape());
        let rank = shape.len();
        if let Some(wanted) = D::NDIM.filter(|&wanted| wanted != rank) {
            let problem = format!(
                "shape {shape:?} has rank {rank}, but the array has rank {wanted}; reshape the \
                 tensor, or ask for an `ArrayD`"
            );
            return Err(Error::Shape { operation, problem });
        }
        Array::from_shape_vec(shape, self.to_vec()?)
            .and_then(Array::into_dimensionality)
            .map_err(refused(operation))
    }
}

/// A row-major tensor of `view`.
fn upload_packed<T: Element>(device: &Device, view: &ArrayViewD<'_, T>) -> Result<Tensor<T>> {
    if let Some(elements) = view.as_slice() {
        return device.upload(elements, view.shape());
    }
    // ndarray's own copies abort the process where the host's memory is too small.
    let mut packed = host_buffer(view.len())?;
    ArrayViewMut::from_shape(view.shape(), &mut packed)
        .map_err(refused("upload_ndarray"))?
        .assign(view);
    device.upload(&packed, view.shape())
}

fn refused(operation: &'static str) -> impl Fn(ShapeError) -> Error {
    move |error| Error::Shape {
        operation,
        problem: error.to_string(),
    }
}
