//! Binds a schedule to the operands of each kind of run: as they are, or as copies that are lifted, scaled or magnitudes.
//!
//! A slicer owns its copies, and they count against the memory limit with its own buffers.

use std::cell::OnceCell;

use crosskern_core::Result;
use crosskern_ops::{
    Array, Expression, Function, Lift, Octaves, Planner, Ranging, Schedule, Slicer, Terms,
    lifted_copy, operand_lifts, safe_magnitude,
};

use super::{OPERATION, host};
use crate::Device;

/// A scaled run leaves an operand as it is if its largest part is within this many octaves of 1.
const PLAIN_OCTAVES: f64 = 20.0;

/// A kind of run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Run {
    pub ranging: Ranging,
    pub takes_magnitudes: bool,
}

impl From<Ranging> for Run {
    fn from(ranging: Ranging) -> Self {
        Self {
            ranging,
            takes_magnitudes: false,
        }
    }
}

/// How a scaled run brings the operands that are far from 1 nearer.
pub(super) struct Scales {
    /// The power of two that it takes out of each, and what that leaves.
    pub exponents: Vec<i64>,
    pub octaves: Vec<Octaves>,
}

impl Scales {
    fn new(device: &Device, operands: &[Array]) -> Result<Self> {
        let scale = |array| {
            let Octaves { least, most } = host::octaves(device, array)?;
            let is_far = most.is_finite() && most.abs() > PLAIN_OCTAVES;
            let exponent = if is_far { most as i64 } else { 0 };
            let [least, most] = [least, most].map(|it| it - exponent as f64);
            Ok((exponent, Octaves { least, most }))
        };
        let (exponents, octaves) = operands.iter().map(scale).collect::<Result<_>>()?;
        Ok(Self { exponents, octaves })
    }
}

/// A copy is divided by `2^exponent`, and then lifted.
#[derive(Clone, Copy)]
struct Change {
    exponent: i64,
    lift: Lift,
}

/// The operands on one device, with what has been read from them.
pub(super) struct Operands<'a> {
    pub device: &'a Device,
    pub planner: &'a Planner,
    pub schedule: &'a Schedule,
    given: &'a [Array],
    memory_limit: Option<u64>,
    leasts: OnceCell<Vec<f64>>,
    scales: OnceCell<Scales>,
}

impl<'a> Operands<'a> {
    pub fn new(
        (device, planner): (&'a Device, &'a Planner),
        schedule: &'a Schedule,
        given: &'a [Array],
        memory_limit: Option<u64>,
    ) -> Self {
        Self {
            device,
            planner,
            schedule,
            given,
            memory_limit,
            leasts: OnceCell::new(),
            scales: OnceCell::new(),
        }
    }

    /// The first call downloads each operand.
    pub fn scales(&self) -> Result<&Scales> {
        match self.scales.get() {
            Some(known) => Ok(known),
            None => Scales::new(self.device, self.given).map(|it| self.scales.get_or_init(|| it)),
        }
    }

    /// That of each operand which `ranging` changes.
    fn changes(&self, ranging: Ranging) -> Result<Vec<Option<Change>>> {
        let floor = match ranging {
            Ranging::Plain => return Ok(vec![None; self.given.len()]),
            Ranging::Lifted => {
                let leasts = self.leasts.get().expect("a plain run comes first");
                let lifts = operand_lifts(self.planner, self.schedule, leasts).into_iter();
                return Ok(lifts
                    .map(|it| it.map(|lift| Change { exponent: 0, lift }))
                    .collect());
            }
            Ranging::Scaled => f64::NEG_INFINITY,
            Ranging::ScaledAndLifted => safe_magnitude(self.planner, self.schedule.dtype()),
        };
        let (Scales { exponents, octaves }, needs_host) = (self.scales()?, true);
        let lift = Lift { floor, needs_host };
        let change = |(&exponent, left): (&i64, &Octaves)| {
            (exponent != 0 || left.least < floor).then_some(Change { exponent, lift })
        };
        Ok(exponents.iter().zip(octaves).map(change).collect())
    }

    /// What takes the place of `given`.
    fn changed(
        &self,
        given: &Array,
        change: Option<Change>,
        takes_magnitudes: bool,
    ) -> Result<Array> {
        let (executor, dtype) = (self.device.executor(), given.dtype());
        let copy = change.map(|Change { exponent, lift }| match lift.needs_host {
            true => host::lowered(self.device, given, exponent, lift.floor),
            false => lifted_copy((executor, self.planner), given, lift.floor),
        });
        let copy = copy.transpose()?;
        let source = copy.as_ref().unwrap_or(given).clone();
        if !takes_magnitudes {
            return Ok(source);
        }
        let magnitudes =
            Expression::apply(Function::Abs, [Expression::input(source)])?.cast(dtype)?;
        // SAFETY: the job writes every element, and it is returned only then.
        let copy = copy.map_or_else(
            || unsafe { Array::uninit(executor, dtype, given.shape()) },
            Ok,
        )?;
        let job = self.planner.evaluate(OPERATION, &magnitudes, &copy)?;
        executor.run(&job).map(|()| copy)
    }

    /// This compiles the kernels. No other slicer may be alive, since this one can take all that the limit allows.
    pub fn slicer(&self, run: Run) -> Result<Slicer<'a>> {
        let changes = self.changes(run.ranging)?;
        let copied = (0..changes.len()).filter(|&at| run.takes_magnitudes || changes[at].is_some());
        let terms = Terms {
            ranging: run.ranging,
            leasts: &self.leasts,
            workspace_bytes: match self.memory_limit {
                Some(limit) => self.schedule.workspace_beside(copied, limit)?,
                None => u64::MAX,
            },
        };
        let changed = |(given, change)| self.changed(given, change, run.takes_magnitudes);
        let arrays: Vec<_> = self
            .given
            .iter()
            .zip(changes)
            .map(changed)
            .collect::<Result<_>>()?;
        Slicer::new(
            self.device.executor(),
            self.planner,
            self.schedule,
            &arrays,
            terms,
        )
    }
}
