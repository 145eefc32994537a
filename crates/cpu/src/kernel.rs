//! A compiled kernel.

use crosskern_core::NativeFn;

/// A Rust kernel with its name.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) function: NativeFn,
    pub(crate) label: String,
    pub(crate) is_brief: bool,
}
