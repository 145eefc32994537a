//! The cases that every device must pass, as `crosskern selftest` runs them. It needs the feature
//! `harness`.
//!
//! They test a [backend](crate::backend) through all operations, on odd shapes and views, with
//! lowered limits, from several threads and with bad input.
//!
//! ```
//! use crosskern::Device;
//! use crosskern::conformance::{self, Verdict};
//!
//! let cases = conformance::cases(&Device::best()?);
//! for case in cases.iter().filter(|case| case.name().starts_with("saxpy::views")) {
//!     if let Verdict::Failed(what) = case.run() {
//!         panic!("{}: {what}", case.name());
//!     }
//! }
//! # Ok::<(), crosskern::Error>(())
//! ```

use std::fmt;
use std::sync::Arc;

use crosskern_harness::conformance as suite;
use parking_lot::Mutex;

use crate::Device;

/// All cases for `device`, in the order in which to run them. Any release may add or rename some.
///
/// They run on openings of their own, with the limits of `device`, and leave its memory, budgets and
/// settings alone.
pub fn cases(device: &Device) -> Vec<Case> {
    let subject = suite::Subject::new(device.info().clone(), crate::open_executor);
    let subject = Arc::new(Mutex::new(subject));
    let bind = |case| Case {
        case,
        subject: Arc::clone(&subject),
    };
    suite::cases().into_iter().map(bind).collect()
}

/// One named check of one device.
pub struct Case {
    case: suite::Case,
    /// Cases share compiled kernels, and take turns since some time the device or change its budget.
    subject: Arc<Mutex<suite::Subject>>,
}

impl Case {
    /// The name, such as `matmul::primes::f32`.
    pub fn name(&self) -> &str {
        self.case.name()
    }

    /// Runs the case in this process. An error or a panic is a failure.
    ///
    /// The cases of one list run one at a time, whichever threads call this.
    pub fn run(&self) -> Verdict {
        match self.case.run(&self.subject.lock()) {
            suite::CaseResult::Passed => Verdict::Passed,
            suite::CaseResult::Failed(what) => Verdict::Failed(what),
            suite::CaseResult::Skipped(why) => Verdict::Skipped(why),
        }
    }
}

impl fmt::Debug for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Case({})", self.name())
    }
}

/// How a case ended. These three are all that there will be.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Verdict {
    /// The device did all that was asked.
    Passed,
    /// What went wrong, and where.
    Failed(String),
    /// Why the case does not apply to the device.
    Skipped(String),
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Passed => f.write_str("passed"),
            Self::Failed(what) => write!(f, "failed: {what}"),
            Self::Skipped(why) => write!(f, "skipped: {why}"),
        }
    }
}
