//! A kernel that keeps the device busy for a given time.

use std::ptr;
use std::time::Duration;

use cl3::event::{CL_PROFILING_COMMAND_END, CL_PROFILING_COMMAND_START};
use crosskern_core::{Arg, Grid, Language, Launch, Result, Source, Window};

use crate::handle::{self, Handle};
use crate::kernel::Bound;
use crate::queue::Queue;
use crate::{Buffer, Kernel};

pub(super) struct Spin {
    bound: Bound,
    _sink: Buffer,
    steps_per_second: f64,
}

impl Spin {
    /// OpenCL C has no clock, so the rate of the kernel's loop is measured.
    pub fn new(queue: &Queue) -> Result<Self> {
        let source = Source::new(Language::OpenClC, include_str!("spin.cl"), "spin");
        let kernel = Kernel::build(queue, &source)?;
        let sink = Buffer::new(queue, 16).map_err(queue.failure("timing"))?;
        let args = [Arg::Buffer(&sink, Window::first(16)), Arg::Value(&[0; 4])];
        let bound = kernel.bind(queue, &Launch::new(&kernel, Grid::linear(1, 1), args))?;
        let mut spin = Self {
            bound,
            _sink: sink,
            steps_per_second: 0.0,
        };
        // The first launch includes loading the kernel.
        spin.run(queue, 0)?;
        for steps in [1 << 10, 1 << 13, 1 << 16, 1 << 19] {
            let event = spin.run(queue, steps)?;
            queue.finish()?;
            let start = queue.stamp(&event, CL_PROFILING_COMMAND_START);
            let end = queue.stamp(&event, CL_PROFILING_COMMAND_END);
            let Some((start, end)) = start.zip(end).filter(|(start, end)| start < end) else {
                continue;
            };
            let time = Duration::from_nanos(end - start);
            spin.steps_per_second = f64::from(steps) / time.as_secs_f64();
            if time > Duration::from_millis(2) {
                break;
            }
        }
        Ok(spin)
    }

    pub fn enqueue(&mut self, queue: &Queue, time: Duration) -> Result<Handle> {
        self.run(queue, (time.as_secs_f64() * self.steps_per_second) as u32)
    }

    fn run(&mut self, queue: &Queue, steps: u32) -> Result<Handle> {
        let (kernel, mut event) = (&self.bound.instance, ptr::null_mut());
        // SAFETY: the kernel object is held exclusively and takes a `uint` there. It ends, writes
        // only to the sink, and its event is new.
        unsafe {
            cl3::kernel::set_kernel_arg(kernel.raw(), 1, 4, (&raw const steps).cast())
                .and_then(|()| queue.enqueue(kernel, Grid::linear(1, 1), Some(&mut event)))
                .map(|()| handle::event(event))
        }
        .map_err(queue.failure("timing"))
    }
}
