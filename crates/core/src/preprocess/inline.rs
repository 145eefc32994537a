//! Puts the text of included files in the place of their `#include` lines.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::{bare, directive, guard, has_pragma_once, lines, split_word};
use crate::Language;

/// How deep includes may nest, as in GCC and Clang.
pub const MOST_DEPTH: usize = 200;
/// Headers that include each other twice double the text at each level.
const MOST_INCLUSIONS: usize = 20_000;
const MOST_MEBIBYTES: usize = 96;

/// What an `#include` becomes.
#[derive(Debug)]
pub enum Included {
    /// This text, which is that of the file at the path.
    Text(PathBuf, String),
    /// An `#include` of this path, which the compiler reads.
    Path(PathBuf),
}

/// Takes the operand of an `#include`, and the header that it stands in, if any. Without an answer
/// the line stays as it is.
type Finder<'a> = dyn FnMut(&str, Option<&Path>) -> Option<Included> + 'a;

/// `code`, which is called `name`, with its includes replaced as `find` says. `#line` directives make
/// messages name the author's files and lines. `defines` are the macros that will precede it.
///
/// # Errors
///
/// The text for the user, if the result would pass a limit.
pub fn inline(
    code: &str,
    name: &str,
    defines: &[(String, String)],
    find: &mut Finder<'_>,
) -> Result<String, String> {
    let mut assembly = Assembly {
        defined: defines.iter().map(|it| it.0.clone()).collect(),
        ..Assembly::default()
    };
    let code = plain(code);
    let bare = bare(&code, Language::OpenClC);
    assembly.append([&code, &bare], name, None, 0, find)?;
    Ok(assembly.text)
}

fn plain(code: &str) -> String {
    code.trim_start_matches('\u{feff}').replace("\r\n", "\n")
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('\\', "/").replace(['"', '\n'], "_"))
}

#[derive(Default)]
struct Assembly {
    text: String,
    inclusions: usize,
    /// A number for each file included so far.
    numbers: HashMap<PathBuf, usize>,
    /// Those being included, which a cycle would include again.
    open: Vec<PathBuf>,
    /// Those that the compiler is sure to have read, and would skip now. Each has its guard.
    settled: HashMap<PathBuf, Option<String>>,
    /// The macros that may be defined so far.
    defined: HashSet<String>,
}

impl Assembly {
    /// `conditions` counts the `#if`s around the file that may be false, less one for its own guard
    /// if that is sure to be passed.
    fn append(
        &mut self,
        [code, bare]: [&str; 2],
        name: &str,
        path: Option<&Path>,
        mut conditions: isize,
        find: &mut Finder<'_>,
    ) -> Result<(), String> {
        let position = |line: usize| format!("#line {line} {}\n", quoted(name));
        self.text += &position(1);
        let (mut next, mut has_included) = (1, false);
        for (range, line) in lines(bare) {
            let (written, directive) = (&code[range], directive(line));
            next += 1 + written.matches('\n').count();
            let included = match directive {
                Some(("include", operand)) => find(operand, path),
                _ => None,
            };
            let is_once = directive == Some(("pragma", "once"));
            let is_replaced = is_once || included.is_some();
            match included {
                Some(Included::Text(path, code)) => self.include(&path, &code, conditions, find)?,
                Some(Included::Path(path)) => {
                    self.text += &format!("#include {}\n", quoted(&path.to_string_lossy()));
                }
                None if is_once => {}
                None => self.text.extend([written, "\n"]),
            }
            match directive {
                Some(("if" | "ifdef" | "ifndef", _)) => conditions += 1,
                Some(("endif", _)) => conditions -= 1,
                Some(("define", rest)) => drop(self.defined.insert(split_word(rest).0.into())),
                Some(("undef", name)) => self.settled.retain(|_, it| it.as_deref() != Some(name)),
                _ => {}
            }
            has_included |= is_replaced;
            // A branch that is skipped takes its `#line` directives with it.
            let ends_branch = matches!(directive, Some(("else" | "elif" | "endif", _)));
            if is_replaced || (has_included && ends_branch) {
                self.text += &position(next);
            }
        }
        Ok(())
    }

    fn include(
        &mut self,
        path: &Path,
        code: &str,
        conditions: isize,
        find: &mut Finder<'_>,
    ) -> Result<(), String> {
        let identity = path.canonicalize().unwrap_or_else(|_| path.into());
        if self.open.contains(&identity) || self.settled.contains_key(&identity) {
            return Ok(());
        }
        self.inclusions += 1;
        if self.inclusions > MOST_INCLUSIONS
            || self.open.len() >= MOST_DEPTH
            || self.text.len() + code.len() > MOST_MEBIBYTES << 20
        {
            return Err(format!(
                "with {}, the includes pass the limit of {MOST_INCLUSIONS} inclusions, \
                 {MOST_DEPTH} levels or {MOST_MEBIBYTES} MiB of memory; give the headers include \
                 guards",
                path.display()
            ));
        }
        let code = plain(code);
        let bare = bare(&code, Language::OpenClC);
        let is_once = has_pragma_once(&bare);
        let guard = guard(&bare).filter(|it| !self.defined.contains(*it));
        if conditions == 0 && (is_once || guard.is_some()) {
            self.settled
                .insert(identity.clone(), guard.map(String::from));
        }
        if is_once {
            let count = self.numbers.len();
            let number = *self.numbers.entry(identity.clone()).or_insert(count);
            let guard = format!("CROSSKERN_INCLUDED_{number}");
            self.text += &format!("#ifndef {guard}\n#define {guard}\n");
        }
        self.open.push(identity);
        let (name, conditions) = (
            path.to_string_lossy(),
            conditions - isize::from(guard.is_some()),
        );
        self.append([&code, &bare], &name, Some(path), conditions, find)?;
        self.open.pop();
        self.text += if is_once { "#endif\n" } else { "" };
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Forty headers, of which each includes the next twice.
    fn doubling(header: fn(&str, String) -> String) -> Result<String, String> {
        inline("#include 0", "k.cl", &[], &mut |name, _| {
            let next = name.parse::<u32>().ok().filter(|&it| it < 40)? + 1;
            let code = header(
                name,
                format!("#include {next}\n#include {next}\nint a{name};"),
            );
            Some(Included::Text(format!("header {name}").into(), code))
        })
    }

    #[test]
    fn a_guarded_header_is_copied_once_and_others_up_to_a_limit() {
        let guarded =
            doubling(|name, body| format!("#ifndef G{name}\n#define G{name}\n{body}\n#endif"));
        let once = doubling(|_, body| format!("#pragma once\n{body}"));
        for text in [guarded, once] {
            assert_eq!(text.unwrap().matches("int a").count(), 40);
        }
        assert!(
            doubling(|_, body| body)
                .unwrap_err()
                .contains("20000 inclusions")
        );
    }

    #[test]
    fn a_header_that_may_have_been_skipped_is_copied_again() {
        let code = "#if A\n#include h\n#endif\n#include h\n#include h\n#undef G\n#include h";
        let header = "#ifndef G\n#define G\nint a;\n#endif";
        let mut find = |_: &str, _: Option<&Path>| Some(Included::Text("h".into(), header.into()));
        let text = inline(code, "k.cl", &[], &mut find).unwrap();
        assert_eq!(text.matches("int a").count(), 4);
    }
}
