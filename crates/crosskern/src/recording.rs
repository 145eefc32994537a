//! Work that is recorded once and replayed.

use crosskern_core::{ReplayMethod, Result};

use crate::Device;
use crate::device::once;

/// A sequence of launches that one call enqueues again. It keeps its tensors alive.
#[derive(Debug)]
pub struct Recording {
    launches: crosskern_core::Recording,
    device: Device,
}

impl Device {
    /// Calls `work` and records, without running them, the operations and kernels that this thread
    /// enqueues on this device meanwhile.
    ///
    /// A tensor that a recorded operation makes holds zeros until the first replay. Reading or
    /// overwriting a tensor from the host is an error while recording.
    ///
    /// ```
    /// # let dev = crosskern::Device::best()?;
    /// let (x, mut y) = (dev.full(1.0_f32, [4])?, dev.zeros([4])?);
    /// let step = dev.record(|| y.saxpy(2.0, &x))?;
    /// step.replay(100)?;
    /// assert_eq!(y.to_vec()?, [200.0; 4]);
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    pub fn record(&self, work: impl FnOnce() -> Result<()>) -> Result<Recording> {
        Ok(Recording {
            launches: self.executor().record(&mut once(work))?,
            device: self.clone(),
        })
    }
}

impl Recording {
    /// Enqueues the sequence `times` times.
    pub fn replay(&self, times: u64) -> Result<()> {
        self.device.executor().replay(&self.launches, times)
    }

    /// How the device replays it, and whether the driver does that without the host.
    pub fn method(&self) -> ReplayMethod {
        self.launches.method()
    }

    /// The number of launches in one replay.
    pub fn launches(&self) -> usize {
        self.launches.launches()
    }
}
