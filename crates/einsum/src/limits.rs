//! The largest input that is taken.

/// The most operands that one einsum takes.
pub const MAX_OPERANDS: usize = 10_000;
/// The most axes of an operand or of the output, and so the most labels of a term, as in NumPy.
pub const MAX_LABELS: usize = 64;
/// The longest spec, and the longest list of sizes. The largest spec takes about two thirds of this.
pub const MAX_TEXT_BYTES: usize = 4 << 20;
/// The longest label that is a word.
pub const MAX_WORD_BYTES: usize = 256;
/// The longest network file.
pub const MAX_FILE_BYTES: usize = 64 << 20;
/// The most slices of an order.
pub const MAX_SLICES: u64 = 1 << 62;
