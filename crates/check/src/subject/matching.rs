//! Arguments held against the kernel's signature.

use crosskern_core::{DType, NumberType, Parameter, ParameterKind};

use super::complex::is_pair;
use crate::CheckError;
use crate::argument::{Argument, Number};
use crate::operation::Kind;
use crate::recipe::Recipe;

const MIXED: &str = "differs in type from the other arrays or from --type; only 16-bit inputs may \
                     have an f32 output, so check other mixed types against .npy files";

/// `problem`, above a table of the parameters beside their arguments.
pub(super) fn mismatch(
    problem: &str,
    entry: &str,
    recipe: &Recipe,
    parameters: &[Parameter],
) -> CheckError {
    let items = &recipe.arguments.items;
    let mut text = format!("{problem}\n      {:<32} --args", format!("{entry} takes"));
    for at in 0..items.len().max(parameters.len()) {
        let parameter = parameters.get(at).map_or("-".into(), shown);
        let item = items.get(at).map_or("-", |it| &it.0);
        text += &format!("\n  {:>2}  {parameter:<32} {item}", at + 1);
    }
    CheckError::Input(text)
}

fn shown(parameter: &Parameter) -> String {
    let kind = match parameter.kind {
        ParameterKind::Buffer {
            element: Some(number),
            ..
        } => format!("array of {number}"),
        ParameterKind::Buffer { .. } => "array".into(),
        ParameterKind::Value {
            number: Some(number),
            ..
        } => number.to_string(),
        ParameterKind::Value { .. } => "value".into(),
        ParameterKind::Local => "local memory".into(),
        _ => "another type".into(),
    };
    (parameter.name.as_ref()).map_or(kind.clone(), |name| format!("{name}: {kind}"))
}

/// The type of the inputs' elements and that of the output's, if each argument is of a kind that its parameter takes.
pub(super) fn check(
    recipe: &Recipe,
    parameters: &[Parameter],
    named: Option<DType>,
) -> Result<(DType, DType), String> {
    use ParameterKind::{Buffer, Local, Unknown, Value};
    let (operation, arguments) = (&recipe.operation, &recipe.arguments);
    let (mut of_inputs, mut of_results) = (named, None);
    for (at, ((text, argument), parameter)) in arguments.items.iter().zip(parameters).enumerate() {
        let problem = match (argument, parameter.kind) {
            (&Argument::Array(index), Buffer { element, read_only }) => {
                let (is_data, last) = (operation.kind == Kind::Data, operation.terms.len());
                let is_written = match is_data {
                    true => arguments.slots[index].expected.is_some(),
                    false => index == last - usize::from(!arguments.has_array(last)),
                };
                let found = match element {
                    Some(NumberType::F32) => Some(DType::F32),
                    Some(NumberType::F64) => Some(DType::F64),
                    Some(NumberType::F16) => Some(DType::F16),
                    Some(NumberType::BF16) => Some(DType::BF16),
                    // A language without the type holds its bits in an integer.
                    Some(NumberType::U16 | NumberType::I16) => named.filter(|it| it.size() == 2),
                    _ => None,
                };
                // Whether it is a `float`, a `float2` or a struct, its numbers are then parts.
                let found = match found.and_then(DType::complex) {
                    Some(complex) if named.is_some_and(DType::is_complex) => Some(complex),
                    _ => found,
                };
                let is_repeated = arguments.items.iter().filter(|it| it.0 == *text).count() > 1;
                let known = if index + 1 < last {
                    &mut of_inputs
                } else {
                    &mut of_results
                };
                *known = known.or(found);
                if is_written && read_only && !is_repeated {
                    "is read-only, and that is the output; correct the order"
                } else if is_data || element.is_none() || (found.is_some() && found == *known) {
                    continue;
                } else if found.is_some() {
                    MIXED
                } else {
                    "is no array of f32, f64, f16 or bf16; say --type f16 or bf16 if it holds their bits, or check other types against .npy files"
                }
            }
            (Argument::Number(_), kind) if operation.is_complex && is_pair(kind) => continue,
            (Argument::Number(Number::Complex(_)), Value { .. }) => {
                "takes no complex number; give each part to its own parameter"
            }
            (
                Argument::Number(Number::Factor(..)),
                kind @ Value {
                    bytes: Some(16), ..
                },
            ) if is_pair(kind) => {
                "takes a vector or a struct; if that is a complex number, say --type c64"
            }
            (
                Argument::Number(Number::Real(real)),
                Value {
                    number: Some(number),
                    ..
                },
            ) if !number.is_float() && real.fract() != 0.0 => "takes a whole number",
            (
                Argument::Number(_),
                Value {
                    number: Some(_), ..
                },
            )
            | (
                Argument::Number(_),
                Value {
                    bytes: None | Some(4 | 8),
                    ..
                },
            )
            | (Argument::Table(_), Buffer { .. } | Value { .. })
            | (Argument::Local(Some(_)), Local)
            | (Argument::Null, Buffer { .. })
            | (_, Unknown) => continue,
            (Argument::Local(None), Local) if recipe.geometry.local_bytes.is_some() => continue,
            (_, Local) => "is local memory; write local:BYTES there",
            (_, Buffer { .. }) => {
                "takes an array; correct the order, or write [m,n] for an array of sizes, or null for none"
            }
            (
                _,
                Value {
                    number: Some(_), ..
                },
            ) => "takes a number; correct the order",
            (_, Value { .. }) => "takes a vector or a struct; write its 32-bit fields like [m,n,k]",
            _ => "is of a type that cannot be passed, such as an image",
        };
        return Err(format!(
            "--args gives `{text}` to parameter {}, which {problem}",
            at + 1
        ));
    }
    let dtype = of_inputs.or(of_results).unwrap_or(DType::F32);
    match of_results.unwrap_or(dtype) {
        _ if operation.kind == Kind::Data => Ok((dtype, dtype)),
        result if result == dtype || result == dtype.accumulator() => Ok((dtype, result)),
        result => Err(format!("the output is an array of {result}, which {MIXED}")),
    }
}

/// A value on its way to a kernel.
#[derive(Clone, Copy)]
pub(super) enum Amount {
    Whole(i64),
    Real(f64),
}

impl Amount {
    /// Its bytes as `number`, if that type holds it.
    pub fn encode(self, number: NumberType) -> Option<Vec<u8>> {
        let (whole, real) = match self {
            Self::Whole(whole) => (Some(i128::from(whole)), whole as f64),
            Self::Real(real) => ((real.fract() == 0.0).then_some(real as i128), real),
        };
        macro_rules! whole {
            ($type:ty) => {
                Some(<$type>::try_from(whole?).ok()?.to_ne_bytes().into())
            };
        }
        macro_rules! real {
            ($value:expr) => {
                Some($value)
                    .filter(|it| it.is_finite())
                    .map(|it| it.to_ne_bytes().into())
            };
        }
        match number {
            NumberType::I8 => whole!(i8),
            NumberType::I16 => whole!(i16),
            NumberType::I32 => whole!(i32),
            NumberType::I64 => whole!(i64),
            NumberType::U8 => whole!(u8),
            NumberType::U16 => whole!(u16),
            NumberType::U32 => whole!(u32),
            NumberType::U64 => whole!(u64),
            NumberType::F16 => real!(half::f16::from_f64(real)),
            NumberType::BF16 => real!(half::bf16::from_f64(real)),
            NumberType::F32 => real!(real as f32),
            NumberType::F64 => real!(real),
            _ => None,
        }
    }
}
