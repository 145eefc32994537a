//! Collects dispatches, and submits them as one compute pass.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Release};

use crosskern_core::Result;

use crate::arguments::{Arena, Launch, Offsets};
use crate::gpu::Gpu;
use crate::queue::Queue;
use crate::stamps::{Stamp, Stamps};

/// The most dispatches in a batch. With more, the device waits for the host to encode them.
const DISPATCHES: usize = 64;
/// The most in a timed batch, where a gap between two submissions would count as work.
const TIMED_DISPATCHES: usize = 4096;
/// Work items that keep a device busy for about as long as a submission takes the host.
const WORTH_SUBMITTING: u64 = 1 << 22;
/// Room for a full timed batch with 1 KiB of values a launch.
const ARENA_BYTES: u64 = 1024 * TIMED_DISPATCHES as u64;

#[derive(Clone)]
pub(crate) struct Dispatch {
    pipeline: wgpu::ComputePipeline,
    bind_group: wgpu::BindGroup,
    offsets: Offsets,
    groups: [u32; 3],
    work_items: u64,
    /// The timestamps that a trace wants before and after it.
    pub edges: [Option<Stamp>; 2],
}

impl Dispatch {
    fn new(gpu: &Gpu, arena: &mut Arena, launch: &Launch<'_>) -> Result<Self> {
        let grid = launch.grid();
        let extents = grid.groups.into_iter().chain(grid.workgroup);
        Ok(Self {
            pipeline: launch.kernel().pipeline.clone(),
            bind_group: arena.bind_group(gpu, launch)?,
            offsets: arena.add_values(launch),
            groups: grid.groups,
            work_items: extents.map(u64::from).fold(1, u64::saturating_mul),
            edges: [None, None],
        })
    }
}

/// Prepares checked launches, with their values in a buffer of their own.
pub(crate) fn record(queue: &Queue, launches: &[Launch<'_>]) -> Result<Vec<Dispatch>> {
    let gpu = &queue.gpu;
    let mut arena = Arena::holding(gpu, launches)?;
    let prepare = |launch| Dispatch::new(gpu, &mut arena, launch);
    let dispatches = launches.iter().map(prepare).collect::<Result<_>>()?;
    arena.submit(queue, "record", |_| ())?;
    Ok(dispatches)
}

pub(crate) struct Batch {
    dispatches: Vec<Dispatch>,
    work_items: u64,
    arena: Arena,
    /// Present during a timed launch.
    pub stamps: Option<Stamps>,
    /// Present if an event waits for this batch.
    is_done: Option<Arc<AtomicBool>>,
    queue: Arc<Queue>,
}

impl Batch {
    pub fn new(queue: &Arc<Queue>) -> Result<Self> {
        Ok(Self {
            dispatches: Vec::new(),
            work_items: 0,
            arena: Arena::new(&queue.gpu, ARENA_BYTES)?,
            stamps: None,
            is_done: None,
            queue: Arc::clone(queue),
        })
    }

    /// Takes the values of a checked launch, which is to be pushed next.
    pub fn prepare(&mut self, launch: &Launch<'_>) -> Result<Dispatch> {
        if !self.arena.has_room(launch) {
            self.flush()?;
        }
        Dispatch::new(&self.queue.gpu, &mut self.arena, launch)
    }

    /// A flag that is set when the dispatch that is pushed next has run.
    pub fn watch(&mut self) -> Arc<AtomicBool> {
        Arc::clone(self.is_done.get_or_insert_default())
    }

    /// Submits the batch if `flag` watches it. Asking after earlier work thus leaves batches whole.
    pub fn flush_watched(&mut self, flag: &Arc<AtomicBool>) -> Result<()> {
        match &self.is_done {
            Some(own) if Arc::ptr_eq(own, flag) => self.flush(),
            _ => Ok(()),
        }
    }

    pub fn push(&mut self, dispatch: Dispatch) -> Result<()> {
        self.work_items = self.work_items.saturating_add(dispatch.work_items);
        self.dispatches.push(dispatch);
        let most = match self.stamps {
            Some(_) => TIMED_DISPATCHES,
            None => DISPATCHES,
        };
        if self.dispatches.len() < most {
            return Ok(());
        }
        self.flush()
    }

    /// Lets the device begin, if there is enough to do.
    pub fn start(&mut self) -> Result<()> {
        if self.stamps.is_some() || self.work_items < WORTH_SUBMITTING {
            return Ok(());
        }
        self.flush()
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.dispatches.is_empty() {
            return Ok(());
        }
        self.work_items = 0;
        // Dispatches that could not be submitted must not come back without their values.
        let (dispatches, is_done) = (self.dispatches.drain(..), self.is_done.take());
        self.arena.submit(&self.queue, "launch", |commands| {
            if let Some(is_done) = is_done {
                (commands.encoder).on_submitted_work_done(move || is_done.store(true, Release));
            }
            // wgpu skips a pipeline that is set already.
            let encode = |pass: &mut wgpu::ComputePass<'_>| {
                for dispatch in dispatches {
                    let [x, y, z] = dispatch.groups;
                    pass.set_pipeline(&dispatch.pipeline);
                    pass.set_bind_group(0, &dispatch.bind_group, &dispatch.offsets);
                    let [before, after] = &dispatch.edges;
                    before.iter().for_each(|stamp| stamp.write(pass));
                    pass.dispatch_workgroups(x, y, z);
                    after.iter().for_each(|stamp| stamp.write(pass));
                }
            };
            match &mut self.stamps {
                Some(stamps) => stamps.pass(commands, encode),
                None => commands.pass(&Default::default(), encode),
            }
        })
    }
}
