//! The parts of C's preprocessor that are done before a compiler sees a kernel. This is for the
//! backends and the kernel checker, and no part of the stable interface.

mod inline;

use std::ops::Range;

pub use inline::{Included, MOST_DEPTH, inline};

use crate::Language;

/// `code` without a byte-order mark, and with plain line ends.
pub fn plain(code: &str) -> String {
    code.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

/// Whether `letter` can be part of a name.
pub fn is_word_part(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The name that `text` starts with, and the rest.
pub fn split_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|it| !is_word_part(it)).unwrap_or(text.len()))
}

/// The keyword of the directive on a [`bare`] line, and what follows it.
pub fn directive(line: &str) -> Option<(&str, &str)> {
    let (keyword, rest) = split_word(line.trim_start().strip_prefix('#')?.trim_start());
    Some((keyword, rest.trim()))
}

/// How many conditionals are open in what `#if 0` leaves out, after a directive that follows `depth`
/// of them. At 0, the code counts.
pub fn disabled_depth(depth: usize, keyword: &str, operand: &str) -> usize {
    match (keyword, operand, depth) {
        ("if", "0", 0) | ("if" | "ifdef" | "ifndef", _, 1..) => depth + 1,
        ("endif", _, 1..) | ("else" | "elif" | "elifdef" | "elifndef", _, 1) => depth - 1,
        _ => depth,
    }
}

/// The file in `"NAME"` or `<NAME>`.
pub fn included_name(operand: &str) -> Option<&str> {
    Some(operand.strip_prefix(['"', '<'])?.split_once(['"', '>'])?.0)
}

/// Each line of `text` with its place, without the line end.
pub fn lines(text: &str) -> impl Iterator<Item = (Range<usize>, &str)> {
    text.split('\n').scan(0, |next, line| {
        let start = std::mem::replace(next, *next + line.len() + 1);
        Some((start..start + line.len(), line))
    })
}

/// `code` with spaces in place of its comments, and of each backslash that joins two lines.
///
/// Every other byte keeps its offset. A directive is then always on one line.
pub fn bare(code: &str, language: Language) -> String {
    let is_c = language != Language::Wgsl;
    let mut bare = String::with_capacity(code.len());
    // WGSL's block comments nest.
    let (mut depth, mut in_line_comment) = (0_usize, false);
    for whole in code.split_inclusive('\n') {
        let joined = whole.strip_suffix("\\\n").filter(|_| is_c);
        let line = joined.or(whole.strip_suffix('\n')).unwrap_or(whole);
        let is_plain = depth == 0 && !in_line_comment && !line.contains('/');
        let (mut rest, mut quote) = if is_plain { ("", None) } else { (line, None) };
        bare += if is_plain { line } else { "" };
        while let Some(first) = rest.chars().next() {
            let (mut step, mut is_comment) = (first.len_utf8(), depth > 0);
            match (rest.as_bytes(), quote) {
                _ if in_line_comment => (step, is_comment) = (rest.len(), true),
                ([b'*', b'/', ..], _) if depth > 0 => (step, depth) = (2, depth - 1),
                ([b'/', b'*', ..], None) if depth == 0 || !is_c => {
                    (step, depth, is_comment) = (2, depth + 1, true);
                }
                _ if depth > 0 => {}
                ([b'/', b'/', ..], None) => (step, in_line_comment) = (0, true),
                ([b'\\', b'"' | b'\'' | b'\\', ..], Some(_)) => step = 2,
                ([b'"' | b'\'', ..], None) => quote = Some(first),
                _ if quote == Some(first) => quote = None,
                _ => {}
            }
            match is_comment {
                true => bare.extend(std::iter::repeat_n(' ', step)),
                false => bare += &rest[..step],
            }
            rest = &rest[step..];
        }
        in_line_comment &= joined.is_some();
        bare += match &whole[line.len()..] {
            "\\\n" => "  ",
            "\n" if depth > 0 => " ",
            end => end,
        };
    }
    bare
}

/// The macro that guards all of a [`bare`] header against being read twice.
pub fn guard(bare: &str) -> Option<&str> {
    let mut lines = bare.split('\n').filter(|line| !line.trim().is_empty());
    let ("ifndef", name) = directive(lines.next()?)? else {
        return None;
    };
    let ("define", defined) = directive(lines.next()?)? else {
        return None;
    };
    let mut depth = 1;
    while depth > 0 {
        match directive(lines.next()?) {
            Some(("if" | "ifdef" | "ifndef", _)) => depth += 1,
            Some(("endif", _)) => depth -= 1,
            Some(("else" | "elif", _)) if depth == 1 => return None,
            _ => {}
        }
    }
    (split_word(defined).0 == name && lines.next().is_none()).then_some(name)
}

/// Whether a [`bare`] header has `#pragma once`.
pub fn has_pragma_once(bare: &str) -> bool {
    (bare.split('\n')).any(|line| directive(line) == Some(("pragma", "once")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_and_joints_become_spaces_and_strings_stay() {
        let code = "#define A \\\n 1 /* é\n */ 2 // x \\\n y\np(\"/*\", '\"'); /* /* */ b";
        let text = bare(code, Language::OpenClC);
        let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
        assert_eq!(text.len(), code.len());
        assert_eq!(
            Vec::from_iter(text.lines().map(words)),
            ["#define A 1 2", "p(\"/*\", '\"'); b"]
        );
        assert_eq!(words(&bare("a /* /* */ */ b", Language::Wgsl)), "a b");
    }

    #[test]
    fn a_guard_covers_the_whole_header() {
        assert_eq!(
            guard("\n#ifndef G\n#define G\n#if 1\n#else\n#endif\n#endif\n"),
            Some("G")
        );
        assert_eq!(guard("#ifndef G\n#define G\n#endif\nint a;"), None);
        assert_eq!(guard("#ifndef G\n#define G\n#else\nint a;\n#endif"), None);
    }
}
