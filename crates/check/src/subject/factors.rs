//! The values of `alpha` and `beta` that a kernel receives.

use crosskern_core::{DType, NumberType, ParameterKind, c64};
use crosskern_harness::rig::readable;
use crosskern_harness::{Factors, Problem, Rigor};

use super::Subject;
use crate::Kind;
use crate::argument::{Argument, FACTORS, Number, Part};

/// Small integers keep results exact, and these show a factor that is ignored or mixed up.
/// They are real for a complex kernel too, so a fault that only complex factors show is told apart.
const USUAL: [f64; 2] = [-3.0, 2.0];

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

/// `value` with no more digits than `dtype` needs, and without an imaginary part of 0.
pub(crate) fn in_words(dtype: DType, value: c64) -> String {
    let [re, im] = [value.re, value.im].map(|part| readable(dtype, part + 0.0));
    match (value.re, value.im) {
        (_, 0.0) => re,
        (0.0, _) => format!("{im}i"),
        (_, ..0.0) => format!("{re}{im}i"),
        _ => format!("{re}+{im}i"),
    }
}

impl Subject {
    /// The type of each parameter or field that receives `alpha` (0) or `beta` (1), and whether it gets
    /// the imaginary part. A complex parameter counts twice.
    fn receivers(&self, factor: usize) -> Vec<(NumberType, bool)> {
        let of_sums = match self.dtype.real() {
            DType::F64 => NumberType::F64,
            _ => NumberType::F32,
        };
        let mut all = Vec::new();
        for ((_, argument), &kind) in self.recipe.arguments.items.iter().zip(&self.kinds) {
            let (known, width) = match kind {
                ParameterKind::Value { number, bytes } => (number, bytes),
                ParameterKind::Buffer { element, .. } => (element, None),
                _ => (None, None),
            };
            let (usual, numbers) = match argument {
                Argument::Number(number) => match self.in_parts(number, kind) {
                    Some((part, both)) => (part, both.to_vec()),
                    None if width == Some(4) => (NumberType::F32, vec![number.clone()]),
                    None => (of_sums, vec![number.clone()]),
                },
                Argument::Table(numbers) => (NumberType::F32, numbers.clone()),
                _ => continue,
            };
            all.extend(numbers.iter().filter_map(|number| match *number {
                Number::Factor(own, part) if own == factor => {
                    Some((known.unwrap_or(usual), part == Part::Imaginary))
                }
                _ => None,
            }));
        }
        all
    }

    /// Whether the kernel is passed `alpha`.
    pub fn takes_alpha(&self) -> bool {
        !self.receivers(0).is_empty()
    }

    /// Whether the kernel is passed `beta`. It may then read its output even if that is 0.
    pub fn takes_beta(&self) -> bool {
        !self.receivers(1).is_empty()
    }

    /// `wanted` as far as the kernel can be given that: a factor, or a part of one, that it does not
    /// take has the value that its operation implies.
    pub(crate) fn given(&self, wanted: [impl Into<c64>; 2]) -> (c64, c64) {
        let wanted = wanted.map(Into::into);
        let implied = [1.0, f64::from(self.kind() == Kind::Saxpy)];
        let given = |factor: usize| {
            let receivers = self.receivers(factor);
            let part = |is_imaginary: bool, wanted: f64, implied: f64| {
                let mut own = receivers
                    .iter()
                    .filter(|it| it.1 == is_imaginary)
                    .peekable();
                let value = own.peek().map_or(implied, |_| wanted);
                let value = self.dtype.accumulator().round(value);
                own.fold(value, |value, it| nearest(it.0, value))
            };
            let c64 { re, im } = wanted[factor];
            c64::new(part(false, re, implied[factor]), part(true, im, 0.0))
        };
        (given(0), given(1))
    }

    /// The factors of most runs.
    pub(crate) fn factors(&self) -> (c64, c64) {
        self.given(USUAL)
    }

    pub(super) fn timed_factors(&self) -> (c64, c64) {
        self.given([USUAL[0], -1.0])
    }

    /// The other factors that `problem` is verified with.
    pub(crate) fn other_factors(&self, problem: &Problem, rigor: Rigor) -> Vec<Factors> {
        let mut all = Vec::new();
        for wanted in problem.factors_to_try(rigor) {
            let (alpha, beta) = self.given([wanted.alpha, wanted.beta]);
            let skew = wanted.skew * i32::from(beta != c64::ZERO);
            let given = Factors { alpha, beta, skew };
            let is_new = ((alpha, beta), skew) != (self.factors(), 0) && !all.contains(&given);
            // A parameter of a narrower type may not reach as far as the one that was wanted.
            if is_new && alpha.is_finite() && beta.is_finite() {
                all.push(given);
            }
        }
        all
    }

    /// Such as `alpha = 0.5 and beta = 0`, for those that the kernel takes.
    pub(crate) fn factors_in_words(&self, (alpha, beta): (c64, c64)) -> String {
        let taken = [(0, alpha), (1, beta)].into_iter();
        let taken = taken.filter(|&(factor, _)| !self.receivers(factor).is_empty());
        let dtype = self.dtype.accumulator();
        let words =
            taken.map(|(at, value)| format!("{} = {}", FACTORS[at], in_words(dtype, value)));
        Vec::from_iter(words).join(" and ")
    }

    /// A note for each factor whose parameter is coarser than the output, or real beside a complex one.
    pub(super) fn narrow_factors(&self) -> impl Iterator<Item = String> {
        let least = self.result_type.real().size();
        (0..FACTORS.len()).filter_map(move |factor| {
            let (name, receivers) = (FACTORS[factor], self.receivers(factor));
            let is_real = self.dtype.is_complex() && receivers.iter().all(|it| !it.1);
            let is_coarse = |it: &NumberType| is_real || !it.is_float() || it.size() < least;
            let number = receivers.iter().map(|it| it.0).find(is_coarse)?;
            Some(format!(
                "{name} is declared as {number}, so it got only values of that type"
            ))
        })
    }
}
