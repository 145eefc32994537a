//! Checks operands and turns operations into jobs.

use std::sync::{Arc, OnceLock};

use crosskern_core::{DType, DeviceInfo, Error, Job, Language, Number, Plan, Precision, Result};
use smallvec::SmallVec;

use crate::array::check_dtype;
use crate::cache::{Cache, Key};
use crate::factors::{factors, vanishes};
use crate::form::{Analysis, Factor, Form};
use crate::layout::shape_error;
use crate::matmul::{self, Labels};
use crate::network::{NetworkPlan, Schedule, Segments};
use crate::select::plan_plain;
use crate::{Array, Label, Layout, Settings, cpu, gpu, matmul_shape, overlap, placement};

/// An operand with a label for each of its axes.
pub type Labelled<'a> = (&'a Array, &'a [Label]);

/// A layout with a label for each of its axes.
type Term<'a> = (&'a Layout, &'a [Label]);

/// What a plan depends on beside types and layouts: whether each of `a`, `b` and `c` is conjugated, and
/// the kinds of the factors.
type Variation = ([bool; 3], [Factor; 2]);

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
    pub(crate) segments: Cache<Segments>,
    pub(crate) expressions: Cache<Plan>,
    /// The planners for other precisions, by [`Precision`]'s number.
    siblings: [OnceLock<Box<Planner>>; 4],
}

/// Refuses an output that the device cannot fill with elements of `dtype`.
pub(crate) fn check_output(
    info: &DeviceInfo,
    operation: &'static str,
    dtype: DType,
    output: &Array,
) -> Result<()> {
    check_dtype(info, dtype)?;
    if output.dtype() != dtype {
        let problem = format!(
            "the plan is for {dtype}, the output holds {}",
            output.dtype()
        );
        return Err(Error::Invalid { operation, problem });
    }
    output.buffer().check_writable(operation)?;
    match overlap::self_overlap(output.layout()) {
        true => Err(Error::Overlap {
            operation,
            other: "itself",
        }),
        false => Ok(()),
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
            segments: Cache::default(),
            expressions: Cache::default(),
            siblings: Default::default(),
        };
        if let Some(name) = &planner.settings.candidate {
            let dtypes = DType::ALL.iter().copied();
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

    /// The kernel configurations that this device can be made to use for `dtype`. A plan tells which
    /// it [uses](Plan::uses).
    pub fn candidates(&self, dtype: DType) -> Vec<String> {
        match self.info.language {
            _ if !self.info.supports(dtype) => Vec::new(),
            Language::Rust => cpu::candidates(dtype.real()),
            _ => gpu::candidates(&self.info, &self.settings, dtype.real()),
        }
    }

    /// `output = alpha * (the product of the inputs, summed over the labels that the output lacks) +
    /// beta * output`, for up to two inputs. Size 1 broadcasts in the inputs.
    pub fn contract(
        &self,
        operation: &'static str,
        alpha: impl Into<Number>,
        inputs: &[Labelled<'_>],
        beta: impl Into<Number>,
        output: Labelled<'_>,
    ) -> Result<Job> {
        self.contract_with(operation, [alpha.into(), beta.into()], inputs, output)
    }

    fn contract_with(
        &self,
        operation: &'static str,
        [alpha, beta]: [Number; 2],
        inputs: &[Labelled<'_>],
        output: Labelled<'_>,
    ) -> Result<Job> {
        let (out, dtype) = (output.0, output.0.dtype());
        if inputs.len() > 2 {
            let problem = format!("one step takes two inputs, not {}", inputs.len());
            return Err(Error::Invalid { operation, problem });
        }
        let read = || inputs.iter().map(|it| it.0);
        let shares_buffer = self.check_operands(operation, dtype, read(), out)?;
        let mut found = factors(&self.info, operation, dtype, alpha, beta)?;
        let unread = vanishes(dtype, alpha) && !inputs.is_empty();
        // A fill keeps the signs of zeros, which only this kind does.
        if dtype.is_complex() && inputs.is_empty() && found.kinds[1] == Factor::Zero {
            let value = alpha.to_complex();
            if value.re.to_bits() | value.im.to_bits() != 0 {
                found.kinds[0] = Factor::Complex;
            }
        }

        let input = |index: usize| inputs.get(index).map_or(out, |(array, _)| array);
        let arrays = [input(0), input(1), out];
        let shifts = arrays.map(|array| placement::shift(&self.info, array, read(), Some(out)));
        let offsets = std::array::from_fn(|nth| placement::offset(arrays[nth], shifts[nth]));
        let terms: SmallVec<[_; 2]> = inputs.iter().map(|it| (it.0.layout(), it.1)).collect();
        let output = (out.layout(), output.1);
        let variation = (arrays.map(Array::is_conjugated), found.kinds);
        let terms = (&terms[..], output);
        let planned = self.planned(operation, dtype, terms, offsets, shares_buffer, variation)?;
        let plan = match planned {
            Some(plan) if !unread => plan,
            _ => {
                found = factors(&self.info, operation, dtype, 0.into(), beta)?;
                let variation = ([out.is_conjugated(); 3], found.kinds);
                self.scaling(operation, dtype, output, offsets[2], variation)?
            }
        };
        // SAFETY: the plan was made for these layouts, which lie inside their buffers, and the
        // output overlaps neither the inputs nor itself.
        Ok(unsafe {
            Job::new(
                plan,
                arrays.map(|array| array.buffer().clone()),
                found.scalars,
            )
            .shifted(shifts)
        })
    }

    /// `c = alpha * a * b + beta * c`, with the shapes of [`matmul_shape`].
    pub fn matmul(
        &self,
        alpha: impl Into<Number>,
        a: &Array,
        b: &Array,
        beta: impl Into<Number>,
        c: &Array,
    ) -> Result<Job> {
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
    pub fn saxpy(&self, alpha: impl Into<Number>, x: &Array, y: &Array) -> Result<Job> {
        self.axpby("saxpy", alpha.into(), x, 1.0, y)
    }

    /// `to = from`, for equal shapes.
    pub fn copy(&self, from: &Array, to: &Array) -> Result<Job> {
        self.axpby("copy", 1.0.into(), from, 0.0, to)
    }

    /// Sets every element to `value`.
    pub fn fill(&self, value: impl Into<Number>, array: &Array) -> Result<Job> {
        let output = (array, &own_labels(array.layout())[..]);
        self.contract("fill", value, &[], 0.0, output)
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

    fn axpby(
        &self,
        operation: &'static str,
        alpha: Number,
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
        check_output(&self.info, operation, dtype, output)?;
        let mut shares_buffer = false;
        for input in inputs {
            if input.dtype() != output.dtype() {
                let problem = format!("an input holds {}, the output {dtype}", input.dtype());
                return Err(Error::Invalid { operation, problem });
            }
            let is_beside = input.buffer().is(output.buffer());
            if is_beside && overlap::overlap(input.layout(), output.layout())
                || overlap::are_aliases(input, output)
            {
                return Err(Error::Overlap {
                    operation,
                    other: "an input",
                });
            }
            shares_buffer |= is_beside;
        }
        Ok(shares_buffer)
    }

    /// The plan of `output = alpha + beta * output` at `offset`, which reads no input.
    pub(crate) fn scaling(
        &self,
        operation: &'static str,
        dtype: DType,
        output: Term<'_>,
        offset: usize,
        variation: Variation,
    ) -> Result<Arc<Plan>> {
        let plan = self.planned(
            operation,
            dtype,
            (&[], output),
            [offset; 3],
            false,
            variation,
        )?;
        Ok(plan.expect("with no input, nothing is summed"))
    }

    /// The plan of one contraction with `a`, `b` and `c` at `offsets`, or `None` if its sums are empty.
    fn planned(
        &self,
        operation: &'static str,
        dtype: DType,
        (inputs, output): (&[Term<'_>], Term<'_>),
        offsets: [usize; 3],
        shares_buffer: bool,
        (conjugated, factors): Variation,
    ) -> Result<Option<Arc<Plan>>> {
        let mut key = Key::default();
        let [a, b, c] = conjugated.map(u8::from);
        let [alpha, beta] = factors.map(|it| it as u8);
        key.word(u64::from_le_bytes([
            dtype as u8,
            shares_buffer.into(),
            a,
            b,
            c,
            alpha,
            beta,
            0,
        ]));
        for (&(layout, labels), offset) in inputs.iter().zip(offsets).chain([(&output, offsets[2])])
        {
            key.labels(labels);
            key.shape(layout.shape());
            key.placement(layout, offset);
        }
        let planned = self.contractions.get_or_make(&key, || {
            let layouts = Vec::from_iter(
                inputs
                    .iter()
                    .zip(offsets)
                    .map(|(it, offset)| it.0.at(offset)),
            );
            let inputs = Vec::from_iter(
                layouts
                    .iter()
                    .zip(inputs)
                    .map(|(layout, it)| (layout, it.1)),
            );
            let plan = match Form::analyse(
                operation,
                dtype,
                &inputs,
                (&output.0.at(offsets[2]), output.1),
            )? {
                Analysis::EmptyOutput => Plan {
                    configuration: "empty".into(),
                    ..Plan::default()
                },
                Analysis::EmptySum => return Ok(None),
                Analysis::Work(mut work) => {
                    (work.shares_buffer, work.factors) = (shares_buffer, factors);
                    work.set_conjugated(conjugated);
                    plan_plain(&self.info, &self.settings, &work)?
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

impl Settings {
    /// Refuses the variables of [`from_env`](Self::from_env) if any device would.
    pub fn check_env() -> Result<()> {
        cpu::check(&Self::from_env()?).map_err(|error| match error {
            Error::Invalid { problem, .. } => Error::Invalid {
                operation: "CROSSKERN_SIMD",
                problem,
            },
            other => other,
        })
    }
}
