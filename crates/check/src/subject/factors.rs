//! The values of `alpha` and `beta` that a kernel receives.

use crosskern_core::{DType, NumberType, ParameterKind};
use crosskern_harness::rig::readable;
use crosskern_harness::{Factors, Problem, Rigor};

use super::Subject;
use crate::Kind;
use crate::argument::{Argument, Number};

/// Small integers keep results exact, and these show a factor that is ignored or mixed up.
const USUAL: [f64; 2] = [-3.0, 2.0];
const NAMES: [&str; 2] = ["alpha", "beta"];

/// The nearest value that a parameter of type `number` holds.
fn nearest(number: NumberType, value: f64) -> f64 {
    match number {
        NumberType::F64 => value,
        NumberType::F32 => DType::F32.round(value),
        NumberType::F16 => DType::F16.round(value),
        NumberType::BF16 => DType::BF16.round(value),
        _ => value.round().clamp(-8.0, 8.0),
    }
}

impl Subject {
    /// The types of the parameters that receive `alpha` (0) or `beta` (1).
    fn receivers(&self, factor: usize) -> impl Iterator<Item = NumberType> {
        let is_factor =
            move |it: &Number| matches!((it, factor), (Number::Alpha, 0) | (Number::Beta, 1));
        let of_sums = match self.dtype {
            DType::F64 => NumberType::F64,
            _ => NumberType::F32,
        };
        let items = self.recipe.arguments.items.iter().zip(&self.kinds);
        items.filter_map(move |((_, argument), kind)| {
            let (known, width) = match *kind {
                ParameterKind::Value { number, bytes } => (number, bytes),
                ParameterKind::Buffer { element, .. } => (element, None),
                _ => (None, None),
            };
            let usual = match argument {
                Argument::Number(number) if is_factor(number) && width != Some(4) => of_sums,
                Argument::Number(number) if is_factor(number) => NumberType::F32,
                Argument::Table(numbers) if numbers.iter().any(is_factor) => NumberType::F32,
                _ => return None,
            };
            Some(known.unwrap_or(usual))
        })
    }

    /// Whether the kernel is passed `alpha`.
    pub fn takes_alpha(&self) -> bool {
        self.receivers(0).next().is_some()
    }

    /// Whether the kernel is passed `beta`. It may then read its output even if that is 0.
    pub fn takes_beta(&self) -> bool {
        self.receivers(1).next().is_some()
    }

    /// `wanted` as far as the kernel can be given that: a factor that it does not take has the value
    /// that its operation implies.
    pub(crate) fn given(&self, wanted: [f64; 2]) -> (f64, f64) {
        let implied = [1.0, f64::from(self.kind() == Kind::Saxpy)];
        let given = |factor: usize| {
            let mut receivers = self.receivers(factor).peekable();
            let value = receivers.peek().map_or(implied[factor], |_| wanted[factor]);
            let value = self.dtype.accumulator().round(value);
            receivers.fold(value, |value, number| nearest(number, value))
        };
        (given(0), given(1))
    }

    /// The factors of most runs.
    pub(crate) fn factors(&self) -> (f64, f64) {
        self.given(USUAL)
    }

    pub(super) fn timed_factors(&self) -> (f64, f64) {
        self.given([USUAL[0], -1.0])
    }

    /// The other factors that `problem` is verified with.
    pub(crate) fn other_factors(&self, problem: &Problem, rigor: Rigor) -> Vec<Factors> {
        let mut all = Vec::new();
        for wanted in problem.factors_to_try(rigor) {
            let (alpha, beta) = self.given([wanted.alpha.re, wanted.beta.re]);
            let skew = wanted.skew * i32::from(beta != 0.0);
            let given = Factors {
                alpha: alpha.into(),
                beta: beta.into(),
                skew,
            };
            let is_new = ((alpha, beta), skew) != (self.factors(), 0) && !all.contains(&given);
            // A parameter of a narrower type may not reach as far as the one that was wanted.
            if is_new && alpha.is_finite() && beta.is_finite() {
                all.push(given);
            }
        }
        all
    }

    /// Such as `alpha = 0.5 and beta = 0`, for those that the kernel takes.
    pub(crate) fn factors_in_words(&self, (alpha, beta): (f64, f64)) -> String {
        let taken = [(0, alpha), (1, beta)].into_iter();
        let taken = taken.filter(|&(factor, _)| self.receivers(factor).next().is_some());
        let dtype = self.dtype.accumulator();
        let words = taken.map(|(at, value)| format!("{} = {}", NAMES[at], readable(dtype, value)));
        Vec::from_iter(words).join(" and ")
    }

    /// A note for each factor whose parameter is coarser than the output.
    pub(super) fn narrow_factors(&self) -> impl Iterator<Item = String> {
        let is_coarse = |it: &NumberType| !it.is_float() || it.size() < self.result_type.size();
        (0..NAMES.len()).filter_map(move |factor| {
            let (name, number) = (NAMES[factor], self.receivers(factor).find(is_coarse)?);
            Some(format!(
                "{name} is declared as {number}, so it got only values of that type"
            ))
        })
    }
}
