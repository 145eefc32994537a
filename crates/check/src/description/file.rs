//! A description as a TOML file, whose keys are the flags' names.

use std::path::Path;

use super::Description;
use crate::document::{self, Fault, Value};
use crate::{CheckError, files};

#[rustfmt::skip]
const KEYS: [&str; 29] = [
    "format", "file", "kernel", "as", "type", "args", "global", "groups", "local", "local-bytes",
    "layout", "size", "multiple-of", "defines", "define", "tune", "constraints", "constraint",
    "budget", "inputs", "input", "expected", "flops", "bytes", "tolerance", "cleared", "include-dirs",
    "include", "repeat",
];

impl Description {
    /// Reads a TOML file. The paths in it count from its folder.
    ///
    /// Without the key `file`, the kernel is the one beside it with the same stem.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, CheckError> {
        let path = path.as_ref();
        let text = document::tidy(&files::read_text(path, files::DESCRIPTION)?);
        let refused = |problem: String| CheckError::Input(format!("{}: {problem}", path.display()));
        let whole = std::path::absolute(path).map_err(|error| refused(error.to_string()))?;
        let folder = whole.parent().unwrap_or(&whole);
        let mut it = parse(&text, folder).map_err(|fault| refused(fault.located(&text)))?;
        it.check_limits()
            .map_err(|error| refused(error.to_string()))?;
        if it.file.as_os_str().is_empty() {
            let beside = ["cl", "cu", "wgsl"].map(|extension| whole.with_extension(extension));
            match beside.iter().filter(|it| it.is_file()).collect::<Vec<_>>()[..] {
                [only] => it.file.clone_from(only),
                _ => return Err(refused("name the kernel, as in `file = \"mm.cl\"`".into())),
            }
        }
        Ok(it)
    }
}

fn parse(text: &str, folder: &Path) -> Result<Description, Fault> {
    let root = document::parse(text)?;
    let root = Value::root(&root);
    // A later format may have other keys, so this comes before the search for unknown ones.
    let format = root.members()?.into_iter().find(|it| it.is("format"));
    if let Some(format) = format.filter(|it| it.whole() != Some(1)) {
        return Err(format.expected("1 in this version of crosskern"));
    }
    let mut it = Description::default();
    let path = |value: Value<'_>| match value.text() {
        Some(text) => Ok(folder.join(text.replace('\\', "/"))),
        None => Err(value.expected("a path in quotes")),
    };
    let paths =
        |value: Value<'_>| (value.items().into_iter().map(path)).collect::<Result<Vec<_>, _>>();
    for (key, value) in KEYS.into_iter().zip(root.fields(KEYS)?) {
        let Some(value) = value else { continue };
        let flag = || entries(value).map(|entries| Some(entries.join(",")));
        match key {
            "file" => it.file = path(value)?,
            "kernel" => it.kernel = flag()?,
            "as" => it.operation = flag()?,
            "type" => it.dtype = flag()?,
            "args" => it.args = flag()?,
            "global" => it.global = flag()?,
            "groups" => it.groups = flag()?,
            "local" => it.local = flag()?,
            "local-bytes" => it.local_bytes = flag()?,
            "layout" => it.layout = flag()?,
            "size" => it.size = flag()?,
            "multiple-of" => it.multiple_of = flag()?,
            "defines" | "define" => it.defines.extend(entries(value)?),
            "tune" => it.tune = entries(value)?,
            "constraints" | "constraint" => it.constraints.extend(entries(value)?),
            "budget" => it.budget = flag()?,
            "inputs" | "input" => it.inputs.extend(paths(value)?),
            "include-dirs" | "include" => it.include_dirs.extend(paths(value)?),
            "expected" => it.expected = paths(value)?,
            "flops" => it.flops = flag()?,
            "bytes" => it.bytes = flag()?,
            "tolerance" => {
                it.tolerance = Some(value.number().ok_or_else(|| value.expected("a number"))?);
            }
            "repeat" => {
                let count = value.whole();
                it.repeat = Some(count.ok_or_else(|| value.expected("a number of launches"))?);
            }
            "cleared" => {
                let cleared = value.boolean();
                it.cleared = cleared.ok_or_else(|| value.expected("true or false"))?;
            }
            _ => {}
        }
    }
    Ok(it)
}

/// The items of a list, or those of a table as `KEY=ITEM,ITEM`.
fn entries(value: Value<'_>) -> Result<Vec<String>, Fault> {
    if !value.is_table() {
        return words(value);
    }
    let entry = |it: Value<'_>| Ok(format!("{}={}", it.key, words(it)?.join(",")));
    value.members()?.into_iter().map(entry).collect()
}

fn words(value: Value<'_>) -> Result<Vec<String>, Fault> {
    let word = |it: Value<'_>| {
        (it.text().map(String::from))
            .or_else(|| it.literal())
            .or_else(|| it.boolean().map(|truth| u8::from(truth).to_string()))
            .ok_or_else(|| it.expected("text or numbers"))
    };
    value.items().into_iter().map(word).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> Result<Description, CheckError> {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("mm.cl"), "").unwrap();
        std::fs::write(folder.path().join("mm.toml"), bytes).unwrap();
        Description::read(folder.path().join("mm.toml"))
    }

    #[test]
    fn lists_and_tables_become_flags_in_any_encoding() {
        let text = "\u{feff}AS = 'matmul'\r\nlocal = [16, 'T']\r\nMultiple_Of = { k = 8 }\r\n\
                    cleared = true\r\n[tune]\r\nT = [4, 8]\r\n";
        let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &wide] {
            let it = read(bytes).unwrap();
            assert!(it.file.is_absolute() && it.file.ends_with("mm.cl"));
            let flags = [it.operation, it.local, it.multiple_of].map(Option::unwrap);
            assert_eq!(flags, ["matmul", "16,T", "k=8"]);
            assert_eq!(it.tune, ["T=4,8"]);
            assert!(it.cleared);
        }
    }

    #[test]
    fn a_number_keeps_its_sign_its_digits_and_its_type() {
        let it = read(b"defines = { A = 2.0, B = -3, C = 9007199254740993, D = 0x10, E = 1e3 }");
        let spelt = ["A=2.0", "B=-3", "C=9007199254740993", "D=16", "E=1000.0"];
        assert_eq!(it.unwrap().defines, spelt);
    }

    #[test]
    fn a_fault_is_named_with_its_line() {
        for (text, part) in [
            (
                "\nglobl = 'n'",
                "line 2: unknown key `globl`; the nearest is `global`",
            ),
            ("new = 1\nformat = 2", "line 2: `format` takes 1"),
            ("file = 3", "line 1: `file` takes a path"),
            ("cleared = 'yes'", "line 1: `cleared` takes true or false"),
            ("as = matmul", "line 1: this is not TOML"),
            (
                "\r\na\0s\0",
                "mm.toml: line 2: these bytes are not UTF-8 text",
            ),
        ] {
            let message = read(text.as_bytes()).unwrap_err().to_string();
            assert!(message.contains(part), "{message}");
        }
    }
}
