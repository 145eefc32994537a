//! The one error type.

use std::fmt;

/// The result of a call that can fail with an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, with the numbers involved and, where there is one, the way out.
///
/// The device stays usable after every error but [`Error::Driver`], where that is up to the driver.
///
/// Match on the variant and its numbers: the texts are for people, and may be reworded. A variant
/// keeps its fields, so that a backend can construct it. New facts come as new variants.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A backend or device cannot be used on this machine.
    #[error("{device} is unavailable: {cause}; {cure}")]
    Unavailable {
        /// The backend, device or selector that was asked for.
        device: String,
        /// Why it cannot be used.
        cause: String,
        /// What would make it usable.
        cure: String,
    },

    /// A selector names no backend.
    #[error("unknown device `{selector}`; valid ones are {}", valid.join(", "))]
    UnknownDevice {
        /// The selector as given.
        selector: String,
        /// The selectors that exist.
        valid: Vec<String>,
    },

    /// The device lacks a capability.
    #[error("{device}: {what} is unsupported")]
    Unsupported {
        /// The device.
        device: String,
        /// The capability.
        what: String,
    },

    /// Shapes do not match, or a size overflows.
    #[error("{operation}: {problem}")]
    Shape {
        /// The operation that was called.
        operation: &'static str,
        /// The shapes and what is wrong with them.
        problem: String,
    },

    /// An argument is wrong in some way other than its shape.
    #[error("{operation}: {problem}")]
    Invalid {
        /// The operation that was called.
        operation: &'static str,
        /// The argument and what is wrong with it.
        problem: String,
    },

    /// An output shares memory with an input or with itself.
    #[error("{operation}: the output overlaps {other}; write to a separate tensor")]
    Overlap {
        /// The operation that was called.
        operation: &'static str,
        /// What the output overlaps.
        other: &'static str,
    },

    /// A tensor, kernel or recording belongs to another device.
    #[error("a {what} of {found} cannot be used on {expected}; make it on the device that uses it")]
    WrongDevice {
        /// The kind of object.
        what: &'static str,
        /// The device that runs the operation.
        expected: String,
        /// The device that owns the object.
        found: String,
    },

    /// A request passes a fixed limit of the device.
    #[error("{device}: {what} is {requested}, over the limit of {max}")]
    Limit {
        /// The device.
        device: String,
        /// The quantity, with its unit.
        what: String,
        /// The amount asked for.
        requested: u64,
        /// The most that the device allows.
        max: u64,
    },

    /// An allocation does not fit in the memory that is left.
    #[error(
        "{device} is out of memory: {requested} bytes requested, at most {available} available; \
         drop tensors or use a smaller problem"
    )]
    OutOfMemory {
        /// The device, or the host if the memory is for data on their way to or from one.
        device: String,
        /// The bytes asked for.
        requested: u64,
        /// An upper bound on the bytes left.
        available: u64,
    },

    /// The caller's own callback asked for the work to end.
    #[error("{operation} was stopped before it had finished")]
    Stopped {
        /// The operation that was called.
        operation: &'static str,
    },

    /// A kernel does not compile.
    #[error("{device}: {kernel} does not compile:\n{log}")]
    Compile {
        /// The device.
        device: String,
        /// The kernel's file name or label.
        kernel: String,
        /// The compiler's messages.
        log: String,
    },

    /// A driver call failed, perhaps because of work enqueued earlier.
    #[error("{device}: {operation} failed: {message}")]
    Driver {
        /// The device.
        device: String,
        /// The call that reported the failure.
        operation: &'static str,
        /// The driver's message.
        message: String,
    },
}

/// The message as it displays, since this is what `unwrap` and a failing `main` print, and some
/// messages have several lines.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
