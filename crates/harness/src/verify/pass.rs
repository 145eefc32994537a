//! The sets of contents that an implementation is run on.

use std::fmt;

use super::non_finite::Special;

/// How many passes a verification takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rigor {
    /// The integers alone, which show whether a size's edges are handled.
    Integers,
    /// The standard passes but one, which [`Verifier::recheck`](super::Verifier::recheck) takes
    /// after the timed runs. The last leaves random reals behind, to be timed on.
    BeforeTiming,
    /// A few passes, some of which are unusual in two ways at once.
    Standard,
    /// Each pass is unusual in one way that none before it was, so the first to fail names the
    /// fault. More elements are compared on reals.
    Thorough,
}

/// What an output holds before a run that must not read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// NaN, unless a `beta` of 0 may multiply it.
    Poison,
    /// Zeros, as new memory often does.
    Zeros,
    /// Random reals.
    Reals,
    /// The result of the run before.
    Result,
    /// The same with the last bit of each element changed.
    NearResult,
}

/// One set of contents, with the way in which its result is judged. A formula has contents of its
/// own for the few that it takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// Small integers, whose sums are exact.
    Integers,
    /// The same, over an output that holds no poison.
    Over(Start),
    /// The same but for one element of each input, over their result.
    Changed,
    /// So few integers that half of the sums are empty.
    Sparse,
    /// Integers times a power of two near the top of the type's range.
    Large,
    /// Integers times a power of two near its bottom.
    Tiny,
    /// Integers times powers of two from all of its range, which differ from row to row.
    LargeAndTiny,
    /// So few reals that a loss of precision stands out.
    Probe,
    /// Random reals.
    Reals,
    /// The same with a few NaN and infinities in each operand, or with one kind in one operand.
    NonFinite(Option<(usize, Special)>),
    /// Random reals, with another `alpha` and `beta`.
    Factors,
}

impl Pass {
    pub(super) fn start(self) -> Start {
        match self {
            Self::Over(start) => start,
            Self::Changed => Start::Result,
            Self::Large | Self::Tiny | Self::LargeAndTiny => Start::Reals,
            // NaN that is left over must not pass for NaN that has arrived.
            Self::NonFinite(_) => Start::Zeros,
            _ => Start::Poison,
        }
    }

    /// The pass that stands for all those with the same reference.
    pub(super) fn basis(self) -> Self {
        match self {
            Self::Over(_) => Self::Integers,
            Self::NonFinite(_) | Self::Factors => Self::Reals,
            other => other,
        }
    }
}

impl fmt::Display for Pass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Integers | Self::Over(Start::Poison) => "on small integers",
            Self::Over(Start::Zeros) => "over an output of zeros",
            Self::Over(Start::Reals) => "over an output of ordinary numbers",
            Self::Over(Start::Result) => "over its own result",
            Self::Over(Start::NearResult) => "over an output that is nearly its result",
            Self::Changed => "on the inputs of the run before, with one element of each changed",
            Self::Sparse => "on inputs that are mostly zero",
            Self::Large => "on large numbers",
            Self::Tiny => "on tiny numbers",
            Self::LargeAndTiny => "on large and tiny numbers",
            Self::Probe => "in the precision probe",
            Self::Reals | Self::Factors => "on random reals",
            Self::NonFinite(None) => "with NaN and infinities among the inputs",
            Self::NonFinite(Some((_, Special::Nan))) => "with NaN among the inputs",
            Self::NonFinite(Some((_, Special::Infinity))) => "with infinities among the inputs",
        })
    }
}
