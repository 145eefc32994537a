//! A user's kernel file with its headers, and what can be learnt from them without a compiler.

mod audit;
mod file;
mod headers;
mod macros;
mod overrule;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use crosskern_core::Language;
pub(crate) use crosskern_core::preprocess::is_word_part;

use crate::{CheckError, Description};
use file::{File, TemplateParameter};
pub(crate) use macros::{Given, Macros};

#[derive(Clone, Debug)]
pub(crate) struct Program {
    pub language: Language,
    /// The kernel's file, then its headers.
    files: Arc<[File]>,
    /// Where `#include` looks.
    folders: Vec<PathBuf>,
}

impl Program {
    pub fn read(description: &Description) -> Result<Self, CheckError> {
        Ok(Self {
            language: description.language()?,
            files: headers::read(description)?.into(),
            folders: headers::folders(description).map(PathBuf::from).collect(),
        })
    }

    pub fn headers(&self) -> impl Iterator<Item = &PathBuf> {
        self.files[1..].iter().map(|file| &file.path)
    }

    /// Whether `word` occurs in the kernel's own file, outside comments.
    pub fn mentions(&self, word: &str) -> bool {
        self.files[0].occurrences(word).next().is_some()
    }

    /// The names and numbers in all the files, outside comments.
    pub fn words(&self) -> impl Iterator<Item = &str> {
        (self.files.iter()).flat_map(|file| file.bare.split(|it| !is_word_part(it)))
    }

    /// The macros and constants of all the files, when these defines are `given`.
    pub fn macros<'a>(&'a self, given: &[Given<'a>]) -> Result<Macros<'a>, CheckError> {
        Macros::of(&self.files, given)
    }

    fn template_parameters<'a>(
        &'a self,
        name: &'a str,
    ) -> impl Iterator<Item = &'a TemplateParameter> {
        let all = self.files.iter().flat_map(|file| &file.templates);
        all.filter(move |it| it.name == name)
    }
}
