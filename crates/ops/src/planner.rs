//! Checks operands and turns operations into jobs.

use std::sync::{Arc, OnceLock};

use crosskern_core::{
    DType, DeviceInfo, Error, Executor, Job, Language, Plan, Precision, Result, Scalar,
};
use crosskern_kernels::Formula;
use smallvec::SmallVec;

use crate::cache::{Cache, Key};
use crate::contraction::{Analysis, Contraction};
use crate::layout::shape_error;
use crate::matmul::{self, Labels};
use crate::network::{NetworkPlan, Schedule};
use crate::winners::plan_with_winner;
use crate::{Array, Label, Layout, PeakProbe, Settings, cpu, gpu, matmul_shape, overlap};

/// An operand with a label for each of its axes.
pub type Labelled<'a> = (&'a Array, &'a [Label]);

/// A layout with a label for each of its axes.
type Term<'a> = (&'a Layout, &'a [Label]);

/// Plans operations for one open device, and remembers recent plans.
///
/// As in BLAS, `alpha == 0` leaves the inputs unread and `beta == 0` leaves the output unread, so a
/// NaN there does not reach the result.
pub struct Planner {
    pub(crate) info: DeviceInfo,
    settings: Settings,
    /// `None` stands for an empty sum.
    contractions: Cache<Option<Arc<Plan>>>,
    pub(crate) schedules: Cache<Schedule>,
    pub(crate) networks: Cache<NetworkPlan>,
    /// The planners for other precisions, by [`Precision`]'s number.
    siblings: [OnceLock<Box<Planner>>; 3],
}

/// Refuses a type that the device of `info` lacks.
pub fn check_dtype(info: &DeviceInfo, dtype: DType) -> Result<()> {
    if info.supports(dtype) {
        return Ok(());
    }
    Err(Error::Unsupported {
        device: info.to_string(),
        what: dtype.to_string(),
    })
}

/// Leaves the choice of kernels to the module for the device's language.
pub(crate) fn plan_kernels(
    info: &DeviceInfo,
    settings: &Settings,
    work: &Contraction,
) -> Result<Plan> {
    let plan = |settings: &Settings| match info.language {
        Language::Rust => cpu::plan(info, settings, work),
        _ => gpu::plan(info, settings, work),
    };
    match work.formula {
        Formula::SumOfProducts => plan_with_winner(info, settings, work, plan),
        // Each has one kernel, so there is nothing to tune.
        Formula::Map(_) | Formula::Largest => plan(settings),
    }
}

impl Planner {
    /// A planner for the device of `info`; an error if `settings` name what the device lacks.
    pub fn new(info: &DeviceInfo, settings: Settings) -> Result<Self> {
        if info.language == Language::Rust {
            cpu::check(&settings)?;
        }
        settings.check_precision(info)?;
        let planner = Self {
            info: info.clone(),
            settings,
            contractions: Cache::default(),
            schedules: Cache::default(),
            networks: Cache::default(),
            siblings: Default::default(),
        };
        if let Some(name) = &planner.settings.candidate {
            let dtypes = [DType::F32, DType::F64, DType::F16, DType::BF16].into_iter();
            let mut valid: Vec<_> = dtypes.flat_map(|it| planner.candidates(it)).collect();
            if !valid.contains(name) {
                valid.sort();
                valid.dedup();
                return Err(Error::Invalid {
                    operation: "planning",
                    problem: format!("{info} has no kernel `{name}`, only {}", valid.join(", ")),
                });
            }
        }
        Ok(planner)
    }

    /// The planner that differs from this one only in its precision; an error if the device lacks it.
    pub fn with_precision(&self, precision: Precision) -> Result<&Self> {
        if precision == self.settings.precision {
            return Ok(self);
        }
        let sibling = &self.siblings[precision as usize];
        if let Some(made) = sibling.get() {
            return Ok(made);
        }
        let settings = Settings {
            precision,
            ..self.settings.clone()
        };
        let made = Self::new(&self.info, settings)?;
        Ok(sibling.get_or_init(|| Box::new(made)))
    }

    /// The settings in force.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The kernel configurations that this device can be made to use for `dtype`.
    ///
    /// The [`configuration`](Plan::configuration) of a plan that uses one starts with its name.
    pub fn candidates(&self, dtype: DType) -> Vec<String> {
        match self.info.language {
            _ if !self.info.supports(dtype) => Vec::new(),
            Language::Rust => cpu::candidates(dtype),
            _ => gpu::candidates(&self.info, &self.settings, dtype),
        }
    }

    /// `output = alpha * (the product of the inputs, summed over the labels that the output lacks) +
    /// beta * output`, for up to two inputs. Size 1 broadcasts in the inputs.
    pub fn contract(
        &self,
        operation: &'static str,
        alpha: f64,
        inputs: &[Labelled<'_>],
        beta: f64,
        output: Labelled<'_>,
    ) -> Result<Job> {
        let formula = Formula::SumOfProducts;
        self.evaluate(operation, formula, [alpha, beta], inputs, output)
    }

    /// The job of any formula. All but a sum of products take the factors 1 and 0, and need a term
    /// for each output.
    pub(crate) fn evaluate(
        &self,
        operation: &'static str,
        formula: Formula,
        [alpha, beta]: [f64; 2],
        inputs: &[Labelled<'_>],
        output: Labelled<'_>,
    ) -> Result<Job> {
        let (out, dtype) = (output.0, output.0.dtype());
        if inputs.len() > 2 {
            let problem = format!("one step takes two inputs, not {}", inputs.len());
            return Err(Error::Invalid { operation, problem });
        }
        let shares_buffer =
            self.check_operands(operation, dtype, inputs.iter().map(|it| it.0), out)?;
        let unread = dtype.accumulator().round(alpha) == 0.0 && !inputs.is_empty();
        let terms: SmallVec<[_; 2]> = inputs.iter().map(|it| (it.0.layout(), it.1)).collect();
        let output = (out.layout(), output.1);
        let planned = self.planned(operation, formula, dtype, &terms, output, shares_buffer)?;
        let (plan, alpha) = match planned {
            Some(plan) if !unread => (plan, alpha),
            _ => (self.scaling(operation, dtype, output)?, 0.0),
        };
        let input = |index: usize| inputs.get(index).map_or(out, |(array, _)| array);
        let operands = [input(0), input(1), out].map(|array| array.buffer().clone());
        // SAFETY: the plan was made for these layouts, which lie inside their buffers, and the
        // output overlaps neither the inputs nor itself.
        Ok(unsafe { Job::new(plan, operands, self.factors(dtype, alpha, beta)) })
    }

    /// The scalars of a job.
    ///
    /// Kernels leave out an `alpha` of 1 and a `beta` of 0, and in WGSL a NaN can pass for either. A
    /// `beta` of 1 takes the branch that computes, and beside a NaN the output's old bits, written or
    /// not, change nothing.
    pub(crate) fn factors(&self, dtype: DType, alpha: f64, beta: f64) -> [Scalar; 2] {
        let has_nan = alpha.is_nan() || beta.is_nan();
        let factors = match self.info.language {
            Language::Wgsl if has_nan => [f64::NAN, 1.0],
            _ => [alpha, beta],
        };
        factors.map(|factor| dtype.scalar(factor))
    }

    /// `c = alpha * a * b + beta * c`, with the shapes of [`matmul_shape`].
    pub fn matmul(&self, alpha: f64, a: &Array, b: &Array, beta: f64, c: &Array) -> Result<Job> {
        let shape = matmul_shape(a.shape(), b.shape())?;
        if *shape != *c.shape() {
            let (a, b, c) = (a.shape(), b.shape(), c.shape());
            let problem = format!("{a:?} times {b:?} has shape {shape:?}, the output {c:?}");
            return Err(shape_error("matmul", problem));
        }
        let [of_a, of_b, of_c] = matmul::labels(a.shape().len(), b.shape().len());
        self.contract("matmul", alpha, &[(a, &of_a), (b, &of_b)], beta, (c, &of_c))
    }

    /// `y = alpha * x + y`, for equal shapes.
    pub fn saxpy(&self, alpha: f64, x: &Array, y: &Array) -> Result<Job> {
        self.axpby("saxpy", alpha, x, 1.0, y)
    }

    /// `to = from`, for equal shapes.
    pub fn copy(&self, from: &Array, to: &Array) -> Result<Job> {
        self.axpby("copy", 1.0, from, 0.0, to)
    }

    /// Sets every element to `value`.
    pub fn fill(&self, value: f64, array: &Array) -> Result<Job> {
        self.contract(
            "fill",
            value,
            &[],
            0.0,
            (array, &own_labels(array.layout())),
        )
    }

    /// Writes the sum of all elements of `array` to `total`, which has no axis.
    pub fn sum(&self, array: &Array, total: &Array) -> Result<Job> {
        self.contract(
            "sum",
            1.0,
            &[(array, &own_labels(array.layout()))],
            0.0,
            (total, &[]),
        )
    }

    /// A probe of the peak arithmetic rate, whose time grows with `iterations` up to a cap.
    pub fn peak_probe(
        &self,
        device: &dyn Executor,
        dtype: DType,
        iterations: u32,
    ) -> Result<PeakProbe> {
        check_dtype(&self.info, dtype)?;
        let peak = match self.info.language {
            Language::Rust => cpu::peak(&self.info, &self.settings, dtype, iterations)?,
            _ => gpu::peak(&self.info, dtype, iterations)?,
        };
        // SAFETY: the fill writes all of it.
        let output = unsafe { Array::uninit(device, dtype, &[peak.outputs]) }?;
        device.run(&self.fill(f64::NAN, &output)?)?;
        Ok(PeakProbe {
            // SAFETY: the plan only writes its operand, which has the size that it asked for.
            job: unsafe { Job::new(Arc::new(peak.plan), [output.buffer().clone()], []) },
            flops: peak.flops,
            output,
            expected: peak.expected,
        })
    }

    fn axpby(
        &self,
        operation: &'static str,
        alpha: f64,
        x: &Array,
        beta: f64,
        y: &Array,
    ) -> Result<Job> {
        if x.shape() != y.shape() {
            let (x, y) = (x.shape(), y.shape());
            let problem = format!("the input has shape {x:?}, the output {y:?}");
            return Err(shape_error(operation, problem));
        }
        let labels = own_labels(y.layout());
        self.contract(operation, alpha, &[(x, &labels)], beta, (y, &labels))
    }

    /// Checks types and overlaps, and says whether the output shares its buffer with an input.
    pub(crate) fn check_operands<'a>(
        &self,
        operation: &'static str,
        dtype: DType,
        inputs: impl Iterator<Item = &'a Array>,
        output: &Array,
    ) -> Result<bool> {
        let invalid = |problem| Err(Error::Invalid { operation, problem });
        let overlaps = |other| Err(Error::Overlap { operation, other });
        check_dtype(&self.info, dtype)?;
        if output.dtype() != dtype {
            return invalid(format!(
                "the plan is for {dtype}, the output holds {}",
                output.dtype()
            ));
        }
        if overlap::self_overlap(output.layout()) {
            return overlaps("itself");
        }
        let mut shares_buffer = false;
        for input in inputs {
            if input.dtype() != output.dtype() {
                let (input, output) = (input.dtype(), output.dtype());
                return invalid(format!("an input holds {input}, the output {output}"));
            }
            if input.buffer().is(output.buffer()) {
                if overlap::overlap(input.layout(), output.layout()) {
                    return overlaps("an input");
                }
                shares_buffer = true;
            }
        }
        Ok(shares_buffer)
    }

    /// The plan of `output = alpha + beta * output`, which reads no input.
    pub(crate) fn scaling(
        &self,
        operation: &'static str,
        dtype: DType,
        output: Term<'_>,
    ) -> Result<Arc<Plan>> {
        let plan = self.planned(operation, Formula::SumOfProducts, dtype, &[], output, false)?;
        Ok(plan.expect("with no input, nothing is summed"))
    }

    /// The plan of one contraction, or `None` if its sums are empty.
    fn planned(
        &self,
        operation: &'static str,
        formula: Formula,
        dtype: DType,
        inputs: &[Term<'_>],
        output: Term<'_>,
        shares_buffer: bool,
    ) -> Result<Option<Arc<Plan>>> {
        let mut key = Key::default();
        key.word(match formula {
            Formula::SumOfProducts => 0,
            Formula::Largest => 1,
            Formula::Map(function) => 2 + function as u64,
        });
        key.word(dtype as u64);
        key.word(shares_buffer.into());
        for (layout, labels) in inputs.iter().chain([&output]) {
            key.labels(labels);
            key.shape(layout.shape());
            key.placement(layout);
        }
        let planned = self.contractions.get_or_make(&key, || {
            let plan = match Contraction::analyse(operation, dtype, inputs, output)? {
                Analysis::EmptyOutput => Plan {
                    configuration: "empty".into(),
                    ..Plan::default()
                },
                Analysis::EmptySum => return Ok(None),
                Analysis::Work(mut work) => {
                    (work.formula, work.shares_buffer) = (formula, shares_buffer);
                    plan_kernels(&self.info, &self.settings, &work)?
                }
            };
            Ok(Some(Arc::new(plan)))
        })?;
        Ok(Option::clone(&planned))
    }
}

/// A different label for each axis.
pub(crate) fn own_labels(layout: &Layout) -> Labels {
    (0..layout.rank() as Label).collect()
}
