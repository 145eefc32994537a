//! The paths that a caller can force.

/// One way to compute a contraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Candidate {
    /// Register tiles, with both inputs packed by each thread.
    Packed,
    /// Register tiles, with the input along the vectors packed and the other read in place.
    Panel,
    /// As `Panel`, after all threads together have packed the other input once.
    Shared,
    /// Register tiles, with both inputs read in place.
    Direct,
    /// Boxes that are staged as matrices of vectors.
    Boxed,
    /// The usual choice, with the sum cut into parts.
    SplitK,
    /// Vectors along the sum.
    Dot,
    /// Vectors across the outputs.
    Sweep,
    /// Element by element, with no sum.
    Stream,
    /// Transposed squares, for one input and no sum.
    Permute,
    /// The same around the caches, where both operands have long runs.
    Strips,
}

impl Candidate {
    pub const ALL: [Self; 11] = [
        Self::Packed,
        Self::Panel,
        Self::Shared,
        Self::Direct,
        Self::Boxed,
        Self::SplitK,
        Self::Dot,
        Self::Sweep,
        Self::Stream,
        Self::Permute,
        Self::Strips,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Packed => "packed",
            Self::Panel => "panel",
            Self::Shared => "shared",
            Self::Direct => "direct",
            Self::Boxed => "boxed",
            Self::SplitK => "split-k",
            Self::Dot => "dot",
            Self::Sweep => "sweep",
            Self::Stream => "stream",
            Self::Permute => "permute",
            Self::Strips => "strips",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|known| known.name() == name)
    }
}
