//! The texts of a plan's kernels, for people to read.

use crosskern_core::{Language, Source};

/// Each distinct kernel of `launches` once, under the names of what it computes.
pub(crate) fn of_kernels<'a>(launches: impl Iterator<Item = (String, &'a Source)>) -> String {
    let mut kernels: Vec<(String, Vec<String>)> = Vec::new();
    for (result, source) in launches {
        let text = listing(source);
        match kernels.iter_mut().find(|(known, _)| *known == text) {
            Some((_, results)) if results.contains(&result) => {}
            Some((_, results)) => results.push(result),
            None => kernels.push((text, vec![result])),
        }
    }
    let section =
        |(text, results): &(String, Vec<String>)| format!("// For {}: {text}", results.join(", "));
    kernels.iter().map(section).collect::<Vec<_>>().join("\n")
}

/// The rest of a comment line that names the kernel, then its text.
fn listing(source: &Source) -> String {
    let (name, language) = (source.entry(), source.language());
    if language == Language::Rust {
        return format!("kernel `{name}`, in Rust, from kernels/src/cpu/{name}.rs\n");
    }
    let define = |(name, value): &(String, String)| match language {
        Language::Wgsl => format!("// override {name} = {value}\n"),
        _ => format!("#define {name} {value}\n"),
    };
    let defines: String = source.defines().iter().map(define).collect();
    format!(
        "kernel `{name}`, in {language}\n{defines}{}\n",
        source.code().trim_end()
    )
}
