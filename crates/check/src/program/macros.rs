//! Follows a kernel's directives as a compiler would, to learn what its macros stand for.

use std::collections::{HashMap, HashSet};

use crosskern_core::preprocess::{self, MOST_DEPTH, is_word_part, split_word};

use super::file::{File, Item};
use crate::constants::Constants;
use crate::expression::{self, Expression, Scope, items};
use crate::{COMPILER_MEBIBYTES, CheckError};

/// Of the directives and declarations that are followed. Headers without guards can be read any
/// number of times.
const MOST_STEPS: usize = 1 << 20;
/// Of the words that one use of a macro expands to. A compiler takes over 16 bytes for each.
const MOST_WORDS: u64 = 1 << 26;
/// Of the macros that are looked up for one condition, or the calls expanded in one expression.
const MOST_LOOKUPS: usize = 256;
/// Of an expression while its calls are expanded.
const MOST_BYTES: usize = 8192;

/// A `-D` or a tuning parameter.
pub(crate) struct Given<'a> {
    /// With the parameters of a function-like macro.
    pub head: &'a str,
    /// Absent if it changes with the size or the candidate.
    pub text: Option<&'a str>,
}

/// Whether a condition holds. It is unknown if it depends on the compiler or on a varying define.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Truth {
    No,
    Unknown,
    Yes,
}

impl Truth {
    fn not(self) -> Self {
        match self {
            Self::No => Self::Yes,
            Self::Unknown => Self::Unknown,
            Self::Yes => Self::No,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
struct Definition<'a> {
    parameters: Option<&'a str>,
    text: &'a str,
}

impl<'a> Definition<'a> {
    /// From what follows the macro's name.
    fn of(rest: &'a str) -> Self {
        let call = rest.strip_prefix('(').and_then(|it| it.split_once(')'));
        Self {
            parameters: call.map(|it| it.0),
            text: call.map_or(rest, |it| it.1).trim(),
        }
    }
}

/// The macros and global constants of a kernel's files.
#[derive(Default)]
pub(crate) struct Macros<'a> {
    files: &'a [File],
    given: HashSet<&'a str>,
    /// Each name, in the order of its first definition.
    order: Vec<&'a str>,
    /// What each may stand for where the kernel is.
    definitions: HashMap<&'a str, Vec<Definition<'a>>>,
    is_defined: HashMap<&'a str, Truth>,
    /// The guarded headers that have been read.
    done: HashSet<usize>,
    open: Vec<usize>,
    has_seen_kernel: bool,
    steps: usize,
}

impl<'a> Macros<'a> {
    pub(super) fn of(files: &'a [File], given: &[Given<'a>]) -> Result<Self, CheckError> {
        let mut it = Self {
            files,
            ..Self::default()
        };
        for Given { head, text } in given {
            let (name, rest) = split_word(head);
            it.given.insert(name);
            it.is_defined.insert(name, Truth::Yes);
            let definition = text.map(|text| Definition {
                text,
                ..Definition::of(rest)
            });
            it.definitions.insert(name, Vec::from_iter(definition));
        }
        let guards = |file: &File| {
            let has_guard = preprocess::guard(&file.bare).is_some();
            (
                has_guard,
                has_guard || preprocess::has_pragma_once(&file.bare),
            )
        };
        it.read(0, Truth::Yes, &Vec::from_iter(files.iter().map(guards)))?;
        Ok(it)
    }

    /// `guards` tells for each file whether it has an include guard, and whether it is read only once.
    fn read(&mut self, at: usize, outer: Truth, guards: &[(bool, bool)]) -> Result<(), CheckError> {
        let (files, (has_guard, is_once)) = (self.files, guards[at]);
        let file = &files[at];
        if self.open.contains(&at) || (is_once && !self.done.insert(at)) {
            return Ok(());
        }
        self.steps += file.items.len();
        if self.steps > MOST_STEPS || self.open.len() > MOST_DEPTH {
            return Err(CheckError::Input(format!(
                "with {}, the includes pass the limit of {MOST_STEPS} directives and constants or \
                 {MOST_DEPTH} levels, which bounds the compiler's memory and time; give the headers \
                 include guards",
                file.path.display()
            )));
        }
        self.open.push(at);
        // For each open `#if`: whether the text around it is read, and whether a branch was taken.
        let (mut branches, mut live) = (Vec::new(), outer);
        for item in &file.items {
            let line = match item {
                Item::Directive(line) => &file.bare[line.clone()],
                Item::Constant(it) if it.is_global && live != Truth::No => {
                    let text = file.bare[it.value.clone()].trim();
                    let parameters = None;
                    self.define(
                        &file.bare[it.name.clone()],
                        Definition { parameters, text },
                        false,
                    );
                    continue;
                }
                _ => {
                    self.has_seen_kernel |= matches!(item, Item::Kernel) && live != Truth::No;
                    continue;
                }
            };
            let (keyword, operand) = preprocess::directive(line).unwrap_or_default();
            let (name, rest) = split_word(operand);
            if matches!(keyword, "if" | "ifdef" | "ifndef") {
                branches.push((live, Truth::No));
            }
            let holds = match keyword {
                "ifndef"
                    if has_guard && branches.len() == 1 && !self.is_defined.contains_key(name) =>
                {
                    Some(Truth::Yes)
                }
                "if" | "elif" => Some(self.condition(operand)),
                "ifdef" | "elifdef" => Some(self.defined(name)),
                "ifndef" | "elifndef" => Some(self.defined(name).not()),
                "else" => Some(Truth::Yes),
                _ => None,
            };
            if let Some((holds, (around, taken))) = holds.zip(branches.last_mut()) {
                live = holds.min(taken.not()).min(*around);
                *taken = holds.max(*taken);
            }
            match keyword {
                "endif" => live = branches.pop().map_or(live, |it| it.0),
                _ if live == Truth::No => {}
                "define" => {
                    self.define(name, Definition::of(rest), live == Truth::Yes);
                    self.is_defined.insert(name, self.defined(name).max(live));
                }
                "undef" if !self.given.contains(name) => {
                    self.is_defined
                        .insert(name, self.defined(name).min(live.not()));
                }
                "include" => {
                    let targets = file.targets(operand);
                    let live = if targets.len() > 1 {
                        Truth::Unknown
                    } else {
                        live
                    };
                    (targets.iter()).try_for_each(|&it| self.read(it, live, guards))?;
                }
                _ => {}
            }
        }
        self.open.pop();
        Ok(())
    }

    /// A macro that is sure to be redefined before any kernel has only its later meaning.
    fn define(&mut self, name: &'a str, definition: Definition<'a>, replaces: bool) {
        let known = self.definitions.entry(name).or_default();
        if known.is_empty() || self.given.contains(name) {
            self.order.push(name);
        }
        if self.given.contains(name) {
            return;
        }
        if replaces && !self.has_seen_kernel {
            known.clear();
        }
        // Two are enough to show that the name has no one meaning.
        if known.len() < 2 && !known.contains(&definition) {
            known.push(definition);
        }
    }

    fn defined(&self, name: &str) -> Truth {
        let unless_known = match is_compilers(name) {
            true => Truth::Unknown,
            false => Truth::No,
        };
        self.is_defined.get(name).copied().unwrap_or(unless_known)
    }

    fn only(&self, name: &str) -> Option<Definition<'a>> {
        match self.definitions.get(name)?[..] {
            [only] => Some(only),
            _ => None,
        }
    }

    fn condition(&self, text: &str) -> Truth {
        let mut pieces = text.split("defined");
        let mut plain = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let inner = piece.trim_start();
            let (name, rest) = split_word(inner.trim_start_matches(['(', ' ']));
            plain += if inner.starts_with('(') { "(" } else { "" };
            match self.defined(name) {
                Truth::Unknown => return Truth::Unknown,
                truth => plain.extend([if truth == Truth::Yes { "1" } else { "0" }, rest]),
            }
        }
        match self.number(&plain, &mut { MOST_LOOKUPS }) {
            None => Truth::Unknown,
            Some(0) => Truth::No,
            Some(_) => Truth::Yes,
        }
    }

    /// The value of `text` in an `#if`, where a name that is no macro is 0.
    fn number(&self, text: &str, lookups: &mut usize) -> Option<i64> {
        let (expression, mut scope) = (Expression::parse("", text).ok()?, Scope::default());
        for name in expression.names() {
            *lookups = lookups.checked_sub(1)?;
            let value = match self.defined(name) {
                Truth::No => i64::from(name == "true"),
                Truth::Unknown => return None,
                Truth::Yes => self.number(self.only(name)?.text, lookups)?,
            };
            scope.set(name, value);
        }
        expression.value(&scope).ok()
    }

    /// Those that are integer expressions.
    pub fn constants(&self) -> Constants {
        let text = |&name: &&'a str| {
            let only = self.only(name).filter(|it| it.parameters.is_none())?;
            Some((name, self.expand(only.text)))
        };
        let texts = Vec::from_iter(self.order.iter().filter_map(text));
        Constants::new(&Vec::from_iter(texts.iter().map(|it| (it.0, &*it.1))))
    }

    /// `text` with the calls of function-like macros expanded. It stays as it is if that takes long.
    pub fn expand(&self, text: &str) -> String {
        let mut expanded = text.to_owned();
        for _ in 0..MOST_LOOKUPS {
            if expanded.len() > MOST_BYTES {
                break;
            }
            let mut calls = expanded.match_indices('(');
            match calls.find_map(|(at, _)| self.expand_call(&expanded, at)) {
                Some(next) => expanded = next,
                None => return expanded,
            }
        }
        text.into()
    }

    /// `text` with the call expanded whose bracket opens at `at`.
    fn expand_call(&self, text: &str, at: usize) -> Option<String> {
        let before = text[..at].trim_end_matches(is_word_part);
        let name = &text[before.len()..at];
        let definition = self.only(name).filter(|_| !expression::is_function(name))?;
        let mut depth = 0;
        let length = text[at..].find(|it| {
            depth += i32::from(it == '(') - i32::from(it == ')');
            depth == 0
        })?;
        let (parameters, arguments) = (
            items(definition.parameters?),
            items(&text[at + 1..at + length]),
        );
        let mut expanded = before.to_owned();
        for piece in definition.text.split_inclusive(|it| !is_word_part(it)) {
            let (word, rest) = split_word(piece);
            let place = parameters.iter().position(|it| *it == word);
            expanded.extend([*place.map_or(Some(&word), |it| arguments.get(it))?, rest]);
            if expanded.len() > MOST_BYTES {
                break;
            }
        }
        Some(expanded + &text[at + length + 1..])
    }

    /// Refuses a kernel that uses a macro whose expansion no compiler can hold within its cap.
    pub fn check_expansions(&self) -> Result<(), CheckError> {
        let mut lengths = HashMap::new();
        let mut names = Vec::from_iter(self.given.iter());
        names.sort();
        let huge: HashSet<_> = (self.order.iter().chain(names).copied())
            .filter(|name| self.length(name, 0, &mut lengths) > MOST_WORDS)
            .collect();
        let files = self.files.iter().filter(|_| !huge.is_empty());
        let mut words = (files.flat_map(|file| file.bare.lines()))
            .filter(|line| preprocess::directive(line).is_none())
            .flat_map(|line| line.split(|it| !is_word_part(it)));
        match words.find(|word| huge.contains(word)) {
            None => Ok(()),
            Some(name) => Err(CheckError::Input(format!(
                "the macro {name} expands past the limit of {MOST_WORDS} words, which would take \
                 more than the cap of {COMPILER_MEBIBYTES} MiB on a compiler's memory"
            ))),
        }
    }

    /// The words that a macro expands to. Arguments count once, however often they are used.
    fn length(&self, name: &'a str, depth: usize, lengths: &mut HashMap<&'a str, u64>) -> u64 {
        let Some(definition) = self.only(name).filter(|_| depth < MOST_DEPTH) else {
            return 1;
        };
        if let Some(&length) = lengths.get(name) {
            return length;
        }
        // A macro is not expanded inside itself.
        lengths.insert(name, 1);
        let mut length = 0_u64;
        for piece in definition.text.split_inclusive(|it| !is_word_part(it)) {
            let (word, rest) = split_word(piece);
            let is_macro = self.is_defined.contains_key(word);
            let is_expanded = |it: Definition<'_>| it.parameters.is_none() || rest == "(";
            length =
                length.saturating_add(match is_macro && self.only(word).is_some_and(is_expanded) {
                    true => self.length(word, depth + 1, lengths),
                    false => u64::from(!piece.trim().is_empty()),
                });
        }
        lengths.insert(name, length);
        length
    }
}

/// Whether a compiler or its headers may define or test the macro `name`.
pub(super) fn is_compilers(name: &str) -> bool {
    const PREFIXES: [&str; 10] = [
        "_",
        "cl_",
        "CL_",
        "FP_FAST_",
        "CUDA",
        "CUB_",
        "CCCL_",
        "THRUST_",
        "LIBCUDACXX_",
        "NDEBUG",
    ];
    PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
