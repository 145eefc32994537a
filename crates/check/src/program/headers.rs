//! Finds and reads the files that a kernel includes, at any depth and under any `#if`.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use crosskern_core::Language;
use crosskern_core::preprocess::{included_name, split_word};

use super::file::File;
use crate::{CheckError, Description, files};

/// Compilers have no limit of their own.
const MOST_MEBIBYTES: u64 = 64;
/// Of the words that are tried as the file that a macro names.
const MOST_GUESSES: usize = 256;

/// The kernel's file, then its headers. Those that are not found are the compiler's own.
pub(super) fn read(description: &Description) -> Result<Vec<File>, CheckError> {
    let language = description.language()?;
    let code = files::read_text(&description.file, files::KERNEL)?;
    let mut reader = Reader {
        description,
        language,
        files: vec![File::new(description.file.clone(), tidy(&code), language)],
        places: HashMap::new(),
        bytes: 0,
    };
    if language == Language::Wgsl {
        return Ok(reader.files);
    }
    // A macro that names a file may be defined in a header, so those includes come second.
    let (mut plain, mut known) = (0, 0);
    while known < reader.files.len() {
        while plain < reader.files.len() {
            reader.follow(plain, false)?;
            plain += 1;
        }
        known = plain;
        (0..known).try_for_each(|at| reader.follow(at, true))?;
    }
    Ok(reader.files)
}

/// Code pasted from a web page has no-break spaces, which compilers refuse.
fn tidy(code: &str) -> String {
    code.replace('\u{a0}', " ")
}

/// The folders in which every `#include` looks: the kernel's, then those of `-I`.
pub(super) fn folders(description: &Description) -> impl Iterator<Item = &Path> {
    let own = description.file.parent().unwrap_or(Path::new(""));
    [own]
        .into_iter()
        .chain(description.include_dirs.iter().map(PathBuf::as_path))
}

struct Reader<'a> {
    description: &'a Description,
    language: Language,
    files: Vec<File>,
    /// The place in `files` of each header's canonical path.
    places: HashMap<PathBuf, usize>,
    bytes: u64,
}

impl Reader<'_> {
    /// Reads what one file includes: by a macro's name, or else by the header's.
    fn follow(&mut self, at: usize, by_macro: bool) -> Result<(), CheckError> {
        let operands = (self.files[at].directives())
            .filter(|it| it.1 == "include" && included_name(it.2).is_none() == by_macro);
        let mut seen = HashSet::new();
        let operands = operands.map(|it| it.2).filter(|it| seen.insert(*it));
        let mut includes = Vec::new();
        for operand in Vec::from_iter(operands.map(String::from)) {
            let names = match included_name(&operand) {
                Some(name) => vec![name.to_owned()],
                None => self.guesses(&operand),
            };
            let mut targets = Vec::new();
            for name in names {
                let found = self.find(at, &name, operand.starts_with('<'));
                targets.extend(found.map(|path| self.add(path)).transpose()?);
            }
            targets.dedup();
            includes.push((operand, targets));
        }
        let all = &mut self.files[at].includes;
        all.retain(|it| included_name(&it.0).is_none() != by_macro);
        all.extend(includes);
        Ok(())
    }

    /// The words that the macros in `operand` lead to. One of them is likely the file's name.
    fn guesses(&self, operand: &str) -> Vec<String> {
        let pieces = |text: &str| -> Vec<String> {
            match included_name(text) {
                Some(name) => vec![name.into()],
                None => text.split(['(', ')', ',', ' ']).map(String::from).collect(),
            }
        };
        let (mut words, mut next) = (pieces(operand), 0);
        while let Some(word) = words.get(next).filter(|_| next < MOST_GUESSES).cloned() {
            let given = self
                .description
                .defines
                .iter()
                .filter_map(|it| it.split_once('='));
            let mut texts = Vec::from_iter(given.filter(|it| it.0.trim() == word).map(|it| it.1));
            if texts.is_empty() {
                let all = self.files.iter().flat_map(File::directives);
                let defined = all.filter(|it| it.1 == "define").map(|it| split_word(it.2));
                texts.extend(defined.filter(|it| it.0 == word).map(|it| it.1));
            }
            for piece in texts
                .into_iter()
                .flat_map(|it| pieces(it.trim()))
                .take(MOST_GUESSES)
            {
                words.extend((!words.contains(&piece)).then_some(piece));
            }
            next += 1;
        }
        words
    }

    fn find(&self, at: usize, name: &str, is_angled: bool) -> Option<PathBuf> {
        let beside = self.files[at].path.parent();
        let (first, last) = if is_angled {
            (None, beside)
        } else {
            (beside, None)
        };
        let folders = first
            .into_iter()
            .chain(folders(self.description))
            .chain(last);
        let mut paths = folders.map(|folder| folder.join(name));
        paths.find(|path| fs::metadata(path).is_ok_and(|it| !it.is_dir()))
    }

    fn add(&mut self, path: PathBuf) -> Result<usize, CheckError> {
        let identity = path.canonicalize().unwrap_or_else(|_| path.clone());
        if let Some(&place) = self.places.get(&identity) {
            return Ok(place);
        }
        self.bytes += fs::metadata(&path).map_or(0, |it| it.len());
        if self.bytes > MOST_MEBIBYTES << 20 {
            return Err(CheckError::Input(format!(
                "{} passes the limit of {MOST_MEBIBYTES} MiB for all that a kernel includes",
                path.display()
            )));
        }
        let code = tidy(&files::read_text(&path, files::INCLUDES)?);
        self.places.insert(identity, self.files.len());
        self.files.push(File::new(path, code, self.language));
        Ok(self.files.len() - 1)
    }
}
