//! Makes the one text that a driver compiles.
//!
//! Defines and included files go into the text. Drivers disagree on how an option with spaces is
//! quoted, and their caches miss a change to a file that the compiler includes.

use std::fs;
use std::path::{Path, PathBuf};

use crosskern_core::Source;
use crosskern_core::preprocess::{self, Included};

/// What NVIDIA and Oclgrind call the text.
const OWN_NAMES: [&str; 2] = ["<kernel>:", "input.cl:"];

/// A text whose `#line` directives make messages name the author's files and lines.
pub(crate) fn assemble(source: &Source) -> Result<String, String> {
    let mut find = |operand: &str, header: Option<&Path>| {
        let name = preprocess::included_name(operand)?;
        let folders = source.include_dirs().iter().map(PathBuf::as_path);
        let mut folders = header.and_then(Path::parent).into_iter().chain(folders);
        folders.find_map(|folder| {
            let path = folder.join(name);
            let code = String::from_utf8_lossy(&fs::read(&path).ok()?).into_owned();
            Some(Included::Text(path, code))
        })
    };
    let code = preprocess::inline(source.code(), source.label(), source.defines(), &mut find)?;
    let define = |(name, value): &(String, String)| format!("#define {name} {value}\n");
    Ok(source.defines().iter().map(define).chain([code]).collect())
}

/// Puts the author's files and lines in the log of a compiler whose messages ignore `#line`.
pub(crate) fn relocate(log: &str, text: &str) -> String {
    let moved = |message: &str| {
        let rest = OWN_NAMES
            .iter()
            .find_map(|name| message.strip_prefix(name))?;
        let (line, rest) = rest.split_once(':')?;
        let before: Vec<_> = text
            .lines()
            .take(line.parse::<usize>().ok()?.checked_sub(1)?)
            .collect();
        before
            .iter()
            .rev()
            .enumerate()
            .find_map(|(distance, line)| {
                let (first, file) = line.strip_prefix("#line ")?.split_once(' ')?;
                let line = first.parse::<usize>().ok()? + distance;
                Some(format!("{}:{line}:{rest}", file.trim_matches('"')))
            })
    };
    let messages = log
        .lines()
        .map(|line| moved(line).unwrap_or_else(|| line.into()));
    messages.collect::<Vec<_>>().join("\n")
}
