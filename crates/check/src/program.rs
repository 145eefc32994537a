//! The text of a user's kernel file, and what can be learnt from it without a compiler.

use std::path::{Path, PathBuf};

use crosskern_core::{Language, Source};

use crate::constants::Constants;
use crate::{CheckError, Description, files};

pub(crate) fn is_word_part(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

#[derive(Clone, Debug)]
pub(crate) struct Program {
    pub path: PathBuf,
    pub language: Language,
    pub code: String,
}

impl Program {
    pub fn read(description: &Description) -> Result<Self, CheckError> {
        Ok(Self {
            path: description.file.clone(),
            language: description.language()?,
            // Code pasted from a web page has no-break spaces, which compilers refuse.
            code: files::read_text(&description.file, files::KERNEL)?.replace('\u{a0}', " "),
        })
    }

    /// Whether `word` occurs outside line comments.
    pub fn mentions(&self, word: &str) -> bool {
        self.words().any(|it| it == word)
    }

    /// The names and numbers outside line comments.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        (self.code.lines()).flat_map(|it| bare(it).split(|it| !is_word_part(it)))
    }

    /// The file's macros and constants that are integer expressions.
    pub fn constants(&self) -> Constants {
        let found: Vec<_> = (self.code.lines())
            .filter_map(|line| macro_in(line).or_else(|| constant_in(line)))
            .collect();
        Constants::new(&found)
    }

    /// The source of `entry`. Each of `defines` replaces the file's own `#define` of that name,
    /// which would otherwise win in silence.
    pub fn source(&self, entry: &str, defines: &[(String, String)]) -> Source {
        let is_given = |name| defines.iter().any(|it| it.0 == name);
        let kept = |line| match macro_in(line) {
            Some((name, value)) if is_given(name) && !value.ends_with('\\') => {
                line.find("/*").map_or("", |comment| &line[comment..])
            }
            _ => line,
        };
        let code: Vec<&str> = self.code.split('\n').map(kept).collect();
        let source = Source::new(self.language, code.join("\n"), entry)
            .with_label(self.path.display().to_string())
            .with_include_dir(self.path.parent().unwrap_or(Path::new(".")))
            .authored();
        (defines.iter()).fold(source, |source, (name, value)| source.define(name, value))
    }
}

fn bare(line: &str) -> &str {
    let comment = ["//", "/*"].iter().filter_map(|it| line.find(it)).min();
    line[..comment.unwrap_or(line.len())].trim()
}

/// The name and value of `#define NAME VALUE`.
fn macro_in(line: &str) -> Option<(&str, &str)> {
    let directive = bare(line).strip_prefix('#')?.trim_start();
    let rest = directive.strip_prefix("define")?.trim_start();
    let (name, value) = rest.split_once(char::is_whitespace)?;
    name.chars().all(is_word_part).then(|| (name, value.trim()))
}

/// The name and value of `const int NAME = VALUE;` or `override NAME: u32 = VALUE;`, unindented.
fn constant_in(line: &str) -> Option<(&str, &str)> {
    let starts = ["const", "static const", "__constant", "override"];
    starts.iter().find(|start| line.starts_with(**start))?;
    let (head, value) = bare(line).strip_suffix(';')?.split_once('=')?;
    let name = head.split(':').next()?.split_whitespace().last()?;
    Some((name, value.trim()))
}
