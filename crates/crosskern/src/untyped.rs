//! The tensor whose element type is known only at run time.

use std::fmt;

use crosskern_core::DType;
use crosskern_ops::Array;

use crate::Device;

/// Any [`Tensor`](crate::Tensor), for code that learns the element type at run time, such as a loader of
/// weights. `From` and `TryFrom` convert between the two, and copy nothing.
///
/// ```
/// use crosskern::{AnyTensor, DType, Tensor};
///
/// # let dev = crosskern::Device::best()?;
/// let any = AnyTensor::from(dev.upload(&[1_u8, 2], [2])?);
/// assert_eq!((any.dtype(), any.shape()), (DType::U8, &[2][..]));
/// assert_eq!(any.cast::<f32>().eval()?.to_vec()?, [1.0, 2.0]);
/// assert!(Tensor::<f32>::try_from(any).is_err());
/// # Ok::<(), crosskern::Error>(())
/// ```
#[derive(Clone)]
pub struct AnyTensor {
    pub(crate) array: Array,
    device: Device,
}

impl AnyTensor {
    pub(crate) fn new(device: &Device, array: Array) -> Self {
        Self {
            array,
            device: device.clone(),
        }
    }

    /// The device that holds the elements.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.array.dtype()
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.array.shape()
    }

    /// The distance, in elements, between neighbours along each axis.
    pub fn strides(&self) -> &[isize] {
        self.array.layout().strides()
    }
}

impl fmt::Debug for AnyTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Tensor<{}>({:?} on {})",
            self.dtype(),
            self.shape(),
            self.device
        )
    }
}
