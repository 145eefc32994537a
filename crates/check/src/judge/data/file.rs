//! The array in a user's `.npy` file.

use std::path::Path;

use crosskern_core::NumberType;

use crate::judge::number::{Number, type_of};
use crate::{CheckError, npy};

pub(super) struct Stored {
    pub number: NumberType,
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

impl Stored {
    pub fn read(path: &Path) -> Result<Self, CheckError> {
        let refused = |error: npy::Error| CheckError::Input(error.to_string());
        let mut input = npy::Input::open(path).map_err(refused)?;
        let bytes = input.read_bytes().map_err(refused)?;
        if bytes.is_empty() {
            let path = path.display();
            return Err(CheckError::Input(format!("{path} has no elements")));
        }
        Ok(Self {
            number: type_of(input.header.scalar),
            shape: input.header.shape,
            bytes,
        })
    }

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
            shape: self.shape.clone(),
            bytes,
        })
    }
}
