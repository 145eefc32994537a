//! Compares an output with the array that it should equal.

use crosskern_core::NumberType;

use super::allowance::{Allowance, Terms};
use super::conjugate::conjugate;
use super::file::Stored;
use crate::judge::number::Number;
use crate::judge::region::{index_of, region_of_parts};
use crate::judge::verdict::{Cause, Finding, WrongElement};

/// The significant bits of a float, and the tolerance that it gets by default.
///
/// That of `f32` admits a sum of 10^5 terms in any order and fast library functions, and not TF32.
fn accuracy(of: NumberType) -> (f64, f64) {
    match of {
        NumberType::BF16 => (8.0, 5e-2),
        NumberType::F16 => (11.0, 1e-2),
        NumberType::F32 => (24.0, 1e-4),
        _ => (53.0, 1e-11),
    }
}

/// The least normal number of a float. Below it, precision is lost or values are flushed.
fn least_normal(of: NumberType) -> f64 {
    match of {
        NumberType::F16 => half::f16::MIN_POSITIVE.into(),
        NumberType::F64 => f64::MIN_POSITIVE,
        _ => f32::MIN_POSITIVE.into(),
    }
}

/// The right contents of an output. What a kernel left is given as the bytes of its buffer.
///
/// Each part of a complex element is judged as a real element is, and has an index of its own.
pub(super) struct Expected {
    pub file: Stored,
    /// The type of the buffer's elements.
    number: NumberType,
    /// The coarser of that and the file's.
    coarser: NumberType,
    pub allowance: Allowance,
}

impl Expected {
    /// For a buffer of `number`.
    pub fn new(file: Stored, number: NumberType, tolerance: Option<f64>, terms: Terms) -> Self {
        let is_coarser = file.number.is_float() && accuracy(file.number).0 < accuracy(number).0;
        let coarser = if is_coarser { file.number } else { number };
        let tolerance = tolerance.unwrap_or(accuracy(coarser).1);
        Self {
            allowance: Allowance::new(file.values().map(Number::real), tolerance, terms),
            file,
            number,
            coarser,
        }
    }

    fn right(&self, index: usize) -> Number {
        Number::at(self.file.number, &self.file.bytes, index)
    }

    /// `right` in the buffer's type, beyond which it is an infinity.
    fn held(&self, right: f64) -> f64 {
        match self.number {
            NumberType::F16 => half::f16::from_f64(right).to_f64(),
            NumberType::BF16 => half::bf16::from_f64(right).to_f64(),
            NumberType::F32 => f64::from(right as f32),
            _ => right,
        }
    }

    /// Whether `found` is near enough to `right` for the element at `index`.
    #[inline]
    fn is_near(&self, index: usize, found: Number, right: Number) -> bool {
        let (Number::Real(found), right) = (found, right.real()) else {
            return found == right;
        };
        let (error, least) = ((found - right).abs(), least_normal(self.coarser));
        // `f16` keeps its subnormal numbers in every language.
        let underflow = match self.coarser {
            NumberType::F16 => self.allowance.tolerance * least,
            _ if right.abs() < least => least,
            _ => 0.0,
        };
        let is_near = error <= self.allowance.of(index, right).max(underflow);
        found == self.held(right)
            || (found.is_nan() && right.is_nan())
            || (is_near && right.is_finite())
    }

    /// Whether `found` may stand at `index`.
    pub fn admits(&self, index: usize, found: Number) -> bool {
        self.is_near(index, found, self.right(index))
    }

    /// Whether each element of `found` is wrong.
    pub fn wrong(&self, found: &[u8]) -> Vec<bool> {
        let all = Number::all(self.number, found).enumerate();
        all.map(|(index, it)| !self.admits(index, it)).collect()
    }

    /// The first wrong element of those in `found`, which start at index `first`.
    pub fn first_wrong(&self, name: &str, first: usize, found: &[u8]) -> Option<WrongElement> {
        let mut all = (first..).zip(Number::all(self.number, found));
        let (index, found) = all.find(|&(index, it)| !self.admits(index, it))?;
        let parts = self.file.parts;
        Some(WrongElement {
            array: name.into(),
            index: index_of(&self.file.shape, index / parts),
            part: (parts > 1).then_some(index % parts),
            found: found.text(self.coarser),
            right: self.right(index).text(self.coarser),
        })
    }

    /// Describes the numbers of the array `name` at which `set` is true.
    pub fn region(&self, name: &str, set: &[bool]) -> String {
        region_of_parts(name, &self.file.shape, self.file.parts, set)
    }

    /// A value for the element at `index` that is wrong, and yet could be a result.
    pub fn spoilt(&self, index: usize) -> Number {
        match self.right(index) {
            Number::Integer(value) if !self.number.is_float() => Number::Integer(value ^ 1),
            right if !right.real().is_finite() => Number::Real(1.0),
            right if right.real().abs() < 1.0 => Number::Real(right.real() + 2.0),
            right => Number::Real(-0.75 * right.real()),
        }
    }

    /// A value for the element at `index` that is only just wrong.
    pub fn nearly(&self, index: usize) -> Number {
        let right = self.right(index).real();
        match right + 4.0 * self.allowance.of(index, right) {
            nearly if self.number.is_float() && nearly.is_finite() => Number::Real(nearly),
            _ => self.spoilt(index),
        }
    }

    /// The errors of the finite right values, each with that value.
    fn errors<'a>(&'a self, found: &'a [u8]) -> impl Iterator<Item = (f64, f64)> + Clone + 'a {
        let pairs = Number::all(self.number, found).zip(self.file.values());
        let errors = pairs.map(|(found, right)| (found.real() - right.real(), right.real()));
        errors.filter(|&(_, right)| self.held(right).is_finite())
    }

    /// The norm of the errors over the norm of the right values.
    pub fn rel_error(&self, found: &[u8]) -> f64 {
        let largest = (self.errors(found)).fold(f64::MIN_POSITIVE, |most, it| most.max(it.1.abs()));
        let add = |(errors, rights): (f64, f64), (error, right): (f64, f64)| {
            (
                errors + (error / largest).powi(2),
                rights + (right / largest).powi(2),
            )
        };
        let (errors, rights) = self.errors(found).fold((0.0, 0.0), add);
        (errors / rights.max(f64::MIN_POSITIVE)).sqrt()
    }

    /// Whether two results differ by more than the tolerance, at each element.
    pub fn differences(&self, a: &[u8], b: &[u8]) -> Vec<bool> {
        let pairs = Number::all(self.number, a).zip(Number::all(self.number, b));
        let differ = |(index, (a, b))| !self.is_near(index, a, b);
        pairs.enumerate().map(differ).collect()
    }

    /// The cause of a wrong result that its values alone show, if there is one.
    pub fn explain(&self, name: &str, found: &[u8]) -> Option<Finding> {
        let (parts, number) = (self.file.parts, |at| Number::at(self.number, found, at));
        let is_right = |value: &dyn Fn(usize) -> Number| {
            (0..self.file.len()).all(|at| self.admits(at, value(at)))
        };
        if parts == 2 && is_right(&|at| conjugate(at, number(at))) {
            let evidence = format!("{name} is the conjugate of the expected array");
            return Some(Cause::Conjugate.shown_by(evidence));
        }
        if parts == 2 && is_right(&|at| number(at ^ 1)) {
            let evidence =
                format!("{name} has the real and imaginary parts in each other's places");
            return Some(Cause::Parts.shown_by(evidence));
        }
        if let [.., rows, columns] = self.file.shape[..] {
            let mirrored = |at: usize| {
                let (element, part) = (at / parts, at % parts);
                let within = element % (rows * columns);
                let there = element - within + within % columns * rows + within / columns;
                number(there * parts + part)
            };
            if is_right(&mirrored) {
                let evidence = format!("{name} is the transpose of the expected array");
                return Some(Cause::Transposed.shown_by(evidence));
            }
        }
        // Rounding touches most elements, spares none by much, and errs in both directions.
        let errors = || self.errors(found);
        let count =
            |holds: &dyn Fn(f64, f64) -> bool| errors().filter(|it| holds(it.0, it.1)).count();
        let far = count(&|error, right| {
            error.is_nan() || 32.0 * error.abs() > self.allowance.scale(right)
        });
        let larger = count(&|error, right| error * right > 0.0);
        let smaller = count(&|error, right| error * right < 0.0);
        let is_rounding = self.number.is_float()
            && 100 * far <= errors().count()
            && 5 * larger.min(smaller) > errors().count();
        let (error, bits) = (self.rel_error(found), accuracy(self.coarser).0);
        // An error of a few roundings is no lack of precision, even where an element fails by it.
        (is_rounding && ((4.0 - bits).exp2()..1.0 / 32.0).contains(&error)).then(|| {
            Cause::LoweredPrecision.shown_by(format!(
                "{name} has a relative error of {error:.1e}, spread over its elements: about {:.0} \
                 of {bits} bits are right; if that is enough, raise --tolerance from {:e}",
                -error.log2(),
                self.allowance.tolerance
            ))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn array(value: impl Fn(f64, f64) -> f64) -> Vec<u8> {
        let value = |at: i32| Number::Real(value(f64::from(at / 10), f64::from(at % 10)));
        Number::collect(NumberType::F32, 60, (0..60).map(value)).unwrap()
    }

    fn expect(number: NumberType, shape: &[usize], bytes: Vec<u8>, share: Option<f64>) -> Expected {
        let shape = shape.to_vec();
        let file = Stored {
            number,
            parts: 1,
            shape,
            bytes,
        };
        let (constant, largest) = (1.0, 1.0);
        Expected::new(file, number, share, Terms { constant, largest })
    }

    #[test]
    fn values_alone_show_a_transpose_or_lost_bits() {
        let right = |row: f64, column: f64| (row * 1.7 + column * column).sin();
        let expected = expect(NumberType::F32, &[6, 10], array(right), None);
        let cause = |found: Vec<u8>| {
            assert!(expected.wrong(&found).contains(&true));
            expected.explain("out0", &found).map(|it| it.cause)
        };
        let near = array(|i, j| right(i, j) + 9e-7);
        assert!(!expected.wrong(&near).contains(&true));
        let mirrored = |i: f64, j: f64| right((i * 10.0 + j) % 6.0, ((i * 10.0 + j) / 6.0).floor());
        assert_eq!(cause(array(mirrored)), Some(Cause::Transposed));
        let rounded = |i, j| half::bf16::from_f64(right(i, j)).into();
        assert_eq!(cause(array(rounded)), Some(Cause::LoweredPrecision));
        assert_eq!(cause(array(|i, j| right(i, j) * 1.01)), None);
        assert_eq!(cause(array(|_, _| f64::NAN)), None);
    }

    #[test]
    fn integers_are_compared_exactly() {
        let large = |plus: i64| ((1 << 60) + plus).to_ne_bytes().to_vec();
        let expected = expect(NumberType::I64, &[1], large(0), Some(0.1));
        assert_eq!(
            [expected.wrong(&large(0)), expected.wrong(&large(1))],
            [[false], [true]]
        );
    }
}
