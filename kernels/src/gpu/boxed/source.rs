//! The kernel behind its headers, and the layout of its arguments.

use bytemuck::{Pod, Zeroable};
use crosskern_core::{Compute, Language, Source};

use super::{Boxed, Staging};
use crate::gpu::assemble::{Assembly, numbers};

/// The kernel's first value. `alpha` and `beta` follow.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct BoxedArguments {
    /// The first of the work's workgroups that a launch runs, and the one after its last.
    pub workgroups: [u32; 2],
    /// Each operand's element at index zero, counted from the start of its window.
    pub origins: [u64; 3],
    /// The size of the [free axis](Boxed::free_axis), and a spare word.
    pub length: [u32; 2],
}

impl Boxed {
    /// The kernel, for `resident` workgroups on a multiprocessor. With `shares_buffer`, the output's buffer
    /// is also bound as an input.
    pub fn source(
        &self,
        staging: &Staging,
        language: Language,
        resident: usize,
        shares_buffer: bool,
    ) -> Source {
        let real = if self.element_bytes == 8 {
            Compute::F64
        } else {
            Compute::F32
        };
        let assembly = Assembly::new(language, real);
        let text = self.text(staging, language, resident);
        if language == Language::Wgsl {
            let assembly = assembly.with(vec![("SHARES_BUFFER", shares_buffer.into())]);
            return assembly.source("boxed", &[include_str!("../../../wgsl/boxed.wgsl"), &text]);
        }
        let copies = if self.loading.is_async {
            include_str!("../../../cuda/async.cuh")
        } else {
            ""
        };
        let header = include_str!("../../../portable/boxed.h");
        assembly.source("boxed", &[numbers(language), copies, header, &text])
    }
}
