//! One run of an einsum on one device.

use std::sync::Arc;

use crosskern_core::{DType, Error, Number, Precision, Result, Storable};
use crosskern_ops::{Array, Demands, Ranging, Room, Schedule};
use smallvec::SmallVec;

use super::blocks::Blocks;
use super::copies::Operands;
use super::progress::{LONG_RUN, Reporter, Watcher, check_time};
use super::{OPERATION, Subscripts, invalid, raw};
use crate::options::planner_in;
use crate::{Device, Options, Tensor};

/// The most steps of all slices that one call adds to a recording, which keeps each of their launches.
const MOST_RECORDED_STEPS: u128 = 1 << 22;
/// When memory is short, finer slices may take this many times as long. Beyond that, the lack is the better answer.
const MOST_SLOWDOWN: f64 = 10.0;

/// The operands of one call, and the device that runs it. The device refuses those of another.
pub(super) struct Call<'a> {
    pub device: &'a Device,
    pub arrays: SmallVec<[&'a Array; 8]>,
    /// The precision, unless the call's options name one.
    pub precision: Precision,
    pub watcher: Option<&'a Watcher>,
    /// The caller's, which a schedule may undercut.
    pub memory_limit: Option<u64>,
}

/// The memory that plans for `device` may count on.
pub(super) fn room(device: &Device) -> Room {
    Room::of(device.info(), device.memory().budget)
}

impl<'a> Call<'a> {
    pub fn new<T: Storable>(device: &'a Device, operands: &[&'a Tensor<T>]) -> Self {
        Self {
            device,
            arrays: operands.iter().map(|tensor| tensor.array()).collect(),
            precision: Precision::Full,
            watcher: None,
            memory_limit: None,
        }
    }

    pub fn on_first_device<T: Storable>(operands: &[&'a Tensor<T>]) -> Result<Self> {
        let first = operands.first();
        let first =
            first.ok_or_else(|| invalid("there is no operand; pass at least one tensor"))?;
        Ok(Self::new(first.device(), operands))
    }

    pub fn schedule(&self, subscripts: &Subscripts<'_>, dtype: DType) -> Result<Arc<Schedule>> {
        let shapes: SmallVec<[_; 8]> = self.arrays.iter().map(|array| array.shape()).collect();
        raw::schedule(self.device, subscripts, dtype, &shapes)
    }

    pub fn produce<T: Storable>(&self, schedule: &Schedule) -> Result<Tensor<T>> {
        let write = |output: &Array| self.update(schedule, output, &Options::new());
        // SAFETY: with `beta == 0`, the run writes every element and reads none.
        unsafe { self.device.produce_with(schedule.output_shape(), write) }
    }

    /// Where other tensors or programs leave too little memory for `schedule`, this slices it further.
    pub fn update(&self, schedule: &Schedule, output: &Array, options: &Options) -> Result<()> {
        let (factors, precision) = (
            [options.alpha, options.beta],
            options.precision.unwrap_or(self.precision),
        );
        let mut leaner: Option<Arc<Schedule>> = None;
        loop {
            let present = leaner.as_deref().unwrap_or(schedule);
            let lack = match self.begin(present, factors, precision, output) {
                Err(lack @ Error::OutOfMemory { .. }) if present.intermediate_bytes() > 0 => lack,
                begun => return begun?,
            };
            let (memory, info) = (self.device.memory(), self.device.info());
            let free = memory.budget.saturating_sub(memory.in_use) / 4 * 3;
            let demands = Demands {
                room: room(self.device),
                memory_limit: Some(free.min(present.intermediate_bytes() / 2)),
                ..Demands::default()
            };
            let next = self.device.planner().reschedule(present, demands).ok();
            let longest = MOST_SLOWDOWN * schedule.seconds(info).max(1.0);
            leaner = Some(
                next.filter(|next| next.seconds(info) <= longest)
                    .ok_or(lack)?,
            );
        }
    }

    /// After the outer error, nothing has been enqueued.
    fn begin(
        &self,
        schedule: &Schedule,
        factors: [Number; 2],
        precision: Precision,
        output: &Array,
    ) -> Result<Result<()>> {
        let (device, dtype, [alpha, beta]) = (self.device, schedule.dtype(), factors);
        let as_one_job = || {
            device.run(|planner| {
                let planner = planner_in(planner, OPERATION, dtype, precision)?;
                planner.network(schedule, alpha, &self.arrays, beta, output)
            })
        };
        if !schedule.is_sliced() {
            let seconds = self
                .watcher
                .map_or(0.0, |_| schedule.seconds(device.info()));
            if seconds >= LONG_RUN.as_secs_f64() && !device.executor().is_recording() {
                Reporter::new(self.watcher, 0..1, 0, seconds).report(0.0)?;
            }
            return as_one_job().map(Ok);
        }
        let (planner, executor) = (device.planner(), device.executor());
        let planner = planner_in(&planner, OPERATION, dtype, precision)?;
        if !planner.check_network(schedule, factors, &self.arrays, output)? {
            return as_one_job().map(Ok);
        }
        self.check_owners(output)?;
        let (order, seconds) = (schedule.order(), schedule.seconds(device.info()));
        check_time(seconds, order.slices())?;
        let is_recording = executor.is_recording();
        if is_recording
            && order.steps.len() as u128 * u128::from(order.slices()) > MOST_RECORDED_STEPS
        {
            return Err(invalid(format!(
                "{} slices are too many to record; run the plan itself",
                order.slices()
            )));
        }
        let mut reporter = Reporter::new(
            self.watcher.filter(|_| !is_recording),
            0..order.slices(),
            0,
            seconds,
        );
        reporter.report(0.0)?;
        let arrays = Vec::from_iter(self.arrays.iter().map(|&it| it.clone()));
        let operands = Operands::new((device, planner), schedule, &arrays, self.memory_limit);
        let mut blocks = Blocks::new(operands, Ranging::Plain)?;
        reporter.start_pace();
        let mut go_on = |done| match reporter.is_watched() && reporter.is_due(done) {
            true => device.sync().and_then(|()| reporter.report(done)),
            false => Ok(()),
        };
        Ok(blocks.update(factors, output, &mut go_on))
    }

    /// Refuses arrays of another device at once, which launches would do only when they meet them.
    pub fn check_owners(&self, output: &Array) -> Result<()> {
        let buffers = self
            .arrays
            .iter()
            .chain([&output])
            .map(|array| array.buffer().clone());
        // SAFETY: the plan has no launch.
        let nothing = unsafe { crosskern_core::Job::new(Arc::default(), buffers, []) };
        self.device.executor().run(&nothing)
    }
}
