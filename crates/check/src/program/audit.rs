//! Finds the defines and tuning parameters whose values would change nothing.

use std::collections::HashSet;

use crosskern_core::Language;
use crosskern_core::preprocess::{included_name, is_word_part, split_word};

use super::Program;
use super::file::File;
use super::macros::is_compilers;
use super::overrule::word_before;
use crate::argument::is_keyword;
use crate::operation::Operation;
use crate::{CheckError, Description, Sizes};

impl Program {
    /// Refuses a `-D` or `--tune` that cannot take effect. One that may not gets a warning.
    pub fn audit(
        &self,
        description: &Description,
        sizes: &Sizes,
    ) -> Result<Vec<String>, CheckError> {
        let name = |entry| split_word(str::trim_start(entry)).0;
        let tuned = Vec::from_iter(description.tune.iter().map(|it| name(it)));
        let defined = description.defines.iter().map(|it| ("-D", name(it)));
        let mut warnings = Vec::new();
        for (flag, name) in defined.chain(tuned.iter().map(|&it| ("--tune", it))) {
            if flag == "-D" && tuned.contains(&name) {
                warnings.push(format!("--tune {name} takes the place of -D {name}"));
                continue;
            }
            let doubt = self.audit_name(description, sizes, flag, name);
            warnings.extend(doubt.map_err(CheckError::Input)?);
        }
        Ok(warnings)
    }

    fn audit_name(
        &self,
        description: &Description,
        sizes: &Sizes,
        flag: &str,
        name: &str,
    ) -> Result<Option<String>, String> {
        let useless = |why: &str| Err(format!("{flag} {name} would change nothing, since {why}"));
        if self.language == Language::Wgsl && self.is_wgsl_variable(name) {
            return useless(&format!(
                "`{name}` is no constant in the shader; declare it with `const` or `override`"
            ));
        }
        if is_in_description(description, sizes, name, flag == "-D") {
            return Ok(None);
        }
        let parameters = Vec::from_iter(self.template_parameters(name));
        let has_arguments = description
            .kernel
            .as_ref()
            .is_some_and(|it| it.contains('<'));
        let is_filled = !has_arguments && parameters.iter().any(|it| it.is_of_kernel);
        if !parameters.is_empty() && !is_filled && !self.is_constant(name) {
            return useless(&format!(
                "`{name}` is a template's parameter that gets its argument elsewhere; write \
                 {name} where that argument is, as in --kernel 'mm<{name}>'"
            ));
        }
        let is_c = self.language != Language::Wgsl;
        if self.files.iter().any(|file| uses(file, name)) || (is_c && is_compilers(name)) {
            return Ok(None);
        }
        let unused = "neither the source nor a launch expression uses it";
        let mut includes = self.files.iter().flat_map(|file| &file.includes);
        let is_unseen = |it: &(String, Vec<usize>)| {
            it.1.is_empty() && (it.0.starts_with('"') || included_name(&it.0).is_none())
        };
        match includes.any(is_unseen) || self.may_paste(name) {
            true => Ok(Some(format!(
                "{flag} {name} may change nothing, since {unused} by that name"
            ))),
            false => useless(&format!("{unused}; check its spelling")),
        }
    }

    /// Whether `##` may put `name` together, from a word that it starts with.
    fn may_paste(&self, name: &str) -> bool {
        let starts = Vec::from_iter(name.char_indices().skip(1).map(|it| &name[..it.0]));
        let mut directives = self.files.iter().flat_map(File::directives);
        let has = |word: &&str| {
            self.files
                .iter()
                .any(|it| it.occurrences(word).next().is_some())
        };
        directives.any(|it| it.2.contains("##")) && starts.iter().take(64).any(has)
    }

    /// Whether the shader declares `name`, and not as a constant.
    fn is_wgsl_variable(&self, name: &str) -> bool {
        let file = &self.files[0];
        let declares = |at: usize| {
            let (before, after) = (
                word_before(&file.bare, at),
                file.bare[at + name.len()..].trim_start(),
            );
            let is_assigned = after.starts_with('=') && !after.starts_with("==");
            ["let", "var", "fn", "struct", "alias"].contains(&before)
                || is_assigned
                || (after.starts_with(':') && before != "case")
        };
        let is_constant = self.is_override(name) || file.constants_named(name).next().is_some();
        !is_constant && file.occurrences(name).any(declares)
    }
}

/// Whether an expression or another define mentions `name`. A name that only a constraint mentions
/// is of use if it `is_fixed`, and of none if it is tuned.
fn is_in_description(description: &Description, sizes: &Sizes, name: &str, is_fixed: bool) -> bool {
    let operation = Operation::new(description);
    description.texts().any(|(flag, text)| {
        let text = match flag {
            "-D" => text.split_once('=').map_or("", |it| it.1),
            "--kernel" => text.split_once('<').map_or("", |it| it.1),
            "--constraint" | "--multiple-of" | "--flops" | "--bytes" if is_fixed => text,
            "--args" | "--global" | "--groups" | "--local" | "--local-bytes" => text,
            _ => "",
        };
        // `n` is a size and `x` an array, whatever `-D N` or `-D X` says.
        let is_array = |word: &str| {
            flag == "--args" && operation.as_ref().is_ok_and(|it| is_keyword(word, it))
        };
        let is_meant = |word: &str| {
            let is_alike = sizes.get(word).is_none() && word.eq_ignore_ascii_case(name);
            (word == name || is_alike) && !is_array(word)
        };
        text.split(|it| !is_word_part(it)).any(is_meant)
    })
}

/// Whether the file mentions `name` outside `#if 0`, other than to give it a value.
fn uses(file: &File, name: &str) -> bool {
    let mut own: HashSet<_> = file.constants_named(name).map(|it| it.name.start).collect();
    let directives = Vec::from_iter(file.directives());
    for (at, (line, keyword, operand)) in directives.iter().enumerate() {
        let is_default = *keyword == "ifndef"
            && matches!(directives[at + 1..], [(_, "define", defined), (_, "endif", _), ..]
                if split_word(defined).0 == name);
        if split_word(operand).0 == name && (is_default || ["define", "undef"].contains(keyword)) {
            own.insert(line.start + file.bare[line.clone()].trim_end().len() - operand.len());
        }
    }
    let disabled = file.disabled();
    let is_disabled = |at: usize| {
        let next = disabled.partition_point(|it| it.end <= at);
        disabled.get(next).is_some_and(|it| it.contains(&at))
    };
    (file.occurrences(name)).any(|at| !own.contains(&at) && !is_disabled(at))
}
