//! An einsum that is planned once and run many times.

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use crosskern_core::{InexactElement, Precision, Result, Storable};
use crosskern_ops::{Array, Demands, Schedule, check_dtype};

use super::explain::Explanation;
use super::progress::{LONG_RUN, duration};
use super::whole::Whole;
use super::{
    Call, EinsumOrder, EinsumProgress, EinsumStep, Network, OPERATION, PlanOptions, Share,
    Subscripts, host, invalid, spread,
};
use crate::options::planner_in;
use crate::{Device, Options, Tensor};

/// An einsum for operands of fixed shapes on one device, with the order of its steps chosen.
///
/// Printing it shows the steps, their kernels, the operations, the peak memory and the predicted time. Kernels and
/// workspace are given for contiguous operands, under the device's settings when the plan was made.
/// Other strides or settings may get other kernels, in the same order and with the same memory
/// between steps. Clones share the plan, and it holds no device memory between runs.
///
/// ```
/// # use crosskern::{Device, EinsumPlan, PlanOptions};
/// # let dev = Device::best()?;
/// let shapes = [[100, 2], [2, 100], [100, 3]];
/// let options = PlanOptions::new().memory_limit(1 << 20);
/// let plan = EinsumPlan::<f32>::new(&dev, "ij,jk,kl->il", &shapes, options)?;
/// println!("{plan}");
/// assert_eq!((plan.cost(), plan.intermediate_bytes()), (1200, 24));
///
/// let (a, c) = (dev.full(1.0, [100, 2])?, dev.full(1.0, [100, 3])?);
/// assert_eq!(plan.run(&[&a, &a.t(), &c])?.to_vec()?, [200.0; 300]);
/// # Ok::<(), crosskern::Error>(())
/// ```
#[derive(Clone)]
pub struct EinsumPlan<T: Storable> {
    device: Device,
    schedule: Arc<Schedule>,
    /// The same for a run that goes slice by slice, even if there is only one.
    sliced: OnceLock<Arc<Schedule>>,
    explanation: Arc<Explanation>,
    options: PlanOptions,
    element: PhantomData<T>,
}

impl<T: Storable> EinsumPlan<T> {
    /// Plans [`einsum`](crate::einsum()) for operands of `shapes`. It takes no device memory and
    /// compiles nothing; the first run compiles the kernels.
    ///
    /// # Errors
    ///
    /// As for [`einsum`](crate::einsum()) and [`Options::precision`].
    /// [`Error::Invalid`](crate::Error::Invalid) if even the smallest slices pass a limit, or a given order does not fit the
    /// network. [`Error::Unsupported`](crate::Error::Unsupported) if one of several devices lacks the type.
    pub fn new<'s>(
        device: &Device,
        subscripts: impl Into<Subscripts<'s>>,
        shapes: &[impl AsRef<[usize]>],
        mut options: PlanOptions,
    ) -> Result<Self> {
        let shapes: Vec<_> = shapes.iter().map(AsRef::as_ref).collect();
        let (planner, Subscripts { notation, path }) = (device.planner(), subscripts.into());
        let (dtype, precision) = (T::STORED_AS, options.precision);
        let planner = planner_in(&planner, OPERATION, dtype, precision)?;
        let mut others = Vec::new();
        for other in options.other_devices.drain(..) {
            host::check_type(dtype).and(check_dtype(other.info(), dtype))?;
            others.extend((other != *device && !others.contains(&other)).then_some(other));
        }
        options.other_devices = others;
        let watch = |progress| {
            options
                .watcher
                .as_ref()
                .is_none_or(|it| it.0(EinsumProgress::from(progress)))
        };
        let demands = Demands {
            path: (options.order.as_ref().map(|order| &order.0))
                .or(path.filter(|_| options.search_time.is_none())),
            search_time: options.search_time,
            watch: Some(&watch),
            ..options.demands(device)
        };
        let demands = demands.spread_over(1 + options.other_devices.len());
        let mut schedule = planner.schedule(&notation, dtype, &shapes, &demands)?;
        if options.watcher.is_some()
            && !schedule.is_sliced()
            && duration(schedule.seconds(device.info())) >= LONG_RUN
        {
            // One slice can be watched from step to step, but has a copy of the output.
            let bytes = schedule.intermediate_bytes();
            let is_alike = |it: &Arc<Schedule>| {
                it.order().slices() == 1
                    && it.intermediate_bytes() <= bytes.saturating_add(bytes / 8)
            };
            let watched = planner.reschedule(
                &schedule,
                Demands {
                    least_slices: 1,
                    ..demands
                },
            );
            schedule = watched.ok().filter(is_alike).unwrap_or(schedule);
        }
        let arithmetic = match precision {
            Precision::Full => dtype.name(),
            other => other.name(),
        };
        let devices = Vec::from_iter([device].into_iter().chain(&options.other_devices));
        let names = Vec::from_iter(devices.iter().map(ToString::to_string)).join(" and ");
        let title = format!("einsum {schedule} in {arithmetic} on {names}");
        let seconds = 1.0 / spread::speed(&schedule, devices);
        let explanation =
            Explanation::new(title, &schedule, planner.dense_plan(&schedule)?, seconds);
        Ok(Self {
            device: device.clone(),
            schedule,
            sliced: OnceLock::new(),
            explanation: Arc::new(explanation),
            options,
            element: PhantomData,
        })
    }

    fn call<'a>(&'a self, operands: &[&'a Tensor<T>]) -> Call<'a> {
        Call {
            precision: self.options.precision,
            watcher: self.options.watcher.as_ref(),
            memory_limit: self.options.memory_limit,
            ..Call::new(&self.device, operands)
        }
    }

    fn sliced(&self) -> Result<&Schedule> {
        if let Some(known) = Some(&self.schedule)
            .filter(|it| it.is_sliced())
            .or(self.sliced.get())
        {
            return Ok(known);
        }
        let demands = Demands {
            least_slices: 1,
            ..self.options.demands(&self.device)
        };
        let made = self.device.planner().reschedule(&self.schedule, demands)?;
        Ok(self.sliced.get_or_init(|| made))
    }

    fn update(&self, operands: &[&Tensor<T>], output: &Array, options: &Options) -> Result<()> {
        let (mut call, factors) = (self.call(operands), [options.alpha, options.beta]);
        let planner = self.device.planner();
        if self.options.other_devices.is_empty()
            || !planner.check_network(&self.schedule, factors, &call.arrays, output)?
        {
            return call.update(&self.schedule, output, options);
        }
        call.precision = options.precision.unwrap_or(call.precision);
        planner_in(&planner, OPERATION, T::STORED_AS, call.precision)?;
        call.check_owners(output)?;
        call.update_from_host(&self.options.other_devices, self.sliced()?, factors, output)
    }

    /// Computes a new contiguous tensor. The operands have the plan's shapes and any strides.
    ///
    /// # Errors
    ///
    /// [`Error::Shape`](crate::Error::Shape) for other shapes, or another number of operands.
    /// [`Error::Invalid`](crate::Error::Invalid) if it is predicted to take over a year. Those of
    /// [`run_scaled`](Self::run_scaled), if a network of over 32 operands needs scaling.
    pub fn run(&self, operands: &[&Tensor<T>]) -> Result<Tensor<T>> {
        let write = |output: &Array| self.update(operands, output, &Options::new());
        // SAFETY: with `beta == 0`, the run writes every element and reads none.
        unsafe { self.device.produce_with(self.output_shape(), write) }
    }

    /// `output = alpha * self.run(operands) + beta * output`, as [`einsum_into`](crate::einsum_into).
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run) and for the output of [`einsum_into`](crate::einsum_into). A sliced run that is stopped or
    /// fails may have written a part of the output.
    pub fn run_into(
        &self,
        operands: &[&Tensor<T>],
        output: &mut Tensor<T>,
        options: Options,
    ) -> Result<()> {
        self.update(operands, output.array(), &options)
    }

    /// The shape of the result.
    pub fn output_shape(&self) -> &[usize] {
        self.schedule.output_shape()
    }

    /// The order of the steps in opt_einsum's form, and the sliced labels.
    pub fn order(&self) -> EinsumOrder {
        EinsumOrder(self.schedule.network().path(self.schedule.order()))
    }

    /// The network with this order. That is all of a plan that is worth saving: it gives the plan again, on any device.
    pub fn network(&self) -> Network {
        Network {
            labels: self.schedule.network().clone(),
            order: Some(self.order()),
        }
    }

    /// The number of slices; 1 if no label is sliced.
    pub fn slices(&self) -> u64 {
        self.schedule.order().slices()
    }

    /// How long a run should take, from the devices' peak rates. It can be off by a factor of a few.
    pub fn predicted_time(&self) -> Duration {
        duration(self.explanation.seconds)
    }

    /// The steps, in the order in which they run, except that a sliced plan starts with those that run least often.
    pub fn steps(&self) -> &[EinsumStep] {
        &self.explanation.steps
    }

    /// The sum of the steps' [costs](EinsumStep::cost) in all slices, which is what the order minimises.
    pub fn cost(&self) -> u128 {
        self.explanation.total(|step| step.cost)
    }

    /// The sum of the steps' [floating-point operations](EinsumStep::flops).
    pub fn flops(&self) -> u128 {
        self.explanation.total(|step| step.flops)
    }

    /// The bytes of the buffers that hold results between steps.
    pub fn intermediate_bytes(&self) -> u64 {
        self.explanation.network.intermediate_bytes
    }

    /// The bytes of scratch memory, which the steps use in turn.
    pub fn workspace_bytes(&self) -> u64 {
        self.peak_bytes() - self.intermediate_bytes()
    }

    /// The bytes that a run takes from the pool beyond its operands and its output: intermediates and
    /// workspace together. Scaling may add copies of operands, within the [limit](PlanOptions::memory_limit).
    pub fn peak_bytes(&self) -> u64 {
        self.explanation.network.plan.workspace_bytes()
    }

    /// The text of each distinct kernel, with its compile-time parameters. The CPU's kernels are part
    /// of the program, so for them this gives the name and the file.
    pub fn kernel_source(&self) -> String {
        self.explanation.kernel_source()
    }
}

impl<T: InexactElement> EinsumPlan<T> {
    /// The result as a tensor and the power of ten by which it is to be multiplied, for networks that pass the type's range.
    ///
    /// The result of each step is divided by a power of two near its largest part, which makes this slower than [`run`](Self::run). The
    /// largest part of the tensor lies between 1 and 10. This waits for the device. Like a share, it holds the output's tile
    /// on the device even where the plan has no slices, and slices further if the memory limit then asks for it.
    ///
    /// ```
    /// # use crosskern::{Device, EinsumPlan, PlanOptions};
    /// # let dev = Device::best()?;
    /// let x = dev.full(2e30_f32, [3])?;
    /// let plan = EinsumPlan::new(&dev, "i,i,j,j->", &[[3]; 4], PlanOptions::new())?;
    /// let (value, exponent) = plan.run_scaled(&[&x; 4])?;
    /// assert!((value.item()? - 1.44).abs() < 1e-5 && exponent == 122);
    /// # Ok::<(), crosskern::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run). [`Error::Invalid`](crate::Error::Invalid) inside a recording, and if the result
    /// may depend on elements that underflow beside the largest of their tensor.
    pub fn run_scaled(&self, operands: &[&Tensor<T>]) -> Result<(Tensor<T>, i64)> {
        let (call, others) = (self.checked_call(operands)?, &self.options.other_devices);
        let sum = call.sum_on_host(others, self.sliced()?, true)?;
        Ok((
            self.device.upload(&sum.to_vec()?, sum.shape())?,
            sum.exponent().unwrap_or(0),
        ))
    }

    /// Share number `index` of `count` for these operands, of which no slice has run yet.
    ///
    /// # Errors
    ///
    /// As for [`run`](Self::run). [`Error::Invalid`](crate::Error::Invalid) unless `index` is below `count`.
    pub fn share(&self, operands: &[&Tensor<T>], index: u64, count: u64) -> Result<Share> {
        Share::new(
            Whole::new(&self.checked_call(operands)?, self.sliced()?, count)?,
            index,
        )
    }

    /// Runs the slices that `share` still lacks. The sum has the same bits however often it was stopped on the way.
    ///
    /// `save` gets the share about once a second, or less often if it is slow, and at the end, also of a run that is
    /// stopped or fails. The share is then sound, and another call goes on with it.
    ///
    /// # Errors
    ///
    /// That of `save`, and those of [`run_scaled`](Self::run_scaled). [`Error::Invalid`](crate::Error::Invalid) if the share
    /// is of another plan or other data.
    pub fn run_share(
        &self,
        operands: &[&Tensor<T>],
        share: &mut Share,
        mut save: impl FnMut(&Share) -> Result<()>,
    ) -> Result<()> {
        let mut own = self.share(operands, share.index(), share.count())?;
        own.whole.is_scaled = share.whole.is_scaled;
        if let Some(what) = own.mismatch(share) {
            return Err(invalid(format!("share {} is of {what}", share.index())));
        }
        spread::run(
            (&self.call(operands), &self.options.other_devices),
            self.sliced()?,
            share,
            &mut save,
        )
    }

    fn checked_call<'a>(&'a self, operands: &[&'a Tensor<T>]) -> Result<Call<'a>> {
        self.schedule
            .check_operands(operands.iter().map(|it| it.shape()))?;
        let call = self.call(operands);
        call.check_owners(call.arrays[0]).map(|()| call)
    }
}

impl<T: Storable> fmt::Display for EinsumPlan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.explanation.fmt(f)
    }
}

impl<T: Storable> fmt::Debug for EinsumPlan<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "EinsumPlan({})", self.explanation.title)
    }
}
