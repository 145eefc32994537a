//! Binds a schedule to the operands of each kind of run: as they are, or as copies that are lifted, scaled or magnitudes.
//!
//! The copies count against the memory limit. Those of other runs stay for later blocks, as long as they fit beside a run's own memory.

use std::cell::OnceCell;
use std::collections::HashMap;

use crosskern_core::Result;
use crosskern_ops::{
    Array, Expression, Function, Lift, Octaves, Planner, Ranging, Schedule, Slicer, Terms,
    lifted_copy, operand_lifts, safe_magnitude,
};

use super::call::room;
use super::{OPERATION, host};
use crate::Device;

/// A scaled run leaves an operand as it is if its largest part is within this many octaves of 1.
const PLAIN_OCTAVES: f64 = 20.0;

/// A kind of run.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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

/// The operands of one kind of run, and the bytes of the copies among them.
struct Kept {
    arrays: Vec<Array>,
    bytes: u64,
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
    kept: HashMap<Run, Kept>,
    /// The bytes of each kind of slicer that has been made.
    needs: HashMap<Run, u64>,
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
            kept: HashMap::new(),
            needs: HashMap::new(),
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

    /// Drops the copies of all runs but `run`, unless they are known to fit beside its slicer and its own `bytes` of copies.
    fn make_room(&mut self, run: Run, bytes: u64) {
        let held = |(&kind, it): (&Run, &Kept)| [it.bytes, it.bytes * u64::from(kind != run)];
        let [all, others] = self
            .kept
            .iter()
            .map(held)
            .fold([0; 2], |a, b| [a[0] + b[0], a[1] + b[1]]);
        let fits = |need: &u64| {
            let free = (room(self.device).bytes.saturating_add(all))
                .saturating_sub(self.device.memory().in_use);
            need + bytes + others <= self.memory_limit.unwrap_or(u64::MAX).min(free / 4 * 3)
        };
        if !self.needs.get(&run).is_some_and(fits) {
            self.kept.retain(|&kind, _| kind == run);
        }
    }

    /// This compiles the kernels. No other slicer may be alive, since this one can take all that the limit allows.
    pub fn slicer(&mut self, run: Run) -> Result<Slicer<'a>> {
        let changes = self.changes(run.ranging)?;
        let copied = (0..changes.len()).filter(|&at| run.takes_magnitudes || changes[at].is_some());
        let bytes = self.schedule.copy_bytes(copied);
        // The kernels, and so the last bits, must not depend on what is kept.
        let workspace_bytes = match self.memory_limit {
            Some(limit) => self.schedule.workspace_beside(bytes, limit)?,
            None => u64::MAX,
        };
        self.make_room(run, bytes);
        if bytes > 0 && !self.kept.contains_key(&run) {
            let changed = |(given, change)| self.changed(given, change, run.takes_magnitudes);
            let arrays = self
                .given
                .iter()
                .zip(changes)
                .map(changed)
                .collect::<Result<_>>()?;
            self.kept.insert(run, Kept { arrays, bytes });
        }
        let terms = Terms {
            ranging: run.ranging,
            leasts: &self.leasts,
            workspace_bytes,
        };
        let arrays = self.kept.get(&run).map_or(self.given, |it| &it.arrays);
        let slicer = Slicer::new(
            self.device.executor(),
            self.planner,
            self.schedule,
            arrays,
            terms,
        )?;
        self.needs.insert(run, slicer.bytes());
        Ok(slicer)
    }
}
