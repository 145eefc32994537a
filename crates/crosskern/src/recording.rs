//! Work that is recorded once and replayed.

use std::fmt;

use crosskern_core::{ReplayMethod, Result};

use crate::Device;
use crate::indices::{Watch, start_watching, stop_watching};

/// A sequence of launches that one call enqueues again. It keeps its tensors alive.
#[must_use = "nothing runs until `replay`"]
pub struct Recording {
    launches: crosskern_core::Recording,
    /// Those of its `take`s.
    watches: Vec<Watch>,
    device: Device,
}

impl Device {
    /// Calls `work` and records, without running them, the operations and kernels that this thread
    /// enqueues on this device meanwhile.
    ///
    /// A replay repeats the launches on the same memory, and none of the Rust code. So a step passes
    /// its result on by updating a tensor in place: `x = x.matmul(&a)?` would read the first `x`
    /// every time. A tensor that a recorded operation makes holds zeros until the first replay.
    ///
    /// Reading or overwriting a tensor from the host is an error while recording. A new tensor from
    /// [`upload`](Self::upload) or from another device is copied at once and never again, whereas
    /// [`zeros`](Self::zeros) and [`full`](Self::full) fill theirs in every replay.
    ///
    /// A rayon job may record. Its worker then takes no other job until `work` returns, even while
    /// `work` waits inside rayon; only a `rayon::broadcast` still reaches the thread, and is
    /// recorded. What `work` hands to other threads is not.
    ///
    /// ```
    /// # let dev = crosskern::Device::best()?;
    /// let a = dev.upload(&[0.0_f32, 1.0, 1.0, 1.0], [2, 2])?;
    /// let mut x = dev.upload(&[0.0, 1.0], [2])?;
    /// let step = dev.record(|| x.copy_from(&x.matmul(&a)?))?;
    /// step.replay(10)?;
    /// assert_eq!(x.to_vec()?, [55.0, 89.0]);
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// That of `work`, which discards what was recorded. [`Error::Invalid`](crate::Error::Invalid)
    /// for a launch after a rayon worker has waited for over 2 s in `work`, since it must by then be
    /// let run other jobs.
    pub fn record(&self, work: impl FnOnce() -> Result<()>) -> Result<Recording> {
        let open = OpenRecording::new(self);
        work()?;
        open.finish()
    }
}

/// A recording that is being made. It must end on the thread that began it, and dropping it discards it.
#[derive(Debug)]
pub struct OpenRecording(Option<Device>);

impl OpenRecording {
    /// Starts to record what this thread enqueues on `device`.
    pub fn new(device: &Device) -> Self {
        start_watching(device);
        device.executor().open_recording();
        Self(Some(device.clone()))
    }

    /// Ends it.
    pub fn finish(mut self) -> Result<Recording> {
        let device = self.0.take().expect("only this and `drop` take it");
        Ok(Recording {
            watches: stop_watching(&device),
            launches: device.executor().close_recording()?,
            device,
        })
    }
}

impl Drop for OpenRecording {
    fn drop(&mut self) {
        if let Some(device) = &self.0 {
            device.executor().discard_recording();
            stop_watching(device);
        }
    }
}

impl Recording {
    /// Enqueues the sequence `times` times. If it has a [`take`](crate::Expr::take), this then waits for
    /// the device.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`](crate::Error::Invalid) inside a recording, or if an index of a `take` was out of
    /// range in any turn. All turns have then run, with the nearest valid index in its place.
    pub fn replay(&self, times: u64) -> Result<()> {
        self.device.executor().replay(&self.launches, times)?;
        self.watches
            .iter()
            .map(|watch| watch.judge(&self.device))
            .fold(Ok(()), Result::and)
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

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.launches.fmt(f)
    }
}
