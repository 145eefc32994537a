//! Checks the indices of `take` on the device: at once, or at each replay of a recording.

use std::cell::RefCell;

use crosskern_core::{DType, Result};
use crosskern_ops::{Array, Expression, IndexCheck};

use crate::Device;

/// A check, with the array in which the device keeps the worst index that it has seen.
pub(crate) struct Watch {
    check: IndexCheck,
    maximum: Array,
}

thread_local! {
    /// The watches of this thread's open recordings, innermost last.
    static OPEN: RefCell<Vec<(Device, Vec<Watch>)>> = const { RefCell::new(Vec::new()) };
}

/// Starts to collect the watches of a recording of `device` on this thread.
pub(crate) fn start_watching(device: &Device) {
    OPEN.with_borrow_mut(|open| open.push((device.clone(), Vec::new())));
}

/// Ends that for its innermost recording.
pub(crate) fn stop_watching(device: &Device) -> Vec<Watch> {
    let closed = OPEN.with_borrow_mut(|open| {
        let position = open.iter().rposition(|it| it.0 == *device)?;
        Some(open.remove(position))
    });
    closed.map(|it| it.1).unwrap_or_default()
}

impl Watch {
    fn new(device: &Device, check: IndexCheck) -> Result<Self> {
        let maximum = match check.dtype() {
            DType::I32 => Array::upload(device.executor(), &[check.start() as i32], &[]),
            _ => Array::upload(device.executor(), &[check.start()], &[]),
        }?;
        Ok(Self { check, maximum })
    }

    /// Waits for the device, and reports an index out of range once.
    pub fn judge(&self, device: &Device) -> Result<()> {
        let (executor, planner) = (device.executor(), device.planner());
        let maximum = match self.check.dtype() {
            DType::I32 => self.maximum.to_vec::<i32>(executor, &planner)?[0].into(),
            _ => self.maximum.to_vec::<i64>(executor, &planner)?[0],
        };
        let verdict = self.check.judge(maximum);
        if verdict.is_err() {
            device.run(|planner| planner.fill(self.check.start(), &self.maximum))?;
        }
        verdict
    }
}

impl Device {
    /// Does `evaluate` unless an index of `expression` is out of range. An open recording makes that
    /// check when it is replayed, if `evaluate` has become part of it.
    #[inline]
    pub(crate) fn with_checked_indices<R>(
        &self,
        expression: &Expression,
        evaluate: impl FnOnce() -> Result<R>,
    ) -> Result<R> {
        let mut watches = Vec::new();
        for check in expression.index_checks()? {
            watches.extend(self.check(check)?);
        }
        let result = evaluate()?;
        if !watches.is_empty() {
            OPEN.with_borrow_mut(|open| {
                let own = open.iter_mut().rfind(|(device, _)| device == self);
                let (_, all) = own.expect("`Device::record` opens every recording");
                all.append(&mut watches);
            });
        }
        Ok(result)
    }

    /// Makes `check` now, or records it and gives what a replay must look at.
    fn check(&self, check: IndexCheck) -> Result<Option<Watch>> {
        let watch = Watch::new(self, check)?;
        let maximum = watch
            .check
            .maximum(Expression::input(watch.maximum.clone()))?;
        self.run(|planner| planner.evaluate("take", &maximum, &watch.maximum))?;
        match self.executor().is_recording() {
            true => Ok(Some(watch)),
            false => watch.judge(self).map(|()| None),
        }
    }
}
