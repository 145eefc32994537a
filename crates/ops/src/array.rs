//! A typed, strided view of a buffer.

use std::ops::Range;

use crosskern_core::{
    Buffer, DType, DeviceInfo, Error, Executor, Language, Result, Storable, Window,
};

use crate::Layout;
use crate::layout::shape_error;

/// Elements of one type in a buffer. Clones and views share the buffer.
///
/// The layout lies inside the buffer's memory, all of which has been written or is about to be.
#[derive(Clone, Debug)]
pub struct Array {
    buffer: Buffer,
    dtype: DType,
    layout: Layout,
    /// Whether the elements are the conjugates of the complex numbers in memory.
    is_conjugated: bool,
}

impl Array {
    /// A contiguous array with no contents yet.
    ///
    /// # Safety
    ///
    /// Every element must be written before anything reads the array.
    pub unsafe fn uninit(device: &dyn Executor, dtype: DType, shape: &[usize]) -> Result<Self> {
        let layout = Layout::contiguous(shape)?;
        check_dtype(device.info(), dtype)?;
        // SAFETY: the caller writes all of it first.
        let buffer = unsafe { device.alloc((layout.len() * dtype.size()) as u64) }?;
        Ok(Self {
            buffer,
            dtype,
            layout,
            is_conjugated: false,
        })
    }

    /// A contiguous array of `data`, which is in row-major order.
    pub fn upload<T: Storable>(device: &dyn Executor, data: &[T], shape: &[usize]) -> Result<Self> {
        check_len(
            "upload",
            shape,
            Layout::contiguous(shape)?.len(),
            data.len(),
        )?;
        // SAFETY: the array is returned only after the upload has covered it.
        let array = unsafe { Self::uninit(device, T::STORED_AS, shape) }?;
        device.upload(&array.buffer, 0, bytemuck::cast_slice(data))?;
        Ok(array)
    }

    /// Elements of `dtype` in a buffer that the caller has allocated.
    ///
    /// # Safety
    ///
    /// All of the buffer must be written before anything reads the array.
    pub unsafe fn of_buffer(buffer: Buffer, dtype: DType, layout: Layout) -> Result<Self> {
        let held = buffer.bytes() / dtype.size() as u64;
        let Range { start, end } = layout.span();
        let first = buffer.first_byte() as usize / dtype.size();
        if start < first && !layout.is_empty() {
            let (shape, before) = (layout.shape(), first - start);
            let problem =
                format!("shape {shape:?} reaches outside its buffer, to position -{before}");
            return Err(shape_error("view", problem));
        }
        if end as u64 > held {
            let (shape, end, held) = (layout.shape(), end - first, held - first as u64);
            let problem = format!("shape {shape:?} needs {end} elements of a buffer of {held}");
            return Err(shape_error("view", problem));
        }
        Ok(Self {
            buffer,
            dtype,
            layout,
            is_conjugated: false,
        })
    }

    /// Elements that another library owns. The one whose indices are all zero lies at `address`.
    ///
    /// # Safety
    ///
    /// As for [`Executor::import`], of the bytes from the lowest element to the highest.
    pub unsafe fn import(
        device: &dyn Executor,
        (address, dtype): (usize, DType),
        (shape, strides): (&[usize], &[isize]),
        is_read_only: bool,
        owner: Box<dyn Send>,
    ) -> Result<Self> {
        check_dtype(device.info(), dtype)?;
        let (layout, size) = (Layout::lowest_at_zero(shape, strides)?, dtype.size());
        if layout.is_empty() {
            // SAFETY: it has no element. Libraries give such an array any address, so that is not used.
            return unsafe { Self::uninit(device, dtype, shape) };
        }
        let invalid = |problem| Error::Invalid {
            operation: "import",
            problem,
        };
        if !address.is_multiple_of(size) {
            return Err(invalid(format!(
                "address {address:#x} is not aligned to the {size} bytes of {dtype}; pass a copy"
            )));
        }
        let start = address
            .checked_sub(layout.offset() * size)
            .filter(|&start| start > 0);
        let addresses =
            start.and_then(|start| Some(start..start.checked_add(layout.span().end * size)?));
        let addresses = addresses.ok_or_else(|| {
            invalid(format!(
                "no memory holds shape {shape:?} with strides {strides:?} at address {address:#x}"
            ))
        })?;
        // SAFETY: the caller answers for these bytes, which are all of the buffer's memory.
        unsafe {
            let buffer = device.import(addresses, is_read_only, owner)?;
            let offset = layout.offset() + buffer.first_byte() as usize / size;
            Self::of_buffer(buffer, dtype, layout.at(offset))
        }
    }

    /// The address of the element whose indices are all zero, for another library, on a device that has
    /// addresses.
    pub fn export(&self) -> Option<usize> {
        Some(self.buffer.export()? + self.layout.offset() * self.dtype.size())
    }

    /// The same buffer under another layout.
    pub fn view(&self, layout: Layout) -> Result<Self> {
        // SAFETY: all of an array's buffer has been written, or is about to be.
        let view = unsafe { Self::of_buffer(self.buffer.clone(), self.dtype, layout) }?;
        Ok(Self {
            is_conjugated: self.is_conjugated,
            ..view
        })
    }

    /// The conjugates of its elements, in the same memory. Real elements are their own.
    pub fn conjugated(&self) -> Self {
        Self {
            is_conjugated: self.dtype.is_complex() && !self.is_conjugated,
            ..self.clone()
        }
    }

    /// The numbers as its memory holds them.
    pub fn unconjugated(&self) -> Self {
        Self {
            is_conjugated: false,
            ..self.clone()
        }
    }

    /// Whether its elements are the conjugates of what its memory holds.
    pub fn is_conjugated(&self) -> bool {
        self.is_conjugated
    }

    /// Whether its memory holds the elements as they are, in row-major order with no gap.
    pub fn is_contiguous(&self) -> bool {
        self.layout.is_contiguous() && !self.is_conjugated
    }

    /// Refuses a conjugated view to `operation`, which hands out its memory.
    pub fn check_unconjugated(&self, operation: &'static str) -> Result<()> {
        if !self.is_conjugated {
            return Ok(());
        }
        let problem = "the memory of a conjugated view holds other numbers; use a `copy` of it";
        Err(Error::Invalid {
            operation,
            problem: problem.into(),
        })
    }

    /// The real parts in the memory of complex elements, or with `part` 1 the imaginary ones.
    pub fn part(&self, part: usize) -> Self {
        assert!(self.dtype.is_complex() && part < 2);
        Self {
            buffer: self.buffer.clone(),
            dtype: self.dtype.real(),
            layout: self.layout.of_part(part),
            is_conjugated: false,
        }
    }

    /// The same buffer with the last two axes swapped.
    pub fn transpose(&self) -> Self {
        Self {
            layout: self.layout.transpose(),
            ..self.clone()
        }
    }

    /// Whether both are the same view of one buffer.
    pub fn is(&self, other: &Self) -> bool {
        self.buffer.is(&other.buffer)
            && (self.dtype, self.is_conjugated) == (other.dtype, other.is_conjugated)
            && self.layout == other.layout
    }

    /// The buffer.
    pub fn buffer(&self) -> &Buffer {
        &self.buffer
    }

    /// The element type.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// Where the elements lie.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// The bytes from the lowest element to the highest.
    pub fn window(&self) -> Window {
        let (span, size) = (self.layout.span(), self.dtype.size());
        Window {
            offset: (span.start * size) as u64,
            bytes: (span.len() * size) as u64,
        }
    }
}

/// Refuses a type that the device of `info` lacks.
pub fn check_dtype(info: &DeviceInfo, dtype: DType) -> Result<()> {
    if info.supports(dtype) {
        return Ok(());
    }
    Err(Error::Unsupported {
        device: info.to_string(),
        what: dtype.to_string(),
    })
}

/// Whether any of the device's arithmetic may take subnormal numbers for 0. That includes comparisons, and also copies, since a compiler
/// may turn their choice between `x` and `alpha * x` into a product.
pub(crate) fn device_may_flush(info: &DeviceInfo) -> bool {
    !matches!(info.language, Language::Rust | Language::CudaC)
}

pub(crate) fn check_len(
    operation: &'static str,
    shape: &[usize],
    needed: usize,
    len: usize,
) -> Result<()> {
    if needed == len {
        return Ok(());
    }
    let problem = format!("shape {shape:?} has {needed} elements, but the slice has {len}");
    Err(shape_error(operation, problem))
}
