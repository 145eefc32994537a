//! The array in a user's `.npy` file.

use std::path::Path;

use crosskern_core::NumberType;

use crate::judge::number::{Number, type_of};
use crate::{CheckError, npy};

/// A complex array is held as real numbers, with the two parts of each element side by side.
pub(super) struct Stored {
    pub number: NumberType,
    /// The numbers in one element: 2 if it is complex, and else 1.
    pub parts: usize,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Stored {
    pub fn read(path: &Path) -> Result<Self, CheckError> {
        let refused = |error: npy::Error| CheckError::Input(error.to_string());
        let input = npy::Input::open(path).map_err(refused)?;
        let bytes = input.read_bytes().map_err(refused)?;
        if bytes.is_empty() {
            let path = path.display();
            return Err(CheckError::Input(format!("{path} has no elements")));
        }
        let scalar = input.header.scalar;
        Ok(Self {
            number: type_of(scalar),
            parts: scalar.size / scalar.part().size,
            shape: input.header.shape,
            bytes,
        })
    }

    /// The count of its numbers, in which each part is one.
    pub fn len(&self) -> usize {
        self.bytes.len() / self.number.size()
    }

    pub fn values(&self) -> impl Iterator<Item = Number> + Clone {
        Number::all(self.number, &self.bytes)
    }

    /// The array as type `to`, which must hold its elements exactly unless it is a float.
    pub fn converted(self, to: NumberType, name: &str) -> Result<Self, CheckError> {
        let from = self.number;
        if to == from || (!to.is_float() && !from.is_float() && to.size() == from.size()) {
            return Ok(Self { number: to, ..self });
        }
        let bytes = Number::collect(to, self.len(), self.values())?;
        let pairs = self.values().zip(Number::all(to, &bytes));
        let lost = pairs
            .filter(|_| !to.is_float())
            .find(|(a, b)| a.real() != b.real());
        if let Some((value, _)) = lost {
            return Err(CheckError::Input(format!(
                "the kernel takes {name} as {to}, which cannot hold {} from its file",
                value.text(from)
            )));
        }
        Ok(Self {
            number: to,
            bytes,
            ..self
        })
    }
}
