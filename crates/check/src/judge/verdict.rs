//! What the judge concludes.

use std::fmt;

use crosskern_harness::rig::Trespass;
use serde::{Deserialize, Serialize};

use super::region::PART_OF;
use crate::Sizes;

/// Whether a kernel computes what it should.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Correctness {
    /// It passed at every size that was tried.
    Right(Right),
    /// It failed at some size.
    Wrong(Box<Fault>),
}

impl Correctness {
    /// Whether the kernel passed.
    pub fn is_right(&self) -> bool {
        matches!(self, Self::Right(_))
    }

    /// What is wrong, if anything is.
    pub fn fault(&self) -> Option<&Fault> {
        match self {
            Self::Right(_) => None,
            Self::Wrong(fault) => Some(fault),
        }
    }
}

/// The grounds on which a kernel passed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Right {
    /// The norm of the errors over the norm of the right values, at the size asked for.
    pub rel_error: f64,
    /// The sizes at which it passed, the one asked for first.
    pub sizes: Vec<Sizes>,
    /// What was seen and is no fault.
    pub notes: Vec<String>,
}

/// What is wrong with a kernel.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Fault {
    /// The cause that explains most.
    pub cause: Cause,
    /// What shows that cause.
    pub evidence: String,
    /// The other causes that have evidence.
    pub further: Vec<Finding>,
    /// The smallest sizes at which it was seen to fail. A kernel that files judge has none.
    pub sizes: Sizes,
    /// A wrong element at those sizes. There is none if only other memory suffered.
    pub element: Option<WrongElement>,
    /// Whether it passed at the size asked for.
    pub right_as_asked: bool,
    /// A step whose multiples all passed, while every size that failed is no multiple of it.
    pub multiple_of: Option<usize>,
    /// What else was seen.
    pub notes: Vec<String>,
}

impl Fault {
    /// A failure at the size asked for, with one finding at least.
    pub(super) fn new(
        mut findings: Vec<Finding>,
        sizes: Sizes,
        element: Option<WrongElement>,
        notes: Vec<String>,
    ) -> Self {
        let Finding {
            cause, evidence, ..
        } = findings.remove(0);
        Self {
            cause,
            evidence,
            further: findings,
            sizes,
            element,
            right_as_asked: false,
            multiple_of: None,
            notes,
        }
    }

    /// All causes, the most explanatory first.
    pub fn causes(&self) -> impl Iterator<Item = Cause> + '_ {
        let further = self.further.iter().map(|finding| finding.cause);
        [self.cause].into_iter().chain(further)
    }
}

/// A cause with its evidence.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    /// The cause.
    pub cause: Cause,
    /// What shows it.
    pub evidence: String,
    /// The value of `--layout` that would remove this cause. It is advised once it has been tried.
    #[serde(skip)]
    pub(super) layout: Option<String>,
}

impl Finding {
    /// The cause that a write outside the output is.
    pub(super) fn of(trespass: &Trespass) -> Self {
        let cause = match trespass {
            Trespass::Input { .. } => Cause::InputsChanged,
            _ => Cause::OutOfBoundsWrite,
        };
        cause.shown_by(trespass.to_string())
    }
}

/// One wrong element of an output. Values are text, since JSON has no NaN.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WrongElement {
    /// The argument that holds it.
    pub array: String,
    /// Its index along each axis.
    pub index: Vec<usize>,
    /// In a complex element, 0 for the real part and 1 for the imaginary one.
    pub part: Option<usize>,
    /// What the kernel left there.
    pub found: String,
    /// What belongs there.
    pub right: String,
}

/// Why a kernel is wrong. Among causes seen at one size, an earlier one explains more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// The output is the transpose of the right one.
    Transposed,
    /// The operands are swapped, or all arrays are taken as column-major.
    SwappedOperands,
    /// Some operands are read as their transposes.
    OperandTransposed,
    /// A complex operand is conjugated where it should not be, or the reverse.
    Conjugate,
    /// Real and imaginary parts are not combined as those of complex numbers.
    Parts,
    /// Sums lack some of their terms.
    TermsMissing,
    /// Sums count some of their terms more than once.
    TermsRepeated,
    /// Elements of the output are never written.
    Unwritten,
    /// The output is added to without being cleared.
    NotCleared,
    /// The result does not depend on `alpha`.
    AlphaIgnored,
    /// The old output is not scaled by `beta`.
    BetaIgnored,
    /// Memory outside the arrays is written.
    OutOfBoundsWrite,
    /// Memory outside the inputs reaches the result.
    OutOfBoundsRead,
    /// An input is overwritten.
    InputsChanged,
    /// Fewer bits are kept than the element type has.
    LoweredPrecision,
    /// The result depends on what an earlier run, or anything else, left behind.
    EarlierRuns,
    /// The result is wrong where inputs are zero.
    Zeros,
    /// The result is wrong on large or on tiny numbers.
    Range,
    /// A NaN or an infinity does not reach its elements, or reaches others.
    NonFinite,
    /// The result is wrong for some values of `alpha` or `beta`.
    Factors,
    /// The same inputs give different results.
    Varying,
    /// No hypothesis fits the output.
    Unknown,
}

impl Cause {
    pub(super) fn shown_by(self, evidence: impl Into<String>) -> Finding {
        Finding {
            cause: self,
            evidence: evidence.into(),
            layout: None,
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Transposed => "transposed result",
            Self::SwappedOperands => "swapped operands or column-major",
            Self::OperandTransposed => "an operand is read transposed",
            Self::Conjugate => "a missing or surplus conjugate",
            Self::Parts => "real and imaginary parts mishandled",
            Self::TermsMissing => "terms of K missing",
            Self::TermsRepeated => "terms counted more than once",
            Self::Unwritten => "elements never written",
            Self::NotCleared => "output accumulated into without being cleared",
            Self::AlphaIgnored => "alpha ignored",
            Self::BetaIgnored => "beta ignored",
            Self::OutOfBoundsWrite => "writes out of bounds",
            Self::OutOfBoundsRead => "reads out of bounds",
            Self::InputsChanged => "inputs changed",
            Self::LoweredPrecision => "lowered precision",
            Self::EarlierRuns => "depends on what earlier runs left",
            Self::Zeros => "wrong on zeros",
            Self::Range => "wrong on large or tiny numbers",
            Self::NonFinite => "NaN or infinity mishandled",
            Self::Factors => "wrong for some factors",
            Self::Varying => "results vary between runs",
            Self::Unknown => "cause unknown",
        })
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.cause, self.evidence)
    }
}

impl fmt::Display for WrongElement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (array, index) = (&self.array, &self.index);
        let part = self.part.and_then(|it| PART_OF.get(it)).unwrap_or(&"");
        write!(
            f,
            "{part}{array}{index:?} is {}, not {}",
            self.found, self.right
        )
    }
}

/// One line for each cause, then the smallest failure and the notes.
impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.cause, self.evidence)?;
        for finding in &self.further {
            write!(f, "\nalso {finding}")?;
        }
        let sizes = (!self.sizes.is_empty()).then_some(&self.sizes);
        match (sizes, &self.element) {
            (Some(sizes), Some(element)) => {
                write!(f, "\nsmallest failing size: {sizes}, where {element}")?;
            }
            (Some(sizes), None) => write!(f, "\nsmallest failing size: {sizes}")?,
            (None, Some(element)) => write!(f, "\n{element}")?,
            (None, None) => {}
        }
        if self.right_as_asked {
            write!(
                f,
                "\nit is right at the size asked for, and wrong only elsewhere"
            )?;
        }
        if let Some(step) = self.multiple_of {
            write!(
                f,
                "\nif it is meant for multiples of {step} only, say --multiple-of {step}"
            )?;
        }
        self.notes.iter().try_for_each(|note| write!(f, "\n{note}"))
    }
}
