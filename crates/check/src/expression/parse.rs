//! Text to tree, by precedence climbing.

use super::{Function, Node, Operator, is_name_part};

/// These keep the recursion of parsing, evaluating and dropping a tree shallow.
const MOST_DEPTH: usize = 32;
pub(super) const MOST_BYTES: usize = 500;

/// Longer symbols come before their prefixes.
const OPERATORS: [(&str, Operator, u8); 15] = [
    ("||", Operator::Or, 1),
    ("&&", Operator::And, 2),
    ("==", Operator::Equal, 3),
    ("!=", Operator::Unequal, 3),
    ("<<", Operator::ShiftLeft, 5),
    (">>", Operator::ShiftRight, 5),
    ("<=", Operator::AtMost, 4),
    (">=", Operator::AtLeast, 4),
    ("<", Operator::Less, 4),
    (">", Operator::Greater, 4),
    ("+", Operator::Add, 6),
    ("-", Operator::Subtract, 6),
    ("*", Operator::Multiply, 7),
    ("/", Operator::Divide, 7),
    ("%", Operator::Remainder, 7),
];

/// A problem, and the byte at which it is.
pub(super) type Parsed<T> = Result<T, (usize, String)>;

/// `text` has at most [`MOST_BYTES`].
pub(super) fn parse(text: &str) -> Parsed<Node> {
    let mut parser = Parser { text, at: 0 };
    let node = parser.binary(0, 0)?;
    match parser.rest() {
        "" => Ok(node),
        _ => parser.expected("an operator or the end"),
    }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Parser<'a> {
    /// Skips white space, and returns what follows.
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn eat(&mut self, symbol: &str) -> bool {
        let found = self.rest().starts_with(symbol);
        self.at += if found { symbol.len() } else { 0 };
        found
    }

    fn expected<T>(&self, what: &str) -> Parsed<T> {
        Err((self.at, format!("expected {what}")))
    }

    fn close<T>(&mut self, inner: T) -> Parsed<T> {
        match self.eat(")") {
            true => Ok(inner),
            false => self.expected("`)`"),
        }
    }

    fn binary(&mut self, above: u8, depth: usize) -> Parsed<Node> {
        let mut left = self.operand(depth)?;
        loop {
            let rest = self.rest();
            let next = OPERATORS.iter().find(|it| rest.starts_with(it.0));
            let Some(&(symbol, operator, rank)) = next.filter(|it| it.2 > above) else {
                return Ok(left);
            };
            self.at += symbol.len();
            left = Node::binary(operator, left, self.binary(rank, depth)?);
        }
    }

    fn operand(&mut self, depth: usize) -> Parsed<Node> {
        if depth > MOST_DEPTH {
            return self.expected(&format!("at most {MOST_DEPTH} levels of nesting"));
        }
        for (symbol, operator) in [("-", Operator::Subtract), ("!", Operator::Equal)] {
            if self.eat(symbol) {
                let operand = self.operand(depth + 1)?;
                return Ok(Node::binary(operator, Node::Number(0), operand));
            }
        }
        if self.eat("(") {
            let inner = self.binary(0, depth + 1)?;
            return self.close(inner);
        }
        let (rest, start) = (self.rest(), self.at);
        let word = rest
            .split(|it| !is_name_part(it))
            .next()
            .unwrap_or_default();
        self.at += word.len();
        if word.is_empty() {
            self.expected("a number, a name or `(`")
        } else if word.starts_with(|it: char| it.is_ascii_digit()) {
            let problem = || (start, format!("`{word}` is no whole number of 63 bits"));
            match number(word).ok_or_else(problem)? {
                8.. if is_octal(word) => Err((
                    start,
                    format!("C reads `{word}` as octal; write it without leading zeros"),
                )),
                value => Ok(Node::Number(value)),
            }
        } else if self.eat("(") {
            self.call(word, start, depth + 1)
        } else {
            Ok(Node::Name(word.into(), start))
        }
    }

    fn call(&mut self, name: &str, start: usize, depth: usize) -> Parsed<Node> {
        let mut args = vec![self.binary(0, depth)?];
        while self.eat(",") {
            args.push(self.binary(0, depth)?);
        }
        let args = self.close(args)?;
        let Some((function, takes_quotient)) = function(name) else {
            let known = "ceildiv, cdiv, roundup, ceil, floor, min and max";
            return Err((start, format!("`{name}` is none of the functions {known}")));
        };
        let pair = match (&args[..], takes_quotient) {
            ([Node::Binary(Operator::Divide | Operator::Floor, pair)], true) => pair.clone(),
            ([left, right], false) => Box::new([left.clone(), right.clone()]),
            (_, true) => return Err((start, format!("write this as `{name}(a/b)`"))),
            (_, false) => return Err((start, format!("write this as `{name}(a, b)`"))),
        };
        Ok(Node::Call(function, pair))
    }
}

/// The function of this name, and whether its one argument is a quotient.
fn function(name: &str) -> Option<(Function, bool)> {
    Some(match &*name.to_lowercase().replace('_', "") {
        "ceildiv" | "cdiv" | "divceil" | "divup" => (Function::CeilDiv, false),
        "ceil" => (Function::CeilDiv, true),
        "floor" => (Function::FloorDiv, true),
        "roundup" => (Function::RoundUp, false),
        "min" => (Function::Min, false),
        "max" => (Function::Max, false),
        _ => return None,
    })
}

pub(crate) fn is_function(name: &str) -> bool {
    function(name).is_some()
}

fn is_octal(word: &str) -> bool {
    matches!(word.as_bytes(), [b'0', b'0'..=b'9', ..]) && !word.contains('.')
}

/// A whole number as C or WGSL may write it: `16`, `16u`, `0x10`, `16.0f`.
fn number(word: &str) -> Option<i64> {
    let word = word.to_lowercase().replace('_', "");
    let word = word.trim_end_matches(['u', 'l', 'i']);
    if let Some(digits) = word.strip_prefix("0x") {
        return i64::from_str_radix(digits, 16).ok();
    }
    let (whole, fraction) = word.split_once('.').unwrap_or((word, ""));
    let is_whole = fraction.trim_end_matches('f').bytes().all(|it| it == b'0');
    whole.parse().ok().filter(|_| is_whole)
}
