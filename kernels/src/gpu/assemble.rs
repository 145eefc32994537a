//! Joins kernel files behind their language's prelude, and sets their parameters.

use crosskern_core::{Compute, Language, Source};

use super::expand::{Parameters, expand};
use crate::program::Program;

/// The file that converts between the types in memory and those that compute.
pub(super) fn numbers(language: Language) -> &'static str {
    match language {
        Language::Wgsl => include_str!("../../wgsl/numbers.wgsl"),
        _ => include_str!("../../portable/numbers.h"),
    }
}

/// A kernel's language and parameters. Any language but CUDA C and WGSL gets OpenCL C.
pub(crate) struct Assembly {
    language: Language,
    /// What the files call `real`.
    real: Compute,
    /// Whether `f64` and `i64`, which not every device has, occur.
    uses: [bool; 2],
    parameters: Parameters,
}

impl Assembly {
    pub fn new(language: Language, real: Compute) -> Self {
        Self {
            language,
            real,
            uses: [real == Compute::F64, false],
            parameters: Vec::new(),
        }
    }

    pub fn with(mut self, parameters: Parameters) -> Self {
        self.parameters.extend(parameters);
        self
    }

    /// Enables the types of `program`.
    pub fn using(mut self, program: &Program) -> Self {
        for (is_used, compute) in self.uses.iter_mut().zip([Compute::F64, Compute::I64]) {
            *is_used |= program.nodes.iter().any(|node| node.compute == compute);
        }
        self
    }

    /// The kernel `entry` in `files`.
    pub fn source(self, entry: &str, files: &[&str]) -> Source {
        let Self {
            language,
            real,
            uses,
            mut parameters,
        } = self;
        let flags = [
            ("F64", real == Compute::F64),
            ("USES_F64", uses[0]),
            ("USES_I64", uses[1]),
        ];
        parameters.extend(flags.map(|(name, is_set)| (name, is_set.into())));
        let prelude = match language {
            Language::Wgsl => include_str!("../../wgsl/prelude.wgsl"),
            Language::CudaC => include_str!("../../cuda/prelude.cuh"),
            _ => include_str!("../../opencl/prelude.cl"),
        };
        let text = [&[prelude], files].concat().join("\n");
        if language == Language::Wgsl {
            return Source::new(language, expand(&text, &parameters), entry).unchecked();
        }
        let waits = language == Language::CudaC && text.contains(AWAIT);
        let source = Source::new(language, text, entry).with_early_start(waits);
        (parameters.into_iter()).fold(source, |source, (name, value)| source.define(name, value))
    }
}

/// The first statement of a C kernel that may start early.
pub(super) const AWAIT: &str = "AWAIT_EARLIER_LAUNCH();";
