//! Copies of arrays that do not wait, and copies between devices.

use crosskern_core::{Direction, Element, Executor, HostBuffer, Result, Transfer};

use crate::array::not_recording;
use crate::{Array, Planner, host_buffer};

/// The most host memory that a copy between devices holds.
const RELAY_BYTES: u64 = 32 << 20;

impl Array {
    /// Starts to overwrite the elements with `host`, which is in row-major order.
    pub fn write_async<T: Element>(
        &self,
        device: &dyn Executor,
        planner: &Planner,
        host: HostBuffer<T>,
    ) -> Result<Transfer<T>> {
        self.check_host::<T>("upload", host.len())?;
        not_recording(device, "upload")?;
        if self.layout().is_contiguous() {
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
