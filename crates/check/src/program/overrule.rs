//! Makes the text that is compiled, in which each define has replaced the files' own definitions of
//! its name. A compiler would let those win, with a warning at most.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::path::Path;

use crosskern_core::preprocess::{self, Included, is_word_part, split_word};
use crosskern_core::{Language, Source};

use super::Program;
use super::file::{Constant, File};
use crate::CheckError;
use crate::expression::rewrite;

/// A name, with its parameters if it is a function-like macro, and its text.
pub(crate) type Define = (String, String);

/// A part of a file, and what replaces it.
type Edit = (Range<usize>, String);

impl Program {
    /// The source of `entry` under `defines`.
    pub fn source(&self, entry: &str, defines: &[Define]) -> Source {
        // `Description::validate` refuses what cannot be assembled. Any other caller hears of it
        // from the compiler.
        self.try_source(entry, defines).unwrap_or_else(|error| {
            let code = format!("#error {}", error.to_string().replace('\n', " "));
            self.labelled(code, entry, &[])
        })
    }

    pub fn try_source(&self, entry: &str, defines: &[Define]) -> Result<Source, CheckError> {
        if self.language == Language::Wgsl {
            return Ok(self.wgsl(entry, defines));
        }
        let (constants, macros): (Vec<_>, Vec<_>) = defines
            .iter()
            .cloned()
            .partition(|it| self.is_constant(&it.0));
        let edits = Vec::from_iter(
            self.files
                .iter()
                .map(|it| self.edits(it, &constants, &macros)),
        );
        let inlined = self.inlined(&edits)?;
        let text = |at: usize| edited(&self.files[at].code, &edits[at]);
        let mut find = |operand: &str, header: Option<&Path>| {
            let within = self.files.iter().find(|it| Some(&*it.path) == header);
            let &[at] = within.unwrap_or(&self.files[0]).targets(operand) else {
                return None;
            };
            let path = self.files[at].path.clone();
            match inlined[at] {
                true => Some(Included::Text(path, text(at))),
                // The text of a header has left the folder that its own includes count from.
                false => header
                    .and(std::path::absolute(path).ok())
                    .map(Included::Path),
            }
        };
        let label = self.files[0].path.display().to_string();
        let mut code =
            preprocess::inline(&text(0), &label, &macros, &mut find).map_err(CheckError::Input)?;
        code.extend(macros.iter().filter_map(tripwire));
        if inlined.contains(&false) {
            // Drivers cache by the text, and miss a change to a header that they read themselves.
            let mut hasher = DefaultHasher::new();
            self.files.iter().for_each(|it| it.code.hash(&mut hasher));
            code += &format!("// {:x}\n", hasher.finish());
        }
        let value = |word: &str| Some(&*constants.iter().find(|it| it.0 == word)?.1);
        let is_parameter = |it: &&Define| self.template_parameters(&it.0).next().is_some();
        let passed = macros.iter().chain(constants.iter().filter(is_parameter));
        Ok(self.labelled(
            code,
            &rewrite(entry, value),
            &Vec::from_iter(passed.cloned()),
        ))
    }

    fn labelled(&self, code: String, entry: &str, defines: &[Define]) -> Source {
        let label = self.files[0].path.display().to_string();
        let source = Source::new(self.language, code, entry)
            .with_label(label)
            .authored();
        let source = self.folders.iter().fold(source, Source::with_include_dir);
        (defines.iter()).fold(source, |source, (name, value)| source.define(name, value))
    }

    /// Whether a define gives its value to constants of its name, which keep their type, and is no
    /// macro. It must be a macro if a directive tests or defines the name.
    pub(super) fn is_constant(&self, name: &str) -> bool {
        let mut directives = self.files.iter().flat_map(File::directives);
        (self.files.iter()).any(|file| file.constants_named(name).next().is_some())
            && !directives.any(|(_, keyword, operand)| match keyword {
                "define" => split_word(operand).0 == name,
                "if" | "elif" | "ifdef" | "ifndef" => operand
                    .split(|it| !is_word_part(it))
                    .any(|word| word == name),
                _ => false,
            })
    }

    /// What takes the file's own definitions of `constants` and `macros` out of the way.
    fn edits(&self, file: &File, constants: &[Define], macros: &[Define]) -> Vec<Edit> {
        let names = Vec::from_iter(macros.iter().map(|it| split_word(&it.0).0));
        let (mut edits, mut guarded) = (Vec::new(), None);
        for (line, keyword, operand) in file.directives() {
            let name = split_word(operand).0;
            // A default inside `#ifndef` gives way by itself.
            let is_own = keyword == "undef" || (keyword == "define" && guarded != Some(name));
            if is_own && names.contains(&name) {
                edits.push((line, String::new()));
            }
            guarded = (keyword == "ifndef").then_some(name);
        }
        for name in names {
            // The macro takes the constant's place, and would break its declaration.
            let renamed = |it: &Constant| (it.name.clone(), format!("replaced_{name}"));
            edits.extend(file.constants_named(name).map(renamed));
        }
        for (name, value) in constants {
            // Beside a parameter of the kernel's template, a local constant only shares the name.
            let is_parameter = self.template_parameters(name).any(|it| it.is_of_kernel);
            let meant = file
                .constants_named(name)
                .filter(|it| it.is_global || !is_parameter);
            edits.extend(meant.map(|it| (it.value.clone(), format!(" {value}"))));
        }
        edits
    }

    /// For each file, whether its text goes into the kernel's.
    ///
    /// In OpenCL all do. CUDA's libraries are large, so there the compiler reads each header that it
    /// would read as we do, and that leads to no other.
    fn inlined(&self, edits: &[Vec<Edit>]) -> Result<Vec<bool>, CheckError> {
        let is_recoded = |file: &File| {
            let bytes = std::fs::read(&file.path).unwrap_or_default();
            bytes.contains(&0) || String::from_utf8_lossy(&bytes).contains('\u{a0}')
        };
        let is_cuda = self.language == Language::CudaC;
        let mut changed = Vec::from_iter(edits.iter().map(|it| !it.is_empty()));
        self.spread(&mut changed);
        let mut inlined = changed.clone();
        for (is_inlined, file) in inlined.iter_mut().zip(self.files.iter()) {
            *is_inlined = *is_inlined || !is_cuda || is_recoded(file);
        }
        self.spread(&mut inlined);
        inlined[0] = true;
        let includes = self.files.iter().flat_map(|file| &file.includes);
        for (operand, targets) in includes.filter(|it| it.1.len() > 1) {
            if let Some(&at) = targets.iter().find(|&&at| changed[at]) {
                return Err(CheckError::Input(format!(
                    "-D or --tune cannot replace a definition in {}, since `#include {operand}` can \
                     mean several files; put that definition inside `#ifndef`",
                    self.files[at].path.display()
                )));
            }
            targets.iter().for_each(|&at| inlined[at] = false);
        }
        Ok(inlined)
    }

    /// Marks each file that includes a marked one, at any depth.
    fn spread(&self, marks: &mut [bool]) {
        let is_due = |marks: &[bool], at: usize| {
            let mut targets = self.files[at].includes.iter().flat_map(|it| &it.1);
            !marks[at] && targets.any(|&it| marks[it])
        };
        while let Some(at) = (0..marks.len()).rfind(|&at| is_due(marks, at)) {
            marks[at] = true;
        }
    }

    /// An `override` gets its value from the pipeline, a `const` in the text, and a name that the
    /// shader uses without a declaration gets one.
    fn wgsl(&self, entry: &str, defines: &[Define]) -> Source {
        let file = &self.files[0];
        let (mut edits, mut added, mut overrides) = (Vec::new(), String::new(), Vec::new());
        for (name, value) in defines {
            let constants = file.constants_named(name).filter(|it| !it.is_override);
            let edit = |it: &Constant| {
                let old = file.bare[it.value.clone()].trim();
                (it.value.clone(), format!(" {}", typed_like(old, value)))
            };
            let before = edits.len();
            edits.extend(constants.map(edit));
            if self.is_override(name) {
                overrides.push((name.clone(), value.clone()));
            } else if edits.len() == before && self.mentions(name) {
                let keyword = if is_wgsl_type(value) {
                    "alias"
                } else {
                    "const"
                };
                added += &format!("\n{keyword} {name} = {value};");
            }
        }
        self.labelled(edited(&file.code, &edits) + &added, entry, &overrides)
    }

    pub(super) fn is_override(&self, name: &str) -> bool {
        let file = &self.files[0];
        (file.occurrences(name)).any(|at| word_before(&file.bare, at) == "override")
    }
}

pub(super) fn word_before(text: &str, at: usize) -> &str {
    let before = text[..at].trim_end();
    &before[before.trim_end_matches(is_word_part).len()..]
}

/// `code` with `edits`, which do not overlap. Lines keep their numbers.
fn edited(code: &str, edits: &[Edit]) -> String {
    let mut edits = Vec::from_iter(edits);
    edits.sort_by_key(|it| it.0.start);
    let (mut text, mut done) = (String::with_capacity(code.len()), 0);
    for (range, new) in edits {
        text.extend([&code[done..range.start], new]);
        text.extend(code[range.clone()].matches('\n'));
        done = range.end;
    }
    text + &code[done..]
}

/// Directives that stop the compiler if a header that only it finds has changed a number.
fn tripwire((name, value): &Define) -> Option<String> {
    let is_number = value.parse::<i64>().is_ok() && name.chars().all(is_word_part);
    is_number.then(|| {
        format!(
            "#if defined({name}) && ({name}) != ({value})\n#error a header replaces the given value \
             of {name}; put its definition inside #ifndef {name}\n#endif\n"
        )
    })
}

/// `value` with the type of the WGSL literal `old`, which may be all that gives a `const` its type.
fn typed_like(old: &str, value: &str) -> String {
    let is_decimal = |text: &str| text.parse::<f64>().is_ok() && !text.contains(['n', 'N']);
    let (digits, suffix) = old.split_at(old.trim_end_matches(['u', 'i', 'f', 'h']).len());
    match (old, value) {
        ("true" | "false", "0" | "1") => (value == "1").to_string(),
        _ if !is_decimal(digits) || !is_decimal(value) => value.into(),
        _ if suffix.is_empty()
            && digits.parse::<i64>().is_err()
            && value.parse::<i64>().is_ok() =>
        {
            format!("{value}.0")
        }
        _ => format!("{value}{suffix}"),
    }
}

fn is_wgsl_type(text: &str) -> bool {
    let starts = ["vec2", "vec3", "vec4", "mat2x", "mat3x", "mat4x", "array<"];
    ["f16", "f32", "f64", "i32", "u32", "bool"].contains(&text)
        || (starts.iter().any(|it| text.starts_with(it)) && !text.contains('('))
}
