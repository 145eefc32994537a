//! Notices when elements of a long network's results sink towards underflow.
//!
//! An overflow shows in the output. An element that loses its digits does not, if later factors raise it again. Before a result's
//! [bound](super::bounds) would allow an underflow, a [probe](super::probe) checks that it is still safe, and the bound starts anew.

use crosskern_core::{DType, Executor, Result};
use crosskern_einsum::Network;
use crosskern_kernels::program::Function;

use super::bounds::Bounds;
use super::limits::FloatLimits;
use super::probe::{Probes, count_runs, download};
use super::residence::slice_type;
use super::{Demands, OPERATION, Schedule};
use crate::{Array, Expression, Planner, Reduction};

/// A shorter einsum is one launch list that nobody waits for, and has the range of any short product.
pub const MOST_UNGUARDED_OPERANDS: usize = 32;

/// Whether `network` gets probes in `dtype`.
pub(super) fn is_guarded(demands: &Demands<'_>, network: &Network, dtype: DType) -> bool {
    let has_drift = network.operand_count() > MOST_UNGUARDED_OPERANDS && !demands.is_unguarded;
    has_drift && dtype.real().is_float() && !network.has_empty_label()
}

/// The probes of one run.
pub(super) struct Guard {
    /// What they find. Its last element is the largest magnitude in a sum of slices.
    pub found: Array,
    /// `None` if an operand is too near underflow for probes to help.
    is_probed: Option<Vec<bool>>,
    /// The least magnitude that a probe may find.
    safe: f64,
}

impl Guard {
    /// Compiles the probes that operands with these `leasts` call for.
    pub fn new(
        (device, planner): (&dyn Executor, &Planner),
        schedule: &Schedule,
        probes: &Probes,
        leasts: &[f64],
    ) -> Result<Self> {
        let real = slice_type(schedule.dtype).real();
        let bounds = Bounds::new(planner, schedule, leasts);
        let sizes = schedule.results().map(|it| schedule.values[it].elements());
        let slots = count_runs(sizes.max().unwrap_or(0));
        let guard = Self {
            // SAFETY: it is filled below.
            found: unsafe { Array::uninit(device, real, &[slots + 1]) }?,
            is_probed: bounds.probes(),
            safe: bounds.safe.exp2(),
        };
        let probed = schedule.results().filter(|&it| guard.probes(it));
        let plans = probed.map(|it| probes.plan(planner, schedule, it));
        let plans: Vec<_> = plans.collect::<Result<_>>()?;
        plans.iter().try_for_each(|plan| device.prepare(plan))?;
        device.run(&planner.fill(FloatLimits::of(real).largest, &guard.found)?)?;
        Ok(guard)
    }

    /// Whether a probe follows the step that makes `result`.
    pub fn probes(&self, result: usize) -> bool {
        self.is_probed.as_ref().is_some_and(|it| it[result])
    }

    /// What the probes have found so far, beside the sum whose real numbers are `parts`. This waits for the device.
    pub fn read(
        &self,
        (device, planner): (&dyn Executor, &Planner),
        parts: Array,
    ) -> Result<Findings> {
        let layout = self.found.layout();
        let sizes = Expression::apply(Function::Abs, [Expression::input(parts)])?;
        let place = self.found.view(layout.slice(0, layout.len() - 1.., 1)?)?;
        device.run(&planner.evaluate(OPERATION, &sizes.reduce(Reduction::Max, [0])?, &place)?)?;
        let mut leasts = download(device, planner, &self.found)?;
        let largest = leasts.pop().expect("it has that element");
        Ok(Findings {
            has_sunk: self.is_probed.is_none() || leasts.iter().any(|&it| it < self.safe),
            largest,
        })
    }
}

/// What the guard knows about a sum of slices.
#[derive(Debug)]
pub struct Findings {
    /// Whether some element has come near underflow. If not, no term of any step has underflowed.
    pub has_sunk: bool,
    /// The largest magnitude among the parts of the sum; NaN if one is.
    pub largest: f64,
}
