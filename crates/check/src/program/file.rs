//! One source file, and the directives and constants in it.

use std::ops::Range;
use std::path::PathBuf;

use crosskern_core::Language;
use crosskern_core::preprocess::{self, is_word_part, split_word};

#[derive(Debug)]
pub(super) struct File {
    pub path: PathBuf,
    pub code: String,
    /// The code without comments, at the same offsets.
    pub bare: String,
    /// In the order of the text.
    pub items: Vec<Item>,
    pub templates: Vec<TemplateParameter>,
    /// The operand of each `#include`, and the files that it can mean. Only a macro can mean several.
    pub includes: Vec<(String, Vec<usize>)>,
}

#[derive(Debug)]
pub(super) enum Item {
    /// The whole line of a directive.
    Directive(Range<usize>),
    Constant(Constant),
    /// The start of a kernel function.
    Kernel,
}

/// A `const`, `constexpr`, `__constant` or `override` with a value, or an enumerator with one.
#[derive(Debug)]
pub(super) struct Constant {
    pub name: Range<usize>,
    pub value: Range<usize>,
    /// Whether it stands outside functions and classes.
    pub is_global: bool,
    pub is_override: bool,
}

#[derive(Debug)]
pub(super) struct TemplateParameter {
    pub name: String,
    pub is_of_kernel: bool,
}

impl File {
    pub fn new(path: PathBuf, code: String, language: Language) -> Self {
        let bare = preprocess::bare(&code, language);
        let mut scanner = Scanner::new(&bare, language);
        for (range, line) in preprocess::lines(&bare) {
            match preprocess::directive(line) {
                Some(_) => {
                    // A value with a directive inside cannot be replaced.
                    scanner.constant = None;
                    scanner.items.push(Item::Directive(range));
                }
                // Nothing follows this that could end a declaration.
                None if range.end == bare.len() && !line.contains(';') => {}
                None => scanner.line(range),
            }
        }
        let (items, templates) = (scanner.items, scanner.templates);
        Self {
            path,
            code,
            bare,
            items,
            templates,
            includes: Vec::new(),
        }
    }

    /// The line, the keyword and the operand of each directive.
    pub fn directives(&self) -> impl Iterator<Item = (Range<usize>, &str, &str)> {
        self.items.iter().filter_map(|item| match item {
            Item::Directive(line) => {
                let (keyword, operand) = preprocess::directive(&self.bare[line.clone()])?;
                Some((line.clone(), keyword, operand))
            }
            _ => None,
        })
    }

    /// The stretches that `#if 0` leaves out, in order.
    pub fn disabled(&self) -> Vec<Range<usize>> {
        let (mut stretches, mut start, mut depth) = (Vec::new(), 0, 0);
        for (line, keyword, operand) in self.directives() {
            let next = preprocess::disabled_depth(depth, keyword, operand);
            match (depth, next) {
                (0, 1) => start = line.end,
                (1, 0) => stretches.push(start..line.start),
                _ => {}
            }
            depth = next;
        }
        stretches
    }

    pub fn constants_named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Constant> {
        self.items.iter().filter_map(move |item| match item {
            Item::Constant(it) if self.bare[it.name.clone()] == *name => Some(it),
            _ => None,
        })
    }

    /// The offset of each occurrence of `word` as a whole word.
    pub fn occurrences<'a>(&'a self, word: &'a str) -> impl Iterator<Item = usize> {
        let starts = self.bare.match_indices(word).map(|it| it.0);
        starts.filter(|&at| {
            !self.bare[..at].ends_with(is_word_part)
                && !self.bare[at + word.len()..].starts_with(is_word_part)
        })
    }

    /// The files that an `#include` of this file can mean.
    pub fn targets(&self, operand: &str) -> &[usize] {
        let found = self.includes.iter().find(|it| it.0 == operand);
        found.map_or(&[], |it| &it.1)
    }
}

/// Reads declarations word by word, without expanding macros.
#[derive(Default)]
struct Scanner<'a> {
    bare: &'a str,
    is_wgsl: bool,
    items: Vec<Item>,
    templates: Vec<TemplateParameter>,
    /// The last two tokens, the latest first.
    last: [Range<usize>; 2],
    statement: Statement,
    /// For each open brace, whether what is inside is still global.
    scopes: Vec<bool>,
    is_in_enum: bool,
    /// The constant whose value is being read, and the brackets that were open at its start.
    constant: Option<(Constant, usize)>,
}

#[derive(Default)]
struct Statement {
    is_constant: bool,
    is_override: bool,
    is_enum: bool,
    is_namespace: bool,
    /// In WGSL, the word after `const`.
    name: Option<Range<usize>>,
    brackets: usize,
    /// The open angle brackets of a template's parameter list.
    angles: usize,
    /// How many of the latest template parameters are its own.
    parameters: usize,
}

impl<'a> Scanner<'a> {
    fn new(bare: &'a str, language: Language) -> Self {
        Self {
            bare,
            is_wgsl: language == Language::Wgsl,
            ..Self::default()
        }
    }

    fn line(&mut self, line: Range<usize>) {
        let mut at = line.start;
        while let Some(first) = self.bare[at..line.end].chars().next() {
            let rest = &self.bare[at..line.end];
            let length = match first {
                '"' | '\'' => rest[1..].find(first).map_or(1, |end| end + 2),
                '=' | '!' | '<' | '>' if rest[1..].starts_with('=') => 2,
                '<' if rest.starts_with("<<") => 2,
                _ => split_word(rest).0.len().max(first.len_utf8()),
            };
            if !first.is_whitespace() {
                self.token(at..at + length);
                self.last = [at..at + length, self.last[0].clone()];
            }
            at += length;
        }
    }

    fn token(&mut self, range: Range<usize>) {
        let bare = self.bare;
        let [text, last, before] =
            [&range, &self.last[0], &self.last[1]].map(|it| &bare[it.clone()]);
        let is_name = |text: &str| text.starts_with(|it: char| it.is_alphabetic() || it == '_');
        let statement = &mut self.statement;
        let ends_value = |it: &mut (Constant, usize)| {
            it.1 == statement.brackets && matches!(text, "," | ";" | ")" | "}")
        };
        if let Some((mut constant, _)) = self.constant.take_if(ends_value) {
            constant.value.end = range.start;
            self.items.push(Item::Constant(constant));
        }
        if self.is_wgsl && matches!(last, "const" | "override") {
            statement.name = Some(range.clone());
        }
        let in_value = self.constant.is_some();
        match text {
            "(" | "[" => statement.brackets += 1,
            ")" | "]" => statement.brackets = statement.brackets.saturating_sub(1),
            "<" if statement.brackets == 0 && (last == "template" || statement.angles > 0) => {
                statement.angles += 1;
            }
            // WGSL's `array<f32, 4>(...)` has a comma in no round brackets.
            "<" if in_value && self.is_wgsl && last == "array" => self.constant = None,
            "," | ">" | "=" if statement.angles > 0 => {
                let is_outermost = statement.angles == 1 && statement.brackets == 0;
                if is_outermost && is_name(last) && is_name(before) {
                    statement.parameters += 1;
                    self.templates.push(TemplateParameter {
                        name: last.into(),
                        is_of_kernel: false,
                    });
                }
                statement.angles -= usize::from(text == ">" && statement.brackets == 0);
            }
            "const" | "constexpr" | "__constant" | "constant" if statement.angles == 0 => {
                statement.is_constant |= statement.brackets == 0;
            }
            "override" if self.is_wgsl => statement.is_override = true,
            "enum" => statement.is_enum = true,
            "namespace" | "\"C\"" => statement.is_namespace = true,
            "__global__" | "__kernel" | "kernel" => {
                let first = self.templates.len() - statement.parameters;
                (self.templates[first..].iter_mut()).for_each(|it| it.is_of_kernel = true);
                statement.is_namespace = false;
                self.items.push(Item::Kernel);
            }
            "=" if !in_value && statement.brackets == 0 => {
                let is_declared = is_name(last) && (is_name(before) || before == ",");
                let name = match self.is_wgsl {
                    true => statement.name.clone(),
                    false if self.is_in_enum || (statement.is_constant && is_declared) => {
                        Some(self.last[0].clone())
                    }
                    false => None,
                };
                self.constant = name.map(|name| {
                    let constant = Constant {
                        name,
                        value: range.end..range.end,
                        is_global: self.scopes.last().is_none_or(|&it| it),
                        is_override: statement.is_override,
                    };
                    (constant, statement.brackets)
                });
            }
            "{" | "}" | ";" => {
                self.is_in_enum = text == "{" && statement.is_enum && last != ")";
                let stays_global = last != ")" && (statement.is_namespace || self.is_in_enum);
                match text {
                    "{" => {
                        (self.scopes).push(stays_global && self.scopes.last().is_none_or(|&it| it))
                    }
                    "}" => drop(self.scopes.pop()),
                    _ => {}
                }
                (self.statement, self.constant) = (Statement::default(), None);
            }
            _ => {}
        }
    }
}
