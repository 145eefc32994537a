//! The largest description that is taken. It is checked before any of it is parsed or quoted.

use super::Description;
use crate::CheckError;
use crate::expression::items;

/// Of one flag's value, or of a path.
const MOST_BYTES: usize = 8192;
/// Of a list: `--args`, the defines, the constraints or the files.
const MOST_ITEMS: usize = 256;
const MOST_PARAMETERS: usize = 32;
/// The constraints are evaluated on each of them.
const MOST_COMBINATIONS: usize = 100_000;

impl Description {
    /// Every text, after the name of its flag.
    pub(crate) fn texts(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let single = [
            ("--kernel", &self.kernel),
            ("--as", &self.operation),
            ("--type", &self.dtype),
            ("--args", &self.args),
            ("--global", &self.global),
            ("--groups", &self.groups),
            ("--local", &self.local),
            ("--local-bytes", &self.local_bytes),
            ("--layout", &self.layout),
            ("--size", &self.size),
            ("--multiple-of", &self.multiple_of),
            ("--budget", &self.budget),
            ("--flops", &self.flops),
            ("--bytes", &self.bytes),
        ];
        let repeated = [
            ("-D", &self.defines),
            ("--tune", &self.tune),
            ("--constraint", &self.constraints),
        ];
        let single = single.map(|(flag, text)| (flag, text.as_slice()));
        let repeated = repeated.map(|(flag, texts)| (flag, texts.as_slice()));
        (single.into_iter().chain(repeated))
            .flat_map(|(flag, texts)| texts.iter().map(move |text| (flag, text.as_str())))
    }

    /// The texts that may name the kernel's parameters and call its macros, but for `--args`.
    pub(crate) fn expressions_mut(&mut self) -> impl Iterator<Item = &mut String> {
        let single = [
            &mut self.global,
            &mut self.groups,
            &mut self.local,
            &mut self.local_bytes,
            &mut self.flops,
            &mut self.bytes,
        ];
        single.into_iter().flatten().chain(&mut self.constraints)
    }

    pub(crate) fn check_limits(&self) -> Result<(), CheckError> {
        for (flag, text) in self.texts() {
            within(flag, text.len(), "bytes", MOST_BYTES)?;
        }
        let paths = self
            .inputs
            .iter()
            .chain(&self.expected)
            .chain(&self.include_dirs);
        for path in paths.chain([&self.file]) {
            within("a path", path.as_os_str().len(), "bytes", MOST_BYTES)?;
        }
        let listed = |texts: &[String]| texts.iter().map(|text| items(text).len()).sum();
        for (flag, count) in [
            ("--args", listed(self.args.as_slice())),
            ("--size", listed(self.size.as_slice())),
            ("--multiple-of", listed(self.multiple_of.as_slice())),
            ("--constraint", listed(&self.constraints)),
            ("-D", self.defines.len()),
            ("-I", self.include_dirs.len()),
            ("--input", self.inputs.len()),
            ("--expected", self.expected.len()),
        ] {
            within(flag, count, "items", MOST_ITEMS)?;
        }
        within("--tune", self.tune.len(), "parameters", MOST_PARAMETERS)
    }
}

/// Checks a tuning space whose parameters have `lens` values.
pub(crate) fn check_space(lens: impl Iterator<Item = usize>) -> Result<(), CheckError> {
    if lens.fold(1, usize::saturating_mul) <= MOST_COMBINATIONS {
        return Ok(());
    }
    Err(CheckError::Input(format!(
        "--tune gives more than {MOST_COMBINATIONS} combinations; list fewer values"
    )))
}

fn within(what: &str, count: usize, unit: &str, most: usize) -> Result<(), CheckError> {
    if count <= most {
        return Ok(());
    }
    let problem = format!("{what} has {count} {unit}, over the limit of {most}");
    Err(CheckError::Input(problem))
}
