//! The largest input that is taken.

/// The most operands that one einsum takes.
pub const MAX_OPERANDS: usize = 64;
/// The most axes of an operand or of the output, and so the most labels of a term, as in NumPy.
pub const MAX_LABELS: usize = 64;
/// The longest spec, and the longest list of sizes. The largest spec of ASCII letters takes about half of this.
pub const MAX_TEXT_BYTES: usize = 8192;
