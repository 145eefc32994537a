//! A kernel before compilation.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::{Language, NativeFn, Workgroup};

/// The text or closure of a kernel, with its compile-time parameters.
#[derive(Clone)]
pub struct Source {
    text: Text,
    function: Option<NativeFn>,
    brief: bool,
    known_entries: Vec<String>,
}

/// The part of a source that decides what a compiler makes of it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Text {
    language: Language,
    label: String,
    entry: String,
    code: String,
    defines: Vec<(String, String)>,
    include_dirs: Vec<PathBuf>,
    authored: bool,
    unchecked: bool,
    early_start: bool,
}

impl Source {
    /// A kernel in `language` whose function is called `entry`.
    pub fn new(language: Language, code: impl Into<String>, entry: impl Into<String>) -> Self {
        let entry = entry.into();
        Self {
            text: Text {
                language,
                label: entry.clone(),
                entry,
                code: code.into(),
                defines: Vec::new(),
                include_dirs: Vec::new(),
                authored: false,
                unchecked: false,
                early_start: false,
            },
            function: None,
            brief: false,
            known_entries: Vec::new(),
        }
    }

    /// A Rust kernel: `function` runs once per workgroup, on many threads at once.
    ///
    /// Nothing calls it before an `unsafe` launch, whose caller answers for what it does.
    pub fn rust(
        name: impl Into<String>,
        function: impl Fn(&Workgroup<'_>) + Send + Sync + 'static,
    ) -> Self {
        Self {
            function: Some(Arc::new(function)),
            ..Self::new(Language::Rust, "", name)
        }
    }

    /// Sets the name, usually a file's, under which messages refer to the kernel.
    #[must_use]
    pub fn with_label(mut self, label: impl Into<String>) -> Self {
        self.text.label = label.into();
        self
    }

    /// Adds a compile-time parameter: a macro in the C languages, an `override` in WGSL.
    #[must_use]
    pub fn define(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.text.defines.push((name.into(), value.to_string()));
        self
    }

    /// Adds a folder in which `#include` looks, usually that of the kernel's file. With one,
    /// CUDA also finds the toolkit's headers.
    #[must_use]
    pub fn with_include_dir(mut self, folder: impl AsRef<Path>) -> Self {
        // The parent of a bare file name is empty.
        let folder = Some(folder.as_ref()).filter(|folder| !folder.as_os_str().is_empty());
        (self.text.include_dirs).push(folder.unwrap_or(Path::new(".")).into());
        self
    }

    /// Marks a file as its author has it, which was not written for [`Language`]'s conventions. This
    /// is for the kernel checker, and no part of the stable interface.
    ///
    /// - CUDA: what NVRTC refuses goes to nvcc, and a define that a header replaces is an error.
    /// - OpenCL: the signature sees through type aliases.
    /// - WGSL: values also fill a small storage variable that is only read, and the fields before a
    ///   struct's array without a length, whose window is then just that array.
    #[doc(hidden)]
    #[must_use]
    pub fn authored(mut self) -> Self {
        self.text.authored = true;
        self
    }

    /// Names the kernels in the text, which a message lists if the entry is not found. This is for the
    /// kernel checker, and no part of the stable interface.
    #[doc(hidden)]
    #[must_use]
    pub fn with_known_entries(mut self, names: Vec<String>) -> Self {
        self.known_entries = names;
        self
    }

    /// Marks a Rust kernel whose launch may end sooner than a sleeping thread wakes. This is for the
    /// built-in operations, and no part of the stable interface.
    #[doc(hidden)]
    #[must_use]
    pub fn with_brief(mut self, brief: bool) -> Self {
        self.brief = brief;
        self
    }

    /// Marks a CUDA kernel that waits for the launch before it, with `griddepcontrol.wait`, before it touches memory. Its own
    /// launch may then start early. This is for the built-in operations, and no part of the stable interface.
    #[doc(hidden)]
    #[must_use]
    pub fn with_early_start(mut self, early_start: bool) -> Self {
        self.text.early_start = early_start;
        self
    }

    /// Lets the compiler drop the bounds checks, loop bounding and zeroing of local memory that
    /// WGSL otherwise adds. Whoever launches the kernel answers for its accesses in any case.
    #[must_use]
    pub fn unchecked(mut self) -> Self {
        self.text.unchecked = true;
        self
    }

    /// The kernel's language.
    pub fn language(&self) -> Language {
        self.text.language
    }

    /// The name under which messages refer to the kernel.
    pub fn label(&self) -> &str {
        &self.text.label
    }

    /// The name of the kernel's function.
    pub fn entry(&self) -> &str {
        &self.text.entry
    }

    /// The kernel's text; empty for a Rust kernel.
    pub fn code(&self) -> &str {
        &self.text.code
    }

    /// The compile-time parameters, as names and values.
    pub fn defines(&self) -> &[(String, String)] {
        &self.text.defines
    }

    /// The folders in which `#include` looks.
    pub fn include_dirs(&self) -> &[PathBuf] {
        &self.text.include_dirs
    }

    /// Whether it is a file as its author has it.
    #[doc(hidden)]
    pub fn is_authored(&self) -> bool {
        self.text.authored
    }

    /// The kernels in the text, as far as they were given.
    #[doc(hidden)]
    pub fn known_entries(&self) -> &[String] {
        &self.known_entries
    }

    /// Whether its launch may end sooner than a sleeping thread wakes.
    #[doc(hidden)]
    pub fn is_brief(&self) -> bool {
        self.brief
    }

    /// Whether its launch may start before the one ahead of it has ended.
    #[doc(hidden)]
    pub fn starts_early(&self) -> bool {
        self.text.early_start
    }

    /// Whether the compiler may drop its run-time checks.
    pub fn is_unchecked(&self) -> bool {
        self.text.unchecked
    }

    /// The closure of a Rust kernel.
    pub fn function(&self) -> Option<&NativeFn> {
        self.function.as_ref()
    }

    /// What identifies the compiled kernel. A closure has no such identity, and needs none.
    pub(crate) fn cache_key(&self) -> Option<&Text> {
        self.function.is_none().then_some(&self.text)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source")
            .field("label", &self.text.label)
            .field("language", &self.text.language)
            .field("defines", &self.text.defines)
            .finish_non_exhaustive()
    }
}
