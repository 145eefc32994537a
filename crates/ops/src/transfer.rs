//! Copies of arrays to and from the host, and between devices.

use crosskern_core::{Direction, Element, Error, Executor, HostBuffer, Result, Storable, Transfer};

use crate::array::check_len;
use crate::{Array, Planner, host_buffer};

/// The most host memory that a copy between devices holds.
const RELAY_BYTES: u64 = 32 << 20;

impl Array {
    /// Waits for the device and returns the elements in row-major order.
    pub fn to_vec<T: Storable>(&self, device: &dyn Executor, planner: &Planner) -> Result<Vec<T>> {
        let mut host = host_buffer(self.layout().len())?;
        self.read(device, planner, &mut host)?;
        Ok(host)
    }

    /// Waits for the device and fills `host` with the elements in row-major order.
    pub fn read<T: Storable>(
        &self,
        device: &dyn Executor,
        planner: &Planner,
        host: &mut [T],
    ) -> Result<()> {
        self.check_host::<T>("download", host.len())?;
        let dense = self.gathered(device, planner)?;
        T::download_with(host, |bytes| {
            device.download(dense.buffer(), dense.window().offset, bytes)
        })
    }

    /// The elements in one piece for a download: this array if it is contiguous, else a copy.
    fn gathered(&self, device: &dyn Executor, planner: &Planner) -> Result<Self> {
        // A recording refuses the download, and must not gain a gathering launch on the way.
        not_recording(device, "download")?;
        if self.is_contiguous() {
            return Ok(self.clone());
        }
        // SAFETY: the copy writes all of it, and it is returned only if the copy was enqueued.
        let dense = unsafe { Self::uninit(device, self.dtype(), self.shape()) }?;
        device.run(&planner.copy(self, &dense)?).map(|()| dense)
    }

    /// Overwrites the elements with `host`, which is in row-major order.
    pub fn write<T: Storable>(
        &self,
        device: &dyn Executor,
        planner: &Planner,
        host: &[T],
    ) -> Result<()> {
        self.check_host::<T>("upload", host.len())?;
        not_recording(device, "upload")?;
        if self.is_contiguous() {
            let bytes = bytemuck::cast_slice(host);
            return device.upload(self.buffer(), self.window().offset, bytes);
        }
        device.run(&planner.copy(&Self::upload(device, host, self.shape())?, self)?)
    }

    fn check_host<T: Storable>(&self, operation: &'static str, len: usize) -> Result<()> {
        if T::STORED_AS != self.dtype() {
            let problem = format!(
                "the array holds {}, the slice {}",
                self.dtype(),
                T::STORED_AS
            );
            return Err(Error::Invalid { operation, problem });
        }
        check_len(operation, self.shape(), self.layout().len(), len)
    }

    /// Starts to overwrite the elements with `host`, which is in row-major order.
    pub fn write_async<T: Element>(
        &self,
        device: &dyn Executor,
        planner: &Planner,
        host: HostBuffer<T>,
    ) -> Result<Transfer<T>> {
        self.check_host::<T>("upload", host.len())?;
        not_recording(device, "upload")?;
        if self.is_contiguous() {
            return self.start(device, Direction::Upload, host);
        }
        // SAFETY: the upload covers it, and the scatter runs only if the upload was started.
        let dense = unsafe { Self::uninit(device, self.dtype(), self.shape()) }?;
        let scatter = planner.copy(&dense, self)?;
        let transfer = dense.start(device, Direction::Upload, host)?;
        device.run(&scatter).map(|()| transfer)
    }

    /// Starts to fill `host` with the elements in row-major order.
    pub fn read_async<T: Element>(
        &self,
        device: &dyn Executor,
        planner: &Planner,
        host: HostBuffer<T>,
    ) -> Result<Transfer<T>> {
        self.check_host::<T>("download", host.len())?;
        (self.gathered(device, planner)?).start(device, Direction::Download, host)
    }

    fn start<T: Element>(
        &self,
        device: &dyn Executor,
        direction: Direction,
        host: HostBuffer<T>,
    ) -> Result<Transfer<T>> {
        Transfer::start(device, direction, self.buffer(), self.window().offset, host)
    }

    /// A contiguous array on `target` with the same values, which pass through the host in pieces.
    pub fn to_device(
        &self,
        device: &dyn Executor,
        planner: &Planner,
        target: &dyn Executor,
    ) -> Result<Self> {
        not_recording(target, "upload")?;
        // SAFETY: the array is returned only after the uploads have covered it.
        let copy = unsafe { Self::uninit(target, self.dtype(), self.shape()) }?;
        let dense = self.gathered(device, planner)?;
        let window = dense.window();
        let mut relay = host_buffer::<u8>(window.bytes.min(RELAY_BYTES) as usize)?;
        for done in (0..window.bytes).step_by(RELAY_BYTES as usize) {
            let piece = &mut relay[..(window.bytes - done).min(RELAY_BYTES) as usize];
            device.download(dense.buffer(), window.offset + done, piece)?;
            target.upload(copy.buffer(), done, piece)?;
        }
        Ok(copy)
    }
}

fn not_recording(device: &dyn Executor, operation: &'static str) -> Result<()> {
    if !device.is_recording() {
        return Ok(());
    }
    let problem = "only launches can be recorded; copy the tensor between replays".into();
    Err(Error::Invalid { operation, problem })
}
