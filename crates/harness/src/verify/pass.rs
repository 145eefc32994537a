//! The sets of contents that an implementation is run on.

use std::fmt;

use crosskern_core::DeviceInfo;

use super::exact::Exact;
use super::non_finite::{self, Special};
use super::rounded::Rounded;
use crate::{Formula, Problem};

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
    /// The passes that `problem` takes on the device of `info`.
    pub(crate) fn list(problem: &Problem, info: &DeviceInfo, rigor: Rigor) -> Vec<Self> {
        if let Some(formula) = problem.formula {
            return Self::of_formula(formula, problem, info, rigor);
        }
        let is_exact = Exact::applies(problem);
        let spoilt = Vec::from_iter(non_finite::operands(problem).filter(|_| info.has_non_finite));
        let non_finite = (!spoilt.is_empty()).then_some(Self::NonFinite(None));
        let mut passes = Vec::from_iter(is_exact.then_some(Self::Integers));
        passes.extend(Rounded::needs_probe(problem).then_some(Self::Probe));
        let last = is_exact.then(|| Self::last(problem));
        match rigor {
            Rigor::Integers => {
                passes = vec![if is_exact {
                    Self::Integers
                } else {
                    Self::Reals
                }]
            }
            Rigor::BeforeTiming => passes.extend(non_finite.into_iter().chain([Self::Reals])),
            Rigor::Standard => {
                passes.extend([Some(Self::Reals), non_finite, last].iter().flatten())
            }
            Rigor::Thorough => {
                passes.push(Self::Reals);
                if is_exact {
                    let starts = [Start::Zeros, Start::Reals, Start::Result, Start::NearResult]
                        .map(Self::Over);
                    passes.extend(starts.into_iter().filter(|_| !problem.reads_output()));
                    passes.extend([Self::Changed, Self::Sparse, Self::Tiny, Self::Large]);
                    passes.extend(last.filter(|&it| it != Self::Large));
                }
                let kinds = |operand| Special::ALL.map(|it| Self::NonFinite(Some((operand, it))));
                passes.extend(spoilt.into_iter().flat_map(kinds));
            }
        }
        passes
    }

    /// The passes of a formula. Unless it is to be timed, the first compares every element.
    fn of_formula(
        formula: Formula,
        problem: &Problem,
        info: &DeviceInfo,
        rigor: Rigor,
    ) -> Vec<Self> {
        let is_product = formula == Formula::LinearGelu;
        let spoilt = non_finite::operands(problem)
            .next()
            .filter(|_| info.has_non_finite);
        let with_nan = spoilt.map(|operand| Self::NonFinite(Some((operand, Special::Nan))));
        let (probe, reals) = (is_product.then_some(Self::Probe), Some(Self::Reals));
        let passes = match rigor {
            Rigor::BeforeTiming => [probe, with_nan, reals, None],
            _ => [probe, reals, with_nan, Some(Self::last(problem))],
        };
        passes.into_iter().flatten().collect()
    }

    /// The pass that follows the timed runs. It has other inputs than they had, and covers every
    /// element.
    pub(crate) fn last(problem: &Problem) -> Self {
        match problem.formula {
            Some(Formula::Softmax | Formula::Gelu) => return Self::Large,
            Some(Formula::LayerNorm) => return Self::LargeAndTiny,
            Some(Formula::LinearGelu) => return Self::Integers,
            None => {}
        }
        match (Exact::applies(problem), problem.leeway.tolerance) {
            (false, _) => Self::Reals,
            (true, None) => Self::LargeAndTiny,
            // An algorithm that mixes rows, such as Strassen's, needs them to be of one size.
            (true, Some(_)) => Self::Large,
        }
    }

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
