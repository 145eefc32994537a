//! The ends of enqueued commands, and when they ran.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use cl3::event::{
    CL_COMPLETE, CL_PROFILING_COMMAND_END, CL_PROFILING_COMMAND_QUEUED, CL_PROFILING_COMMAND_START,
};
use crosskern_core::{Error, Event, Result};

use crate::clock::shifted;
use crate::handle::{self, Handle};
use crate::queue::{self, Queue, Shared};

/// An enqueued command.
pub(crate) struct Command {
    pub event: Handle,
    /// The host's times around the call that enqueued it.
    call: Range<Instant>,
}

impl Command {
    pub fn enqueue<E>(enqueue: impl FnOnce() -> Result<Handle, E>) -> Result<Self, E> {
        let before = Instant::now();
        let event = enqueue()?;
        let call = before..Instant::now();
        Ok(Self { event, call })
    }
}

/// A run of commands on one queue.
pub(crate) struct Work {
    /// `None` if `last` is the only one.
    first: Option<Command>,
    last: Command,
    shared: Arc<Shared>,
}

impl Work {
    pub fn boxed(queue: &Queue, first: Option<Command>, last: Command) -> Box<dyn Event> {
        let shared = Arc::clone(&queue.shared);
        Box::new(Self {
            first,
            last,
            shared,
        })
    }

    /// The driver's event behind one that `queue`'s device handed out.
    pub fn end_of<'a>(queue: &Queue, event: &'a dyn Event) -> Result<&'a Handle> {
        let work = (event as &dyn Any).downcast_ref::<Self>();
        let own = work.filter(|work| Arc::ptr_eq(&work.shared, &queue.shared));
        own.map(|work| &work.last.event)
            .ok_or_else(|| queue.foreign("an event"))
    }

    fn failure(&self) -> impl Fn(i32) -> Error {
        queue::failure(&self.shared.device, "wait")
    }

    fn placed(&self) -> Option<Range<Instant>> {
        let clock = self.shared.clock.get()?;
        let first = self.first.as_ref().unwrap_or(&self.last);
        let queued = clock.stamp(&first.event, CL_PROFILING_COMMAND_QUEUED)?;
        let start = clock.stamp(&first.event, CL_PROFILING_COMMAND_START)?;
        let end = clock
            .stamp(&self.last.event, CL_PROFILING_COMMAND_END)
            .filter(|&end| end >= start)?;
        let (known, now) = ((queued, clock.place(queued, &first.call)), Instant::now());
        let host = |time| Some(shifted(known, time)?.clamp(first.call.start, now));
        Some(host(start)?..host(end)?)
    }
}

impl Event for Work {
    fn is_done(&self) -> Result<bool> {
        let state = handle::state(&self.last.event).map_err(self.failure())?;
        self.shared.check_kernels().map(|()| state == CL_COMPLETE)
    }

    fn wait(&self) -> Result<()> {
        let waited = handle::wait(&self.last.event).map_err(self.failure());
        self.shared.check_kernels().and(waited)
    }

    fn span(&self) -> Result<Option<Range<Instant>>> {
        self.wait().map(|()| self.placed())
    }
}
