//! Timestamps around traced dispatches, and their place on the host's clock.
//!
//! wgpu cannot read both clocks at once. A timestamp on an idle device comes after the host's time
//! before its submission, so spans are early by the least latency of a submission, and not late.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Acquire, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crosskern_core::{Event, Result};
use parking_lot::Mutex;
use wgpu::{BufferUsages, Features};

use crate::batch::{Batch, Dispatch};
use crate::copy::Copier;
use crate::gpu::Gpu;
use crate::queue::{Queue, Write};
use crate::stamps::{Page, Stamp};

/// The timestamps in a page.
const PAGE: u32 = 1024;
/// The submissions of which the promptest relates the clocks.
const PROBES: usize = 8;
/// How long the clocks are trusted not to drift apart.
const ANCHOR_LIFE: Duration = Duration::from_secs(1);

/// One moment on both clocks.
#[derive(Clone, Copy)]
struct Anchor {
    tick: u64,
    host: Instant,
}

impl Anchor {
    fn place(self, tick: u64, nanoseconds_per_tick: f32) -> Option<Instant> {
        let seconds = tick.abs_diff(self.tick) as f64 * f64::from(nanoseconds_per_tick) * 1e-9;
        let distance = Duration::try_from_secs_f64(seconds).ok()?;
        match tick < self.tick {
            true => self.host.checked_sub(distance),
            false => self.host.checked_add(distance),
        }
    }
}

/// Stamps are taken and read under the batch's lock, so all that are taken can be submitted first.
pub(crate) struct Tracer {
    page: Mutex<Option<Arc<Page>>>,
    /// With the time at which it was measured.
    anchor: Mutex<Option<(Anchor, Instant)>>,
    resolved: wgpu::Buffer,
    batch: Arc<Mutex<Batch>>,
    copier: Arc<Copier>,
    queue: Arc<Queue>,
    gpu: Arc<Gpu>,
}

impl Tracer {
    /// `None` if the device has no timestamps inside a pass.
    pub fn new(
        queue: &Arc<Queue>,
        batch: &Arc<Mutex<Batch>>,
        copier: &Arc<Copier>,
    ) -> Result<Option<Self>> {
        let gpu = &queue.gpu;
        let needed = Features::TIMESTAMP_QUERY | Features::TIMESTAMP_QUERY_INSIDE_PASSES;
        if !gpu.device.features().contains(needed) {
            return Ok(None);
        }
        let usage = BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC;
        Ok(Some(Self {
            page: Mutex::default(),
            anchor: Mutex::default(),
            resolved: gpu.buffer((PAGE * wgpu::QUERY_SIZE).into(), usage)?,
            batch: Arc::clone(batch),
            copier: Arc::clone(copier),
            queue: Arc::clone(queue),
            gpu: Arc::clone(gpu),
        }))
    }

    /// Adds `dispatches` to the batch, between two timestamps.
    pub fn push(
        self: &Arc<Self>,
        batch: &mut Batch,
        mut dispatches: impl Iterator<Item = Dispatch>,
    ) -> Result<Option<Box<dyn Event>>> {
        let enqueued = Instant::now();
        let Some(mut dispatch) = dispatches.next() else {
            return Ok(None);
        };
        // A page never runs out between the stamps of one dispatch, where a failure would leave the
        // first unwritten.
        let start = self.stamp(2)?;
        dispatch.edges[0] = Some(start.clone());
        for next in dispatches {
            batch.push(std::mem::replace(&mut dispatch, next))?;
        }
        let (end, is_done) = (self.stamp(1)?, batch.watch());
        dispatch.edges[1] = Some(end.clone());
        batch.push(dispatch)?;
        batch.start()?;
        Ok(Some(Box::new(Traced {
            edges: [start, end],
            enqueued,
            is_done,
            tracer: Arc::clone(self),
        })))
    }

    /// The next stamp of a page that has `room` left.
    fn stamp(&self, room: u32) -> Result<Stamp> {
        let mut current = self.page.lock();
        let page = match current.take_if(|page| page.used.load(Relaxed) + room <= PAGE) {
            Some(page) => page,
            None => {
                let descriptor = wgpu::QuerySetDescriptor {
                    label: None,
                    ty: wgpu::QueryType::Timestamp,
                    count: PAGE,
                };
                let create = || self.gpu.device.create_query_set(&descriptor);
                Arc::new(Page {
                    queries: self.gpu.checked("trace", create)?,
                    used: AtomicU32::default(),
                    ticks: Mutex::default(),
                })
            }
        };
        *current = Some(Arc::clone(&page));
        let index = page.used.fetch_add(1, Relaxed);
        Ok(Stamp { page, index })
    }

    /// The value of `stamp`. If it is not known yet, this waits for the device and reads its page.
    fn tick(&self, batch: &mut Batch, stamp: &Stamp) -> Result<u64> {
        if let Some(tick) = stamp.known() {
            return Ok(tick);
        }
        batch.flush()?;
        // Some drivers resolve a query before its pass has ended, unless the host waits in between.
        self.gpu.wait()?;
        let (page, mut ticks) = (&stamp.page, stamp.page.ticks.lock());
        let fresh = ticks.len() as u32..page.used.load(Relaxed);
        let mut bytes = vec![[0; 8]; fresh.len()];
        self.queue.submit("trace", Write::default(), |commands| {
            (commands.encoder).resolve_query_set(&page.queries, fresh, &self.resolved, 0);
        })?;
        (self.copier).read(&self.resolved, 0, bytes.as_flattened_mut())?;
        ticks.extend(bytes.into_iter().map(u64::from_le_bytes));
        Ok(ticks[stamp.index as usize])
    }

    fn measure_anchor(&self, batch: &mut Batch) -> Result<Anchor> {
        batch.flush()?;
        let mut probes = Vec::with_capacity(PROBES);
        for _ in 0..PROBES {
            self.gpu.wait()?;
            let (stamp, mut host) = (self.stamp(1)?, Instant::now());
            self.queue.submit("trace", Write::default(), |commands| {
                commands.pass(&Default::default(), |pass| stamp.write(pass));
                host = Instant::now();
            })?;
            probes.push((stamp, host));
        }
        let mut anchor = |(stamp, host): &(Stamp, Instant)| {
            (self.tick(batch, stamp)).map(|tick| Anchor { tick, host: *host })
        };
        let mut best = anchor(&probes[0])?;
        for probe in &probes[1..] {
            best = self.later(best, anchor(probe)?);
        }
        Ok(best)
    }

    /// Of two anchors that both place ticks too early, the one that does so less.
    fn later(&self, one: Anchor, other: Anchor) -> Anchor {
        match one.place(other.tick, self.gpu.queue.get_timestamp_period()) {
            Some(host) if host >= other.host => one,
            _ => other,
        }
    }
}

/// Dispatches between two timestamps.
struct Traced {
    edges: [Stamp; 2],
    enqueued: Instant,
    is_done: Arc<AtomicBool>,
    tracer: Arc<Tracer>,
}

impl Traced {
    /// Submits the work if it is still in the batch.
    fn start(&self) -> Result<()> {
        self.tracer.batch.lock().flush_watched(&self.is_done)
    }
}

impl Event for Traced {
    fn is_done(&self) -> Result<bool> {
        if !self.is_done.load(Acquire) {
            self.start()?;
            self.tracer.gpu.poll(wgpu::wgt::PollType::Poll)?;
        }
        Ok(self.is_done.load(Acquire))
    }

    fn wait(&self) -> Result<()> {
        self.start().and_then(|()| self.tracer.copier.finish())
    }

    fn span(&self) -> Result<Option<Range<Instant>>> {
        let (tracer, mut batch) = (&self.tracer, self.tracer.batch.lock());
        let start = tracer.tick(&mut batch, &self.edges[0])?;
        let end = tracer.tick(&mut batch, &self.edges[1])?;
        if start == 0 || end < start {
            return Ok(None);
        }
        let mut known = tracer.anchor.lock();
        let (anchor, measured) = match *known {
            Some((anchor, measured)) if self.enqueued < measured + ANCHOR_LIFE => {
                (anchor, measured)
            }
            _ => (tracer.measure_anchor(&mut batch)?, Instant::now()),
        };
        // The work began after it was enqueued, which is one more bound on the offset.
        let (tick, host) = (start, self.enqueued);
        let anchor = tracer.later(anchor, Anchor { tick, host });
        *known = Some((anchor, measured));
        let (period, now) = (tracer.gpu.queue.get_timestamp_period(), Instant::now());
        let [start, end] = [start, end].map(|tick| Some(anchor.place(tick, period)?.min(now)));
        Ok(start.zip(end).map(|(start, end)| start..end))
    }
}
