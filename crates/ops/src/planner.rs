//! Checks operands and turns operations into jobs.

use std::collections::HashMap;
use std::sync::Arc;

use crosskern_core::{DType, DeviceInfo, Error, Executor, Job, Language, Plan, Result};
use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::contraction::{Analysis, Contraction};
use crate::layout::shape_error;
use crate::matmul::{self, Labels};
use crate::{Array, Label, Layout, PeakProbe, Settings, cpu, gpu, matmul_shape, overlap};

/// A full cache is emptied: planning again costs microseconds, and compiles nothing.
const MAX_CACHED_PLANS: usize = 1024;

/// An operand with a label for each of its axes.
pub type Labelled<'a> = (&'a Array, &'a [Label]);

/// All that a plan depends on, beyond the planner's own device and settings.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    dtype: DType,
    /// The inputs, then the output.
    operands: SmallVec<[(Layout, Labels); 3]>,
    shares_buffer: bool,
}

#[derive(Clone)]
enum Planned {
    Steps(Arc<Plan>),
    EmptySum,
}

/// Plans operations for one open device, and remembers recent plans.
///
/// As in BLAS, `alpha == 0` leaves the inputs unread and `beta == 0` leaves the output unread, so a
/// NaN there does not reach the result.
pub struct Planner {
    info: DeviceInfo,
    settings: Settings,
    plans: Mutex<HashMap<Key, Planned>>,
}

pub(crate) fn check_dtype(info: &DeviceInfo, dtype: DType) -> Result<()> {
    if info.supports(dtype) {
        return Ok(());
    }
    Err(Error::Unsupported {
        device: info.to_string(),
        what: dtype.to_string(),
    })
}

impl Planner {
    /// A planner for the device of `info`; an error if `settings` name what the device lacks.
    pub fn new(info: &DeviceInfo, settings: Settings) -> Result<Self> {
        if info.language == Language::Rust {
            cpu::check(&settings)?;
        }
        let planner = Self {
            info: info.clone(),
            settings,
            plans: Mutex::default(),
        };
        if let Some(name) = &planner.settings.candidate {
            let mut valid = planner.candidates(DType::F32);
            valid.extend(planner.candidates(DType::F64));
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
            _ => gpu::candidates(&self.info, dtype),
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
        let (out, dtype) = (output.0, output.0.dtype());
        let shares_buffer = self.check_operands(operation, inputs, out)?;
        let unread = dtype.round(alpha) == 0.0 && !inputs.is_empty();
        let plan = match self.planned(operation, inputs, output, shares_buffer)? {
            Planned::Steps(plan) if !unread => Some(plan),
            _ => None,
        };
        let (plan, alpha) = match plan {
            Some(plan) => (plan, alpha),
            None => match self.planned(operation, &[], output, false)? {
                Planned::Steps(plan) => (plan, 0.0),
                Planned::EmptySum => unreachable!("with no input, nothing is summed"),
            },
        };
        let input = |index: usize| inputs.get(index).map_or(out, |(array, _)| array);
        let operands = [input(0), input(1), out].map(|array| array.buffer().clone());
        // SAFETY: the plan was made for these layouts, which lie inside their buffers, and the
        // output overlaps neither the inputs nor itself.
        Ok(unsafe { Job::new(plan, operands, [dtype.scalar(alpha), dtype.scalar(beta)]) })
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
        self.contract("fill", value, &[], 0.0, (array, &own_labels(array)))
    }

    /// Writes the sum of all elements of `array` to `total`, which has no axis.
    pub fn sum(&self, array: &Array, total: &Array) -> Result<Job> {
        self.contract(
            "sum",
            1.0,
            &[(array, &own_labels(array))],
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
        let labels = own_labels(y);
        self.contract(operation, alpha, &[(x, &labels)], beta, (y, &labels))
    }

    /// Checks types and overlaps, and says whether the output shares its buffer with an input.
    fn check_operands(
        &self,
        operation: &'static str,
        inputs: &[Labelled<'_>],
        output: &Array,
    ) -> Result<bool> {
        let invalid = |problem| Err(Error::Invalid { operation, problem });
        let overlaps = |other| Err(Error::Overlap { operation, other });
        check_dtype(&self.info, output.dtype())?;
        if inputs.len() > 2 {
            return invalid(format!("one step takes two inputs, not {}", inputs.len()));
        }
        if overlap::self_overlap(output.layout()) {
            return overlaps("itself");
        }
        let mut shares_buffer = false;
        for (input, _) in inputs {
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

    fn planned(
        &self,
        operation: &'static str,
        inputs: &[Labelled<'_>],
        output: Labelled<'_>,
        shares_buffer: bool,
    ) -> Result<Planned> {
        let dtype = output.0.dtype();
        let operands = inputs.iter().chain([&output]);
        let key = Key {
            dtype,
            operands: operands
                .map(|&(array, labels)| (array.layout().clone(), labels.into()))
                .collect(),
            shares_buffer,
        };
        if let Some(planned) = self.plans.lock().get(&key) {
            return Ok(planned.clone());
        }

        let layouts: Vec<_> = inputs
            .iter()
            .map(|&(a, labels)| (a.layout(), labels))
            .collect();
        let output = (output.0.layout(), output.1);
        let planned = match Contraction::analyse(operation, dtype, &layouts, output)? {
            Analysis::EmptyOutput => Planned::Steps(Arc::new(Plan {
                configuration: "empty".into(),
                ..Plan::default()
            })),
            Analysis::EmptySum => Planned::EmptySum,
            Analysis::Work(mut work) => {
                work.shares_buffer = shares_buffer;
                Planned::Steps(Arc::new(match self.info.language {
                    Language::Rust => cpu::plan(&self.info, &self.settings, &work)?,
                    _ => gpu::plan(&self.info, &self.settings, &work)?,
                }))
            }
        };
        let mut plans = self.plans.lock();
        if plans.len() >= MAX_CACHED_PLANS {
            plans.clear();
        }
        plans.insert(key, planned.clone());
        Ok(planned)
    }
}

/// A different label for each axis.
fn own_labels(array: &Array) -> Labels {
    (0..array.shape().len() as Label).collect()
}
