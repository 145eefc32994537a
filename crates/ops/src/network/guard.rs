//! Notices when elements of a long network's results sink towards underflow.
//!
//! An overflow shows in the output. An element that loses its digits does not, if later factors raise it again. So probes
//! keep the least magnitude of some steps' results, which the host reads at the end.

use std::ops::Range;
use std::sync::Arc;

use crosskern_core::{DType, DeviceInfo, Executor, Job, Plan, Result};
use crosskern_einsum::Network;
use crosskern_kernels::program::{Function, Op, Program, Reducer};

use super::residence::slice_type;
use super::scaling::range;
use super::{Demands, OPERATION, Octaves, Schedule};
use crate::form::{Axis, C, Form, Home, Operand};
use crate::select::plan_plain;
use crate::{Array, Expression, Planner, Reduction, Settings};

/// A shorter einsum is one launch list that nobody waits for, and has the range of any short product.
const MOST_UNGUARDED_OPERANDS: usize = 32;
/// A result is multiplied by about this many operands before a probe sees it.
const OPERANDS_PER_PROBE: usize = 8;
/// A probe reads its result in runs of elements, each for one workgroup. To read all of a larger result would make a
/// circuit a sixth slower.
const MOST_RUNS: usize = 128;
const LONGEST_RUN: usize = 8192;
/// The operand of a step's plan that holds what the probes have found.
pub(super) const FOUND: usize = C + 1;

/// Whether `network` gets probes in `dtype`.
pub(super) fn is_guarded(demands: &Demands<'_>, network: &Network, dtype: DType) -> bool {
    let has_drift = network.operand_count() > MOST_UNGUARDED_OPERANDS && !demands.is_unguarded;
    has_drift && dtype.real().is_float() && !network.has_empty_label()
}

/// The least magnitude of which two still have a normal product in `real`.
fn safe_magnitude(real: DType) -> f64 {
    (range(real).1 / 2.0).exp2()
}

/// The launch that follows a step, and finds the least magnitude but 0 in its result.
#[derive(Debug)]
pub(super) struct Probe {
    pub value: usize,
    /// The elements of [`FOUND`] that it lowers, one for each run.
    slots: Range<usize>,
    /// Whether its runs leave gaps.
    is_sample: bool,
}

impl Schedule {
    /// The probes, by ascending value.
    pub(super) fn probes(&self) -> Vec<Probe> {
        let mut probed = Vec::new();
        // For each value the operands below it, and how many of them have joined a result that no probe has seen since.
        let mut counts = vec![(1, 1); self.operands];
        for result in self.results().filter(|_| self.is_guarded()) {
            let inputs = &self.values[result].inputs;
            let below: usize = inputs.iter().map(|&it| counts[it].0).sum();
            // A small input counts as part of the largest one's factors.
            let largest = inputs.iter().map(|&it| counts[it].0).max();
            let least = largest.unwrap_or(0).min(OPERANDS_PER_PROBE);
            let mut unseen = 0;
            for &input in inputs {
                let (own, before) = counts[input];
                if own < least {
                    continue;
                }
                let is_due = before + below - own > OPERANDS_PER_PROBE;
                probed.extend(is_due.then_some(input));
                unseen = unseen.max(below - own + if is_due { 0 } else { before });
            }
            counts.push((below, unseen));
        }
        probed.sort_unstable();
        let mut end = 0;
        let probe = |value: usize| {
            let (elements, start) = (self.values[value].elements(), end);
            end += elements.div_ceil(LONGEST_RUN / 4).min(MOST_RUNS);
            Probe {
                value,
                slots: start..end,
                is_sample: elements > MOST_RUNS * LONGEST_RUN,
            }
        };
        probed.into_iter().map(probe).collect()
    }
}

impl Probe {
    /// Its launch, which has the result as operand [`C`].
    pub fn plan(&self, info: &DeviceInfo, schedule: &Schedule) -> Result<Plan> {
        let dtype = schedule.type_of(self.value);
        let (real, runs) = (slice_type(schedule.dtype).real(), self.slots.len());
        let elements = schedule.values[self.value].elements();
        let (length, pitch) = match self.is_sample {
            // This pitch is no round number, so the runs differ along every axis.
            true => (LONGEST_RUN, (elements - LONGEST_RUN) / (runs - 1) / 4 * 4),
            false => (elements - elements / runs * (runs - 1), elements / runs),
        };
        let mut form = Form::of_axes(real, 0, []);
        form.operands[C] = Operand::new(C, Home::Operand(FOUND), real, self.slots.start);
        form.m.push(Axis::new(runs, [0, 0, 1]));
        form.k.push(Axis::new(length, [0; 3]));

        let (mut program, compute) = (Program::default(), real.compute());
        let (walk, mut magnitude) = (form.operands.len(), None);
        form.m[0].strides[walk] = (pitch * dtype.parts()) as isize;
        form.k[0].strides[walk] = dtype.parts() as isize;
        for part in 0..dtype.parts() {
            let own = program.push(Op::Load(form.operands.len()), compute);
            let own = program.apply(Function::Abs, &[own]);
            magnitude = Some(magnitude.map_or(own, |it| program.apply(Function::Add, &[it, own])));
            (form.operands).push(Operand::new(walk, Home::Operand(C), dtype.real(), part));
        }
        form.tidy();
        let magnitude = magnitude.expect("an element has a part");
        let [zero, end] = [0.0, range(real).0].map(|it| program.constant(compute, it));
        let is_positive = program.apply(Function::Greater, &[magnitude, zero]);
        let mut least = program.select(is_positive, magnitude, end);
        if !form.k.is_empty() {
            least = program.push(Op::Reduce(Reducer::Min, least), compute);
        }
        let before = program.push(Op::Load(C), compute);
        let least = program.apply(Function::Minimum, &[least, before]);
        program.stores.push((C, least));
        let form = Form {
            program: Arc::new(program),
            scalars: Arc::default(),
            label: Some("probe".into()),
            is_plain: false,
            ..form
        };
        let settings = Settings {
            workspace_bytes: 0,
            ..Settings::default()
        };
        plan_plain(info, &settings, &form)
    }
}

/// The job that lifts those of `parts` that are below the safe magnitude, but not 0, up to it.
///
/// Nothing then underflows in the next step. If the output stays the same, it does not depend on such elements.
pub(super) fn lift(planner: &Planner, parts: &Array) -> Result<Job> {
    let (real, part) = (parts.dtype(), Expression::input(parts.clone()));
    let with = |function, number: f64| {
        Expression::apply(
            function,
            [part.clone(), Expression::scalar(real, number.into())?],
        )
    };
    let safe = safe_magnitude(real);
    let (is_negative, below) = (with(Function::Less, 0.0)?, with(Function::Minimum, -safe)?);
    let (is_positive, above) = (
        with(Function::Greater, 0.0)?,
        with(Function::Maximum, safe)?,
    );
    let rest = Expression::select(is_negative, below, part.clone())?;
    planner.evaluate(
        OPERATION,
        &Expression::select(is_positive, above, rest)?,
        parts,
    )
}

/// The memory in which the probes of a run keep what they find. Its last element is the largest magnitude in a sum of slices.
pub(super) struct Guard {
    pub found: Array,
    /// The job that must run before the first probe.
    pub start: Job,
}

impl Guard {
    pub fn new(
        device: &dyn Executor,
        planner: &Planner,
        schedule: &Schedule,
        probes: &[Probe],
    ) -> Result<Self> {
        let real = slice_type(schedule.dtype).real();
        let slots = probes.last().map_or(0, |it| it.slots.end);
        // SAFETY: a slicer runs `start`, which fills it, before its first slice.
        let found = unsafe { Array::uninit(device, real, &[slots + 1]) }?;
        let start = planner.fill(range(real).0, &found)?;
        Ok(Self { found, start })
    }

    /// What `probes` have found so far, beside the sum whose real numbers are `parts`. This waits for the device.
    pub fn read(
        &self,
        (device, planner): (&dyn Executor, &Planner),
        probes: &[Probe],
        parts: Array,
    ) -> Result<Findings> {
        let (layout, real) = (self.found.layout(), self.found.dtype());
        let sizes = Expression::apply(Function::Abs, [Expression::input(parts)])?;
        let place = self.found.view(layout.slice(0, layout.len() - 1.., 1)?)?;
        device.run(&planner.evaluate(OPERATION, &sizes.reduce(Reduction::Max, [0])?, &place)?)?;
        let found = match real {
            DType::F64 => self.found.to_vec(device, planner)?,
            _ => Vec::from_iter(
                (self.found.to_vec::<f32>(device, planner)?.into_iter()).map(f64::from),
            ),
        };
        let least = |probe: &Probe| {
            let own = found[probe.slots.clone()].iter().copied();
            let least = match own.fold(f64::INFINITY, f64::min) {
                least if least < range(real).0 => least,
                // The gaps in a sample of zeros may hold anything.
                _ if probe.is_sample => 0.0,
                _ => f64::INFINITY,
            };
            (probe.value, least)
        };
        Ok(Findings {
            real,
            leasts: probes.iter().map(least).collect(),
            largest: found[found.len() - 1],
        })
    }
}

/// What the guard knows about a sum of slices.
#[derive(Debug)]
pub struct Findings {
    real: DType,
    /// Each probed value with its least magnitude but 0, in all slices so far.
    leasts: Vec<(usize, f64)>,
    /// The largest magnitude among the parts of the sum; NaN if one is.
    pub largest: f64,
}

impl Findings {
    /// Whether some element has come near underflow.
    pub fn has_sunk(&self) -> bool {
        let safe = safe_magnitude(self.real);
        self.leasts.iter().any(|it| it.1 < safe)
    }

    /// Whether no product of two elements can have underflowed, also between the probes.
    pub fn excludes_underflow(&self, schedule: &Schedule, operands: &[Octaves]) -> bool {
        let mut leasts = Vec::from_iter(operands.iter().map(|it| it.least));
        let mut probed = self.leasts.iter().peekable();
        schedule.results().all(|result| {
            let terms: f64 = schedule.values[result]
                .inputs
                .iter()
                .map(|&it| leasts[it])
                .sum();
            leasts.push(
                probed
                    .next_if(|it| it.0 == result)
                    .map_or(terms, |it| it.1.log2()),
            );
            terms >= range(self.real).1
        })
    }
}
