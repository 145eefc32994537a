//! Writes statements in C or in WGSL.
//!
//! `numbers.h` gives C the names of WGSL's types, and its conversions. So expressions read alike in
//! both, as long as they have all their parentheses, and only statements differ.

use std::fmt::{Display, Write};

use crosskern_core::Language;

/// A growing text in one language.
pub(in crate::gpu) struct Text {
    pub language: Language,
    pub text: String,
    depth: usize,
}

/// Adds a formatted line to a [`Text`].
macro_rules! say {
    ($text:expr, $($format:tt)+) => { $text.line(format!($($format)+)) };
}
pub(in crate::gpu) use say;

impl Text {
    pub fn new(language: Language) -> Self {
        Self {
            language,
            text: String::new(),
            depth: 0,
        }
    }

    pub fn is_wgsl(&self) -> bool {
        self.language == Language::Wgsl
    }

    pub fn line(&mut self, line: impl Display) {
        let indent = 4 * self.depth;
        writeln!(self.text, "{:indent$}{line}", "").expect("a string takes any text");
    }

    /// Starts a block after `header`.
    pub fn open(&mut self, header: impl Display) {
        self.line(format!("{header} {{").trim_start());
        self.depth += 1;
    }

    pub fn open_if(&mut self, condition: impl Display) {
        self.open(format!("if ({condition})"));
    }

    /// Starts a loop that only `break` ends.
    pub fn open_loop(&mut self) {
        self.open(if self.is_wgsl() { "loop" } else { "for (;;)" });
    }

    pub fn otherwise(&mut self) {
        self.depth -= 1;
        self.open("} else");
    }

    pub fn close(&mut self) {
        self.depth -= 1;
        self.line("}");
    }

    /// `name` of the type `ty`, as a parameter or a field.
    pub fn typed(&self, ty: impl Display, name: impl Display) -> String {
        match self.is_wgsl() {
            true => format!("{name}: {ty}"),
            false => format!("{ty} {name}"),
        }
    }

    pub fn constant(&mut self, ty: impl Display, name: impl Display, value: impl Display) {
        let keyword = if self.is_wgsl() { "let" } else { "const" };
        say!(self, "{keyword} {} = {value};", self.typed(ty, name));
    }

    /// The declaration of a variable, with no semicolon.
    pub fn declared(&self, ty: impl Display, name: impl Display) -> String {
        let keyword = if self.is_wgsl() { "var " } else { "" };
        format!("{keyword}{}", self.typed(ty, name))
    }

    pub fn variable(&mut self, ty: impl Display, name: impl Display, value: impl Display) {
        say!(self, "{} = {value};", self.declared(ty, name));
    }

    pub fn select(&self, condition: &str, then: &str, otherwise: &str) -> String {
        match self.is_wgsl() {
            true => format!("select({otherwise}, {then}, {condition})"),
            false => format!("({condition} ? {then} : {otherwise})"),
        }
    }

    pub fn barrier(&mut self) {
        self.line(if self.is_wgsl() {
            "workgroupBarrier();"
        } else {
            "BARRIER();"
        });
    }

    /// Declares a struct of fields, each a type and a name.
    pub fn structure(
        &mut self,
        name: &str,
        fields: impl IntoIterator<Item = (&'static str, String)>,
    ) {
        let is_wgsl = self.is_wgsl();
        self.open(if is_wgsl {
            format!("struct {name}")
        } else {
            "typedef struct".into()
        });
        for (ty, field) in fields {
            say!(
                self,
                "{}{}",
                self.typed(ty, field),
                if is_wgsl { "," } else { ";" }
            );
        }
        self.depth -= 1;
        self.line(if is_wgsl {
            "}".into()
        } else {
            format!("}} {name};")
        });
    }

    /// The head of a function with these `parameters`, each [`typed`](Self::typed).
    pub fn function(&self, result: impl Display, name: impl Display, parameters: &str) -> String {
        match self.is_wgsl() {
            true => format!("fn {name}({parameters}) -> {result}"),
            false => format!("INLINE {result} {name}({parameters})"),
        }
    }

    /// The value argument `name` of the kernel.
    pub fn argument(&self, name: impl Display) -> String {
        match self.is_wgsl() {
            true => format!("values.{name}"),
            false => name.to_string(),
        }
    }
}
