//! Integer expressions in sizes and tuning parameters, with C's operators.
//!
//! `n/4` in a launch says that the kernel is meant for multiples of 4, so [`Expression::exact`]
//! refuses a division that leaves a remainder. The idioms for rounding up mean to drop it: a sum or
//! difference that is divided, as in `(n+15)/16`, and a quotient plus one, as in `n/16+1`.

mod parse;
#[cfg(test)]
mod tests;

use std::fmt;

use crosskern_einsum::is_label;

pub(crate) use parse::is_function;

use crate::{CheckError, Refusal, Values};

/// The names that an expression may use.
pub(crate) type Scope = Values<i64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operator {
    Or,
    And,
    Equal,
    Unequal,
    Less,
    AtMost,
    Greater,
    AtLeast,
    ShiftLeft,
    ShiftRight,
    Add,
    Subtract,
    Multiply,
    Divide,
    /// A division that is meant to drop its remainder.
    Floor,
    Remainder,
}

#[derive(Clone, Copy, Debug)]
enum Function {
    CeilDiv,
    FloorDiv,
    RoundUp,
    Min,
    Max,
}

#[derive(Clone, Debug)]
enum Node {
    Number(i64),
    /// With the byte at which it starts.
    Name(String, usize),
    Binary(Operator, Box<[Node; 2]>),
    Call(Function, Box<[Node; 2]>),
}

impl Node {
    fn binary(mut operator: Operator, left: Self, right: Self) -> Self {
        use Operator::{Add, Divide, Floor, Greater, Subtract, Unequal};
        let mut pair = [left, right];
        match (operator, &mut pair) {
            (Divide, [Self::Binary(Add | Subtract, _), _]) => operator = Floor,
            (
                Add,
                [
                    Self::Binary(inner @ Divide, _),
                    Self::Number(1) | Self::Binary(Unequal | Greater, _),
                ]
                | [Self::Number(1), Self::Binary(inner @ Divide, _)],
            ) => *inner = Floor,
            _ => {}
        }
        Self::Binary(operator, Box::new(pair))
    }

    fn names<'a>(&'a self, names: &mut Vec<(&'a str, usize)>) {
        match self {
            Self::Number(_) => {}
            Self::Name(name, at) => names.push((name, *at)),
            Self::Binary(_, pair) | Self::Call(_, pair) => {
                pair.iter().for_each(|node| node.names(names));
            }
        }
    }

    fn value(&self, scope: &Scope, exact: bool) -> Result<i64, String> {
        let result = match self {
            Self::Number(number) => Some(*number),
            Self::Name(name, _) => {
                let found = resolve(name, scope).and_then(|name| scope.get(name));
                return found.ok_or_else(|| format!("`{name}` has no value"));
            }
            Self::Binary(operator, pair) => {
                let a = pair[0].value(scope, exact)?;
                match (operator, a != 0) {
                    (Operator::Or, true) => return Ok(1),
                    (Operator::And, false) => return Ok(0),
                    _ => {}
                }
                let b = pair[1].value(scope, exact)?;
                let rest = a.checked_rem(b).unwrap_or(0);
                if exact && *operator == Operator::Divide && rest != 0 {
                    return Err(format!(
                        "{a} is no multiple of {b}; choose another --size, or round up with \
                         ceildiv(a, b) if the kernel guards its edges"
                    ));
                }
                operator.apply(a, b)
            }
            Self::Call(function, pair) => {
                function.apply(pair[0].value(scope, exact)?, pair[1].value(scope, exact)?)
            }
        };
        result.ok_or_else(|| "it overflows or divides by zero".into())
    }
}

impl Operator {
    fn apply(self, a: i64, b: i64) -> Option<i64> {
        let power = || 2_i64.checked_pow(b.try_into().ok()?);
        match self {
            Self::Or | Self::And => Some((b != 0).into()),
            Self::Equal => Some((a == b).into()),
            Self::Unequal => Some((a != b).into()),
            Self::Less => Some((a < b).into()),
            Self::AtMost => Some((a <= b).into()),
            Self::Greater => Some((a > b).into()),
            Self::AtLeast => Some((a >= b).into()),
            Self::ShiftLeft => a.checked_mul(power()?),
            Self::ShiftRight => a.checked_div_euclid(power()?),
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide | Self::Floor => a.checked_div(b),
            Self::Remainder => a.checked_rem(b),
        }
    }
}

impl Function {
    fn apply(self, a: i64, b: i64) -> Option<i64> {
        // Division rounds toward zero, so it may fall short by the sign of the true quotient.
        let lost = || Some(a.checked_rem(b)?.signum() * b.signum());
        let ceiling = || Some(a.checked_div(b)? + lost()?.max(0));
        match self {
            Self::CeilDiv => ceiling(),
            Self::FloorDiv => Some(a.checked_div(b)? + lost()?.min(0)),
            Self::RoundUp => ceiling()?.checked_mul(b),
            Self::Min => Some(a.min(b)),
            Self::Max => Some(a.max(b)),
        }
    }
}

/// The name in `scope` that `name` means: itself, or the only one that differs in case alone.
pub(crate) fn resolve<'a>(name: &str, scope: &'a Scope) -> Option<&'a str> {
    let known = || scope.iter().map(|it| it.0);
    let alike: Vec<_> = known().filter(|it| it.eq_ignore_ascii_case(name)).collect();
    (known().find(|it| *it == name)).or(alike.first().copied().filter(|_| alike.len() == 1))
}

/// Whether `letter` can be part of a name or a number. The dot is for WGSL's `dims.rows`.
pub(crate) fn is_name_part(letter: char) -> bool {
    letter.is_alphanumeric() || is_label(letter) || letter == '_' || letter == '.'
}

/// The names in a list of expressions, without those of functions.
pub(crate) fn names_in(text: &str) -> impl Iterator<Item = &str> {
    let pieces = text.split_inclusive(|it| !is_name_part(it));
    let words = (pieces.filter(|it| !it.ends_with('(')))
        .map(|piece| piece.trim_end_matches(|it| !is_name_part(it)));
    words
        .filter(|word| word.starts_with(|it: char| it.is_alphabetic() || is_label(it) || it == '_'))
}

/// `text` with each name that has a `meaning` replaced by it.
pub(crate) fn rewrite<'a>(text: &str, meaning: impl Fn(&str) -> Option<&'a str>) -> String {
    let mut result = String::new();
    for piece in text.split_inclusive(|it| !is_name_part(it)) {
        let word = piece.trim_end_matches(|it| !is_name_part(it));
        let after = &piece[word.len()..];
        match meaning(word).filter(|_| after != "(") {
            Some(item) if item.chars().all(is_name_part) => result.extend([item, after]),
            Some(item) => result.extend(["(", item, ")", after]),
            None => result += piece,
        }
    }
    result
}

/// The items of a list, which commas separate unless they are within brackets.
pub(crate) fn items(text: &str) -> Vec<&str> {
    let mut depth = 0_i64;
    let separates = |it: char| {
        depth += i64::from("([".contains(it)) - i64::from(")]".contains(it));
        it == ',' && depth <= 0
    };
    let text = text.trim().trim_end_matches(',');
    let items = text.split(separates).map(str::trim);
    items.filter(|_| !text.is_empty()).collect()
}

/// An expression, with the flag that gave it.
#[derive(Clone, Debug)]
pub(crate) struct Expression {
    flag: &'static str,
    text: String,
    root: Node,
}

impl Expression {
    pub fn parse(flag: &'static str, text: &str) -> Result<Self, CheckError> {
        let (bytes, most) = (text.trim().len(), parse::MOST_BYTES);
        if bytes > most {
            return Err(CheckError::Input(format!(
                "{flag}: an expression has {bytes} bytes, over the limit of {most}"
            )));
        }
        let text = text.trim().to_owned();
        match parse::parse(&text) {
            Ok(root) => Ok(Self { flag, text, root }),
            Err((at, problem)) => Err(pointing(flag, &text, at, &problem)),
        }
    }

    /// Parses an expression whose names must all be in `scope`.
    pub fn within(flag: &'static str, text: &str, scope: &Scope) -> Result<Self, CheckError> {
        let it = Self::parse(flag, text)?;
        let mut names = Vec::new();
        it.root.names(&mut names);
        let Some((name, at)) = names.iter().find(|it| resolve(it.0, scope).is_none()) else {
            return Ok(it);
        };
        let known: Vec<_> = scope.iter().map(|it| it.0).collect();
        let problem = format!(
            "`{name}` is unknown; the names with a value are [{}], and -D {name}=VALUE adds one",
            known.join(", ")
        );
        Err(pointing(flag, &it.text, *at, &problem))
    }

    /// The names that it uses, as written.
    pub fn names(&self) -> Vec<&str> {
        let mut names = Vec::new();
        self.root.names(&mut names);
        names.into_iter().map(|it| it.0).collect()
    }

    /// Its value as in C.
    pub fn value(&self, scope: &Scope) -> Result<i64, Refusal> {
        (self.root.value(scope, false)).map_err(|why| self.refusal(&why))
    }

    /// Its value, unless a plain division leaves a remainder.
    pub fn exact(&self, scope: &Scope) -> Result<i64, Refusal> {
        (self.root.value(scope, true)).map_err(|why| self.refusal(&why))
    }

    /// Its exact value, which must be at least `least` and fit `T`.
    pub fn count<T: TryFrom<i64>>(&self, scope: &Scope, least: i64) -> Result<T, Refusal> {
        match self.exact(scope)? {
            value if value < least => Err(self.refusal(&format!("{value} is less than {least}"))),
            value => T::try_from(value).map_err(|_| self.refusal(&format!("{value} is too large"))),
        }
    }

    fn refusal(&self, why: &str) -> Refusal {
        Refusal(format!("{} `{}`: {why}", self.flag, self.text))
    }
}

impl fmt::Display for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text)
    }
}

fn pointing(flag: &str, text: &str, at: usize, problem: &str) -> CheckError {
    let indent = " ".repeat(text[..at].chars().count());
    CheckError::Input(format!("{flag}: {problem}\n  {text}\n  {indent}^"))
}
