//! Times everything on the stream between two events, whoever enqueued it.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use crosskern_core::{Arg, Grid, Language, Launch, Result, Source};

use crate::driver::{self, Address, Status, flag, output};
use crate::marker::Marker;
use crate::stream::Stream;
use crate::{Compiler, Kernel, kernel};

/// The gate opens by itself after this many nanoseconds, in case the host waits for the device.
const PATIENCE: u32 = 20_000_000;

pub(crate) struct Timer {
    start: Marker,
    end: Marker,
    gate: Kernel,
    /// The last ticket that may pass the gate, in mapped host memory.
    opened: *mut u32,
    /// The device's address of `opened`.
    opened_address: Address,
    stream: Arc<Stream>,
}

// SAFETY: mapped memory belongs to a context, not to a thread.
unsafe impl Send for Timer {}

/// Opens the gate when it goes, on a panic too.
struct Ticket<'a>(&'a AtomicU32, u32);

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        self.0.store(self.1, Ordering::SeqCst);
    }
}

fn gate_source() -> Source {
    Source::new(Language::CudaC, include_str!("gate.cu"), "gate")
}

impl Timer {
    pub fn new(stream: &Arc<Stream>, compiler: &Compiler) -> Result<Self> {
        let marker = || stream.enter("timing", || Marker::timed(stream));
        let mut timer = Self {
            start: marker()?,
            end: marker()?,
            gate: Kernel::build(stream, compiler, &gate_source())?,
            opened: ptr::null_mut(),
            opened_address: 0,
            stream: Arc::clone(stream),
        };
        stream.enter("timing", || {
            // SAFETY: the memory is new, aligned to a page, and written before it is read.
            unsafe {
                let host = output(|to| {
                    driver::cuMemHostAlloc(to, size_of::<u32>(), flag::HOST_DEVICEMAP)
                })?;
                timer.opened = host.cast();
                timer.opened.write(0);
                driver::cuMemHostGetDevicePointer_v2(&mut timer.opened_address, host, 0)
            }
        })?;
        Ok(timer)
    }

    pub fn time(
        &mut self,
        gate: bool,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<Option<Duration>> {
        let stream = &self.stream;
        let mark = |marker: &Marker| stream.enter("timing", || marker.record(stream.raw));
        let ticket = gate.then(|| stream.enter("timing", || self.close()));
        let ticket = ticket.transpose()?;
        mark(&self.start)?;
        let enqueued = enqueue().and_then(|()| mark(&self.end));
        drop(ticket);
        let finished = stream.enter("sync", || stream.wait());
        enqueued.and(finished)?;
        stream.enter("timing", || self.end.since(&self.start).map(Some))
    }

    fn close(&self) -> Status<Ticket<'_>> {
        // SAFETY: the memory lives as long as `self`, and the device only reads it.
        let opened = unsafe { AtomicU32::from_ptr(self.opened) };
        let ticket = opened.load(Ordering::Relaxed).wrapping_add(1);
        let address = self.opened_address.to_ne_bytes();
        let (number, patience) = (ticket.to_ne_bytes(), PATIENCE.to_ne_bytes());
        let args = [&address[..], &number, &patience].map(Arg::Value);
        // SAFETY: these are the gate's parameters. It reads one word, and ends in time.
        unsafe { kernel::enqueue(&Launch::new(&self.gate, Grid::linear(1, 1), args)) }?;
        Ok(Ticket(opened, ticket))
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        if !self.opened.is_null() {
            // SAFETY: the memory is owned, and not used again.
            let free = || unsafe { driver::cuMemFreeHost(self.opened.cast()) };
            self.stream.retire(free);
        }
    }
}
