//! The items of `--args`.

use crosskern_core::Language;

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

/// A number that a kernel receives.
#[derive(Clone, Debug)]
pub(crate) enum Number {
    Alpha,
    Beta,
    Real(f64),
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
    let is_factor = ["alpha", "beta"].contains(&&*word) || word == "a";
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

fn number(text: &str, operation: &Operation, scope: &Scope) -> Result<Number, CheckError> {
    let is_real = text.contains(['.', 'e', 'E']);
    let real = text.trim_end_matches(['f', 'F']).parse::<f64>().ok();
    Ok(match (operation.kind, &*text.to_lowercase(), real) {
        (Kind::Matmul | Kind::Saxpy | Kind::Einsum, "alpha", _) | (Kind::Saxpy, "a", _) => {
            Number::Alpha
        }
        (Kind::Matmul | Kind::Saxpy | Kind::Einsum, "beta", _) => Number::Beta,
        (.., Some(real)) if is_real => Number::Real(real),
        _ => Number::Whole(Expression::within("--args", text, scope)?),
    })
}
