//! Splits C++ into words and signs, well enough to find declarations without a compiler.

use std::ops::Range;

use crosskern_core::preprocess::{disabled_depth, is_word_part};

/// A word, a number, a literal, one sign, or a whole directive from its `#`.
#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub text: &'a str,
    pub start: usize,
}

impl<'a> Token<'a> {
    pub fn range(self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }

    pub fn is_name(self) -> bool {
        self.text
            .starts_with(|c| is_word_part(c) && !c.is_ascii_digit())
    }

    /// A directive's keyword and the word or literal after it, such as `define` and `TILE`.
    pub fn directive(self) -> Option<(&'a str, &'a str)> {
        let mut words = Scanner::new(self.text.strip_prefix('#')?).map(|token| token.text);
        Some((words.next()?, words.next().unwrap_or_default()))
    }
}

/// The tokens of `code`, without comments and what `#if 0` leaves out.
pub(super) fn of(code: &str) -> impl Iterator<Item = Token<'_>> + Clone {
    let mut dead = 0;
    let is_live = move |token: &Token<'_>| {
        if let Some((keyword, operand)) = token.directive() {
            dead = disabled_depth(dead, keyword, operand);
        }
        dead == 0
    };
    Scanner::new(code).filter(is_live)
}

#[derive(Clone)]
struct Scanner<'a> {
    code: &'a str,
    next: usize,
}

impl<'a> Scanner<'a> {
    fn new(code: &'a str) -> Self {
        Self { code, next: 0 }
    }
}

impl<'a> Iterator for Scanner<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        loop {
            let (start, rest) = (self.next, &self.code[self.next..]);
            let first = rest.chars().next()?;
            let comment = comment_length(rest);
            self.next += comment.unwrap_or_else(|| match first {
                '#' => directive_length(rest),
                '"' | '\'' => literal_length(rest, first),
                _ if is_word_part(first) => rest.find(|c| !is_word_part(c)).unwrap_or(rest.len()),
                _ => first.len_utf8(),
            });
            if comment.is_none() && !first.is_whitespace() && first != '\\' {
                let text = &self.code[start..self.next];
                return Some(Token { text, start });
            }
        }
    }
}

fn comment_length(text: &str) -> Option<usize> {
    let end = match text.get(..2)? {
        "//" => text.find('\n'),
        "/*" => text[2..].find("*/").map(|end| end + 4),
        _ => return None,
    };
    Some(end.unwrap_or(text.len()))
}

/// A literal that is not closed ends with its line.
fn literal_length(text: &str, quote: char) -> usize {
    let mut is_escaped = false;
    for (at, c) in text.char_indices().skip(1) {
        match c {
            '\n' if !is_escaped => return at,
            _ if c == quote && !is_escaped => return at + 1,
            _ => is_escaped = c == '\\' && !is_escaped,
        }
    }
    text.len()
}

fn directive_length(text: &str) -> usize {
    let mut at = 1;
    while let Some(c) = text[at..].chars().next().filter(|&c| c != '\n') {
        let rest = &text[at..];
        at += comment_length(rest).unwrap_or_else(|| match c {
            '\\' if rest.starts_with("\\\n") => 2,
            '"' => literal_length(rest, c),
            _ => c.len_utf8(),
        });
    }
    at
}

/// The items of the list that `tokens` opens with `(` or `<`, and the tokens after it.
pub(super) fn list<'t, 'a>(tokens: &'t [Token<'a>]) -> (Vec<&'t [Token<'a>]>, &'t [Token<'a>]) {
    let (mut items, mut start, mut round, mut angle) = (Vec::new(), 1, 0, 0);
    for (at, token) in tokens.iter().enumerate() {
        // Inside further brackets, `<` and `>` may compare.
        let is_outer = round <= i32::from(tokens[0].text == "(");
        match token.text {
            "(" | "[" | "{" => round += 1,
            ")" | "]" | "}" => round -= 1,
            "<" if is_outer => angle += 1,
            ">" if is_outer => angle -= 1,
            _ => {}
        }
        let is_closed = round == 0 && (angle == 0 || tokens[0].text == "(");
        if is_closed || (token.text == "," && round + angle == 1) {
            items.extend(tokens.get(start..at).filter(|item| !item.is_empty()));
            start = at + 1;
        }
        if is_closed {
            return (items, &tokens[start..]);
        }
    }
    (items, &[])
}
