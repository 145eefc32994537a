//! Tensors, their transfers and their operations.

use std::fmt;
use std::marker::PhantomData;

use crosskern_core::{Element, Result};
use crosskern_ops::{Array, matmul_shape};

use crate::options::planner_in;
use crate::{Device, Options};

/// Elements of `T` on a device, with a shape and strides.
///
/// `T` is `f32`, `f64`, [`f16`](struct@crate::f16) or [`bf16`](crate::bf16). The 16-bit types are multiplied
/// and summed in `f32`, and each result is rounded once.
///
/// Clones and views share the elements; [`copy`](Self::copy) makes new ones. An operation refuses an
/// output that shares an element with one of its inputs, or with itself. Disjoint parts of one
/// tensor are fine.
///
/// ```
/// # let dev = crosskern::Device::best()?;
/// let x = dev.upload(&[1.0_f32, 2.0, 3.0, 4.0], [2, 2])?;
/// let before = x.copy()?;
/// x.select(0, 1)?.saxpy(-3.0, &x.select(0, 0)?)?;
/// assert_eq!(x.to_vec()?, [1.0, 2.0, 0.0, -2.0]);
/// assert_eq!(before.t().to_vec()?, [1.0, 3.0, 2.0, 4.0]);
/// # Ok::<(), crosskern::Error>(())
/// ```
#[derive(Clone)]
pub struct Tensor<T: Element> {
    pub(crate) array: Array,
    device: Device,
    element: PhantomData<T>,
}

impl<T: Element> Tensor<T> {
    pub(crate) fn new(device: &Device, array: Array) -> Self {
        Self {
            array,
            device: device.clone(),
            element: PhantomData,
        }
    }

    /// The device that holds the elements.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.array.shape()
    }

    /// The distance, in elements, between neighbours along each axis.
    pub fn strides(&self) -> &[isize] {
        self.array.layout().strides()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.array.layout().len()
    }

    /// Whether there is no element.
    pub fn is_empty(&self) -> bool {
        self.array.layout().is_empty()
    }

    /// Whether the elements follow each other in row-major order with no gap.
    pub fn is_contiguous(&self) -> bool {
        self.array.layout().is_contiguous()
    }

    /// Waits for the device and returns the elements in row-major order.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`](crate::Error::Invalid) inside a recording.
    /// [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the host has no memory for the elements.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let device = &self.device;
        self.array.to_vec(device.executor(), &device.planner())
    }

    /// Waits for the device and fills `host` with the elements in row-major order.
    ///
    /// # Errors
    ///
    /// [`Error::Shape`](crate::Error::Shape) if `host` has another length.
    /// [`Error::Invalid`](crate::Error::Invalid) inside a recording.
    pub fn read(&self, host: &mut [T]) -> Result<()> {
        let device = &self.device;
        self.array.read(device.executor(), &device.planner(), host)
    }

    /// Overwrites the elements with `host`, which is in row-major order.
    ///
    /// # Errors
    ///
    /// As for [`read`](Self::read), and [`Error::Overlap`](crate::Error::Overlap) if the view
    /// repeats an element.
    pub fn write(&mut self, host: &[T]) -> Result<()> {
        let device = &self.device;
        self.array.write(device.executor(), &device.planner(), host)
    }

    /// A contiguous tensor with the same values and memory of its own.
    pub fn copy(&self) -> Result<Self> {
        let device = &self.device;
        // SAFETY: a copy writes every element and reads none.
        unsafe { device.produce(self.shape(), |planner, out| planner.copy(&self.array, out)) }
    }

    /// Overwrites the elements with those of `source`, which has the same shape.
    ///
    /// # Errors
    ///
    /// [`Error::Shape`](crate::Error::Shape) if the shapes differ.
    /// [`Error::Overlap`](crate::Error::Overlap) if this tensor shares an element with `source` or
    /// with itself.
    pub fn copy_from(&mut self, source: &Self) -> Result<()> {
        (self.device).run(|planner| planner.copy(&source.array, &self.array))
    }

    /// Sets every element to `value`.
    ///
    /// # Errors
    ///
    /// [`Error::Overlap`](crate::Error::Overlap) if the view repeats an element.
    pub fn fill(&mut self, value: T) -> Result<()> {
        (self.device).run(|planner| planner.fill(value.to_f64(), &self.array))
    }

    /// `self += alpha * x`, where `x` has the same shape.
    ///
    /// `alpha` is rounded to the type of the sums: `f64` for `f64` tensors, and `f32` for all others.
    ///
    /// # Errors
    ///
    /// [`Error::Shape`](crate::Error::Shape) if the shapes differ.
    /// [`Error::Overlap`](crate::Error::Overlap) if this tensor shares an element with `x` or with
    /// itself.
    pub fn saxpy(&mut self, alpha: impl Into<f64>, x: &Self) -> Result<()> {
        let alpha = alpha.into();
        (self.device).run(|planner| planner.saxpy(alpha, &x.array, &self.array))
    }

    /// The matrix product, with NumPy's shape rules: the last two axes are the matrices, the others
    /// are batches that broadcast, and a vector is a row on the left and a column on the right.
    ///
    /// Views are read in place, so `a.t().matmul(&b)` copies nothing. The same call on the same
    /// device gives the same bits every time.
    ///
    /// ```
    /// # let dev = crosskern::Device::best()?;
    /// let stack = dev.full(1.0_f32, [5, 2, 3])?;
    /// let y = stack.matmul(&dev.upload(&[1.0, 2.0, 3.0], [3])?)?;
    /// assert_eq!((y.shape(), y.to_vec()?), (&[5, 2][..], vec![6.0; 10]));
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Shape`](crate::Error::Shape) if an operand has no axis, the inner sizes differ, or
    /// the batches do not broadcast.
    pub fn matmul(&self, rhs: &Self) -> Result<Self> {
        let (a, b) = (&self.array, &rhs.array);
        let shape = matmul_shape(a.shape(), b.shape())?;
        // SAFETY: with `beta == 0`, a matmul writes every element and reads none.
        unsafe { (self.device).produce(&shape, |planner, c| planner.matmul(1.0, a, b, 0.0, c)) }
    }

    /// `output = alpha * self * rhs + beta * output`.
    ///
    /// ```
    /// # use crosskern::{Device, Options};
    /// # let dev = Device::best()?;
    /// let a = dev.full(1.0_f32, [2, 3])?;
    /// let mut c = dev.full(10.0, [2, 2])?;
    /// a.matmul_into(&a.t(), &mut c, Options::new().alpha(2.0).beta(1.0))?;
    /// assert_eq!(c.to_vec()?, [16.0; 4]);
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`matmul`](Self::matmul) and [`Options::precision`].
    /// [`Error::Shape`](crate::Error::Shape) if `output` has not the product's shape, and
    /// [`Error::Overlap`](crate::Error::Overlap) if it shares an element with an input or with
    /// itself.
    pub fn matmul_into(&self, rhs: &Self, output: &mut Self, options: Options) -> Result<()> {
        let (a, b, c) = (&self.array, &rhs.array, &output.array);
        let precision = options.precision.unwrap_or_default();
        self.device.run(|planner| {
            let planner = planner_in(planner, "matmul", T::DTYPE, precision)?;
            planner.matmul(options.alpha, a, b, options.beta, c)
        })
    }
}

impl<T: Element> fmt::Debug for Tensor<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (dtype, shape) = (T::DTYPE, self.shape());
        write!(f, "Tensor<{dtype}>({shape:?} on {})", self.device)
    }
}
