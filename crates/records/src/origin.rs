//! Whose code a variant is, as its name spells it.

use std::fmt;

/// The variant that crosskern's own kernels have.
pub const TUNED: &str = "tuned";
/// The variant of a row that another tool, or a user's program, has measured.
pub const OWN: &str = "own";

/// Whose code a variant is. It prints as the variant's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin<'a> {
    /// [`TUNED`]: the kernels that the planner chooses.
    Tuned,
    /// `kernel:NAME`: one of our configurations, whatever the planner would choose.
    Kernel(&'a str),
    /// `peer:NAME`: another library.
    Peer(&'a str),
    /// `user:NAME`: a user's kernel.
    User(&'a str),
    /// Any other name, such as those within a study.
    Other(&'a str),
}

impl<'a> Origin<'a> {
    /// The origin of the variant with this name.
    pub fn of(variant: &'a str) -> Self {
        match variant.split_once(':') {
            Some(("kernel", name)) => Self::Kernel(name),
            Some(("peer", name)) => Self::Peer(name),
            Some(("user", name)) => Self::User(name),
            _ if variant == TUNED => Self::Tuned,
            _ => Self::Other(variant),
        }
    }

    /// The variant's name without its prefix.
    pub fn name(self) -> &'a str {
        match self {
            Self::Tuned => TUNED,
            Self::Kernel(name) | Self::Peer(name) | Self::User(name) | Self::Other(name) => name,
        }
    }

    /// The name of the configuration, if it is a forced kernel.
    pub fn kernel(self) -> Option<&'a str> {
        match self {
            Self::Kernel(name) => Some(name),
            _ => None,
        }
    }
}

impl fmt::Display for Origin<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let prefix = match self {
            Self::Kernel(_) => "kernel:",
            Self::Peer(_) => "peer:",
            Self::User(_) => "user:",
            Self::Tuned | Self::Other(_) => "",
        };
        write!(f, "{prefix}{}", self.name())
    }
}
