//! NumPy's `.npy` files.
//!
//! The header is held against the file's length before anything is allocated. The crates for this
//! format trust it instead, and their parser of Python literals needs a C compiler to build.

mod header;
mod scalar;

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crosskern_core::Element;
use crosskern_ops::host_buffer;

pub use header::{Header, of_booleans, of_complex_numbers, of_floats};
pub use scalar::{Kind, Scalar};

/// Elements are converted in pieces of this many.
const PIECE: usize = 1 << 16;

/// Why an array was not read.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file is missing, damaged or of a type that cannot be used.
    #[error("{0}")]
    File(String),
    /// The host has no room for it.
    #[error("{0}")]
    Memory(String),
}

/// An open file whose header is sound, and whose data is still to be read.
pub struct Input {
    /// Where it is.
    pub path: PathBuf,
    /// What it holds.
    pub header: Header,
    file: File,
}

/// The elements of a file, in its own order.
pub struct Converted<T> {
    /// The values.
    pub elements: Vec<T>,
    /// The first value that the conversion changed.
    pub rounded: Option<String>,
}

impl Input {
    /// Opens the file and reads its header.
    pub fn open(path: &Path) -> Result<Self, Error> {
        let unreadable = |error| unreadable(path, &error);
        let refused = |why: &str| Error::File(format!("{} {why}", path.display()));
        let metadata = fs::metadata(path).map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(refused("is not a regular file"));
        }
        let mut file = File::open(path).map_err(unreadable)?;
        let header = Header::read(&mut file, metadata.len()).map_err(|why| refused(&why))?;
        let path = path.to_owned();
        Ok(Self { path, header, file })
    }

    /// The elements in their own type, in row-major order and this machine's byte order.
    pub fn read_bytes(&mut self) -> Result<Vec<u8>, Error> {
        let Header { scalar, len, .. } = self.header;
        let mut bytes = Vec::new();
        let room = bytes.try_reserve_exact(len * scalar.size);
        room.map_err(|error| Error::Memory(format!("{}: {error}", self.path.display())))?;
        bytes.resize(len * scalar.size, 0);
        (self.file.read_exact(&mut bytes)).map_err(|error| unreadable(&self.path, &error))?;
        if scalar.is_big_endian != cfg!(target_endian = "big") {
            scalar.swap_bytes(&mut bytes);
        }
        if !self.header.is_fortran {
            return Ok(bytes);
        }
        let shape = &self.header.shape;
        let element = |index: usize| {
            let step = |(rest, place), &size: &usize| (rest / size, place * size + rest % size);
            let (_, place) = shape.iter().rev().fold((index, 0), step);
            &bytes[place * scalar.size..][..scalar.size]
        };
        Ok((0..len).flat_map(element).copied().collect())
    }

    /// The elements as floats or complex numbers. No imaginary part is ever dropped.
    pub fn read<T: Element>(&mut self) -> Result<Converted<T>, Error> {
        let Header { scalar, len, .. } = self.header;
        if scalar.kind == Kind::Complex && !T::DTYPE.is_complex() {
            let (path, dtype) = (self.path.display(), T::DTYPE);
            return Err(Error::File(format!(
                "{path} holds complex numbers ({scalar}), and {dtype} has no imaginary part"
            )));
        }
        let no_room = |error| Error::Memory(format!("{}: {error}", self.path.display()));
        let mut elements = host_buffer::<T>(len).map_err(no_room)?;
        let (mut buffer, mut rounded) = (vec![0; len.min(PIECE) * scalar.size], None);
        for piece in elements.chunks_mut(PIECE) {
            let bytes = &mut buffer[..piece.len() * scalar.size];
            (self.file.read_exact(bytes)).map_err(|error| unreadable(&self.path, &error))?;
            rounded = rounded.or(scalar.convert(bytes, piece));
        }
        Ok(Converted { elements, rounded })
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Error {
    Error::File(format!("cannot read {}: {error}", path.display()))
}
