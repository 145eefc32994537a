//! Parameters that take a complex number: one value of two parts, or two values side by side.

use crosskern_core::{DType, NumberType, Parameter, ParameterKind};

use super::Subject;
use crate::Kind;
use crate::argument::{FACTORS, Number, Part};
use crate::recipe::Recipe;

/// How the names of a real and an imaginary part end.
const ENDINGS: [[&str; 2]; 5] = [
    ["real", "imag"],
    ["re", "im"],
    ["r", "i"],
    ["x", "y"],
    ["[0]", "[1]"],
];

/// Whether a parameter of this kind may be a vector or a struct of two floats.
pub(super) fn is_pair(kind: ParameterKind) -> bool {
    matches!(
        kind,
        ParameterKind::Value {
            number: None,
            bytes: None | Some(8 | 16)
        }
    )
}

impl Subject {
    /// The two parts of `number` and their type, if this `kind` of parameter takes it as a complex one.
    pub(super) fn in_parts(
        &self,
        number: &Number,
        kind: ParameterKind,
    ) -> Option<(NumberType, [Number; 2])> {
        let bytes = match kind {
            _ if !self.recipe.operation.is_complex => return None,
            ParameterKind::Value { bytes, .. } if is_pair(kind) => bytes,
            ParameterKind::Unknown if !matches!(number, Number::Real(_)) => None,
            _ => return None,
        };
        let parts = match *number {
            Number::Factor(factor, Part::All) => {
                [Part::Real, Part::Imaginary].map(|part| Number::Factor(factor, part))
            }
            Number::Complex(value) => [value.re, value.im].map(Number::Real),
            // A type of unknown size may as well be an enumeration.
            Number::Whole(_) if bytes.is_none() => return None,
            Number::Real(_) | Number::Whole(_) => [number.clone(), Number::Real(0.0)],
            Number::Factor(..) => return None,
        };
        let part = match (bytes, self.dtype.real()) {
            (Some(16), _) | (None, DType::F64) => NumberType::F64,
            _ => NumberType::F32,
        };
        Some((part, parts))
    }
}

/// The one parameter that `real` and `imaginary` make, if their names say that they are the parts of a
/// factor. WGSL lists a `vec2f` or a struct in this way too.
pub(super) fn joined(
    real: &Parameter,
    imaginary: &Parameter,
    recipe: &Recipe,
) -> Option<Parameter> {
    let ParameterKind::Value { number, .. } = real.kind else {
        return None;
    };
    let number = number.filter(|it| it.is_float() && real.kind == imaginary.kind)?;
    let names = [real.name.as_ref()?, imaginary.name.as_ref()?].map(|it| it.to_lowercase());
    let stem = ENDINGS.iter().find_map(|[re, im]| {
        let stem = names[0].strip_suffix(re)?;
        (names[1].strip_suffix(im)? == stem).then(|| stem.trim_end_matches(['.', '_']))
    })?;
    let is_factor = match recipe.operation.kind {
        Kind::Data => false,
        // It has no other float.
        Kind::Saxpy => true,
        _ => FACTORS.contains(&stem.rsplit('.').next()?),
    };
    let mut both = real.clone();
    both.name = Some(stem.into());
    both.kind = ParameterKind::Value {
        number: None,
        bytes: Some(2 * number.size()),
    };
    (recipe.operation.is_complex && is_factor).then_some(both)
}
