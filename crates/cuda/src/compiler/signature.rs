//! Reads a kernel's parameter types from the symbol that signature.cu has the compiler make.

use crosskern_core::NumberType::{self, *};
use crosskern_core::{Parameter, ParameterKind};

pub(super) const PRELUDE: &str = include_str!("signature.cu");

const NUMBERS: [NumberType; 12] = [I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64];
const NUMBER_BITS: usize = 15;
const TENSOR_MAP: usize = 15;
const CONST_BIT: usize = 16;
const VECTOR_BIT: usize = 32;
const SIZE_SHIFT: usize = 8;

/// The addresses whose symbols are wanted: the kernel's, and the one that spells its parameters.
pub(super) fn expressions(entry: &str) -> [String; 2] {
    [
        format!("&{entry}"),
        format!("&crosskern_signature<decltype(crosskern_codes_of(&{entry}))>"),
    ]
}

/// In `symbol`, the integer n is `Li<n>E`.
pub(super) fn parameters(symbol: &str) -> Vec<Parameter> {
    let code = |part: &str| part.split_once('E')?.0.parse().ok();
    let kinds = symbol.split("Li").filter_map(code).map(kind);
    kinds.map(Parameter::new).collect()
}

fn kind(code: usize) -> ParameterKind {
    let place = (code & NUMBER_BITS).checked_sub(1);
    let number = place.and_then(|place| NUMBERS.get(place).copied());
    match code >> SIZE_SHIFT {
        0 => ParameterKind::Buffer {
            element: number,
            read_only: code & CONST_BIT != 0,
        },
        _ if code & NUMBER_BITS == TENSOR_MAP => ParameterKind::Opaque,
        bytes => ParameterKind::Value {
            number: number.filter(|_| code & VECTOR_BIT == 0),
            bytes: Some(bytes),
        },
    }
}
