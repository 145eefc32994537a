//! Timestamps before the first and after the last dispatch of a timed launch.

use std::time::Duration;

use crosskern_core::Result;
use parking_lot::Mutex;
use wgpu::{BufferUsages, CommandEncoder, ComputePass, Features, QuerySet};

use crate::Wgpu;
use crate::batch::Batch;
use crate::gpu::Gpu;

const START: u32 = 0;
const END: u32 = 1;

pub(crate) struct Timer {
    queries: QuerySet,
    resolved: wgpu::Buffer,
}

/// The state of one timed launch.
pub(crate) struct Stamps {
    queries: QuerySet,
    can_stamp_inside: bool,
    has_started: bool,
}

impl Stamps {
    /// The first pass writes the start, and every pass overwrites the end.
    pub fn begin_pass<'a>(&mut self, encoder: &'a mut CommandEncoder) -> ComputePass<'a> {
        let is_first = !std::mem::replace(&mut self.has_started, true);
        // A pass's own first stamp does not wait for the copies and clears ahead of it, and would
        // count them. One inside the pass does wait.
        let inside = is_first && self.can_stamp_inside;
        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
            label: None,
            timestamp_writes: Some(wgpu::ComputePassTimestampWrites {
                query_set: &self.queries,
                beginning_of_pass_write_index: (is_first && !inside).then_some(START),
                end_of_pass_write_index: Some(END),
            }),
        });
        if inside {
            pass.write_timestamp(&self.queries, START);
        }
        pass
    }
}

impl Timer {
    /// `None` if the device has no timestamps.
    pub fn new(gpu: &Gpu) -> Result<Option<Self>> {
        if !gpu.device.features().contains(Features::TIMESTAMP_QUERY) {
            return Ok(None);
        }
        let descriptor = wgpu::QuerySetDescriptor {
            label: None,
            ty: wgpu::QueryType::Timestamp,
            count: 2,
        };
        Ok(Some(Self {
            queries: gpu.checked("open", || gpu.device.create_query_set(&descriptor))?,
            resolved: gpu.buffer(16, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?,
        }))
    }

    pub fn time(
        &self,
        backend: &Wgpu,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Option<Duration>> {
        /// Ends the timing even if `enqueue` fails or panics.
        struct Stop<'a>(&'a Mutex<Batch>);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.lock().stamps = None;
            }
        }

        let (gpu, _stop) = (&backend.gpu, Stop(&backend.batch));
        let features = gpu.device.features();
        let mut batch = backend.batch.lock();
        batch.flush(gpu)?;
        batch.stamps = Some(Stamps {
            queries: self.queries.clone(),
            can_stamp_inside: features.contains(Features::TIMESTAMP_QUERY_INSIDE_PASSES),
            has_started: false,
        });
        drop(batch);
        enqueue()?;
        let mut batch = backend.batch.lock();
        batch.flush(gpu)?;
        let has_run = batch.stamps.take().is_some_and(|stamps| stamps.has_started);
        drop(batch);
        // Some drivers resolve a query before its pass has ended, unless the host waits in between.
        gpu.wait()?;
        if has_run {
            self.read(backend)
        } else {
            Ok(None)
        }
    }

    fn read(&self, Wgpu { gpu, copier, .. }: &Wgpu) -> Result<Option<Duration>> {
        gpu.submit("timing", |encoder| {
            encoder.resolve_query_set(&self.queries, START..END + 1, &self.resolved, 0);
        })?;
        let mut ticks = [[0; 8]; 2];
        copier.read(gpu, &self.resolved, 0, ticks.as_flattened_mut())?;
        let period = gpu.queue.get_timestamp_period();
        Ok(elapsed(ticks.map(u64::from_le_bytes), period))
    }
}

fn elapsed([start, end]: [u64; 2], nanoseconds_per_tick: f32) -> Option<Duration> {
    let ticks = end.checked_sub(start).filter(|_| start > 0)?;
    let seconds = ticks as f64 * f64::from(nanoseconds_per_tick) * 1e-9;
    let time = Duration::try_from_secs_f64(seconds).ok();
    time.filter(|time| !time.is_zero())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clock_that_advances_gives_a_time() {
        assert_eq!(elapsed([10, 510], 2.0), Some(Duration::from_micros(1)));
        for ticks in [[0, 0], [0, 7], [7, 0], [7, 7], [9, 7]] {
            assert_eq!(elapsed(ticks, 1.0), None, "{ticks:?}");
        }
        assert_eq!(elapsed([1, 2], 0.0), None);
    }
}
