//! Chooses the passes that a problem takes.

use crosskern_core::DeviceInfo;

use super::exact::Exact;
use super::non_finite::{self, Special};
use super::pass::{Pass, Rigor, Start};
use super::rounded::Rounded;
use crate::{Formula, Problem};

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
}
