//! The input as an expression keeps its value in brackets and in a list. The input as the choices
//! that build a tree gives an expression whose value is that of the tree in wider arithmetic.

#![no_main]

// The module is private.
#[allow(dead_code, unused_imports)]
#[path = "../../crates/check/src/expression/mod.rs"]
mod expression;

use crosskern_check::{CheckError, Refusal, Values};
use expression::{Expression, Scope, items};

const LEAVES: [(&str, i128); 12] = [
    ("0", 0),
    ("1", 1),
    ("2u", 2),
    ("7", 7),
    ("0x10", 16),
    ("32.0f", 32),
    ("62", 62),
    ("9223372036854775807", i64::MAX as i128),
    ("n", 1000),
    ("N", 1000),
    ("TILE", 16),
    ("least", i64::MIN as i128),
];
/// C's operators, from those that bind least.
const RANKS: [&[&str]; 7] = [
    &["||"],
    &["&&"],
    &["==", "!="],
    &["<", "<=", ">", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];
const FUNCTIONS: [&str; 4] = ["ceildiv", "roundup", "min", "max"];

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let scope = Scope::from_iter([("n", 1000), ("TILE", 16), ("least", i64::MIN)]);
    if let Ok(text) = str::from_utf8(input) {
        check_text(text, &scope);
    }
    let tree = Tree::build(&mut input.iter().map(|&it| it.into()), 4);
    if tree.text.len() <= 500 {
        let parsed = Expression::within("--global", &tree.text, &scope).unwrap();
        let value = parsed.value(&scope).ok().map(i128::from);
        assert_eq!(value, tree.value, "{}", tree.text);
    }
});

fn check_text(text: &str, scope: &Scope) {
    let parse = |text: &str| Expression::within("--global", text, scope);
    let parsed = match parse(text) {
        Ok(parsed) => parsed,
        Err(error) => return assert!(error.to_string().starts_with("--global: ")),
    };
    let values = |it: &Expression| [it.value(scope).ok(), it.exact(scope).ok()];
    let [value, exact] = values(&parsed);
    assert!(exact.is_none() || exact == value);
    match parse(&format!("( {parsed} )")) {
        Ok(bracketed) => assert_eq!(values(&bracketed), [value, exact]),
        Err(error) => assert!(
            ["limit of", "nesting"]
                .iter()
                .any(|it| error.to_string().contains(it))
        ),
    }
    assert_eq!(items(&format!("{text},{text}")), [text.trim(); 2]);
}

struct Tree {
    /// With only the brackets that C needs.
    text: String,
    /// The position in `RANKS` of its outermost operator, or past them all.
    rank: usize,
    /// None after an overflow or a division by zero.
    value: Option<i128>,
}

impl Tree {
    fn build(choices: &mut impl Iterator<Item = usize>, depth: usize) -> Self {
        let [form, which] = [(); 2].map(|()| choices.next().unwrap_or(0));
        let form = if depth == 0 { 0 } else { form % 6 };
        let mut child = || Self::build(choices, depth - 1);
        let tightest = RANKS.len();
        let (text, rank, value) = match form {
            0 => {
                let (text, value) = LEAVES[which % LEAVES.len()];
                (text.into(), tightest, Some(value))
            }
            1 => {
                let (inner, (sign, same)) = (child(), [("-", "-"), ("!", "==")][which % 2]);
                let text = format!("{sign}{}", inner.at_least(tightest));
                (text, tightest, apply(same, Some(0), inner.value))
            }
            2 => {
                let (a, b, name) = (child(), child(), FUNCTIONS[which % FUNCTIONS.len()]);
                let text = format!("{name}({}, {})", a.text, b.text);
                (text, tightest, apply(name, a.value, b.value))
            }
            3 => {
                let (a, b, name) = (child(), child(), ["ceil", "floor"][which % 2]);
                let (over, under) = (a.at_least(tightest - 1), b.at_least(tightest));
                let text = format!("{name}({over}/{under})");
                (text, tightest, apply(name, a.value, b.value))
            }
            _ => {
                let (a, b, rank) = (child(), child(), which % tightest);
                let symbol = RANKS[rank][which / tightest % RANKS[rank].len()];
                let text = format!("{}{symbol}{}", a.at_least(rank), b.at_least(rank + 1));
                (text, rank, apply(symbol, a.value, b.value))
            }
        };
        Self { text, rank, value }
    }

    fn at_least(&self, rank: usize) -> String {
        match self.rank < rank {
            true => format!("({})", self.text),
            false => self.text.clone(),
        }
    }
}

fn apply(name: &str, a: Option<i128>, b: Option<i128>) -> Option<i128> {
    let (a, fitting) = (a?, |it: i128| i64::try_from(it).ok().map(i128::from));
    match (name, a != 0) {
        ("||", true) => return Some(1),
        ("&&", false) => return Some(0),
        _ => {}
    }
    let b = b?;
    let floor = |a: i128| (a * b.signum()).checked_div_euclid(b.abs());
    fitting(match name {
        "||" | "&&" => (b != 0).into(),
        "==" => (a == b).into(),
        "!=" => (a != b).into(),
        "<" => (a < b).into(),
        "<=" => (a <= b).into(),
        ">" => (a > b).into(),
        ">=" => (a >= b).into(),
        "<<" => (0..63).contains(&b).then(|| a << b)?,
        ">>" => (0..63).contains(&b).then(|| a >> b)?,
        "+" => a + b,
        "-" => a - b,
        "*" => a * b,
        "/" => a.checked_div(b)?,
        "%" => a - fitting(a.checked_div(b)?)? * b,
        "floor" => floor(a)?,
        "ceil" | "ceildiv" => -floor(-a)?,
        "roundup" => fitting(-floor(-a)?)? * b,
        "min" => a.min(b),
        "max" => a.max(b),
        _ => unreachable!(),
    })
}
