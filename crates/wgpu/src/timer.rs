//! Timestamps before the first and after the last dispatch of a timed launch.

use std::sync::Arc;
use std::time::Duration;

use crosskern_core::{ClockRate, Result};
use parking_lot::Mutex;
use wgpu::{BufferUsages, Features, QuerySet};

use crate::batch::Batch;
use crate::copy::Copier;
use crate::queue::{Commands, Queue, Write};
use crate::stamps::{END, START, Stamps};

pub(crate) struct Timer {
    queries: QuerySet,
    resolved: wgpu::Buffer,
    copier: Arc<Copier>,
    queue: Arc<Queue>,
}

impl Timer {
    /// `None` if the device has no timestamps, or they do not keep pace with the host's clock.
    pub fn new(queue: &Arc<Queue>, copier: &Arc<Copier>) -> Result<Option<Self>> {
        let gpu = &queue.gpu;
        if !gpu.device.features().contains(Features::TIMESTAMP_QUERY) {
            return Ok(None);
        }
        let descriptor = wgpu::QuerySetDescriptor {
            label: None,
            ty: wgpu::QueryType::Timestamp,
            count: 2,
        };
        let timer = Self {
            queries: gpu.checked("open", || gpu.device.create_query_set(&descriptor))?,
            resolved: gpu.buffer(16, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC)?,
            copier: Arc::clone(copier),
            queue: Arc::clone(queue),
        };
        let rate = ClockRate::of(&gpu.info, || timer.now())?;
        Ok(rate.is_some_and(|rate| rate.allows(1.0)).then_some(timer))
    }

    fn stamps(&self) -> Stamps {
        Stamps::new(&self.queries, self.queue.gpu.device.features())
    }

    /// The device's time at the end of a pass that does nothing.
    fn now(&self) -> Result<Option<Duration>> {
        let pass = |commands: &mut Commands<'_>| self.stamps().pass(commands, |_| ());
        self.queue.submit("timing", Write::default(), pass)?;
        let [_, end] = self.ticks()?;
        Ok(elapsed([1, end], self.period()))
    }

    pub fn time(
        &self,
        batch: &Mutex<Batch>,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Option<Duration>> {
        /// Ends the timing even if `enqueue` fails or panics.
        struct Stop<'a>(&'a Mutex<Batch>);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.lock().stamps = None;
            }
        }

        let (_stop, mut open) = (Stop(batch), batch.lock());
        open.flush()?;
        open.stamps = Some(self.stamps());
        drop(open);
        enqueue()?;
        let mut open = batch.lock();
        open.flush()?;
        let has_run = open.stamps.take().is_some_and(|stamps| stamps.has_started);
        drop(open);
        match has_run {
            true => Ok(elapsed(self.ticks()?, self.period())),
            false => self.copier.finish().map(|()| None),
        }
    }

    fn period(&self) -> f32 {
        self.queue.gpu.queue.get_timestamp_period()
    }

    /// Waits for the device, and reads both stamps.
    fn ticks(&self) -> Result<[u64; 2]> {
        // Some drivers resolve a query before its pass has ended, unless the host waits in between.
        self.queue.gpu.wait()?;
        self.queue.submit("timing", Write::default(), |commands| {
            (commands.encoder).resolve_query_set(&self.queries, START..END + 1, &self.resolved, 0);
        })?;
        let mut ticks = [[0; 8]; 2];
        self.copier
            .read(&self.resolved, 0, ticks.as_flattened_mut())?;
        Ok(ticks.map(u64::from_le_bytes))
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
