//! Copies that overlap with kernels, and copies between devices.

use crosskern_core::{Element, HostBuffer, Result, Storable, Transfer};

use crate::{Device, Tensor};

impl Device {
    /// `len` zeros in host memory that this device copies at full speed and without the host's help.
    ///
    /// Pinning is slow and takes memory from the rest of the system, so reuse the buffer. The CPU and
    /// wgpu have no such memory, and give ordinary memory.
    ///
    /// # Errors
    ///
    /// [`Error::Limit`](crate::Error::Limit) beyond the size of the device's largest buffer, where
    /// it pins. [`Error::OutOfMemory`](crate::Error::OutOfMemory) if the host lacks the memory.
    /// [`Error::Shape`](crate::Error::Shape) if the size in bytes overflows.
    pub fn pinned<T: Element>(&self, len: usize) -> Result<HostBuffer<T>> {
        HostBuffer::new(self.executor(), len)
    }
}

impl<T: Element> Tensor<T> {
    /// Starts to overwrite the elements with `host`, which is in row-major order.
    ///
    /// The copy follows the earlier work on this tensor and its views, and later work on them follows
    /// the copy. Other work overlaps with it. If this device has not pinned `host`, the copy is done
    /// on return.
    ///
    /// ```
    /// # let dev = crosskern::Device::best()?;
    /// let (mut x, mut y) = (dev.zeros::<f32>([4])?, dev.full(1.0, [4])?);
    /// let mut host = dev.pinned(4)?;
    /// host.fill(3.0);
    /// let upload = x.write_async(host)?;
    /// y.saxpy(2.0, &x)?;
    /// let download = y.read_async(upload.wait()?)?;
    /// assert_eq!(*download.wait()?, [7.0; 4]);
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`write`](Self::write). An error drops `host`.
    pub fn write_async(&mut self, host: HostBuffer<T>) -> Result<Transfer<T>> {
        let device = self.device();
        self.array()
            .write_async(device.executor(), &device.planner(), host)
    }

    /// Starts to fill `host` with the elements in row-major order, as they are after the earlier
    /// calls. The rules of [`write_async`](Self::write_async) apply.
    ///
    /// # Errors
    ///
    /// As for [`read`](Self::read). An error drops `host`.
    pub fn read_async(&self, host: HostBuffer<T>) -> Result<Transfer<T>> {
        let device = self.device();
        self.array()
            .read_async(device.executor(), &device.planner(), host)
    }
}

impl<T: Storable> Tensor<T> {
    /// A contiguous tensor on `target` with the same values and memory of its own.
    ///
    /// Between two devices, the elements pass through the host in pieces of 32 MiB. What another
    /// thread writes meanwhile may show in the later pieces only.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`](crate::Error::Invalid) between two devices, if either is recording.
    pub fn to_device(&self, target: &Device) -> Result<Self> {
        let device = self.device();
        if device == target {
            return self.copy();
        }
        let array = self
            .array()
            .to_device(device.executor(), &device.planner(), target.executor());
        Ok(Self::new(target, array?))
    }
}
