//! Makes a translation unit of a source: its defines, its line numbers and its entry.

use crosskern_core::{Source, preprocess};

use super::signature::PRELUDE;

pub(super) struct Unit<'s> {
    pub text: String,
    /// The name under which messages refer to the text.
    pub file: String,
    /// The kernel as C++ names it, with namespaces and template arguments.
    pub entry: &'s str,
    /// The names of all kernels, for a message, if the source tells them.
    pub kernels: &'s [String],
}

impl<'s> Unit<'s> {
    pub fn new(source: &'s Source) -> Self {
        let file = source.label().replace('\\', "/").replace(['"', '\n'], "_");
        let define = |(name, value): &(String, String)| format!("#define {name} {value}\n");
        let macros: String = source.defines().iter().map(define).collect();
        let code = preprocess::plain(source.code());
        Self {
            text: format!("{PRELUDE}{macros}#line 1 \"{file}\"\n{code}\n"),
            file,
            entry: source.entry(),
            kernels: source.known_entries(),
        }
    }
}
