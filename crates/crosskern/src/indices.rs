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

/// Calls `record`, and returns its result with the watches of what it has recorded on `device`.
pub(crate) fn watching<R>(device: &Device, record: impl FnOnce() -> R) -> (R, Vec<Watch>) {
    /// Closes the list even if `record` panics.
    struct Close;
    impl Drop for Close {
        fn drop(&mut self) {
            drop(OPEN.with_borrow_mut(Vec::pop));
        }
    }

    OPEN.with_borrow_mut(|open| open.push((device.clone(), Vec::new())));
    let _close = Close;
    let recorded = record();
    let watches =
        OPEN.with_borrow_mut(|open| open.last_mut().map(|own| std::mem::take(&mut own.1)));
    (recorded, watches.unwrap_or_default())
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
    /// Refuses indices of `expression` that are out of range, or makes the open recording do so.
    #[inline]
    pub(crate) fn check_indices(&self, expression: &Expression) -> Result<()> {
        expression
            .index_checks()?
            .into_iter()
            .try_for_each(|check| self.check(check))
    }

    fn check(&self, check: IndexCheck) -> Result<()> {
        let watch = Watch::new(self, check)?;
        let maximum = watch
            .check
            .maximum(Expression::input(watch.maximum.clone()))?;
        self.run(|planner| planner.evaluate("take", &maximum, &watch.maximum))?;
        if !self.executor().is_recording() {
            return watch.judge(self);
        }
        OPEN.with_borrow_mut(|open| {
            let own = open.iter_mut().rfind(|(device, _)| device == self);
            own.expect("`Device::record` opens every recording")
                .1
                .push(watch);
        });
        Ok(())
    }
}
