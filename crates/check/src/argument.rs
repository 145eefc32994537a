//! The items of `--args`.

use crosskern_core::{Language, c64};

use crate::expression::{Expression, Scope, items};
use crate::operation::{Kind, Operation};
use crate::{CheckError, Description};

/// One buffer of a kernel that `.npy` files judge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DataSlot {
    /// The input that it holds before a run.
    pub input: Option<usize>,
    /// The expected file that it must equal afterwards.
    pub expected: Option<usize>,
    /// The type that the kernel's parameter points to, where known.
    pub element: Option<crosskern_core::NumberType>,
}

/// The names of the factors, by their indices.
pub(crate) const FACTORS: [&str; 2] = ["alpha", "beta"];

/// How much of a factor a parameter receives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    /// Both parts if the parameter is complex, and else the real one.
    All,
    Real,
    Imaginary,
}

/// A number that a kernel receives.
#[derive(Clone, Debug)]
pub(crate) enum Number {
    /// One of [`FACTORS`].
    Factor(usize, Part),
    Real(f64),
    Complex(c64),
    Whole(Expression),
}

/// What one parameter receives.
#[derive(Clone, Debug)]
pub(crate) enum Argument {
    /// An index into the operands, or into the slots. One past the operands is the `out` of a saxpy.
    Array(usize),
    Number(Number),
    /// A small buffer of numbers, written `[m,n,k]`.
    Table(Vec<Number>),
    /// Local memory; without a size, that of `--local-bytes`.
    Local(Option<Expression>),
    /// A null pointer, for an array that the kernel can do without.
    Null,
}

/// The items of `--args`, each with its text.
#[derive(Clone, Debug, Default)]
pub(crate) struct Arguments {
    pub items: Vec<(String, Argument)>,
    pub slots: Vec<DataSlot>,
}

impl Arguments {
    pub fn parse(
        text: &str,
        description: &Description,
        operation: &Operation,
        scope: &Scope,
    ) -> Result<Self, CheckError> {
        let mut it = Self::default();
        for item in items(text) {
            let word = item.to_lowercase();
            let list = item.strip_prefix('[').and_then(|it| it.strip_suffix(']'));
            let array = match operation.kind {
                Kind::Data => it.slot(&word, description)?,
                _ => operand(&word, operation),
            };
            let argument = match (array, list, item.split_once(':')) {
                (Some(index), ..) => Argument::Array(index),
                (_, Some(list), _) => {
                    let numbers = items(list)
                        .into_iter()
                        .map(|it| number(it, operation, scope));
                    Argument::Table(numbers.collect::<Result<_, _>>()?)
                }
                (.., Some((head, bytes))) if head.trim().eq_ignore_ascii_case("local") => {
                    Argument::Local(Some(Expression::within("--args", bytes, scope)?))
                }
                _ if word == "local" => Argument::Local(None),
                _ if word == "null" || word == "nullptr" => null(description)?,
                _ => Argument::Number(number(item, operation, scope).map_err(|error| {
                    let arrays = arrays(description, operation).join(", ");
                    CheckError::Input(format!("{error}\nthe arrays are called {arrays}"))
                })?),
            };
            it.items.push((item.into(), argument));
        }
        let inputs = description.inputs.len();
        let is_given = |index: usize| match operation.kind {
            Kind::Data => (it.slots.iter()).any(|it| {
                it.input == Some(index) || it.expected.map(|it| it + inputs) == Some(index)
            }),
            _ => it.has_array(index),
        };
        let arrays = arrays(description, operation);
        match (0..arrays.len()).find(|&index| !is_given(index)) {
            None => Ok(it),
            Some(index) => Err(CheckError::Input(format!(
                "--args {text} lacks the array {}; it needs each of {}",
                arrays[index],
                arrays.join(", ")
            ))),
        }
    }

    /// The slot that `in0`, `out0` or `in0:out0` names.
    fn slot(&mut self, word: &str, description: &Description) -> Result<Option<usize>, CheckError> {
        let index = |word: &str, prefix| match word.trim().strip_prefix(prefix)? {
            "" => Some(0),
            digits => digits.parse::<usize>().ok(),
        };
        let (first, last) = word.split_once(':').unwrap_or((word, word));
        let (input, expected) = (index(first, "in"), index(last, "out"));
        if input.or(expected).is_none() || (first != last && input.and(expected).is_none()) {
            return Ok(None);
        }
        let counts = [description.inputs.len(), description.expected.len()];
        if input >= Some(counts[0]) || expected >= Some(counts[1]) {
            return Err(CheckError::Input(format!(
                "--args: `{word}` has no file: there are {} of --input and {} of --expected, and \
                 both count from 0",
                counts[0], counts[1]
            )));
        }
        let slot = DataSlot {
            input,
            expected,
            element: None,
        };
        if !self.slots.contains(&slot) {
            self.slots.push(slot);
        }
        Ok(self.slots.iter().position(|it| *it == slot))
    }

    pub fn has_array(&self, index: usize) -> bool {
        (self.items.iter()).any(|it| matches!(it.1, Argument::Array(found) if found == index))
    }

    pub fn numbers(&self) -> impl Iterator<Item = &Number> {
        self.items.iter().flat_map(|it| match &it.1 {
            Argument::Number(number) => std::slice::from_ref(number),
            Argument::Table(numbers) => numbers,
            _ => &[],
        })
    }
}

/// The names of the inputs, then of the outputs.
pub(crate) fn arrays(description: &Description, operation: &Operation) -> Vec<String> {
    let inputs = (0..description.inputs.len()).map(|at| format!("in{at}"));
    let outputs = (0..description.expected.len()).map(|at| format!("out{at}"));
    let terms = operation.terms.iter().map(|term| term.name.clone());
    terms.chain(inputs).chain(outputs).collect()
}

/// Whether `word` has a meaning of its own in `--args`.
pub(crate) fn is_keyword(word: &str, operation: &Operation) -> bool {
    let word = word.to_lowercase();
    let stem = word.trim_end_matches(|it: char| it.is_ascii_digit());
    let is_factor = factor(&word, operation).is_some() || word == "a";
    ["in", "out", "local", "null", "nullptr"].contains(&stem)
        || (operation.kind != Kind::Data && (is_factor || operand(&word, operation).is_some()))
}

fn null(description: &Description) -> Result<Argument, CheckError> {
    match description.language()? {
        Language::Wgsl => Err(CheckError::Input(
            "--args: WGSL has no null pointers, and every binding that a shader uses needs a \
             buffer; give it an array, or a placeholder such as [0]"
                .into(),
        )),
        _ => Ok(Argument::Null),
    }
}

fn operand(word: &str, operation: &Operation) -> Option<usize> {
    let terms = &operation.terms;
    match (operation.kind, word) {
        (Kind::Saxpy, "out" | "z") => Some(terms.len()),
        (_, "out" | "out0") => Some(terms.len() - 1),
        _ => terms.iter().position(|term| term.name == word),
    }
}

/// The factor that `word`, in lower case, names: `alpha`, or a part such as `alpha.im`.
fn factor(word: &str, operation: &Operation) -> Option<Number> {
    let (name, part) = match word.split_once('.') {
        None => (word, Part::All),
        Some((name, "re" | "real" | "x")) => (name, Part::Real),
        Some((name, "im" | "imag" | "y")) => (name, Part::Imaginary),
        Some(_) => return None,
    };
    let index = match (operation.kind, name) {
        (Kind::Data, _) => None,
        (Kind::Saxpy, "a") => Some(0),
        _ => FACTORS.iter().position(|it| *it == name),
    };
    Some(Number::Factor(index?, part))
}

/// A literal such as `0.5-2i`, or Python's `2j`. A lone `i` or `j` is a size.
fn complex(text: &str) -> Option<c64> {
    let before = text.strip_suffix(['i', 'j'])?;
    let is_literal = before.ends_with(|it: char| it.is_ascii_digit() || it == '.');
    text.parse().ok().filter(|_| is_literal)
}

fn number(text: &str, operation: &Operation, scope: &Scope) -> Result<Number, CheckError> {
    let is_real = text.contains(['.', 'e', 'E']);
    let real = text.trim_end_matches(['f', 'F']).parse::<f64>().ok();
    let known = factor(&text.to_lowercase(), operation)
        .or(real.filter(|_| is_real).map(Number::Real))
        .or(complex(text).map(Number::Complex));
    match known {
        Some(Number::Factor(_, Part::Imaginary) | Number::Complex(_)) if !operation.is_complex => {
            Err(CheckError::Input(format!(
                "--args: `{text}` needs complex operands; say --type c32 or c64"
            )))
        }
        Some(number) => Ok(number),
        None => Ok(Number::Whole(Expression::within("--args", text, scope)?)),
    }
}
