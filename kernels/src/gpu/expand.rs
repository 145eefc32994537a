//! Expands the directives in the built-in WGSL, which has no preprocessor and no way to ask for a
//! loop to be unrolled.
//!
//! - `#if X` or `#if X == Y`, with an optional `#else`, keeps one branch.
//! - `#for name in P Q` repeats its body with `$name` replaced by each word.
//! - `#for name below X` repeats it with each number from 0.
//!
//! `#end` closes each of them. `X` and `Y` are numbers or parameters. Lines with `enable` move to the top.

use std::fmt::Write;

/// A kernel's compile-time parameters.
pub(crate) type Parameters = Vec<(&'static str, u32)>;

/// `text` without directives, and a constant for each parameter.
pub(super) fn expand(text: &str, parameters: &Parameters) -> String {
    let mut expanded = String::new();
    let lines: Vec<_> = text.lines().collect();
    Expansion {
        parameters,
        variables: Vec::new(),
        expanded: &mut expanded,
    }
    .block(&lines);
    for (name, value) in parameters {
        writeln!(expanded, "const {name} = {value};").expect("a string takes any text");
    }
    expanded
}

struct Expansion<'a> {
    parameters: &'a Parameters,
    /// Each enclosing loop's `$name` and value.
    variables: Vec<(String, String)>,
    expanded: &'a mut String,
}

impl Expansion<'_> {
    fn block(&mut self, mut lines: &[&str]) {
        while let [line, rest @ ..] = lines {
            lines = rest;
            if line.is_empty() || line.trim_start().starts_with("//") {
                continue;
            }
            let variables = self.variables.iter();
            let line = variables.fold((*line).to_owned(), |line, (name, value)| {
                line.replace(name, value)
            });
            if line.trim_start().starts_with('#') {
                let (body, after) = split_at(rest, "#end").expect("each directive has its #end");
                self.directive(&line, body);
                lines = after;
            } else if line.starts_with("enable ") {
                self.expanded.insert_str(0, &format!("{line}\n"));
            } else {
                self.expanded.push_str(&line);
                self.expanded.push('\n');
            }
        }
    }

    fn directive(&mut self, line: &str, body: &[&str]) {
        match *line.split_whitespace().collect::<Vec<_>>() {
            ["#if", x] => self.branch(self.number(x) != 0, body),
            ["#if", x, "==", y] => self.branch(self.number(x) == self.number(y), body),
            ["#for", name, "in", ref words @ ..] => self.repeat(name, words, body),
            ["#for", name, "below", count] => self.repeat(name, 0..self.number(count), body),
            _ => unreachable!("a built-in shader has the unknown directive `{line}`"),
        }
    }

    fn branch(&mut self, condition: bool, body: &[&str]) {
        let (then, otherwise) = split_at(body, "#else").unwrap_or((body, &[]));
        self.block(if condition { then } else { otherwise });
    }

    fn repeat(&mut self, name: &str, values: impl IntoIterator<Item: ToString>, body: &[&str]) {
        for value in values {
            self.variables.push((format!("${name}"), value.to_string()));
            self.block(body);
            self.variables.pop();
        }
    }

    fn number(&self, word: &str) -> u32 {
        let parameter = self.parameters.iter().find(|(name, _)| *name == word);
        let value = parameter.map(|&(_, value)| value).or(word.parse().ok());
        value.unwrap_or_else(|| unreachable!("a built-in shader lacks the parameter `{word}`"))
    }
}

/// The lines before and after the first `marker` that is not inside a directive.
fn split_at<'a, T: AsRef<str>>(lines: &'a [T], marker: &str) -> Option<(&'a [T], &'a [T])> {
    let mut depth = 0;
    let index = lines.iter().position(|line| {
        let line = line.as_ref().trim();
        let is_found = depth == 0 && line == marker;
        depth += i32::from(line.starts_with("#if") || line.starts_with("#for"));
        depth -= i32::from(line == "#end");
        is_found
    })?;
    Some((&lines[..index], &lines[index + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_directives_expand() {
        let text = "#for X in A B\n#for i below $X_N\n#if $i == 1\none $X\n#else\n$X$i\n#end\n#end\n\
                    #end\n// comment\n#if B_N\nlast\n#end";
        let expanded = expand(text, &vec![("A_N", 3), ("B_N", 0)]);
        assert_eq!(expanded, "A0\none A\nA2\nconst A_N = 3;\nconst B_N = 0;\n");
    }
}
