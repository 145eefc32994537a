//! A launch list whose buffers are still to be filled in, and the same list bound to buffers.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use smallvec::SmallVec;

use crate::{Buffer, Grid, Kernel, Scalar, Source, Window};

/// Where one argument of a step comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Slot {
    /// A window of the job's operand with this index.
    Operand(usize, Window),
    /// A window of the plan's temporary with this index.
    Temporary(usize, Window),
    /// The job's scalar with this index.
    Scalar(usize),
    /// Bytes fixed by the plan.
    Value(Vec<u8>),
}

/// One launch of a plan.
#[derive(Clone, Debug)]
pub struct Step {
    /// The kernel.
    pub source: Arc<Source>,
    /// The grid.
    pub grid: Grid,
    /// The arguments, in the kernel's order.
    pub args: Vec<Slot>,
    /// How long it is expected to take. Under a watchdog, a step without a time is timed.
    pub predicted: Option<Duration>,
    /// The threads that its scratch memory has room for, if each has a part of its own.
    pub workers: Option<u32>,
    /// Spares later runs the look-up in the kernel cache.
    pub(crate) kernel: OnceLock<Kernel>,
}

impl Step {
    /// A launch of `source` over `grid`.
    pub fn new(source: impl Into<Arc<Source>>, grid: Grid, args: Vec<Slot>) -> Self {
        Self {
            source: source.into(),
            grid,
            args,
            predicted: None,
            workers: None,
            kernel: OnceLock::new(),
        }
    }
}

/// The launches that carry out one operation on one device.
#[derive(Debug, Default)]
pub struct Plan {
    /// The launches, in order.
    pub steps: Vec<Step>,
    /// The size in bytes of each temporary buffer.
    pub temporaries: Vec<u64>,
    /// The kernel configuration in a few words, for run files and messages.
    pub configuration: String,
    /// The names under which a caller could have forced those kernels.
    pub candidates: Vec<String>,
}

impl Plan {
    /// Whether it runs on the kernel configuration that can be forced as `candidate`.
    pub fn uses(&self, candidate: &str) -> bool {
        self.candidates.iter().any(|name| name == candidate)
    }

    /// The memory that a run needs beyond its operands.
    pub fn workspace_bytes(&self) -> u64 {
        self.temporaries.iter().sum()
    }
}

/// A plan with its operands and scalars: work that is safe to run any number of times.
#[derive(Clone, Debug)]
pub struct Job {
    pub(crate) plan: Arc<Plan>,
    pub(crate) operands: SmallVec<[Buffer; 3]>,
    /// The bytes by which the windows of each of the first operands are moved.
    pub(crate) shifts: SmallVec<[u64; 3]>,
    pub(crate) scalars: SmallVec<[Scalar; 4]>,
}

impl Job {
    /// Binds `plan` to its operands and scalars.
    ///
    /// # Safety
    ///
    /// With these operands, every step must end, stay inside its windows, read only memory that has
    /// been written, and be free of data races.
    pub unsafe fn new(
        plan: Arc<Plan>,
        operands: impl IntoIterator<Item = Buffer>,
        scalars: impl IntoIterator<Item = Scalar>,
    ) -> Self {
        Self {
            plan,
            operands: operands.into_iter().collect(),
            shifts: SmallVec::new(),
            scalars: scalars.into_iter().collect(),
        }
    }

    /// The same plan on operands that lie `shifts` bytes further into their buffers. So one plan
    /// serves all slices of an array.
    ///
    /// # Safety
    ///
    /// As for [`new`](Self::new), with the windows moved.
    #[must_use]
    pub unsafe fn shifted(mut self, shifts: impl IntoIterator<Item = u64>) -> Self {
        self.shifts = shifts.into_iter().collect();
        self
    }

    /// The buffer of operand `index`, and where the plan's `window` lies in it.
    #[inline]
    pub(crate) fn operand(&self, index: usize, mut window: Window) -> (&Buffer, Window) {
        window.offset += self.shifts.get(index).copied().unwrap_or(0);
        (&self.operands[index], window)
    }

    /// The plan.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }
}
