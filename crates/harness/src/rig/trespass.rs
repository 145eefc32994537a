//! Writes that a run had no right to make.

use std::fmt;

/// A change to memory outside the outputs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trespass {
    /// Guard zones were written.
    Outside {
        /// The operand that they surround.
        name: String,
        /// How many elements before its start the farthest write is.
        before: Option<usize>,
        /// How many elements past its end.
        after: Option<usize>,
    },
    /// Memory between the elements of a view was written.
    Gap {
        /// The operand.
        name: String,
        /// The first such position, counted from the operand's lowest element.
        position: usize,
    },
    /// An input was changed.
    Input {
        /// The input.
        name: String,
        /// The first position that differs, counted from its lowest element.
        position: usize,
    },
}

impl fmt::Display for Trespass {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Outside {
                name,
                before,
                after,
            } => {
                let place = |(far, side): (&Option<usize>, &str)| match (*far)? {
                    1 => Some(format!("1 element {side} of {name}")),
                    far => Some(format!("{far} elements {side} of {name}")),
                };
                let sides = [(before, "before the start"), (after, "past the end")];
                let places: Vec<_> = sides.into_iter().filter_map(place).collect();
                write!(f, "memory is written up to {}", places.join(" and "))
            }
            Self::Gap { name, position } => {
                write!(f, "the gap at position {position} of {name} is written")
            }
            Self::Input { name, position } => {
                write!(f, "{name} is overwritten, first at position {position}")
            }
        }
    }
}
