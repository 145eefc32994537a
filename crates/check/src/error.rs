//! Why a check reaches no verdict.

use crosskern_core::Error;

/// What Clang and GCC say of an `#include` that they cannot follow.
const MISSING_HEADER: [&str; 2] = ["' file not found", ": No such file or directory"];

/// Why a check reaches no verdict. A wrong result is a verdict, not an error.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CheckError {
    /// The description or a file is wrong, or does not fit the kernel or the device.
    #[error("{0}")]
    Input(String),
    /// The kernel does not compile. This is the compiler's message.
    #[error("{0}")]
    Compile(String),
    /// The device failed, possibly through the kernel's fault.
    #[error(transparent)]
    Device(Error),
}

impl CheckError {
    /// Whether the input is at fault, so that no kernel ran.
    pub fn is_input(&self) -> bool {
        !matches!(self, Self::Device(_))
    }
}

impl From<Error> for CheckError {
    fn from(error: Error) -> Self {
        match error {
            Error::Compile { ref log, .. } if MISSING_HEADER.iter().any(|it| log.contains(it)) => {
                Self::Compile(format!("{error}\nname the header's folder with -I"))
            }
            Error::Compile { .. } => Self::Compile(error.to_string()),
            Error::Shape { .. } | Error::Invalid { .. } | Error::Limit { .. } => {
                Self::Input(error.to_string())
            }
            _ => Self::Device(error),
        }
    }
}

/// Why the description or the device does not allow a launch at some sizes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

#[doc(hidden)]
impl From<Refusal> for CheckError {
    fn from(refusal: Refusal) -> Self {
        Self::Input(refusal.0)
    }
}
